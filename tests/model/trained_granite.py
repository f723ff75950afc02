"""The trained model that answers in the tests of conversations and agents."""

from pathlib import Path

REPO = "ibm-granite/granite-3.1-1b-a400m-instruct"
CHECKPOINT = Path(__file__).resolve().parents[2] / "build/checkpoints" / REPO


def granite_container(weir, workshop):
    if not (CHECKPOINT / "model.safetensors").exists():
        weir.download(REPO, CHECKPOINT, "--raw")
    return workshop.container(CHECKPOINT, "--experts", 4, "--trunk", 8)

"""The promise to files: what is in stored/ was written by weir 0.1.0, and is never written again.

`python tests/compat/stored_models.py WEIR` adds the cases that stored/ lacks. Give a new stored
format, or a new version of one, a new case.
"""

import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from checkpoints import write_checkpoint
from program import Program
from recipes import GRANITE, LINEAR, Recipe, k3
from small_tokenizer import write_tokenizer
from workshop import Workshop

STORED = Path(__file__).resolve().parent / "stored"
IDS = [256, 3, 141, 59, 26, 53, 58, 97, 93, 238, 46, 257]
N_KEPT = 3  # positions, from the end, whose logits are stored
TOLERANCE = 1e-3  # the logits spread by about 2
CHAT_FLAGS = ("--exact", "--temp", "0", "-n", "8")

SMALL = {"vocab_size": 260, "hidden_size": 40, "intermediate_size": 24}
K3 = k3(
    LINEAR
    | SMALL
    | {
        "num_hidden_layers": 2,
        "linear_attn_config": LINEAR["linear_attn_config"]
        | {"kda_layers": [1], "full_attn_layers": [2], "head_dim": 8},
        "num_attention_heads": 2,
        "q_lora_rank": 16,
        "kv_lora_rank": 16,
        "qk_nope_head_dim": 8,
        "qk_rope_head_dim": 4,
        "v_head_dim": 8,
        "num_experts": 3,
        "num_experts_per_token": 2,
        "moe_intermediate_size": 32,
        "routed_expert_hidden_size": 32,
    }
)
# Its experts are wide enough for a rotation of two passes.
MOE = GRANITE | SMALL | {"intermediate_size": 160, "num_hidden_layers": 1, "num_local_experts": 2}
MOE |= {"num_experts_per_tok": 2, "num_attention_heads": 2, "num_key_value_heads": 1}

# Between them these hold every format of weights that a conversion writes.
CASES = {
    "v1-k3-3-4": (K3, "3", "4"),
    "v1-k3-exact": (K3, "exact", "exact"),
    "v1-granite-2-8": (MOE, "2", "8"),
    "v1-granite-4-4": (MOE, "4", "4"),
}
TALKER, CONVERSATION = "v1-k3-3-4", "v1-conversation"


def unpack(name, folder):
    """Containers are stored compressed, since such small ones are mostly padding."""
    model = folder / f"{name}.weir"
    model.mkdir(exist_ok=True)
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        for member in archive:
            (model / member.name).write_bytes(archive.extractfile(member).read())
    return model


def pack(name, model):
    with tarfile.open(STORED / f"{name}.tar.xz", "w:xz") as archive:
        for path in sorted(model.iterdir()):
            member = tarfile.TarInfo(path.name)
            member.size = path.stat().st_size
            archive.addfile(member, io.BytesIO(path.read_bytes()))


def logits_of(workshop, name):
    return workshop.logits(unpack(name, workshop.folder), IDS, "--exact")[-N_KEPT:]


def check_logits(workshop, name):
    want = np.fromfile(STORED / f"{name}.logits", "<f4").reshape(N_KEPT, -1)
    np.testing.assert_allclose(logits_of(workshop, name), want, rtol=0, atol=TOLERANCE)


def talk(weir, session, lines, *flags):
    model = unpack(TALKER, session.parent)
    weir("chat", model, "--session", session, *CHAT_FLAGS, *flags, stdin=lines.encode())
    return json.loads(session.read_text())


def resume(weir, folder):
    """The stored conversation after one more turn."""
    session = Path(shutil.copy(STORED / f"{CONVERSATION}.json", folder))
    return talk(weir, session, "And then?\n")


def add_missing(weir, scratch):
    for name, (config, experts, trunk) in CASES.items():
        if (STORED / f"{name}.tar.xz").exists():
            continue
        write_tokenizer(write_checkpoint(scratch / name, Recipe(config)))
        weir(
            "convert",
            name,
            scratch / f"{name}.out",
            "--experts",
            experts,
            "--trunk",
            trunk,
            "--calibration",
            "off",
        )
        pack(name, scratch / f"{name}.out")
        logits_of(Workshop(weir, scratch), name).tofile(STORED / f"{name}.logits")
    if not (STORED / f"{CONVERSATION}.json").exists():
        (scratch / "notes.txt").write_text("The weir at Café Mill is 1.4 m high.\n")
        flags = ("--system", "Be brief.", "--file", "notes.txt")
        talk(weir, scratch / "talk.json", "How high?\nWhy?\n", *flags)
        shutil.copyfile(scratch / "talk.json", STORED / f"{CONVERSATION}.json")
        ids = resume(weir, scratch)["last_turn"]["ids"]
        (STORED / f"{CONVERSATION}.next").write_text(json.dumps(ids) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        program = Program(Path(sys.argv[1]).resolve(), folder)
        os.chdir(folder)
        add_missing(program, Path(folder))

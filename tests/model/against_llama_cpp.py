"""GGUF files that llama.cpp's own tools make, against the checkpoints that they are made from.

`make check-gguf` runs this. LLAMA_CPP names a copy of llama.cpp's source, for its converter and its
sample vocabularies. With RECORD=1 it also rewrites the headers that the quick tests use.
"""

import json
import lzma
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf_files import RECORDED, recorded, write_gguf
from gguf_models import with_random_weights
from test_forward import LOGIT_TOLERANCE, published_results
from workshop import random_ids

SOURCE = Path(os.environ["LLAMA_CPP"])
ARCHIVES = sorted((Path(__file__).parents[1] / "conformance").glob("*.tar.xz"))
# llama.cpp takes Kimi's two kinds of attention to have equally many heads; kimi-k3-odd's differ.
CONFORMANCE = [
    path.name.removesuffix(".tar.xz")
    for path in ARCHIVES
    if not path.name.startswith(("waste", "kimi-k3-odd"))
]
FUSED = {"fuse_qkv": True, "fuse_gate_up_exps": True}
CASES = {name: (name, {}) for name in CONFORMANCE} | {
    "llama3-odd-f16": ("llama3-odd-f16", {}),
    "granite, fused": ("granitemoe-tiny", {"fuse_qkv": True}),
    "gpt_oss, fused": ("gpt_oss-tiny", {"fuse_qkv": True}),
    "qwen3_5, fused": ("qwen3_5_moe-tiny", FUSED),
    "gemma4, fused": ("gemma4-moe-tiny", FUSED),
    "qwen3_5, dense": ("qwen-dense-text", {}),
    "kimi-k3, split": ("kimi-k3-tiny", {"split_max_tensors": 50, "small_first_shard": True}),
}
ARCHITECTURES = {"llama": "LlamaForCausalLM", "qwen3_5_text": "Qwen3_5ForCausalLM"}


def as_the_converter_wants(checkpoint, folder):
    """It goes by `architectures`, and counts the tokens of Gemma's tokenizer."""
    folder.mkdir()
    for path in checkpoint.glob("model*.safetensors*"):
        (folder / path.name).symlink_to(path)
    config = json.loads((checkpoint / "config.json").read_text())
    config.setdefault("architectures", [ARCHITECTURES.get(config["model_type"])])
    (folder / "config.json").write_text(json.dumps(config))
    vocab = dict.fromkeys(range(config.get("text_config", config)["vocab_size"]))
    if "gemma" in config["model_type"]:
        tokenizer = {"model": {"vocab": vocab}, "added_tokens": []}
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    elif "deepseek_v41" in config["model_type"]:
        (folder / "tokenizer.json").symlink_to(checkpoint / "tokenizer.json")
    return str(folder)


@pytest.fixture(scope="module")
def converted(request, workshop, conformance, tmp_path_factory):
    """The checkpoint and its GGUF's folder, for each case that was selected."""
    made, jobs = {}, []
    for item in request.session.items:
        if case := getattr(item, "callspec", None) and item.callspec.params.get("case"):
            name, options = CASES[case]
            checkpoint = conformance(name) if name in CONFORMANCE else workshop.checkpoint(name)
            folder = tmp_path_factory.mktemp("gguf")
            copy = as_the_converter_wants(checkpoint, folder / name)
            jobs.append([copy, str(folder / "model.gguf"), options])
            made[case] = checkpoint, folder
    script = Path(__file__).with_name("llama_cpp_convert.py")
    done = subprocess.run([sys.executable, script, SOURCE, json.dumps(jobs)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return made


def check_record(workshop, case, path):
    reader = gguf.GGUFReader(path)
    metadata = {
        key: field.contents()
        for key, field in reader.fields.items()
        if key == "general.architecture" or not key.startswith(("GGUF.", "general."))
    }
    tensors = {t.name: [t.tensor_type.name, t.shape[::-1].tolist()] for t in reader.tensors}
    if os.environ.get("RECORD"):
        copy = write_gguf(workshop.folder / "random.gguf", metadata, with_random_weights(tensors))
        logits = workshop.logits(copy, random_ids(24), "--exact")[-1, :16].tolist()
        records = recorded() | {case: {"metadata": metadata, "tensors": tensors, "logits": logits}}
        RECORDED.write_bytes(lzma.compress(json.dumps(records).encode()))
    assert (recorded()[case]["metadata"], recorded()[case]["tensors"]) == (metadata, tensors)


@pytest.mark.parametrize("case", CASES)
def test_logits_are_the_checkpoints(workshop, converted, case, capsys):
    checkpoint, model = converted[case]
    if (checkpoint / "expected.safetensors").exists():
        ids, (want, _), _ = published_results(checkpoint)
    else:
        ids = random_ids(200)
        want = workshop.logits(checkpoint, ids, "--exact")
    error = np.abs(workshop.logits(model, ids, "--exact") - want).max()
    with capsys.disabled():
        print(f"\n{case}: largest logit error {error:.1e}", end=" ")
    assert error <= LOGIT_TOLERANCE
    if "split" not in case:
        check_record(workshop, case, model / "model.gguf")


@pytest.mark.parametrize(
    "name", ["gemma-4", "gpt-2", "llama-bpe", "llama-spm", "qwen2", "qwen35", "refact", "starcoder"]
)
def test_token_ids_are_the_publishers(weir, name):
    """Beside each vocabulary are texts, and the ids that its publisher's tokenizer gives them."""
    model = SOURCE / f"models/ggml-vocab-{name}.gguf"
    between = b"\n__ggml_vocab_test__\n"
    texts = Path(f"{model}.inp").read_bytes().removesuffix(between).split(between)
    lines = Path(f"{model}.out").read_bytes().splitlines()
    assert len(texts) == len(lines) > 40
    for text, line in zip(texts, lines, strict=True):
        # Qwen3.5's tokenizer composes accents, as weir does. These few ids were made without that.
        if name == "qwen35" and not unicodedata.is_normalized("NFC", text.decode()):
            continue
        assert weir("tokenize", model, "-", stdin=text).stdout.split() == line.split(), text

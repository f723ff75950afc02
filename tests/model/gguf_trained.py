"""Trained Granite as llama.cpp quantises it, in both engines. `make check-gguf` runs this.

llama.cpp's programs must be on PATH. The files are kept in GGUFS, or else in build/gguf.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
import tokenizers
from trained_granite import CHECKPOINT, REPO
from workshop import log_softmax

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("GGUFS", ROOT / "build/gguf"))
TYPES = ["Q8_0", "Q4_K_M", "IQ4_XS", "Q2_K", "IQ3_XXS"]
WINDOW, N_WINDOWS = 256, 8


def output_of(*command):
    done = subprocess.run([str(part) for part in command], capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
    return (done.stdout + done.stderr).decode(errors="replace")


def made(name, command):
    """`command` takes the path to write."""
    path, partial = FOLDER / name, FOLDER / f"partial-{name}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        output_of(*command(partial))
        partial.rename(path)
    return path


@pytest.fixture(scope="module")
def checkpoint(weir):
    if not (CHECKPOINT / "model.safetensors").exists():
        weir.download(REPO, CHECKPOINT, "--raw")
    return CHECKPOINT


@pytest.fixture(scope="module")
def f16(checkpoint):
    script = sys.executable, Path(os.environ["LLAMA_CPP"], "convert_hf_to_gguf.py"), checkpoint
    return made("granite-f16.gguf", lambda out: (*script, "--outtype", "f16", "--outfile", out))


@pytest.fixture(scope="module", params=TYPES)
def model(request, f16):
    flags = []
    if request.param == "IQ3_XXS":
        sample = "llama-imatrix", "-m", f16, "-f", ROOT / "README.md", "--chunks", 6, "-o"
        flags = ["--imatrix", made("granite-imatrix.gguf", lambda out: (*sample, out))]
    name = f"granite-{request.param}.gguf"
    return made(name, lambda out: ("llama-quantize", *flags, f16, out, request.param))


@pytest.fixture(scope="module")
def base(f16, tmp_path_factory):
    """What llama.cpp predicts from the f16 file, for the second half of each window."""
    text = tmp_path_factory.mktemp("text") / "text"
    text.write_text(topics["execmodel"] + topics["objects"])
    flags = "-f", text, "-c", WINDOW, "--chunks", N_WINDOWS, "--kl-divergence-base"
    return made("granite-f16.kld", lambda out: ("llama-perplexity", "-m", f16, *flags, out))


def read_base(path):
    """For each window, its ids and the log-probabilities, which are 16 bits with a scale."""
    window, n_vocab, count = np.fromfile(path, "<i4", 3, offset=8).tolist()
    ids = np.fromfile(path, "<i4", count * window, offset=20).reshape(count, window)
    rows = np.memmap(path, "<u2", "r", 20 + ids.nbytes).reshape(count, window // 2 - 1, -1)
    for own, stored in zip(ids, rows, strict=True):
        scale, least = stored[:, :4].copy().view("<f4").T[..., None]
        yield own, scale * stored[:, 4 : 4 + n_vocab] + least


def test_kl_is_llama_cpps(workshop, model, base):
    flags = "-c", WINDOW, "--kl-divergence-base", base, "--kl-divergence"
    report = output_of("llama-perplexity", "-m", model, *flags)
    theirs = float(re.search(r"Mean\s+KLD:\s+([\d.]+)", report)[1])
    each = []
    for ids, truth in read_base(base):
        got = log_softmax(workshop.logits(model, ids)[WINDOW // 2 : -1])
        each.append((np.exp(truth) * (truth - got) * (truth > -16)).sum(-1))  # as llama.cpp sums
    ours = np.mean(each)
    print(f"\n{model.name}: KL {ours:.5f}, and llama.cpp's {theirs:.5f}", end=" ")
    assert ours == pytest.approx(theirs, rel=0.1)


def test_it_chats(weir, model):
    question = b"What is the capital of France?\n"
    reply = weir("chat", model, "--temp", 0, "-n", 24, stdin=question).stdout.decode()
    print(f"\n{model.name}: {reply.strip()!r}", end=" ")
    # Q2_K leaves so little of this model that four words tie for the next place, even with --exact.
    assert reply.startswith("The capital of France is" + ("" if "Q2_K" in model.name else " Paris"))


def test_ids_are_those_of_tokenizer_json(weir, checkpoint, f16):
    theirs = tokenizers.Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    odd = "It's 2,048.5 km;  I'LL go\r\n\tnaïve 水の流れ Привет مرحبا 👩‍👩‍👧 \u00a0 x\u0301   12345"
    for text in odd, (ROOT / "include/weir.h").read_text(), "".join(topics.values()):
        want = theirs.encode(text, add_special_tokens=False).ids
        assert weir.json("tokenize", f16, "-", stdin=text.encode())["ids"] == want
    request = "--request", json.dumps({"messages": [{"role": "user", "content": odd}]})
    assert weir.json("tokenize", f16, *request) == weir.json("tokenize", checkpoint, *request)

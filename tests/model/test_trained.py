"""Trained models against their publishers' libraries. Slow: run it with `make check-model`."""

import json
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from workshop import EXACT, digests

MODELS = ["ibm-granite/granite-3.1-1b-a400m-instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"]
ROOT = Path(__file__).resolve().parents[2]
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
TEXTS = [
    (ROOT / "LICENSE").read_text(),
    (ROOT / "include/weir.h").read_text(),
    "It's 2,048.5 km;  I'LL go\r\n\tnaïve 水の流れ Привет مرحبا 👩‍👩‍👧 \u00a0 x\u0301   ",
]


@pytest.fixture(scope="module", params=MODELS)
def repo(request):
    return request.param


@pytest.fixture(scope="module")
def folder(weir, repo):
    out = ROOT / "build/checkpoints" / repo
    weir.download(repo, out, "--raw")
    return out


def test_ids_match_tokenizers(weir, folder):
    theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in TEXTS:
        want = theirs.encode(text, add_special_tokens=False).ids
        assert weir.json("tokenize", folder, "-", stdin=text.encode())["ids"] == want


def test_the_chat_prompt_matches_transformers(weir, folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    want = theirs.apply_chat_template(QUESTION, add_generation_prompt=True, return_dict=False)
    assert (
        weir.json("tokenize", folder, "--request", json.dumps({"messages": QUESTION}))["ids"]
        == want
    )


def test_logits_match_transformers(weir, workshop, folder, repo):
    ids = weir.json("tokenize", folder, "-", stdin=TEXTS[0].encode())["ids"][:200]
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        want = theirs(torch.tensor([ids])).logits[0].numpy()
    got = workshop.logits(workshop.container(folder, *EXACT), ids, "--exact")
    error = np.abs(got - want).max()
    print(f"\n{repo}: largest error {error:.1e}, in logits up to {np.abs(want).max():.0f}")
    assert error <= 2e-4
    assert (got.argmax(-1) == want.argmax(-1)).all()


def test_a_real_pull_equals_convert_and_answers(weir, folder, repo, tmp_path):
    formats = ("--experts", 4, "--trunk", 8)
    pulled, converted = tmp_path / "pulled", tmp_path / "converted"
    weir.download(repo, pulled, *formats)
    weir("convert", folder, converted, *formats, timeout=None)  # calibrating takes minutes
    assert digests(pulled) | {"manifest.json": ""} == digests(converted) | {"manifest.json": ""}
    assert b"Paris" in weir("run", pulled, QUESTION[0]["content"], "--temp", 0, "-n", 40).stdout

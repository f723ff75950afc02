"""eval: its scores against ones computed here from logits, and input as people save it."""

import os

import numpy as np
import pytest
from workshop import EXACT, log_softmax, mean_kl

TEXT = "The weir holds the river back.\nCafé, naïve, 水, and 🌊 pass over it.\n" * 3
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
}


@pytest.fixture
def model(workshop):
    return workshop.container("granite")


def window_logits(workshop, model, ids, window):
    windows = [ids[start : start + window] for start in range(0, len(ids), window)]
    logits = [workshop.logits(model, each)[:-1] for each in windows]
    return np.concatenate(logits), np.concatenate([each[1:] for each in windows]).astype(int)


@pytest.mark.parametrize("window", [50, len(TEXT.encode()) - 1, 512])
def test_scores_follow_from_the_logits(weir, workshop, model, window):
    exact, ids = workshop.container("granite", *EXACT), list(TEXT.encode())
    logits, targets = window_logits(workshop, model, ids, window)
    truth, _ = window_logits(workshop, exact, ids, window)
    flags = [] if window == 512 else ["--ctx", window]
    got = weir.json("eval", model, "--text", "-", "--against", exact, *flags, stdin=TEXT.encode())
    surprise = -log_softmax(logits)[np.arange(len(targets)), targets].mean()
    assert got["scored_tokens"] == len(targets)
    assert got["perplexity"] == pytest.approx(np.exp(surprise))
    assert got["kl"] == pytest.approx(mean_kl(truth, logits))
    assert got["top1_agreement"] == pytest.approx((truth.argmax(-1) == logits.argmax(-1)).mean())


def test_two_models_share_one_budget(weir, workshop, model):
    exact = workshop.container("granite", *EXACT)
    floors = sum(weir.plan(each, "--ctx", 512)["floor_bytes"] for each in (model, exact))
    call = ("eval", model, "--text", "-", "--against", exact)
    tight = weir.json(*call, "--budget", floors + 50_000, stdin=TEXT.encode())
    assert tight == weir.json(*call, stdin=TEXT.encode())
    assert "--budget" in weir.error(*call, "--budget", floors - 1, stdin=TEXT.encode())


def test_another_vocabulary_is_refused(weir, workshop, model, tmp_path):
    config = (workshop.checkpoint("llama") / "config.json").read_text()
    (tmp_path / "config.json").write_text(config.replace("307", "308"))
    weir("synth", tmp_path / "config.json", tmp_path / "other")
    call = ("eval", model, "--text", "-", "--against", tmp_path / "other")
    assert "vocabulary" in weir.error(*call, stdin=b"abc")


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(weir, model, form):
    for flag, text in (("--text", TEXT), ("--ids", "5 17\n200\t3\n")):
        want = weir.json("eval", model, flag, "-", stdin=text.encode())
        assert weir.json("eval", model, flag, "-", stdin=SAVED_AS[form](text)) == want


@pytest.mark.parametrize(
    "text", ["5 17 200", "5,17, 200,\n", "[5, 17, 200]", '{"ids": [5,17,200]}']
)
def test_the_likeliest_next_id_is_printed(weir, workshop, model, text):
    want = workshop.logits(model, [5, 17, 200])[-1].argmax()
    assert int(weir("eval", model, "--ids", "-", stdin=text.encode()).stdout) == want


@pytest.mark.parametrize(
    ("flag", "content", "named"),
    [
        ("--ids", b"1 2\n3 four", "line 2: 'four'"),
        ("--ids", b"1 -2", "'-2'"),
        ("--ids", b"1.5", "'1.5'"),
        ("--ids", b"1 2\x003 4 5 6 7 8 9 10 11", "line 1"),
        ("--ids", b"4294967297", "'4294967297'"),
        ("--ids", b"1 307", "307"),
        ("--ids", b" \n", "no token ids"),
        ("--text", b"a", "too short"),
        ("--text", "ok\ncafé".encode("latin-1"), "line 2"),
        ("--text", "text".encode("utf-32"), "save it as UTF-8"),
    ],
)
def test_bad_input_is_named(weir, model, flag, content, named):
    assert named in weir.error("eval", model, flag, "-", stdin=content)


def test_too_many_ids_for_the_context(weir, model):
    assert "context" in weir.error("eval", model, "--ids", "-", "--ctx", 8, stdin=b"1 " * 9)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full here")
def test_a_full_disk_is_reported(weir, model):
    call = ("eval", model, "--ids", "-", "--logits", "/dev/full")
    assert "cannot write to /dev/full" in weir.error(*call, stdin=b"1 " * 50)

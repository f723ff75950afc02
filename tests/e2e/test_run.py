"""run: prompts, sampling, streaming, terminals and Ctrl-C."""

import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest
from reciter import make_reciter
from small_tokenizer import END, END_THINK, THINK, chat_ids
from workshop import log_softmax

GREEDY = ("--temp", 0, "-n", 12)


@pytest.fixture
def model(workshop):
    return workshop.container("llama")


@pytest.fixture
def reciter(workshop, tmp_path):
    return lambda ids: make_reciter(workshop, tmp_path, ids)


def on_terminal(weir, *args):
    ours, theirs = pty.openpty()
    with weir.start(*args, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        seen = b""
        try:
            while piece := os.read(ours, 4096):
                seen += piece
        except OSError:  # how Linux says that the other side has closed
            pass
    os.close(ours)
    return process.returncode, seen


def n_prompt_tokens(done):
    return int(re.search(r"prefill (\d+) tokens", done.stderr)[1])


def test_the_reply_goes_to_stdout_and_the_rest_to_stderr(weir, reciter):
    model = reciter([THINK, *b"hm", END_THINK, *"Olé!".encode(), END])
    done = weir("run", model, "Hello")
    assert done.stdout.decode() == "Olé!\n"
    assert re.fullmatch(
        r"hm\nprefill .* tok/s \| decode 9 tokens, .* tok/s \| read .*\n", done.stderr
    )
    assert weir("run", model, "Hello", "-q").stderr == "hm\n"


def test_stop_strings_and_caps_end_the_reply(weir, reciter):
    model = reciter([*b"abcdefg", END])
    assert weir("run", model, "Hi", "--stop", "zz", "--stop", "de").stdout == b"abc\n"
    assert weir("run", model, "Hi", "--stop", "gh").stdout == b"abcdefg\n"
    assert weir("run", model, "Hi", "-n", 2).stdout == b"ab\n"
    assert weir("run", model, "Hi", "-n", 0).stdout == b""


def test_escape_sequences_do_not_reach_a_terminal(weir, reciter):
    reply = "a\x1b[2J\x07\x9bz".encode()
    model = reciter([*reply, END])
    assert weir("run", model, "Hi").stdout == reply + b"\n"
    safe = "a\ufffd[2J\ufffd\ufffdz\r\n".encode()
    assert on_terminal(weir, "run", model, "Hi", "-q") == (0, safe)
    assert on_terminal(weir, "detokenize", model, *reply) == (0, safe)


def test_a_terminal_is_not_waited_on_for_a_prompt(weir, model):
    status, seen = on_terminal(weir, "run", model, "--raw")
    assert status == 2
    assert b"prompt" in seen


def test_ctrl_c_stops_an_endless_reply(weir, reciter):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with weir.start("run", reciter([*b"aba"]), "Hi", **pipes) as process:
        assert process.stdout.read(4) == b"abab"
        process.send_signal(signal.SIGINT)
        rest, errors = process.communicate()
    assert process.returncode == 130
    assert rest.endswith(b"\n")
    assert b"tok/s" in errors


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_snapshots_are_saved_before_a_signal_ends_it(weir, reciter, tmp_path, number):
    call = ("run", reciter([*b"aba"]), "Hi", "--prefix-dir", tmp_path / "snapshots")
    with weir.start(*call, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(4) == b"abab"
        process.send_signal(number)
        process.communicate()
    assert process.returncode == -number
    assert "reused 0" not in weir(*call, "-n", 1).stderr


def test_a_full_context_is_reported(weir, reciter):
    model, length = reciter([*b"aba"]), len(chat_ids(("user", "Hi")))
    done = weir("run", model, "Hi", "--ctx", length + 5, "-q", status=1)
    assert done.stdout == b"ababab\n"
    assert "context is full" in done.stderr
    assert "context" in weir.error("run", model, "Hi", "--ctx", length - 1)


def test_every_way_to_give_a_prompt(weir, workshop, model, tmp_path):
    text, system = "Line one\nLine <|im_end|> two\n\n-q means?", "Be brief."
    ids = chat_ids(("system", system), ("user", text))
    (tmp_path / "all").write_text(text + "\n", "utf-16", newline="\r\n")
    (tmp_path / "head").write_text(text.split("\n\n")[0] + "\n", "utf-8-sig")
    replies = set()
    for words, stdin in [
        ([text], b""),
        (["-"], text.encode() + b"\n"),
        ([], text.encode()),
        (["--file", tmp_path / "all"], b""),
        (["--file", tmp_path / "head"], b"-q means?\n"),
        (["--", "-q means?"], (tmp_path / "head").read_bytes()),
        (["--file", "-", "--", "-q means?"], (tmp_path / "head").read_bytes()),
        (["--file", tmp_path / "head", "--", "-q means?"], b""),
    ]:
        done = weir("run", model, "--system", system, *GREEDY, *words, stdin=stdin)
        assert n_prompt_tokens(done) == len(ids)
        replies.add(done.stdout)
    assert len(replies) == 1


def test_raw_continues_the_text(weir, reciter):
    done = weir("run", reciter([*b"abcde", END]), "--raw", "xyzab")
    assert (done.stdout, n_prompt_tokens(done)) == (b"cde\n", 5)


def test_minus_one_is_no_cap_and_a_new_seed(weir, workshop):
    line = "run", workshop.container("k3"), "--ids", "-", "--ctx", 12, "--temp", 0, "-n"
    capped, free, again = (
        weir(*line, *flags, "--seed", 7, "--seed", -1, stdin=b"1 2", status=(0, 1))
        for flags in ([2], [-1], [2, "-n", -1])
    )
    assert len(capped.stdout.split()) == 2 < len(free.stdout.split())
    assert again.stdout == free.stdout
    assert len({re.search(r"seed (\d+)", done.stderr)[1] for done in (capped, free, again)}) == 3


def test_a_seed_repeats_a_reply(weir, workshop):
    model, flags = workshop.container("k3"), ("--temp", 1, "-n", 24)
    one, again, other = (
        workshop.continuation(model, [1, 2], *flags, "--seed", seed, "--threads", threads)
        for seed, threads in ((7, 1), (7, 2), (8, 1))
    )
    assert one == again != other

    first, second = (weir("run", model, "--ids", "-", *flags, stdin=b"1 2") for _ in range(2))
    assert first.stdout != second.stdout
    assert "hit rate" in first.stderr
    seed = re.search(r"seed (\d+)", first.stderr)[1]
    assert (
        weir("run", model, "--ids", "-", *flags, "--seed", seed, stdin=b"1 2").stdout
        == first.stdout
    )


@pytest.mark.parametrize("flags", [("--top-k", 1), ("--top-p", 0), ("--min-p", 1), ("--temp", 0)])
def test_the_narrowest_filters_are_greedy(workshop, model, flags):
    reply = workshop.continuation(model, [1, 2], "-n", 12, "--temp", 1.5, *flags)
    assert reply == list(workshop.logits(model, [1, 2, *reply[:-1]])[1:].argmax(-1))


@pytest.mark.parametrize("temperature", [0.7, 1.5])
def test_samples_are_as_surprising_as_their_distribution(workshop, model, temperature):
    flags = ("-n", 400, "--temp", temperature, "--top-k", 0, "--top-p", 1, "--seed", 1)
    reply = workshop.continuation(model, [1], *flags)
    log_p = log_softmax(workshop.logits(model, [1, *reply[:-1]]) / temperature)
    entropy = -(np.exp(log_p) * log_p).sum(-1).mean()
    assert -log_p[np.arange(400), reply].mean() == pytest.approx(entropy, abs=0.3)

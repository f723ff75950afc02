"""Standard input and output, and files that are too long or cannot be written."""

import os
import re
import socket
import subprocess
import time

import pytest
from reciter import make_reciter
from small_tokenizer import chat_ids

DOCUMENT = b"A weir is a low dam.\n"
ALONE, TOGETHER = (
    len(chat_ids(("user", text))) for text in ("Why?", "A weir is a low dam.\n\nWhy?")
)


@pytest.fixture
def model(workshop):
    return workshop.container("llama")


@pytest.mark.parametrize(
    "line",
    [
        "run {model} --file {huge} hi",
        "run {model} --ids {huge}",
        "run {model} hi --json-schema {huge}",
        "run {model} hi --image {huge}",
        "run {model} -",
        "chat {model}",
        "chat {model} --file {huge}",
        "chat {model} --session {huge}",
        "eval {model} --text {huge}",
        "eval {model} --ids {huge}",
        "tokenize {model} --file {huge}",
        "detokenize {model} --file {huge}",
        "plan {huge}",
        "pull owner/model --dry-run",
    ],
)
def test_a_file_past_the_limit_is_refused_unread(weir, model, hub, tmp_path, line):
    huge = tmp_path / "huge.json"
    huge.write_bytes(b"\x89PNG")
    os.truncate(huge, 2 << 30)
    words = [word.format(model=model, huge=huge) for word in line.split()]
    env = hub.environment(HF_TOKEN_PATH=str(huge))
    with huge.open() as stdin:
        done = weir.measured(*words, env=env, stdin=stdin, text=True)
    assert done.returncode in (1, 2)
    assert ("huge.json" if "{huge}" in line or "pull" in line else "standard input") in done.stderr
    assert int(done.stdout) < 256 << 20


@pytest.mark.parametrize("flag", ["--json-schema", "--chat-template"])
def test_a_schema_or_template_has_a_limit_of_its_own(weir, model, tmp_path, flag):
    wrong = tmp_path / "weights.bin"
    wrong.touch()
    os.truncate(wrong, 900 << 20)
    done = weir.measured("run", model, "hi", flag, wrong, stdin=subprocess.DEVNULL, text=True)
    assert re.search("weights.bin is too long.* 1 MiB", done.stderr)
    assert int(done.stdout) < 256 << 20


def ask(weir, model, stdin, *flags):
    words = ("run", model, "Why?", "-n", 1, *flags)
    return weir.start(*words, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def prompt_length(process):
    with process:
        said = process.stderr.read().decode()
    assert process.returncode == 0, said
    return int(re.search(r"prefill (\d+) tokens", said)[1])


def test_a_redirected_file_is_read_once_unless_another_is_reading_it(weir, model, tmp_path):
    (tmp_path / "doc").write_bytes(DOCUMENT)
    for offset, flags, expected in (
        (0, [], TOGETHER),
        (0, ["--file", tmp_path / "doc"], TOGETHER),
        (2, [], ALONE),
    ):
        with (tmp_path / "doc").open("rb", buffering=0) as file:
            file.seek(offset)
            assert prompt_length(ask(weir, model, file, *flags)) == expected


def test_a_slow_pipe_is_read_and_a_silent_one_is_not_waited_for(weir, model, tmp_path):
    """Side by side, since giving up takes seconds."""
    os.mkfifo(tmp_path / "schema")  # holds the last one up after it has given up
    ours, theirs = socket.socketpair()
    with ours, theirs:
        silent = [ask(weir, model, stdin) for stdin in (subprocess.PIPE, theirs)]
        slow = ask(weir, model, subprocess.PIPE)
        told = ask(weir, model, subprocess.PIPE, "--file", "-")
        schema = "--json-schema", tmp_path / "schema", "--think", "off", "-n", 99
        late = ask(weir, model, subprocess.PIPE, *schema)
        time.sleep(1)
        slow.stdin.write(DOCUMENT[:5])
        slow.stdin.flush()
        for process in (*silent, late):
            assert b"--file - waits" in process.stderr.readline()
        assert [prompt_length(process) for process in silent] == [ALONE, ALONE]
    for process, rest in ((slow, DOCUMENT[5:]), (told, DOCUMENT), (late, DOCUMENT)):
        process.stdin.write(rest)
        process.stdin.close()
    assert [prompt_length(process) for process in (slow, told)] == [TOGETHER, TOGETHER]
    (tmp_path / "schema").write_text('{"const": 1}')
    with late:
        assert b"came too late" in late.stderr.read()
    assert late.returncode == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    "line",
    [
        "run {model} hi",
        "run {model} --ids {ids} --temp 0",
        "chat {model} --session {session}",
        "verify {model}",
        "info {model}",
        "tokenize {model} --file {long}",
        "detokenize {model} --file {long}",
        "eval {model} --ids {ids} --logits /dev/full",
    ],
)
def test_a_full_disk_is_named_and_ends_an_endless_reply(weir, workshop, tmp_path, line):
    model = make_reciter(workshop, tmp_path, [*b"ab", *b"a"])
    places = {"model": model} | {name: tmp_path / name for name in ("ids", "long", "session")}
    places["ids"].write_text("97 " * 64)
    places["long"].write_text("97 " * 8192)
    words = [word.format(**places) for word in line.split()]
    with (
        open("/dev/full", "wb") as full,
        weir.start(*words, stdin=subprocess.PIPE, stdout=full, stderr=subprocess.PIPE) as process,
    ):
        said = process.communicate(b"hi\n")[1].decode()
    assert process.returncode == 1
    assert "No space left" in said.splitlines()[-1]

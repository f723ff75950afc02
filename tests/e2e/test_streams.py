"""Standard input and output, and files that are too long or cannot be written."""

import os
import subprocess
import sys

import pytest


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
    with (
        huge.open() as stdin,
        weir.start(*words, env=env, stdin=stdin, stderr=subprocess.PIPE, text=True) as process,
    ):
        message = process.stderr.read()
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (1, 2)
    assert ("huge.json" if "{huge}" in line or "pull" in line else "standard input") in message
    assert used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) < 900 << 20

"""Files in a request, in each dialect."""

import base64
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from office_files import docx, paragraph, pdf
from serving import CHAT, MESSAGES, RESPONSES, Server, eventually
from test_history import is_same_prompt, read, user

FILES = {
    "[Page 1]\nHigh water": pdf("High water"),
    "Low water": docx(paragraph("Low water")),
    "Slack é": "Slack é\r\n".encode("utf-16"),
}


def question(path, content, start="data:application/pdf;base64,"):
    data = base64.b64encode(content).decode()
    file = {"filename": "tides", "file_data": start + data}
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    part = {
        CHAT: {"type": "file", "file": file},
        RESPONSES: {"type": "input_file", **file},
        MESSAGES: {"type": "document", "title": "tides", "source": source},
    }[path]
    return [user(part, {"type": "input_text" if path == RESPONSES else "text", "text": "When?"})]


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_a_file_is_its_text_under_its_name(real, tool, path):
    tool("pdftotext")
    for text, content in FILES.items():
        plain = {
            "role": "user",
            "content": f'<document name="tides">\n{text}\n</document>\n\nWhen?',
        }
        assert is_same_prompt(real, path, question(path, content), [plain])
        assert is_same_prompt(real, path, question(path, content, start=""), [plain])


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_a_scan_is_refused_in_a_question_and_noted_in_history(real, tool, path):
    tool("pdftotext")
    turns = question(path, pdf(None))
    body = {"messages": turns, "input": turns, "max_tokens": 1}
    assert "tides holds no text; if it is a scan" in real.refusal(path, body)
    later = [{"role": "assistant", "content": "No."}, {"role": "user", "content": "And?"}]
    assert read(real, path, turns + later)[0] > 100
    assert "tides" not in real.log()


def test_a_file_that_is_not_sent_is_not_fetched(real):
    turns = [user({"type": "file", "file": {"file_id": "file-1"}})]
    assert "stores no files" in real.refusal(CHAT, {"messages": turns})


def test_stopping_the_server_ends_a_parser(weir, k3_model, tmp_path):
    """The parser waits for as long as its mark is there."""
    mark, parser = tmp_path / "mark", tmp_path / "pdftotext"
    parser.write_text(f"#!/bin/sh\ntouch {mark}; while [ -e {mark} ]; do sleep 0.05; done\n")
    parser.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with Server(weir, k3_model, env=env) as server, ThreadPoolExecutor(1) as pool:
        asked = pool.submit(server.refusal, CHAT, {"messages": question(CHAT, pdf("a"))}, 503)
        eventually(mark.exists)
        try:
            server.process.terminate()
            assert server.process.wait(30) == 0
        finally:
            mark.unlink()
        asked.result()

"""Two replicas behind the proxy configuration that the manual gives."""

import contextlib
import re
import socket
import subprocess
import time
from pathlib import Path

import anthropic
import openai
import pytest
from serving import HOLD, PATIENCE, ScriptedServer, Server, eventually
from toy_models import spell_k3

MANUAL = Path(__file__).resolve().parents[2] / "docs/server.md"
SYSTEM = "Answer as briefly as you can."

pytestmark = pytest.mark.plain


@contextlib.contextmanager
def proxy(haproxy, folder, replicas):
    """Gives its URL. The test owns the listening socket, so the port is free."""
    config = re.search(r"```haproxy\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = config.replace("127.0.0.1:8000", f"fd@{listener.fileno()}")
        for number, replica in enumerate(replicas, 1):
            config = config.replace(f"192.0.2.{number}:8000", f"127.0.0.1:{replica.port}")
        assert "192.0.2" not in config
        (folder / "haproxy.cfg").write_text(config)
        command = [haproxy, "-db", "-f", folder / "haproxy.cfg"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                time.sleep(0.2)
                assert process.poll() is None
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


def client_of(url, kind=openai.OpenAI):
    base = f"{url}/v1" if kind is openai.OpenAI else url
    return kind(base_url=base, api_key="unused", max_retries=0, timeout=PATIENCE)


def by_chat(url, messages):
    """These return the prompt's tokens and how many were reused."""
    with client_of(url) as client:
        usage = client.chat.completions.create(model="m", messages=messages, max_tokens=1).usage
    return usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens


def by_chat_with_system(url, messages):
    parts = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
    return by_chat(url, [{"role": "system", "content": SYSTEM}, *parts])


def by_responses(url, messages):
    history = messages if len(messages) > 1 else messages[0]["content"]
    with client_of(url) as client:
        usage = client.responses.create(model="m", input=history, max_output_tokens=1).usage
    return usage.input_tokens, usage.input_tokens_details.cached_tokens


def by_messages(url, messages):
    with client_of(url, anthropic.Anthropic) as client:
        usage = client.messages.create(
            model="m", system=SYSTEM, messages=messages, max_tokens=1
        ).usage
    return usage.input_tokens + usage.cache_read_input_tokens, usage.cache_read_input_tokens


def question(number):
    return {"role": "user", "content": f"{number} is the number of this question, " * 3}


def test_second_turns_reach_the_replica_that_has_the_first(weir, k3_model, tool, tmp_path):
    with (
        Server(weir, k3_model) as first,
        Server(weir, k3_model) as second,
        proxy(tool("haproxy"), tmp_path, [first, second]) as url,
    ):
        for start, ask in enumerate([by_chat, by_chat_with_system, by_responses, by_messages]):
            before = [replica.status()["prompt_tokens"] for replica in (first, second)]
            openers = [question(100 * start + number) for number in range(10)]
            lengths = [ask(url, [opener])[0] for opener in openers]
            for opener, length in zip(openers, lengths, strict=True):
                history = [opener, {"role": "assistant", "content": "Yes."}, question(0)]
                assert ask(url, history)[1] >= length - 12, ask.__name__  # less the reply's opening
            after = [replica.status()["prompt_tokens"] for replica in (first, second)]
            assert all(a > b for a, b in zip(after, before, strict=True)), ask.__name__


def test_a_replica_that_stops_loses_only_its_requests_in_flight(weir, k3_model, tool, tmp_path):
    with (
        ScriptedServer(weir, k3_model, spell_k3) as stopped,
        ScriptedServer(weir, k3_model, spell_k3) as kept,
        proxy(tool("haproxy"), tmp_path, [stopped, kept]) as url,
        client_of(url) as client,
    ):

        def ask(number):
            options = {"model": "m", "reasoning_effort": "none", "stream": True}
            return client.chat.completions.create(messages=[question(number)], **options)

        def text_of(stream):
            return "".join(chunk.choices[0].delta.content or "" for chunk in stream)

        streams = {stopped: [], kept: []}
        for replica in streams:
            replica.hold.touch()
            for _ in range(16):
                replica.script([HOLD, *spell_k3("Whole.", None, ())])
        for number in range(8):
            stream = ask(number)
            eventually(lambda n=number: sum(r.status()["running"] for r in streams) == n + 1)
            went_to_kept = kept.status()["running"] > len(streams[kept])
            streams[kept if went_to_kept else stopped].append(stream)
        assert all(streams.values())

        stopped.stop()
        kept.hold.unlink()
        for stream in streams[stopped]:
            with pytest.raises(openai.APIError):
                text_of(stream)
        assert {text_of(stream) for stream in streams[kept]} == {"Whole."}
        assert [text_of(ask(number)) for number in range(8)] == ["Whole."] * 8

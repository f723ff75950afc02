"""Slow replies, clients that leave, a full queue, and stopping."""

import http.client
import itertools
import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from dialects import DIALECTS, Chat, Messages, Reply, every_way
from serving import (
    CHAT,
    COMPLETIONS,
    HOLD,
    MESSAGES,
    RESPONSES,
    ScriptedServer,
    Server,
    events,
    eventually,
)
from toy_models import spell_k3

HELD = [HOLD, *spell_k3("Done.", None, [])]
LONG = "".join(f"{i} " for i in range(12000))  # its prefill takes minutes


def question(text="Hello", **fields):
    turns = [{"role": "user", "content": text}]
    off = {"reasoning_effort": "none", "reasoning": {"effort": "none"}}
    return {"messages": turns, "input": turns, "prompt": text, "stream": True} | off | fields


@pytest.fixture(scope="module")
def server(weir, k3_model):
    flags = "--keep-alive", 0.05, "--parallel", 1, "--queue", 2
    with ScriptedServer(weir, k3_model, spell_k3, *flags) as started:
        yield started


@pytest.fixture
def slow(server):
    server.hold.touch()
    yield server
    server.hold.unlink(missing_ok=True)
    server.wait_for(running=0)


@pytest.mark.parametrize(
    ("path", "is_keep_alive"),
    [
        (CHAT, lambda event: event["choices"][0]["delta"] == {}),
        (COMPLETIONS, lambda event: event["choices"][0]["text"] == ""),
        (RESPONSES, lambda event: event["type"] == "response.in_progress"),
        (MESSAGES, lambda event: event["type"] == "ping"),
    ],
)
def test_events_come_during_a_long_prefill(slow, path, is_keep_alive):
    """C1."""
    before = slow.status()["computed_tokens"]
    with slow.open(path, question(LONG)) as reply:
        assert all(map(is_keep_alive, itertools.islice(events(reply), 1, 5)))
        assert slow.status()["computed_tokens"] - before < len(LONG) / 2


def test_anthropics_client_sees_activity_before_a_thought(slow):
    """C1: it drops pings."""
    fields = Messages(slow).fields([{"role": "user", "content": LONG}], think=True)
    with slow.anthropic.messages.create(**fields, stream=True) as stream:
        seen = [event.type for event in itertools.islice(stream, 4)]
    assert seen == ["message_start", "content_block_start", *["content_block_delta"] * 2]


def test_keep_alives_change_no_reply(slow):
    with ThreadPoolExecutor(1) as pool:
        for api in every_way(slow):
            slow.hold.touch()
            slow.script([*b"Half ", *HELD])
            reply = pool.submit(api.ask, "Hello")
            slow.wait_for(running=1)
            with slow.open(CHAT, question()) as queued:  # it marks the time
                assert len(list(itertools.islice(events(queued), 3))) == 3
            slow.wait_for(running=1)
            slow.hold.unlink()
            assert reply.result() == Reply("Half Done.")


def test_a_buffered_reply_sends_headers_and_white_space(slow):
    slow.script(HELD)
    with slow.open(CHAT, question(stream=False)) as reply:
        assert (reply.status, reply.read(3)) == (200, b"\n\n\n")
        slow.hold.unlink()
        assert json.load(reply)["choices"][0]["message"]["content"] == "Done."


def test_a_disconnect_stops_the_work_and_keeps_what_was_done(weir, k3_model):
    """C2. Keep-alives are rare here, so it is not a failed write that tells."""
    prompt = LONG[:30000]
    with Server(weir, k3_model, "--keep-alive", 3600, "--idle-timeout", 7200) as server:
        with server.open(COMPLETIONS, question(prompt, stream=False)):
            while server.status()["computed_tokens"] < 512:
                pass
        server.wait_for(running=0)
        n_done = server.status()["computed_tokens"]
        assert n_done < len(prompt) / 2
        with server.open(COMPLETIONS, question(prompt)) as reply:
            report = next(line for line in reply if line.startswith(b": prefill"))
        done, total = map(int, report.split()[-1].split(b"/"))
        assert n_done <= done < total == len(prompt)  # the interrupted step counts in part


def test_a_full_queue(slow):
    for text in "First", "Third":
        slow.script([HOLD, *text.encode()])
    first = slow.open(COMPLETIONS, question())
    slow.wait_for(running=1)
    with first, slow.open(COMPLETIONS, question()) as second, slow.open(CHAT, question()) as third:
        assert (slow.status()["running"], slow.status()["queued"]) == (1, 2)
        for dialect in DIALECTS:
            with pytest.raises(Exception, match="queue is full") as error:
                dialect(slow).ask("One too many")
            assert type(error.value).__name__ == "RateLimitError"
            assert error.value.response.headers["Retry-After"]
        second.close()
        slow.wait_for(running=1, queued=1)
        slow.hold.unlink()
        assert "".join(event["choices"][0]["text"] for event in events(first)) == "First"
        deltas = (event["choices"][0]["delta"] for event in events(third))
        assert "".join(delta.get("content", "") for delta in deltas) == "Third"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_each_request_with_its_reason(weir, k3_model, number):
    with ScriptedServer(weir, k3_model, spell_k3, "--parallel", 1) as server:
        server.hold.touch()
        server.script(HELD)
        server.connect()  # an idle connection does not keep it alive
        bodies = [(CHAT, question()), (MESSAGES, question()), (CHAT, question(stream=False))]
        running, queued, buffered = (server.open(*each) for each in bodies)
        with running, queued, buffered:
            server.process.send_signal(number)
            assert list(events(running))[-1]["error"]["code"] == "server_stopping"
            assert list(events(queued))[-1]["error"]["type"] == "overloaded_error"
            with pytest.raises(http.client.IncompleteRead) as error:
                buffered.read()
            assert b"server_stopping" in error.value.partial
        assert server.process.wait(60) == 0
        with pytest.raises(openai.APIConnectionError):
            Chat(server).ask("Anyone?")


def test_health_models_and_metrics(weir, k3_model):
    with Server(weir, k3_model, "--ctx", 999) as server:
        assert server.ask("/health") == {"status": "ok"}
        for client in server.openai, server.anthropic:
            assert [model.id for model in client.models.list()] == [k3_model.stem]
            assert client.models.retrieve("org/any").id == k3_model.stem
        for _ in range(2):
            server.ask(COMPLETIONS, {"prompt": "abc", "max_tokens": 2, "logit_bias": {"97": 100}})
        server.refusal(CHAT, {})
        status = server.status()
        assert (status["takes_images"], status["thinks"], status["context_size"]) == (
            True,
            True,
            999,
        )
        assert min(status[key] for key in ("rss_bytes", "budget_bytes", "cache_hits")) > 0
        eventually(lambda: server.log().count(" /v1/") == 3)  # each is counted, and then logged
        with server.open("/metrics") as reply:
            assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
            text = reply.read().decode()
    values = dict(line.split() for line in text.splitlines() if not line.startswith("#"))
    assert set(re.findall(r"# TYPE (\w+) (?:counter|gauge)\n", text)) == {
        name.split("{")[0] for name in values
    }
    want = {"prompt_tokens_total": 6, "cached_tokens_total": 3, "completion_tokens_total": 4}
    want |= {'requests_total{status="200"}': 2, 'requests_total{status="400"}': 1}
    assert {name: float(values[f"weir_{name}"]) for name in want} == want

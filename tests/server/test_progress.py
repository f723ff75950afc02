"""Each request's progress, and replies that outlive their connection."""

import re

import pytest
from serving import COMPLETIONS, HOLD, ScriptedServer, Server, eventually
from toy_models import spell_k3

QUESTION = {"messages": [{"role": "user", "content": "Count"}]}
REPLY = "/replies/0123456789abcdef"


def delete(server, path, **options):
    with server.open(path, method="DELETE", **options) as reply:
        return reply.status


def start(server, path, body):
    with server.open(path, body) as reply:
        return reply.status


def ended(server, path):
    return eventually(lambda: server.ask(path).get("response"))


def test_status_and_the_log_show_a_prompts_time_left(weir, k3_model):
    with Server(
        weir, k3_model, "--log-every", 0.02, "--ctx", 60000, "--kernels", "scalar"
    ) as server:
        with server.open(COMPLETIONS, {"prompt": "secret " * 8000, "stream": True}):
            (shown,) = eventually(lambda: [r for r in server.status()["requests"] if r["done"]])
            assert (shown["route"], shown["state"], shown["total"]) == (
                COMPLETIONS,
                "prefill",
                56000,
            )
            left = (shown["total"] - shown["done"]) / shown["per_second"]
            assert shown["seconds_left"] == pytest.approx(left, rel=0.01)
            line = r"request 1 /v1/completions .* reading the prompt: \d+ of 56000 .*\d[ms] left"
            eventually(lambda: re.search(line, server.log()))
        eventually(lambda: re.search(r"499 .* \| request 1\n", server.log()))
        assert server.status()["requests"] == []
        assert "secret" not in server.log()


def test_status_shows_a_reply_and_what_waits_behind_it(weir, k3_model):
    with ScriptedServer(weir, k3_model, spell_k3, "--parallel", 1, "--log-every", 0.02) as server:
        server.hold.touch()
        server.script([*b"abc", HOLD])
        body = {"prompt": "a", "max_tokens": 10, "stream": True}
        with server.open(COMPLETIONS, body), server.open(COMPLETIONS, body):
            eventually(lambda: "writing the reply: 3 of at most 10 tokens" in server.log())
            eventually(lambda: re.search("request 2 .* waiting for its turn", server.log()))
            first, second = server.status()["requests"]
            assert (first["state"], first["done"], first["total"]) == ("decode", 3, 10)
            assert first["seconds_left"] > 0
            assert (second["id"], second["state"], second["seconds_left"]) == (2, "queued", None)
            server.stop()


def test_a_kept_reply_goes_on_without_its_client(k3):
    ids = k3.spell("One two", "Hm", ())
    pause = bytes(i % 256 for i in ids).index(b" two")
    k3.hold.touch()
    k3.script([*ids[:pause], HOLD, *ids[pause:]])
    assert start(k3, REPLY, QUESTION) == 202
    eventually(lambda: k3.ask(REPLY).get("content") == "One")
    assert k3.ask(REPLY)["reasoning_content"] == "Hm"
    assert start(k3, REPLY, QUESTION) == 409
    assert REPLY[-16:] not in str(k3.status())
    k3.hold.unlink()
    assert ended(k3, REPLY)["choices"][0]["message"]["content"] == "One two"
    assert delete(k3, REPLY) == 204
    assert k3.ask(REPLY, status=404)["error"]["code"] == "reply_not_found"
    assert REPLY[-16:] not in k3.log()


def test_deleting_a_kept_reply_stops_it(k3):
    k3.hold.touch()
    k3.script([HOLD])
    start(k3, REPLY, QUESTION)
    k3.wait_for(running=1)
    delete(k3, REPLY)
    k3.wait_for(running=0)


def test_a_kept_replys_faults(k3):
    assert "random letters" in k3.refusal("/replies/short", QUESTION)
    for body, message in [({}, "messages"), (QUESTION | {"stream": True}, "must be left out")]:
        start(k3, REPLY, body)
        assert message in ended(k3, REPLY)["error"]["message"]
        delete(k3, REPLY)


def test_kept_replies_need_the_key_and_have_limits(weir, k3_model):
    with ScriptedServer(
        weir, k3_model, spell_k3, "--api-key", "k", "--parallel", 1, "--queue", 0
    ) as server:
        key = {"headers": {"X-Api-Key": "k"}}
        server.hold.touch()
        server.script([HOLD])
        server.open(REPLY, QUESTION, **key).close()
        assert "queue is full" in server.refusal(REPLY + "2", QUESTION, 429, **key)
        server.refusal(REPLY, status=401)
        assert delete(server, REPLY) == 401
        assert "response" not in server.ask(REPLY, **key)  # and the server stops with it running


@pytest.mark.plain
def test_the_oldest_ended_replies_make_way(real):
    body = QUESTION | {"max_tokens": 300, "logprobs": True, "top_logprobs": 20, "seed": 1}
    body |= {"reasoning_effort": "none", "logit_bias": {"97": 100}}
    for n in range(8):
        start(real, f"{REPLY}{n}", body)
        assert len(str(ended(real, f"{REPLY}{n}"))) > 300_000
    real.refusal(f"{REPLY}0", status=404)
    assert real.ask(f"{REPLY}6")["state"] == "ended"


@pytest.mark.plain
def test_an_oversized_reply_displaces_only_another_such(real):
    small = QUESTION | {"max_tokens": 1, "reasoning_effort": "none", "logit_bias": {"97": 100}}
    large = small | {"max_tokens": 1900, "logprobs": True, "top_logprobs": 20}
    for name, body in {"small": small, "large": large, "later": small}.items():
        start(real, REPLY + name, body)
        ended(real, REPLY + name)
    assert real.ask(REPLY + "small")["state"] == "ended"
    assert len(str(ended(real, REPLY + "large"))) > 2 << 20
    start(real, REPLY + "second", large)
    ended(real, REPLY + "second")
    real.refusal(REPLY + "large", status=404)
    assert real.ask(REPLY + "small")["state"] == "ended"

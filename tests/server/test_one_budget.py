"""Requests near the floor: what fits runs, what must wait waits, and the rest is refused."""

import base64
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from serving import CHAT, COMPLETIONS, HOLD, MESSAGES, ScriptedServer, Server
from toy_models import END, image_base64, make_k3, spell_k3

MIB = 1 << 20
NO_END = {str(END): -100}


@pytest.fixture(scope="module")
def wide(workshop):
    """A position takes about 2 KiB, so the budget sets the context."""
    return make_k3(workshop, workshop.folder / "wide-k3", kv_lora_rank=2048)


def near_floor(weir, model, spare, *flags):
    return *flags, "--budget", weir.plan(model, "--threads", 1, *flags)["floor_bytes"] + spare


def completion(n_prompt, max_tokens, **more):
    return {"prompt": [97] * n_prompt, "max_tokens": max_tokens, "logit_bias": NO_END} | more


@pytest.mark.plain
@pytest.mark.parametrize(("spare", "flags"), [(4 * MIB, []), (0, ["--ctx", 300])])
def test_the_stated_context_is_the_true_one(weir, k3_model, spare, flags):
    with Server(weir, k3_model, *near_floor(weir, k3_model, spare, *flags)) as server:
        limit = server.ask("/v1/models")["data"][0]["context_length"]
        assert limit == 300 if flags else 4096 <= limit < 1 << 16
        assert server.status()["context_size"] == limit
        assert ("room for a context of" in server.log()) == (not flags)
        body = {"prompt": "a" * (limit - 3), "logit_bias": NO_END}
        reply = server.ask(COMPLETIONS, body)
        assert reply["usage"]["total_tokens"] == limit + 1  # the last token is never fed
        assert reply["choices"][0]["finish_reason"] == "length"
        error = server.ask(COMPLETIONS, {"prompt": "a" * (limit + 1), "stream": True}, 400)["error"]
        assert error["code"] == "context_length_exceeded"
        assert f"length is {limit} tokens" in error["message"]


def test_what_can_never_fit_is_refused_while_another_runs(weir, k3_model):
    flags = near_floor(weir, k3_model, 40 * MIB, "--ctx", 400)
    image = {"type": "image_url", "image_url": f"data:;base64,{image_base64(300, 200)}"}
    with ScriptedServer(weir, k3_model, spell_k3, *flags, "--parallel", 1) as server:
        server.hold.touch()
        server.script([HOLD, 97])
        with server.open(COMPLETIONS, completion(1, 1, stream=True)):
            server.wait_for(running=1)
            assert "400 tokens" in server.refusal(COMPLETIONS, completion(401, 1))
            question = {"messages": [{"role": "user", "content": [image] * 6}]}
            assert "400 tokens" in server.refusal(CHAT, question)
            message = server.refusal(COMPLETIONS, {"prompt": "a b " * 3 * 10**6}, 413)
            assert 16 << 10 < int(re.search(r"than the (\d+) KiB", message)[1]) < 44 << 10
            assert "--budget" in message
            assert server.status()["queued"] == 0


def test_an_image_that_can_never_fit_is_refused_or_becomes_a_note(weir, k3_model):
    Image.new("RGB", (1500, 1500)).save(file := io.BytesIO(), "PNG")
    url = f"data:;base64,{base64.b64encode(file.getvalue()).decode()}"
    image = {"type": "image_url", "image_url": url}
    question = {"role": "user", "content": [image]}
    later = [question, {"role": "assistant", "content": "a"}, {"role": "user", "content": "b"}]
    with Server(weir, k3_model, *near_floor(weir, k3_model, 0)) as server:
        assert "--budget" in server.refusal(CHAT, {"messages": [question], "stream": True})
        assert server.ask(CHAT, {"messages": later, "max_tokens": 1})["choices"]


@pytest.mark.plain
def test_waiting_requests_leave_a_running_one_its_context(weir, wide):
    """Together they need several times the program's share, so most wait to be read."""
    flags = near_floor(weir, wide, 0, "--ctx", 400)
    padding = {"metadata": ["x"] * 1500}
    with Server(weir, wide, *flags, "--parallel", 1) as server, ThreadPoolExecutor(16) as pool:
        with server.open(COMPLETIONS, completion(2, 398, stream=True)) as first:
            others = pool.map(
                lambda i: server.ask(COMPLETIONS, completion(9, 1, **padding)), range(16)
            )
            assert b'"error"' not in first.read()
        assert [each["usage"]["completion_tokens"] for each in others] == [1] * 16
        status = server.status()
        assert status["completion_tokens"] == 398 + 16


@pytest.mark.plain
def test_requests_larger_than_the_share_take_turns_with_a_long_reply(weir, wide):
    """Each borrows most of what the context needs, so one of the two has to wait for the other."""
    flags = near_floor(weir, wide, 0, "--ctx", 1024, "--kv-cache", 16)
    long = completion(900, 100, seed=1)
    large = completion(9, 2, metadata=["x"] * 8000)
    with Server(weir, wide, *flags) as server, ThreadPoolExecutor(5) as pool:
        replies = list(pool.map(lambda body: server.ask(COMPLETIONS, body), [long] + [large] * 4))
        assert [each["usage"]["completion_tokens"] for each in replies] == [100, 2, 2, 2, 2]
        assert server.ask(COMPLETIONS, long)["choices"] == replies[0]["choices"]


@pytest.mark.plain
def test_logprobs_end_a_reply_where_the_budget_does(weir, k3_model):
    with Server(weir, k3_model, *near_floor(weir, k3_model, 0)) as server:
        reply = server.ask(COMPLETIONS, {"prompt": "a", "logprobs": 20, "logit_bias": NO_END})
        assert reply["choices"][0]["finish_reason"] == "length"
        assert 50 < reply["usage"]["completion_tokens"] < 1000


def test_counting_tokens_measures_images_as_a_reply_does(real):
    source = {"type": "base64", "media_type": "image/png", "data": image_base64()}
    body = {"messages": [{"role": "user", "content": [{"type": "image", "source": source}]}]}
    used = real.ask(MESSAGES, body | {"max_tokens": 1})["usage"]
    counted = real.ask(f"{MESSAGES}/count_tokens", body)["input_tokens"]
    assert counted == used["input_tokens"] + used["cache_read_input_tokens"], json.dumps(used)

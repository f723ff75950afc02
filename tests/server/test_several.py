"""Several models in one server, under one budget."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from checkpoints import write_checkpoint
from recipes import LLAMA, Recipe
from serving import (
    CHAT,
    COMPLETIONS,
    EMBEDDINGS,
    HOLD,
    MESSAGES,
    ScriptedServer,
    Server,
    events,
    eventually,
)
from small_tokenizer import write_tokenizer
from toy_models import spell_k3

MIB = 1 << 20
NAMES = [word for name in ("k3", "qwen", "small") for word in ("--model-id", name)]
TIGHT = "--budget", "100M", "--ctx", 512
GREEDY = {"prompt": "A weir", "max_tokens": 6, "temperature": 0}


def states(server):
    return {model["id"]: model["state"] for model in server.status()["models"]}


def completed(server, **fields):
    reply = server.ask(COMPLETIONS, GREEDY | fields)
    return reply["model"], reply["choices"][0]["text"]


def test_a_request_chooses_its_model_which_loads_then(weir, k3_model, qwen_model, bert_model):
    with Server(weir, qwen_model) as alone:
        _, want = completed(alone, model="any name")
    with Server(weir, k3_model, qwen_model, bert_model, *NAMES, "--budget", "1G") as server:
        assert [model.id for model in server.openai.models.list()] == ["k3", "qwen", "small"]
        assert server.openai.models.retrieve("small").id == "small"
        assert set(states(server).values()) == {"unloaded"}
        assert completed(server, model="qwen") == ("qwen", want)
        assert states(server) == {"k3": "unloaded", "qwen": "loaded", "small": "unloaded"}
        # Only the outermost member counts, however the JSON is spelled.
        body = b'{"metadata": {"model": "k3"}, "prompt": "model", "model"\n:\t"q\\u0077en",'
        body += b'"user": "\\"model\\": \\"k3\\"", "max_tokens": 1}'
        assert server.ask(COMPLETIONS, body)["model"] == "qwen"
        assert completed(server)[0] == "k3"
        assert server.ask(EMBEDDINGS, {"input": "hello"})["model"] == "small"
        assert set(states(server).values()) == {"loaded"}
        assert sum(model["budget_bytes"] for model in server.status()["models"]) < 1024 * MIB

        error = server.ask(COMPLETIONS, GREEDY | {"model": "secret"}, 404)["error"]
        assert error["code"] == "model_not_found"
        assert "this server has k3, qwen, small" in error["message"]
        assert "k3, qwen" in server.refusal("/v1/models/other", status=404)
        assert "small only embeds" in server.refusal(COMPLETIONS, GREEDY | {"model": "small"})
        eventually(lambda: "404 /v1/completions" in server.log())
        assert "secret" not in server.log()


def test_large_models_take_turns_beside_the_embedder(weir, k3_model, qwen_model, bert_model):
    flags = qwen_model, bert_model, *NAMES, *TIGHT, "--keep-alive", 0.01
    with ScriptedServer(weir, k3_model, spell_k3, *flags) as server, ThreadPoolExecutor() as pool:
        assert [model["takes_turns"] for model in server.status()["models"]] == [True, True, False]
        server.hold.touch()
        for script in ([HOLD, *b"first"], b"second", b"third"):
            server.script(script)
        first = pool.submit(completed, server, model="k3")
        server.wait_for(running=1)
        with server.open(COMPLETIONS, GREEDY | {"model": "qwen", "stream": True}) as second:
            assert second.readline() == b": waiting for the model\n"
            third = pool.submit(completed, server, model="k3")  # it does not pass the second
            server.wait_for(running=1, queued=2)
            server.ask(EMBEDDINGS, {"model": "small", "input": "hello"})
            assert states(server) == {"k3": "loaded", "qwen": "unloaded", "small": "loaded"}
            with server.open(COMPLETIONS, GREEDY | {"model": "qwen"}):
                server.wait_for(running=1, queued=3)
            server.wait_for(running=1, queued=2)
            server.hold.unlink()
            assert "".join(event["choices"][0]["text"] for event in events(second)) == "second"
        assert (first.result(), third.result()) == (("k3", "first"), ("k3", "third"))
        assert states(server) == {"k3": "loaded", "qwen": "unloaded", "small": "loaded"}
        assert "unloaded k3, to make room for qwen" in server.log()
        assert server.status()["completion_tokens"] == len("firstsecondthird")


def test_a_wait_that_ends_badly_says_so_in_the_stream(weir, k3_model, qwen_model, tmp_path):
    copy = shutil.copytree(qwen_model, tmp_path / "qwen")
    flags = copy, *TIGHT, "--keep-alive", 0.01
    question = {"model": "qwen", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    with ScriptedServer(weir, k3_model, spell_k3, *flags) as server:
        server.hold.touch()
        server.script([HOLD])
        with server.open(COMPLETIONS, GREEDY | {"stream": True}):
            server.wait_for(running=1)
            with server.open(MESSAGES, question | {"stream": True}) as waiting:
                copy.rename(tmp_path / "away")
                server.hold.unlink()
                assert "qwen did not load" in [*events(waiting)][-1]["error"]["message"]
        (tmp_path / "away").rename(copy)
        server.hold.touch()
        server.script([HOLD])
        with server.open(CHAT, question | {"stream": True}):
            server.wait_for(running=1)
            with server.open(COMPLETIONS, GREEDY | {"stream": True}) as waiting:
                server.stop()
                assert [*events(waiting)][-1]["error"]["code"] == "server_stopping"


def test_an_idle_model_is_unloaded_and_comes_back(weir, k3_model, tmp_path):
    with Server(
        weir, k3_model, "--unload-after", 1, "--prefix-dir", tmp_path, "--model-id", "k3"
    ) as server:
        body = GREEDY | {"prompt": "A weir is a low dam. " * 30, "model": "any name"}
        first = server.ask(COMPLETIONS, body)
        eventually(lambda: states(server) == {"k3": "unloaded"})
        assert server.status()["computed_tokens"] >= first["usage"]["prompt_tokens"]
        again = server.ask(COMPLETIONS, body)
        assert again["choices"] == first["choices"]
        assert again["usage"]["prompt_tokens_details"]["cached_tokens"] > 500


@pytest.mark.plain
@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="there is no /proc")
def test_the_budget_holds_for_all_of_them(weir, bert_model, tmp_path):
    recipe = Recipe(LLAMA | {"intermediate_size": 16384, "num_hidden_layers": 4}, "F32")
    first = write_tokenizer(write_checkpoint(tmp_path / "first", recipe))
    (tmp_path / "second").symlink_to(first)
    weights = (first / "model.safetensors").stat().st_size
    budget = weights + 90 * MIB
    assert 2 * weights > budget - 20 * MIB
    flags = tmp_path / "second", bert_model, "--budget", budget, "--trunk", "exact"
    with Server(weir, first, *flags) as server, ThreadPoolExecutor(6) as pool:
        asked = [pool.submit(completed, server, model=name) for name in ["first", "second"] * 4]
        server.ask(EMBEDDINGS, {"input": ["hello " * 100] * 100})
        assert len({each.result()[1] for each in asked}) == 1
        assert "--budget" in server.refusal(EMBEDDINGS, {"input": ["a b " * 1000] * 2000}, 413)
        report = Path(f"/proc/{server.process.pid}/status").read_text()
        assert weights < int(re.search(r"VmHWM:\s*(\d+)", report)[1]) << 10 <= budget


def test_what_cannot_work_is_refused_at_the_start(weir, k3_model, qwen_model, tmp_path):
    def error(*words, status=1):
        return weir.error("serve", k3_model, *words, "--port", 0, status=status)

    assert "give each a --model-id" in error(k3_model, status=2)
    assert "more of --model-id than models" in error(qwen_model, *NAMES, status=2)
    assert "needs at least" in error(qwen_model, "--budget", "10M")
    assert "nowhere" in error(tmp_path / "nowhere")
    (tmp_path / "config.json").write_text(json.dumps(LLAMA))
    assert "has no weights" in error(tmp_path)

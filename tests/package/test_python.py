"""The Python package, and its wheel."""

import ctypes
import gc
import importlib
import os
import re
import signal
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jsonschema
import pytest
from clock_reader import make_clock_reader
from embedding_models import write_bert, write_modules
from reciter import make_reciter
from shell import ROOT, SHARED_LIBRARY, output
from small_tokenizer import END, END_THINK, THINK
from toy_models import make_qwen

pytestmark = pytest.mark.plain


@pytest.fixture(scope="module")
def package(weir):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEIR_LIBRARY", str(weir.path.parent / SHARED_LIBRARY))
        patch.syspath_prepend(ROOT / "python")
        return importlib.import_module("weir_engine")


@pytest.fixture(scope="module")
def reciter(workshop, tmp_path_factory):
    ids = [THINK, *b"Hm", END_THINK, *"A weir…".encode(), END]
    return make_reciter(workshop, tmp_path_factory.mktemp("reciter"), ids)


@pytest.fixture(scope="module")
def babbler(package, workshop):
    """Its weights are random, and its chat format has tools."""
    with package.Model(make_qwen(workshop, workshop.folder / "babbler"), threads=1) as model:
        yield model


def test_the_structs_are_the_headers(package):
    listed = re.findall(
        r"^field (\S+) (\d+) (\d+)", (ROOT / "tests/compat/abi.txt").read_text(), re.M
    )
    places = {name: (int(offset), int(size)) for name, offset, size in listed}
    structs = {
        name: each for name, each in vars(package._structs).items() if name.startswith("weir_")
    }
    assert len(structs) > 10
    for name, struct in structs.items():
        for field, _ in struct._fields_:
            place = getattr(struct, field)
            assert (place.offset, place.size) == places[f"{name}.{field}"]
        assert ctypes.sizeof(struct) == place.offset + place.size


def test_a_reply_streams_and_then_is_whole(package, reciter):
    with package.Model(reciter, budget="0.5 GiB") as model:
        reply = model.chat("What is it? " * 10, system="Be brief.")
        assert next(iter(reply)) == "A"
        assert list(reply)[-1] == "…"
        assert (reply.text, reply.reasoning, reply.finish_reason) == ("A weir…", "Hm", "stop")
        again = model.chat([*reply.messages, {"role": "user", "content": "\ud83d\0"}], stop="ei")
        assert {event.kind for event in again.events()} == {"reasoning", "content"}
        assert str(again) == "A w"
        assert [each["role"] for each in again.messages] == ["system", *["user", "assistant"] * 2]
        assert again.usage.cached_tokens > 120
        late = model.chat("The model is closed before this is read", max_tokens=6)
    gc.collect()
    assert (late.text, late.finish_reason, late.usage.completion_tokens) == ("A ", "length", 6)
    with pytest.raises(package.WeirError, match="is closed"):
        model.chat("Hello")


def test_a_function_is_run_and_a_declaration_is_left_to_the_caller(package, workshop, tmp_path):
    def get_current_time():
        """Tells the time."""
        return {"zone": "UTC"}

    with package.Model(make_clock_reader(workshop, tmp_path / "clock")) as model:
        reply = model.chat("The time?", tools=[get_current_time])
        assert (reply.text, reply.tool_calls) == ("!", [])
        assert reply.messages[2]["content"] == '{"zone": "UTC"}'

        tool = {"type": "function", "function": {"name": "get_current_time"}}
        reply = model.chat("The time?", tools=[tool])
        (call,) = reply.tool_calls
        assert (call.name, call.arguments) == ("get_current_time", {})
        result = {"role": "tool", "tool_call_id": call.id, "content": "UTC"}
        assert model.chat([*reply.messages, result], tools=[tool]).text == "!"

        get_current_time = lambda: "never what it wants"  # noqa: E731
        get_current_time.__name__ = "get_current_time"
        reply = model.chat("The time?", tools=[get_current_time], max_tool_rounds=2)
        assert (len(reply.messages), reply.finish_reason) == (6, "tool_calls")


def test_random_weights_keep_to_a_signature_and_a_schema(package, babbler):
    def order(size: Literal["s", "m"], is_gift: bool | None, notes: list[int] = ()):
        raise KeyError(size, is_gift)

    declared = package._tools.declare(order)["function"]["parameters"]
    assert declared["required"] == ["size", "is_gift"]
    assert declared["properties"]["notes"] == {"type": "array", "items": {"type": "integer"}}

    def choose(size: Literal["s", "m"], is_gift: bool):
        raise KeyError(size, is_gift)

    reply = babbler.chat(
        "Go", tools=[choose], tool_choice="required", think="off", temperature=1, seed=1
    )
    with pytest.raises(KeyError, match=r"'[sm]', (True|False)"):
        list(reply)
    with pytest.raises(package.WeirError, match="has failed"):
        reply.text  # noqa: B018

    class Row:
        @staticmethod
        def model_json_schema():
            total = {"type": "integer", "minimum": 10, "maximum": 99}
            return {
                "type": "object",
                "properties": {"é": total},
                "required": ["é"],
                "additionalProperties": False,
            }

    for schema in (Row, Row.model_json_schema()):
        jsonschema.validate(
            babbler.chat("Go", schema=schema, think="off").json(), Row.model_json_schema()
        )
    with pytest.raises(package.WeirError, match="cut short"):
        babbler.chat("Go", schema=Row, think="off", max_tokens=2).json()


def test_threads_get_what_they_would_get_alone(babbler):
    def ask(seed):
        return babbler.chat("Go", think="off", temperature=1, seed=seed, max_tokens=20).text

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(ask, range(4)))
    assert together == [ask(seed) for seed in range(4)]
    assert len(set(together)) == 4


def test_a_full_context_ends_a_reply_or_refuses_a_prompt(package, reciter):
    with package.Model(reciter) as model:
        n_prompt = model.chat("Hello").usage.prompt_tokens
    with package.Model(reciter, context=n_prompt + 5) as model:
        reply = model.chat("Hello")
        assert (reply.text, reply.finish_reason) == ("A ", "length")
        with pytest.raises(package.WeirError) as refusal:
            list(model.chat("Hello" * 10))
        assert refusal.value.status == "WEIR_E_CONTEXT_FULL"


def test_ctrl_c_stops_a_long_prompt(package, babbler):
    reply = babbler.chat("a" * 60000)
    threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        list(reply)
    stats = (ctypes.c_uint64 * 2)(16)  # its size, and then the rows computed
    package._library.lib.weir_model_stats(babbler._writer.model, stats)
    assert stats[1] < 60000
    assert babbler.chat("Go", max_tokens=1).usage.completion_tokens == 1


def test_embed_gives_the_commands_vectors(package, weir, babbler, tmp_path):
    folder = write_modules(write_bert(tmp_path))
    want = weir.json("embed", folder, "hello", "", "堰 é")["embeddings"]
    with package.Model(folder) as model:
        assert model.embed(iter(["hello", "", "堰 é"])) == [
            pytest.approx(v, rel=1e-8) for v in want
        ]
        assert model.embed("hel\0lo") == model.embed(["hello"])[0]
        assert model.embed([]) == []
        with pytest.warns(UserWarning, match="1 of 2 texts ran past"):
            assert [len(v) for v in model.embed(["a", "a " * 400], dimensions=8)] == [8, 8]
        with pytest.raises(package.WeirError, match="only embeds"):
            model.chat("Hello")
    assert sum(x * x for x in babbler.embed("A weir")) == pytest.approx(1)


def test_a_tilde_in_prefix_dir_is_the_home_folder(package, reciter, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with package.Model(reciter, prefix_dir="~/prefixes") as model:
        list(model.chat("Go"))
    assert (tmp_path / "prefixes").is_dir()
    assert not (tmp_path / "~").exists()


def test_mistakes_are_named(package, reciter, babbler, tmp_path):
    with pytest.raises(package.WeirError, match="no model at"):
        package.Model(tmp_path / "nowhere")
    with pytest.raises(package.WeirError, match="needs at least") as refusal:
        package.Model(reciter, budget="1M")
    assert refusal.value.status == "WEIR_E_BUDGET"
    for wrong in ({"budget": "lots"}, {"threads": -1}, {"context": 1 << 32}, {"trunk": 5}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            package.Model(reciter, **wrong)
    with pytest.raises(package.WeirError, match="only text"):
        babbler.chat([{"role": "user", "content": [{"type": "image_url"}]}])
    with pytest.raises(package.WeirError, match="temperature"):
        list(babbler.chat("Go", temperature=-1))


def test_the_wheel_answers_in_a_fresh_environment(weir, reciter, tmp_path):
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    build = {"BUILD": os.path.relpath(weir.path.parent, ROOT)}
    output(*pip, "wheel", "--no-build-isolation", "--no-index", "-w", tmp_path, ROOT, env=build)
    (wheel,) = tmp_path.glob("weir_engine-*-py3-none-*.whl")
    assert not wheel.name.endswith("-any.whl")
    with zipfile.ZipFile(wheel) as files:
        assert "weir_engine/py.typed" in files.namelist()
    python = tmp_path / "fresh/bin/python"
    output(sys.executable, "-m", "venv", "--without-pip", tmp_path / "fresh")
    output(*pip, "--python", python, "install", "--no-index", wheel)
    (tmp_path / "granite.weir").symlink_to(reciter)
    first = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    assert len(first.splitlines()) <= 5
    assert output(python, "-I", "-X", "utf8", "-c", first, cwd=tmp_path) == "A weir…"

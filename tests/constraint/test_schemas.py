"""Constrained replies against Python's jsonschema, in raw text and in every chat format.

REPLIES=20 makes that many replies to each written schema, and as many times more of the rest.
"""

import json
import os
import random
import shutil

import numpy as np
import pytest
from binding import Library, RefusedError
from recipes import RECIPES
from schemas import (
    INTEGER,
    NULL,
    STRING,
    WRITTEN,
    assert_valid,
    closed,
    either,
    random_schema,
    record,
)
from toy_formats import TOYS, toy_files

pytestmark = pytest.mark.plain

REPLIES = int(os.environ.get("REPLIES", "1"))
K2 = "im_end im_system im_user im_assistant im_middle tool_calls_section_begin"
K2 += " tool_calls_section_end tool_call_begin tool_call_argument_begin tool_call_end"
FORMATS = TOYS | {
    name: ([f"<|{word}|>" for word in words.split()], template)
    for name, words, template in [
        ("k3", "end_of_msg open close sep", ""),
        ("k2", K2, ""),
        (
            "granite",
            "end_of_text start_of_role end_of_role tool_call",
            "<|start_of_role|>tools<|end_of_role|>",
        ),
    ]
}
# Tokens that span the joints of the syntaxes, and that a reader could mistake.
WORDS = ["</parameter>", "\n</parameter>\n", "</function>", "<parameter=", "null", "None", "true"]
WORDS += [
    "12",
    '"a"',
    '",',
    '":',
    '"}',
    "\\ud83d",
    "\\ude00",
    "水",
    "[]",
    "{}",
    " 1",
    "```",
    "\n\n",
]
PUNCTUATION = b'"{}]>:,'


@pytest.fixture(scope="module")
def open_library(weir):
    opened = []

    def open_one(*args):
        opened.append(Library(weir.path.with_name("libweir.so"), *args))
        return opened[-1]

    yield open_one
    for library in opened:
        library.close()


class Toy:
    def __init__(self, open_library, folder, name):
        markers, template = FORMATS[name]
        tokenizer, config = toy_files("qwen3")
        tokenizer["added_tokens"] = [
            {"id": 256 + i, "content": token, "special": token in markers}
            for i, token in enumerate(markers + WORDS)
        ]
        config |= {"eos_token": markers[0], "chat_template": template}
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        self.library, self.markers, self.name = open_library(folder), markers, name
        self.leanings = np.zeros(256 + len(markers) + len(WORDS), np.float32)
        self.leanings[[*PUNCTUATION, *range(256, len(self.leanings))]] = 2.5
        self.leanings[256 : 256 + len(markers)] = 4.5

    def ids(self, text):
        for i, marker in enumerate(self.markers):
            before, found, after = text.partition(marker)
            if found:
                return [*self.ids(before), 256 + i, *self.ids(after)]
        return list(text.encode())

    def walk(self, seed, request=None, schema=None):
        """The message, or None if it did not end."""
        with self.library.turn(request, schema) as turn:
            return turn.walk(np.random.default_rng(seed), self.leanings, 600) and turn.message()


@pytest.fixture(scope="module")
def toys(open_library, tmp_path_factory):
    return {name: Toy(open_library, tmp_path_factory.mktemp("toy"), name) for name in FORMATS}


def tool(name, parameters=None, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


def request(**fields):
    return {"messages": [{"role": "user", "content": "?"}], "reasoning_effort": "none"} | fields


def answer_in(schema):
    return {"type": "json_schema", "json_schema": {"name": "n", "schema": schema, "strict": True}}


def calls_of(message):
    return [
        (c["function"]["name"], c["function"]["arguments"]) for c in message.get("tool_calls", [])
    ]


def as_parameters(schema):
    moved = json.loads(json.dumps(schema).replace('"$ref": "#', '"$ref": "#/properties/x'))
    return closed(x=moved)


def assert_excusable(error):
    assert "no value" in str(error) or "branches" in str(error)


@pytest.mark.parametrize("vocabulary", ["bytes", "k3"])
def test_a_random_model_writes_only_valid_replies(weir, open_library, shared, tmp_path, vocabulary):
    config = RECIPES["llama"].config | {"hidden_size": 64, "intermediate_size": 64}
    if vocabulary == "k3":
        config["vocab_size"] = 163840
        for name in ("tiktoken.model", "tokenizer_config.json"):
            shutil.copy(shared(f"published/kimi-k3/{name}"), tmp_path)
    else:
        for name, contents in zip(
            ("tokenizer", "tokenizer_config"), toy_files("qwen3"), strict=True
        ):
            (tmp_path / f"{name}.json").write_text(json.dumps(contents))
    (tmp_path / "config.json").write_text(json.dumps(config))
    weir("synth", tmp_path / "config.json", tmp_path / "model")
    library = open_library(tmp_path, tmp_path / "model")
    schemas = WRITTEN[::4] if vocabulary == "k3" and REPLIES == 1 else WRITTEN * REPLIES
    n_ended, most = 0, 200 if vocabulary == "k3" else 1000
    for seed, schema in enumerate(schemas):
        with library.turn(request(response_format=answer_in(schema))) as turn:
            if turn.generate(seed, most):
                assert_valid(turn.message()["content"], schema)
                n_ended += 1
    print(f"{vocabulary}: {n_ended} of {len(schemas)} replies ended")
    assert n_ended > 0.7 * len(schemas)


@pytest.mark.parametrize("further", [False, True])
def test_random_schemas_get_valid_replies_or_a_refusal(toys, further):
    n_ended = 0
    for seed in range(400 * REPLIES):
        schema = random_schema(random.Random(seed), 3, further=further)
        try:
            if message := toys["k3"].walk(seed, schema=schema):
                assert_valid(message["content"], schema)
                n_ended += 1
        except RefusedError as error:
            assert_excusable(error)
    assert n_ended > 240 * REPLIES


@pytest.mark.parametrize("name", FORMATS)
def test_forced_calls_are_read_back_as_valid_arguments(toys, name):
    rng = random.Random(name)
    roots = [schema for schema in WRITTEN if schema.get("type") == "object"]
    schemas = [*roots, *map(as_parameters, WRITTEN)] * REPLIES
    n_written, n_ended = len(schemas), 0
    for _ in range(30 * REPLIES):
        schemas.append(record({"b": random_schema(rng, 0, True)}, a=random_schema(rng, 2, True)))
        schemas.append({"allOf": [random_schema(rng, 2, further=True)], "type": "object"})
    for seed, schema in enumerate(schemas):
        fields = request(tools=[tool("f", schema, strict=True)], tool_choice="required")
        fields |= {
            "parallel_tool_calls": seed % 8 == 0,
            "reasoning_effort": rng.choice(["none", "high"]),
        }
        try:
            message = toys[name].walk(seed, fields)
        except RefusedError as error:
            assert seed >= n_written
            assert_excusable(error)
            continue
        if not message:
            continue
        n_ended += 1
        assert message["content"] == ""
        assert 1 <= len(calls_of(message)) <= (64 if fields["parallel_tool_calls"] else 1)
        for called, arguments in calls_of(message):
            assert called == "f"
            assert_valid(arguments, schema)
    assert n_ended > 0.6 * len(schemas)


@pytest.mark.parametrize("name", FORMATS)
def test_each_choice_of_tools_is_obeyed(toys, name):
    schemas = {"get": closed(n=INTEGER), "get_all": closed(), "loose": {"type": "object"}}
    tools = [tool("get", schemas["get"], strict=True), tool("get_all", strict=True)]
    tools.append(tool("loose", {"type": "object", "properties": {"a": {"$ref": "#/gone"}}}))

    def outcomes(**fields):
        seen = set()
        for seed in range(30):
            if message := toys[name].walk(seed, request(tools=tools, **fields)):
                for called, arguments in calls_of(message):
                    assert_valid(arguments, schemas[called])
                if "response_format" in fields and message["content"]:
                    assert_valid(message["content"], closed(ok=NULL))
                seen.add(tuple(called for called, _ in calls_of(message)))
        return seen

    assert outcomes(tool_choice="none") == {()}
    assert outcomes(tool_choice={"type": "function", "function": {"name": "get"}}) == {("get",)}
    assert () not in outcomes(tool_choice="required")
    assert {len(names) for names in outcomes(parallel_tool_calls=False)} <= {0, 1}
    mixed = outcomes(response_format=answer_in(closed(ok=NULL)))
    assert () in mixed
    assert len(mixed) > 1


NATIVE = {
    "k3": "t<|close|>think<|sep|><|open|>response<|sep|>Hi"
    + "<|close|>response<|sep|><|open|>tools<|sep|>"
    + "".join(
        f'<|open|>call tool="f" index="{i}"<|sep|><|open|>argument key="s" type="string"<|sep|>'
        'No "x"<|close|>argument<|sep|><|open|>argument key="o" type="object"<|sep|>{"n": 1}'
        "<|close|>argument<|sep|><|close|>call<|sep|>"
        for i in (1, 2)
    )
    + "<|close|>tools<|sep|><|close|>message<|sep|>",
    "k2": "Hi<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0"
    "<|tool_call_argument_begin|>ARGUMENTS<|tool_call_end|><|tool_calls_section_end|>",
    "granite": '<|tool_call|>[{"name": "f", "arguments": ARGUMENTS}]',
    "qwen3": '<think>\nt\n</think>\n\nHi\n<tool_call>\n{"name": "f", "arguments": ARGUMENTS}\n'
    "</tool_call>",
    "qwen3.5": 't\n</think>\n\n<tool_call>\n<function=f>\n<parameter=s>\nNo "x"\n</parameter>\n'
    '<parameter=o>\n{"n": 1}\n</parameter>\n</function>\n</tool_call>',
    "deepseek-v3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n"
    "ARGUMENTS\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek-v3.1": "t</think><｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>ARGUMENTS"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "gemma4": '<|channel>thought\nt<channel|><|tool_call>call:f{s:<|"|>No "x"<|"|>,o:{n:1}}'
    "<tool_call|>",
    "llama3": '{"name": "f", "parameters": ARGUMENTS}',
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_reply_in_the_models_own_style_is_left_alone(toys, name):
    arguments = {"s": 'No "x"', "o": {"n": 1}}
    schema = closed(s=either(STRING, NULL), o=closed(n=INTEGER))
    toy = toys[name]
    with toy.library.turn(
        request(tools=[tool("f", schema, strict=True)], reasoning_effort="high")
    ) as turn:
        turn.push([*toy.ids(NATIVE[name].replace("ARGUMENTS", json.dumps(arguments))), 256])
        assert json.loads(calls_of(turn.message())[-1][1]) == arguments


def test_granite_may_spell_its_marker_but_not_to_escape_the_schema(toys):
    toy, fields = toys["granite"], request(tools=[tool("f", closed(n=INTEGER), strict=True)])
    with toy.library.turn(fields) as turn:
        turn.push([*b'<tool_call>[{"name": "f", "arguments": {"n": 1}}]', 256])
        assert calls_of(turn.message()) == [("f", '{"n": 1}')]
    with toy.library.turn(fields) as turn:
        turn.push([*b"<tool> or <tool_call>", 256])
        assert turn.message()["content"] == "<tool> or <tool_call>"
    with toy.library.turn(fields) as turn, pytest.raises(RefusedError):
        turn.push(b'<tool_call>[{"name": "f", "arguments": {"n": null')


def test_a_request_that_demands_nothing_has_no_constraint(toys):
    with toys["k3"].library.turn(request()) as turn:
        assert not turn.constraint


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tool_choice": "required"}, "there are no tools"),
        ({"tools": [tool("f")], "tool_choice": {"function": {"name": "g"}}}, "names g"),
        ({"tools": [tool("f", record(a={"pattern": "("}), strict=True)]}, 'the tool f: "pattern"'),
        ({"tools": [tool("f", STRING)], "tool_choice": "required"}, "the tool f: no value"),
        ({"tools": [tool("a>b", strict=True)]}, "cannot write that name"),
        ({"response_format": answer_in({"multipleOf": 0})}, 'response_format: "multipleOf"'),
    ],
)
def test_demands_that_cannot_be_met_are_refused_by_name(toys, fields, words):
    with pytest.raises(RefusedError, match=words):
        toys["qwen3.5"].library.turn(request(**fields))


def test_a_continued_message_is_the_start_of_the_answer(toys):
    schema = closed(a=INTEGER, b=NULL)
    fields = request(response_format=answer_in(schema), continue_final_message=True)
    fields["messages"].append({"role": "assistant", "content": '{"a": 1'})
    assert_valid('{"a": 1' + toys["k3"].walk(0, fields)["content"], schema)
    fields["messages"][-1]["content"] = "Sure"
    with pytest.raises(RefusedError, match="to be continued"):
        toys["k3"].walk(0, fields)


def test_json_object_gives_an_object_after_a_free_thought(toys):
    fields = request(response_format={"type": "json_object"}, reasoning_effort="high")
    messages = [m for seed in range(20) if (m := toys["k3"].walk(seed, fields))]
    assert any(message.get("reasoning_content") for message in messages)
    for message in messages:
        assert_valid(message["content"], {"type": "object"})

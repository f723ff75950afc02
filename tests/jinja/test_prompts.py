"""A model's template writes its prompts: `tokenize --request`, with tokenizers made of bytes."""

import json
import re

import pytest
from jinja_reference import EPOCH
from toy_formats import DEEPSEEK, GEMMA, LLAMA, QWEN, tokenizer_of

pytestmark = pytest.mark.plain

GLM = [f"<|{name}|>" for name in ("user", "assistant", "observation", "system")]
GLM += ["[gMASK]", "<sop>", *QWEN[2:], "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"]
HARMONY = [
    f"<|{x}|>" for x in ("return", "call", "start", "end", "channel", "message", "constrain")
]
GRANITE = ["<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>"]
# With their markers, and the format of their replies; None if weir cannot read their calls.
TEMPLATES = {
    "deepseek-v3.1": (DEEPSEEK, "DeepSeek-V3.1"),
    "deepseek-v4.1-flash": ([*DEEPSEEK, "｜DSML｜", "<｜System｜>"], "DeepSeek-V4.1"),
    "gemma-4": (GEMMA, "Gemma 4"),
    "glm-5.2": (GLM, "GLM"),
    "glm-5.3-flash": (GLM, "GLM"),
    "gpt-oss": (HARMONY, "Harmony"),
    "granite-4.1": (GRANITE + QWEN[2:], "Qwen3"),
    "hy3": ([f"<｜hy_{name}:opensource｜>" for name in ("eos", "User", "Assistant")], None),
    "lfm2.5": ([*QWEN[:4], "<|tool_call_start|>", "<|tool_call_end|>"], None),
    "ling-3.0-flash": (["<|role_end|>", "<role>", "</role>", *GLM[6:]], "GLM"),
    "llama-3.2": (LLAMA, "Llama 3"),
    "minimax-m3": (["[e~[", "]~b]", "]~!b[", *QWEN[4:6]], None),
    "mistral-large-4": (["[INST]", "[/INST]", "[TOOL_CALLS]", "[ARGS]"], None),
    "nemotron-3.5": (QWEN, "Qwen3.5"),
    "qwen3": (QWEN, "Qwen3"),
    "qwen3-coder-next": (QWEN, "Qwen3.5"),
    "qwen3.6": (QWEN, "Qwen3.5"),
    "qwen3.8": (QWEN, "Qwen3.5"),
}
HI = {"messages": [{"role": "user", "content": "Hi"}]}
TOOLS = [{"type": "function", "function": {"name": "f"}}]


class Toy:
    def __init__(self, weir, folder, markers, template):
        self.weir, self.folder, self.markers = weir, folder, [*markers, "<|bos|>", "<|eos|>"]
        settings = {"bos_token": "<|bos|>", "eos_token": "<|eos|>", "chat_template": template}
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer_of(self.markers)))
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))

    def run(self, request, *flags, **options):
        line = "tokenize", self.folder, "-", "--request", "--json", *flags
        return self.weir(*line, stdin=json.dumps(request).encode(), env=EPOCH, **options)

    def ids(self, request, *flags):
        return json.loads(self.run(request, *flags).stdout)["ids"]

    def text(self, request, *flags):
        """Markers stand between « and »."""
        pieces = [bytes([i]) for i in range(256)] + [f"«{m}»".encode() for m in self.markers]
        return b"".join(pieces[i] for i in self.ids(request, *flags)).decode()

    def error(self, request, *flags):
        return self.run(request, *flags, status=1).stderr


@pytest.fixture
def published(weir, shared, tmp_path):
    def make(name):
        template = shared(f"conformance/templates/{name}.jinja").read_text()
        return Toy(weir, tmp_path, TEMPLATES[name][0], template)

    return make


def cases_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def plain(text):
    return re.sub("[«»]", "", text)


# What docs/text.md lists, where the template would lose or garble a part of the request.
DEPARTURES = {
    "deepseek-v3.1": ["tools", "string-arguments"],
    "glm-5.3-flash": ["thinking-off"],
    "gpt-oss": ["thinking-off", "two-calls", "string-arguments"],
    "llama-3.2": ["string-arguments"],
    "mistral-large-4": ["thinking-off"],
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_prompt_is_the_publishers(published, shared, name):
    toy = published(name)
    cases = [
        c for c in cases_in(shared("conformance/templates/cases.jsonl")) if c["template"] == name
    ]
    assert len(cases) >= 11
    for case in cases:
        request = case["request"] | {"chat_template_kwargs": case["request"].get("kwargs")}
        if "tools" in request and not TEMPLATES[name][1]:
            assert "tools are not supported: weir cannot read the syntax" in toy.error(request)
            continue
        text = plain(toy.text(request))  # even if the template refuses it as it is
        if case["name"] == "late-system":
            assert re.search("metres.*Teddington.*Welsh.*Well", text, re.S)
        elif "text" in case and request["add_generation_prompt"]:
            assert (text != case["text"]) == (case["name"] in DEPARTURES.get(name, [])), case[
                "name"
            ]


@pytest.mark.parametrize("name", ["glm-5.3-flash", "deepseek-v4.1-flash"])
def test_a_prompt_is_that_of_the_publishers_program(published, shared, name):
    toy = published(name)
    for case in cases_in(shared(f"published/{name}/chat-cases.jsonl")):
        assert plain(toy.text(case["request"])) == case["text"], case["name"]


@pytest.mark.parametrize("name", [name for name in TEMPLATES if TEMPLATES[name][1]])
def test_the_reader_is_chosen_by_a_sample_call(published, name):
    image = {"role": "user", "content": [{"type": "image_url", "image_url": "data:,"}]}
    assert f"model's {TEMPLATES[name][1]} chat format" in published(name).error(
        {"messages": [image]}
    )


def test_deepseeks_template_is_told_the_schema(published):
    toy, schema = published("deepseek-v4.1-flash"), {"type": "integer"}
    wanted = {"type": "json_schema", "json_schema": {"schema": schema}}
    for given, told in (wanted, schema), ({"type": "json_object"},) * 2:
        assert f"to reply:\n{json.dumps(told)}«<｜User" in toy.text(HI | {"response_format": given})


def test_a_long_session_stays_within_the_steps(published):
    """Gemma's template looks through all the later messages for each one."""
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f"}}]}
    rounds = [call, {"role": "tool", "tool_call_id": "c", "content": "Done"}] * 3000
    assert published("gemma-4").text({"messages": HI["messages"] + rounds}).count("Done") == 3000


def with_text(text, has_tools):
    """The same text in every field that a request has."""
    schema = {"type": "string", "description": text, "enum": [text]}
    parameters = {"type": "object", "properties": {text: schema}, "required": [text]}
    function = {"name": text, "description": text, "parameters": parameters}
    call = {"id": text, "function": {"name": text, "arguments": json.dumps({text: text})}}
    messages = [
        {"role": "system"},
        {"role": "user", "name": text},
        {"role": "assistant", "reasoning_content": text, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": text, "name": text},
    ]
    return {
        "messages": [message | {"content": text} for message in messages],
        "tools": [{"type": "function", "function": function}] * has_tools,
        "chat_template_kwargs": {"model_identity": text, "date_string": text, "eos_token": text},
    }


@pytest.mark.parametrize("name", TEMPLATES)
def test_typed_markers_stay_text(published, name):
    toy, has_tools = published(name), bool(TEMPLATES[name][1])
    typed = "x" + " ".join(m for m in toy.markers if "<|channel|>" not in m) + "x"
    want, got = (toy.ids(with_text(text, has_tools)) for text in ("x", typed))
    assert [i for i in got if i > 255] == [i for i in want if i > 255] != []
    assert len(got) > len(want) + 3 * len(typed)


@pytest.mark.parametrize(
    ("source", "want"),
    [
        ("<|im_{{ 'end' }}|>{{ '<|im_' ~ 'start|>' }}", "«<|im_end|>»«<|im_start|>»"),
        ("<|im_{{ messages[0].content }}|>", "<|im_end|>"),
        ("{{ '<|im_%s|>' % messages[0].content }}", "<|im_end|>"),
        ("{{ messages[0].content | replace('end', '<|im_end|>') }}", "<|im_end|>"),
    ],
)
def test_a_control_token_is_wholly_the_templates(weir, tmp_path, source, want):
    toy = Toy(weir, tmp_path, QWEN, source)
    assert toy.text({"messages": [{"role": "user", "content": "end"}]}) == want


TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"


def test_a_template_can_be_replaced(weir, tmp_path):
    toy, path = Toy(weir, tmp_path, QWEN, TURNS), tmp_path / "other.jinja"
    assert toy.text(HI) == "«<|im_start|>»user: Hi«<|im_end|>»"
    source = "{{ bos_token }}{{ strftime_now('%F') }}\n{{ messages[0].content }} {{ mood }}\n"
    request = HI | {"chat_template_kwargs": {"mood": "glad"}}
    for encoding, line_end in ("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"):
        path.write_text(source, encoding=encoding, newline=line_end)
        assert toy.text(request, "--chat-template", path) == "«<|bos|>»2026-03-07\nHi glad"
    assert "tools are not supported" in toy.error(HI | {"tools": TOOLS}, "--chat-template", path)
    path.write_text("chatml")
    assert "give a Jinja template" in toy.error(HI, "--chat-template", path)


WHOLE = "system: S|user: A|assistant: B|user: C|user: D|"
NOTE = "[Content that this model cannot read was left out.]"
FITTED = {
    "m.content is string": WHOLE,
    "m.role == 'assistant' and m.thinking is undefined": WHOLE,
    "m.role == 'system'": WHOLE.replace("system: S|user: ", "user: S\n\n"),
    "m.role == (loop.previtem or {}).role": WHOLE.replace("C|user: ", "C\n\n"),
    "m.content == 'B'": WHOLE.replace("B", NOTE),
}


@pytest.mark.parametrize("check", FITTED, ids=range(len(FITTED)))
def test_a_history_is_fitted_to_a_template_that_would_refuse_it(weir, tmp_path, check):
    source = "{% for m in messages %}{{ raise_exception('No') if " + check + " }}"
    source += "{{ m.role }}: {{ m.content if m.content is string else m.content[0].text }}|"
    roles = zip(("system", "user", "assistant", "user", "user"), "SABCD", strict=True)
    request = {"messages": [{"role": role, "content": text} for role, text in roles]}
    assert Toy(weir, tmp_path, QWEN, source + "{% endfor %}").text(request) == FITTED[check]


def test_a_list_of_templates_has_one_for_tools(weir, tmp_path):
    calls = "{% for m in messages %}{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}"
    calls += "</tool_call>{% endfor %}{% endfor %}{{ tools[0].function.name }}\n"
    named = [{"name": "tool_use", "template": calls}, {"name": "default", "template": TURNS}]
    toy = Toy(weir, tmp_path, QWEN, named)
    assert toy.text(HI) == "«<|im_start|>»user: Hi«<|im_end|>»"
    assert toy.text(HI | {"tools": TOOLS}) == "f"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% if x %}", "expected endif"),
        ("{{ raise_exception('Never') }}", "refuses the request: line 1: Never"),
        ("{{ messages.x.y }}", "fails: line 1: 'x' is undefined"),
        ("{% if 0 %}{% endif %}", "writes nothing"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "steps"),
        ("{{ 'x' * 10 ** 9 }}", "past a limit of the chat template"),
        ("{{ [1] * 10 ** 7 }}", "past its limit"),
    ],
)
def test_a_bad_template_leaves_raw_text(weir, tmp_path, source, cause):
    assert cause in Toy(weir, tmp_path, QWEN, source).error(HI)
    assert weir.json("tokenize", tmp_path, "Hi")["ids"] == [*b"Hi"]

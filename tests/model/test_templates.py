"""Prompts against the publishers' chat templates, as transformers renders them.

TRL ships unedited copies of the templates. Kimi's are llama.cpp's, which were edited to number
calls themselves. Each is given a small tokenizer with its markers.
"""

import copy
import json
import random

import pytest
from published_copies import llama_cpp_file, trl_template
from text_cases import random_text
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from toy_formats import DEEPSEEK, GEMMA, LLAMA, QWEN
from trained_tokenizers import train_like_gemma
from transformers.utils.chat_template_utils import render_jinja_template

N_REQUESTS = 60
WORDS = ["\n\n", "\n", "system\n", "model\n", ">\n", "\n</", "{", "}", ":", "```json\n"]
KIMI = [f"<|im_{name}|>" for name in ("end", "system", "user", "assistant", "middle")]
KIMI += [f"<|tool_call{part}_{side}|>" for part in ("", "s_section") for side in ("begin", "end")]
KIMI += ["<|tool_call_argument_begin|>", "<think>", "</think>"]
QWEN25 = [m for m in QWEN if "think" not in m and "response" not in m]

# How each template's requests differ from the usual:
#   switch: its variable that turns thinking on; text: it takes arguments as text only;
#   rounds: the most rounds of calls; declares: it declares tools itself;
#   bare_calls: a message with calls has no content; one_call: and only one call;
#   parts: it takes lists of parts; strays: the roles that may follow a user's message;
#   preserves: it has preserve_thinking.
USUAL = {
    "switch": None,
    "text": False,
    "rounds": 3,
    "declares": True,
    "bare_calls": False,
    "one_call": False,
}
USUAL |= {"parts": False, "strays": ["system", "user"], "preserves": False}
AS_QWEN35 = {"markers": QWEN, "switch": "enable_thinking", "parts": True, "strays": []}
AS_DEEPSEEK = {"markers": DEEPSEEK, "text": True, "declares": False, "bos": DEEPSEEK[1]}
AS_DEEPSEEK["strays"] = ["user"]  # the templates hoist later system messages, and weir does not
AS_GEMMA = {"markers": GEMMA, "switch": "enable_thinking", "parts": True, "bos": "<bos>"}
AS_LLAMA = {"markers": LLAMA, "one_call": True, "bos": "<|begin_of_text|>"}
TEMPLATES = {
    "qwen3_5_think": AS_QWEN35,
    "qwen3_5_nothink": AS_QWEN35,
    "qwen3_6": AS_QWEN35 | {"preserves": True},
    "qwen3_6_v2": AS_QWEN35 | {"preserves": True},
    "qwen3_8": AS_QWEN35 | {"preserves": True},
    "qwen3": {"markers": QWEN, "switch": "enable_thinking", "text": True},
    "qwen3_thinking_2507": {"markers": QWEN, "text": True},
    "qwen3_instruct_2507": {"markers": QWEN, "text": True},
    "qwen2_5": {"markers": QWEN25},
    # V3's first template never ends a lone call, and it and R1's garble a second round.
    "deepseekv3_v3": AS_DEEPSEEK | {"rounds": 0},
    "deepseekv3": AS_DEEPSEEK | {"rounds": 1},
    "deepseekv3_v2": AS_DEEPSEEK,
    "deepseekv3_v4": AS_DEEPSEEK,
    "deepseekv3_v5": AS_DEEPSEEK | {"switch": "thinking"},
    "deepseek_r1_distill": AS_DEEPSEEK
    | {"markers": DEEPSEEK[:4] + DEEPSEEK[-2:], "rounds": 0, "strays": []},
    "gemma4_v10": AS_GEMMA | {"preserves": True},
    "gemma4_v5": AS_GEMMA | {"preserves": True},
    # Earlier revisions end the turn at content beside a call, and then do not open the next.
    "gemma4_v9": AS_GEMMA | {"bare_calls": True},
    "Kimi-K2-Instruct": {"markers": KIMI, "text": True, "parts": True},
    "Kimi-K2-Thinking": {"markers": KIMI, "text": True, "parts": True},
    "llama3": AS_LLAMA | {"rounds": 0, "declares": False},
    "llama3_1": AS_LLAMA,
    "llama3_2": AS_LLAMA,
}


def some_text(rng):
    return random_text(rng.random(), rng.randrange(1, 9), WORDS * 3)


def some_key(rng):
    return rng.choice(["path", "Path", "a", "B", "type", "description", "_x", "größe", "items"])


def some_value(rng, depth=2):
    kind = rng.randrange(7 if depth else 5)
    if kind == 5:
        return [some_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 6:
        return some_object(rng, some_value, depth - 1)
    return [some_text(rng), rng.choice([1.5, 1e-7, 2e20, 3.0]), -12, True, False][kind]


def some_object(rng, make, depth):
    return {some_key(rng): make(rng, depth) for _ in range(rng.randrange(4))}


def some_schema(rng, depth):
    kinds = ["string", "integer", "boolean", ["string", "null"], None] + ["array", "object"] * depth
    kind = rng.choice(kinds)
    schema = {"type": kind} if kind else {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/x"}]}
    extras = {"description": some_text(rng), "nullable": True, "default": some_value(rng)}
    if kind == "string":
        extras["enum"] = [some_text(rng), "b"]
    if kind == "array":
        extras["items"] = some_schema(rng, depth - 1)
    if kind == "object":
        extras = {"properties": some_object(rng, some_schema, depth - 1), "required": ["a", "B"]}
        extras["additionalProperties"] = False
    return schema | {key: value for key, value in extras.items() if rng.random() < 0.6}


def some_tool(rng, name):
    parameters = {"type": "object", "properties": some_object(rng, some_schema, 2)}
    if rng.random() < 0.5:
        parameters["required"] = list(parameters["properties"])
    function = {"description": some_text(rng), "parameters": parameters}
    function = {key: value for key, value in function.items() if rng.random() < 0.8}
    return {"type": "function", "function": {"name": name} | function}


def some_message(rng, style, role, **more):
    content = some_text(rng)
    if style["parts"] and rng.random() < 0.3:
        content = [{"type": "text", "text": some_text(rng)} for _ in range(rng.randrange(1, 3))]
    message = {"role": role, "content": content} | more
    if role == "assistant" and rng.random() < 0.6:
        message["reasoning_content"] = some_text(rng)
    return message


def some_round(rng, style):
    calls = []
    for number in range(1 if style["one_call"] else rng.randrange(1, 3)):
        function = {"name": rng.choice("fg"), "arguments": some_object(rng, some_value, 2)}
        calls.append({"id": f"c{number}", "type": "function", "function": function})
    caller = some_message(rng, style, "assistant", tool_calls=calls)
    if style["bare_calls"] or rng.random() < 0.5:
        caller["content"] = ""
    return [caller, *(some_message(rng, style, "tool", tool_call_id=c["id"]) for c in calls)]


def some_request(seed, style):
    """Gives weir's request, and the template's variables."""
    rng = random.Random(seed)
    messages = [some_message(rng, style, "system")] * rng.randrange(2)
    rounds_left = style["rounds"]
    for turns_left in range(rng.randrange(3), -1, -1):
        messages.append(some_message(rng, style, "user"))
        if style["strays"] and rng.random() < 0.2:
            messages.append(some_message(rng, style, rng.choice(style["strays"])))
        for _ in range(min(rounds_left, rng.randrange(3))):
            messages += some_round(rng, style)
            rounds_left -= 1
        if turns_left:
            messages.append(some_message(rng, style, "assistant"))
    switches = {}
    if style["switch"] and rng.random() < 0.7:
        switches[style["switch"]] = rng.random() < 0.5
    if style["preserves"] and rng.random() < 0.5:
        switches["preserve_thinking"] = rng.random() < 0.5
    tools = None
    if style["declares"] and rng.random() < 0.7:
        tools = [some_tool(rng, name) for name in "fg"]
    sent = copy.deepcopy(messages)
    for call in (call for message in sent for call in message.get("tool_calls", [])):
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"], indent=seed % 2)
    request = {"messages": sent, "tools": tools, "chat_template_kwargs": switches}
    return request, {
        "conversations": [sent if style["text"] else messages],
        "tools": tools,
    } | switches


def train(markers):
    """Without splitting, so that text that weir encodes in two parts shows in the ids."""
    texts = (random_text(seed, 12, WORDS * 3) + "".join(WORDS) for seed in range(500))
    if markers is GEMMA:
        return train_like_gemma(texts, 1000, markers)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1000, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_special_tokens(markers[:2])
    tokenizer.add_tokens(markers[2:])
    return tokenizer


def published_template(name):
    if "Kimi" not in name:
        return trl_template(name)
    # These copies change a list in place, which transformers forbids, and one seeks "the last"
    # answer from the end without stopping there.
    template = llama_cpp_file(f"templates/{name}.jinja").read_text()
    ids = "tool_response_queue.ids"
    for old, new in [
        (f"_ = {ids}.append(formatted_id)", f"{ids} = {ids} + [formatted_id]"),
        (f"{ids}.pop(0)", f"{ids}[0] -%}}{{%- set {ids} = {ids}[1:]"),
        ("range(messages|length-1, -1, -1)", "range(messages|length)"),
    ]:
        template = template.replace(old, new)
    return template


@pytest.mark.parametrize("name", TEMPLATES)
def test_prompts_match_the_published_template(weir, tmp_path, name):
    style, template = USUAL | TEMPLATES[name], published_template(name)
    tokenizer = train(style["markers"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text(template)
    for seed in range(N_REQUESTS):
        request, variables = some_request(seed, style)
        (want,), _ = render_jinja_template(
            chat_template=template,
            add_generation_prompt=True,
            bos_token=style.get("bos"),
            **variables,
        )
        body = json.dumps(request).encode()
        ids = weir.json("tokenize", tmp_path, "-", "--request", stdin=body)["ids"]
        assert tokenizer.decode(ids, skip_special_tokens=False) == want, seed
        assert ids == tokenizer.encode(want).ids, seed

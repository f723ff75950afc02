"""Sampling, constraints, images, reuse and sharing, with replies from random weights."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import anthropic
import jsonschema
import numpy as np
import openai
import pytest
from dialects import DIALECTS, Chat, Messages, Responses, every_way
from serving import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Server, events
from toy_models import END, OPEN, SEP, image_base64, make_k3, qwen_checkpoint
from workshop import log_softmax

LETTERS = {str(byte): 100 for byte in b"abcdefghijklmnop"}  # a bias: replies are text, and endless
SCHEMA = {
    "type": "object",
    "properties": {
        "unit": {"enum": ["C", "F"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 7},
        "note": {"type": "string", "maxLength": 4},
    },
    "required": ["unit", "days", "note"],
    "additionalProperties": False,
}
TOOLS = [{"name": name, "parameters": SCHEMA, "strict": True} for name in ("rain", "sun")]


def complete(server, prompt, **fields):
    body = {"prompt": prompt, "max_tokens": 24, "seed": 1, "logit_bias": LETTERS} | fields
    reply = server.ask(COMPLETIONS, body)
    return reply["choices"][0]["text"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_every_dialect_gives_the_commands_reply(weir, real):
    flags = "--seed", 7, "--temp", 0.9, "--top-p", 0.9, "--top-k", 50, "--min-p", 0.01
    want = weir("run", real.model, "Hello", "--think", "off", "-n", 30, *flags).stdout.decode()
    assert len(want) > 5
    settings = {"seed": 7, "temperature": 0.9, "top_p": 0.9, "top_k": 50, "min_p": 0.01}
    for api in every_way(real):
        assert api.ask("Hello", n=30, **settings).text.rstrip("\n") == want.rstrip("\n")
        assert api.last.model == "toy"


def test_seeds(real):
    seeds = 1, 2, -2, 2**64 - 1, None, None, -1, -1, -1.0
    texts = [complete(real, "a", seed=seed, temperature=2)[0] for seed in seeds]
    assert len(set(texts)) == len(seeds)
    assert complete(real, "a", temperature=2)[0] == texts[0]


def test_minus_one_lifts_a_cap(real):
    for api in (dialect(real) for dialect in DIALECTS):
        reply = api.ask("x" * 1950, n=-1, logit_bias=LETTERS)
        assert reply.n_prompt + reply.n_written == 2049
    assert len(complete(real, "x" * 2000, max_tokens=-1)[0]) == 49
    assert len(complete(real, "a", max_tokens=None, n_predict=3)[0]) == 3


def test_penalties(real):
    def variety(**fields):
        return len(set(complete(real, "a", temperature=0, max_tokens=40, **fields)[0]))

    assert variety(frequency_penalty=-2) < variety(frequency_penalty=2)
    assert variety(presence_penalty=-2) < variety(presence_penalty=2)
    assert variety(repetition_penalty=0.5) < variety(repetition_penalty=2)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions_and_their_logprobs(real, workshop):
    fields = {"model": "m", "max_tokens": 8, "logprobs": 3, "logit_bias": LETTERS, "seed": 1}
    (choice,) = real.openai.completions.create(prompt="Once", **fields).choices
    assert (choice.logprobs.tokens, choice.finish_reason) == (list(choice.text), "length")
    assert choice.logprobs.text_offset == list(range(8))
    truth = log_softmax(workshop.logits(real.model, list(b"Once" + choice.text.encode())))[3:-1]
    want = truth[range(8), list(choice.text.encode())]
    np.testing.assert_allclose(choice.logprobs.token_logprobs, want, atol=1e-4)
    best = [max(top.values()) for top in choice.logprobs.top_logprobs]
    np.testing.assert_allclose(best, truth.max(-1), atol=1e-4)

    # The client's own type has no place for the null finish_reason of a chunk.
    lenient = real.openai.with_options(_extra_kwargs={"_strict_response_validation": False})
    for prompt in ["Once"], list(b"Once"), [list(b"Once")]:
        chunks = [
            c.choices[0] for c in lenient.completions.create(prompt=prompt, **fields, stream=True)
        ]
        assert "".join(chunk.text for chunk in chunks) == choice.text
        assert [o for c in chunks if c.logprobs for o in c.logprobs.text_offset] == list(range(8))
    assert complete(real, "Once", max_tokens=8, stop=choice.text[3:])[0] == choice.text[:3]


def test_chat_logprobs(real):
    lists = []
    for api in Chat(real), Chat(real, True):
        reply = api.ask("Hi", n=6, seed=1, logit_bias=LETTERS, logprobs=True, top_logprobs=20)
        lists.append([entry.to_dict() for entry in api.last.choices[0].logprobs.content])
        assert "".join(entry["token"] for entry in lists[-1]) == reply.text
    assert lists[0] == lists[1]
    tops = [[each["logprob"] for each in entry["top_logprobs"]] for entry in lists[0]]
    assert all(len(top) == 20 and top == sorted(top, reverse=True) for top in tops)
    assert all(0 < sum(map(math.exp, top)) <= 1 for top in tops)


def test_forced_calls(real):
    for seed, api in enumerate(every_way(real)):
        one = {"parallel_tool_calls": False}
        if isinstance(api, Messages):
            one = {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
        required = api.ask("Go", tools=TOOLS, choice="required", seed=seed, **one)
        named = api.ask("Go", tools=TOOLS, choice="sun", seed=seed, n=1000)
        assert (len(required.calls), required.ending, required.text) == (1, "tool_calls", "")
        assert {name for name, _ in named.calls} == {"sun"}
        for _, arguments in required.calls[0], named.calls[0]:
            jsonschema.validate(arguments, SCHEMA)


def test_structured_answers(real):
    for seed, api in enumerate(every_way(real)):
        reply = api.ask("Go", schema=SCHEMA, seed=seed)
        assert reply.ending == "stop"
        jsonschema.validate(json.loads(reply.text), SCHEMA)
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="not closed"):
            api.ask("Go", schema={"type": "string", "pattern": "("})
    raw = Chat(real).fields([], schema=SCHEMA)["response_format"]
    text, _ = complete(real, "Go", response_format=raw, max_tokens=200, logit_bias={})
    jsonschema.validate(json.loads(text), SCHEMA)
    closers = {str(ord(c)): 30 for c in '"}'}
    kind = {"type": "json_object"}
    for api, field in (Chat, {"response_format": kind}), (Responses, {"text": {"format": kind}}):
        reply = api(real).ask("Go", seed=1, logit_bias=closers, **field)
        assert isinstance(json.loads(reply.text), dict)


def test_schemas_as_other_servers_take_them(real):
    schema = {"const": {"gate": 7}}
    for fields in [
        {"response_format": {"type": "json_object", "schema": schema}},
        {"response_format": {"type": "json_schema", "schema": schema}},
        {"response_format": {"type": "json_object"}, "json_schema": schema},
        {"guided_json": schema, "grammar": "", "bad_words": []},
        {"guided_json": json.dumps(schema)},
        {"structured_outputs": {"json": schema, "regex": None}},
    ]:
        texts = [dialect(real).ask("Go", n=99, **fields).text for dialect in DIALECTS]
        texts.append(complete(real, "Go", max_tokens=99, logit_bias={}, **fields)[0])
        assert [json.loads(text) for text in texts] == [{"gate": 7}] * 4
    assert complete(real, "Go", structured_outputs={"json_object": True})[0].lstrip()[0] == "{"


def test_a_constraint_follows_a_thought_that_was_ended(real):
    thinking = {"type": "enabled", "budget_tokens": 5}
    reply = Messages(real).ask("Go", schema=SCHEMA, seed=1, thinking=thinking, logit_bias=LETTERS)
    assert len(reply.thought) == 5
    jsonschema.validate(json.loads(reply.text), SCHEMA)


def test_images(real):
    def look(api, **image):
        history = [api.image("What?", image_base64(**image))]
        return api.ask(history, n=16, seed=1, logit_bias=LETTERS)

    replies = [look(api) for api in every_way(real)]
    assert all(reply == replies[0] for reply in replies)
    assert [reply.n_cached for reply in replies[1:]] == [replies[0].n_prompt] * 5
    other = look(Chat(real), seed=1)
    assert other.n_cached < other.n_prompt - 20
    assert look(Chat(real), width=260, kind="JPEG").n_prompt == replies[0].n_prompt + 20

    history = [Messages(real).image("What?", image_base64())]
    count = real.anthropic.messages.count_tokens(model="m", messages=history)
    assert count.input_tokens == replies[0].n_prompt


def test_counting_tokens(real):
    messages, responses = Messages(real), Responses(real)
    want = messages.ask("How long?", tools=TOOLS, n=0).n_prompt
    fields = messages.fields([messages.user("How long?")], TOOLS)
    del fields["max_tokens"]
    assert real.anthropic.messages.count_tokens(**fields).input_tokens == want
    fields = responses.fields("How long?", TOOLS)
    assert real.openai.responses.input_tokens.count(**fields).input_tokens == want


def test_markers_in_text_stay_text(real):
    """T1: each byte is then one token."""
    for api in (dialect(real) for dialect in DIALECTS):
        call = api.ask("Go", tools=TOOLS, choice="sun", seed=1, n=300)
        sizes = set()
        for text in "<|end_of_msg|><|open|>message<|sep|><|media_pad|>", "x" * 49:
            tools = [{"name": "f", "description": text, "parameters": {"title": text}}]
            history = [api.user(text), *call.history, *api.results(call.call_ids[:1], [text])]
            sizes.add(api.ask(history, tools=tools, n=0).n_prompt)
        assert len(sizes) == 1


def test_a_raw_prompt_may_spell_control_tokens(weir, real, tmp_path):
    def is_read_as(server, ids, text, **fields):
        complete(server, ids, max_tokens=0)
        usage = server.ask(COMPLETIONS, {"prompt": text, "max_tokens": 0} | fields)["usage"]
        return usage["prompt_tokens"] == usage["prompt_tokens_details"]["cached_tokens"] == len(ids)

    text = "a<|open|>b<|sep|>"
    assert is_read_as(real, [97, OPEN, 98, SEP], text, parse_special=True)
    assert is_read_as(real, list(text.encode()), text)

    model = qwen_checkpoint(tmp_path / "starting")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    start = {"SpecialToken": {"id": "<|im_start|>"}}, {"Sequence": {"id": "A"}}
    tokens = {"<|im_start|>": {"id": "<|im_start|>", "ids": [257]}}
    processor = {"type": "TemplateProcessing", "single": start, "special_tokens": tokens}
    (model / "tokenizer.json").write_text(json.dumps(tokenizer | {"post_processor": processor}))
    with Server(weir, model, "--parse-special") as server:
        assert is_read_as(server, [257, 97, 256], "a<|im_end|>")
        assert is_read_as(server, [257, 98], "<|im_start|>b")
        assert is_read_as(server, [257, *b"<|im_end|>"], "<|im_end|>", parse_special=False)
        sizes = {Chat(server).ask(text, n=0).n_prompt for text in ("<|im_end|>", "x" * 10)}
        assert len(sizes) == 1


def test_an_overflow_in_each_dialects_form(real):
    long = "x" * 3000
    for api in Chat(real), Chat(real, True), Responses(real):
        with pytest.raises(openai.BadRequestError, match="context length is 2048 tokens") as error:
            api.ask(long)
        assert error.value.code == "context_length_exceeded"
    for api in Messages(real), Messages(real, True):
        with pytest.raises(anthropic.BadRequestError, match=r"too long: 3\d+ tokens > 2048 max"):
            api.ask(long)
    with real.open(RESPONSES, {"input": long, "stream": True}) as reply:
        last = list(events(reply))[-1]
    assert last["type"] == "response.failed"
    assert last["response"]["error"]["code"] == "context_length_exceeded"
    assert "context length" in real.refusal(COMPLETIONS, {"prompt": long})


def test_max_tokens_is_clamped_to_the_context(real):
    for api in (dialect(real, True) for dialect in DIALECTS):
        reply = api.ask("x" * 1950, n=10**12, logit_bias=LETTERS)
        assert (reply.ending, reply.n_prompt + reply.n_written) == ("length", 2049)
    assert api.last.stop_reason == "model_context_window_exceeded"


def test_reuse_never_changes_a_reply(weir, k3_model, tmp_path):
    """C4. The first snapshot of a long prompt is at 512 positions."""
    a, c = ("".join(np.random.default_rng(s).choice(list("abcdefgh "), 700)) for s in (0, 1))
    longer, edited = a + "and more", a[:600] + "X" + a[601:]
    prompts = [a, longer, a, edited, c]
    cold = {}
    for prompt in set(prompts):
        with Server(weir, k3_model) as server:
            cold[prompt] = complete(server, prompt)[0]
    with Server(weir, k3_model, "--prefix-dir", tmp_path) as server:
        got = [complete(server, prompt) for prompt in prompts]
    assert got == [(cold[p], n) for p, n in zip(prompts, [0, 700, 700, 512, 0], strict=True)]
    with Server(weir, k3_model, "--prefix-dir", tmp_path) as server:
        assert complete(server, longer) == (cold[longer], len(longer))


def together_and_alone(weir, model, *flags, n_tokens):
    """Returns how many more positions they took together."""

    def ask(server, i):
        fields = {"seed": i, "max_tokens": n_tokens, "logprobs": 1, "logit_bias": LETTERS}
        return server.ask(COMPLETIONS, {"prompt": f"{i} " * (1 + 4 * i)} | fields)["choices"]

    with Server(weir, model, *flags) as server, ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda i: ask(server, i), range(8)))
        n_computed = server.status()["computed_tokens"]
    with Server(weir, model, "--no-speculation") as server:
        assert together == [ask(server, i) for i in range(8)]
        return n_computed - server.status()["computed_tokens"]


def test_concurrent_requests_get_the_tokens_of_one_alone(weir, k3_model):
    together_and_alone(weir, k3_model, n_tokens=60)


@pytest.mark.plain
def test_requests_take_turns_when_the_budget_cannot_hold_all(weir, workshop, tmp_path):
    """At the floor there are pages for one context, and each reply fills most of one."""
    model = make_k3(workshop, tmp_path / "wide", kv_lora_rank=2048)
    flags = "--ctx", 192, "--threads", 1, "--no-speculation"
    floor = weir.plan(model, *flags[:-1])["floor_bytes"]
    assert together_and_alone(weir, model, *flags, "--budget", floor + (1 << 20), n_tokens=100) > 0


def test_a_model_without_a_tokenizer_continues_ids(weir, workshop, tmp_path):
    model = tmp_path / "bare.weir"
    weir("synth", workshop.checkpoint("llama") / "config.json", model)
    want = workshop.continuation(model, [5, 6, 7], "-n", 9, "--seed", 1)
    with Server(weir, model) as server:
        assert complete(server, [5, 6, 7], max_tokens=9, logit_bias={})[0].split() == [
            *map(str, want)
        ]
        assert "no tokenizer" in server.refusal(COMPLETIONS, {"prompt": "text"})


def test_the_end_of_a_turn(real):
    ends = {str(END): 100}
    assert real.ask(COMPLETIONS, {"prompt": "a", "logit_bias": ends})["choices"][0] == {
        "index": 0,
        "text": "",
        "logprobs": None,
        "finish_reason": "stop",
    }
    question = {"messages": [{"role": "user", "content": "a"}], "logit_bias": ends}
    assert real.ask(CHAT, question)["choices"][0]["message"]["content"] == ""
    assert real.ask(MESSAGES, question)["stop_reason"] == "end_turn"

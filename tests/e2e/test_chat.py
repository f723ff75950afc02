"""`weir tokenize --request` against publishers' own templates and Python's JSON."""

import datetime
import json
import random
import struct

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment
from text_cases import GRANITE, SMOL, TOKENIZER_FILES, random_text
from tokenizers import Tokenizer


def random_value(rng, depth):
    text = random_text(rng.random(), 3, [])
    kind = rng.randrange(7 if depth else 5)
    if kind == 5:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 6:
        return {key: random_value(rng, depth - 1) for key in text[: rng.randrange(5)]}
    real = round(rng.uniform(-9, 9), rng.randrange(17)) * 10.0 ** rng.randrange(-7, 19)
    return [text, real, rng.getrandbits(80), True, None][kind]


def random_request(seed, with_tools):
    rng = random.Random(seed)
    roles = ["system"] * (seed % 2) + ["user", "assistant"] * (seed % 3) + ["user"]
    request = {
        "messages": [{"role": r, "content": random_text(rng.random(), 9, [])} for r in roles]
    }
    if with_tools:
        function = {"name": "f", "parameters": {"a": [random_value(rng, 3) for _ in range(9)]}}
        request["tools"] = [{"type": "function", "function": function}]
        request["messages"].append({"role": "tool", "content": "1.4 m"})
    return request


def apply_template(folder, request, day):
    """As transformers' apply_chat_template does, with add_generation_prompt."""
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    jinja.filters["tojson"] = lambda value, **style: json.dumps(value, ensure_ascii=False, **style)
    source = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    return jinja.from_string(source).render(
        **request, add_generation_prompt=True, strftime_now=day.strftime
    )


def prompt_ids(weir, folder, request):
    body = json.dumps(request).encode()
    return weir.json("tokenize", folder, "-", "--request", stdin=body, env={"TZ": "UTC"})["ids"]


def today():
    return datetime.datetime.now(datetime.UTC)


@pytest.mark.parametrize(("repo", "with_tools"), [(GRANITE, False), (GRANITE, True), (SMOL, False)])
def test_prompts_match_the_published_template(weir, download, repo, with_tools):
    folder = download(repo, *TOKENIZER_FILES)
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for seed in range(6):
        request = random_request(seed, with_tools)
        before = today()
        got = prompt_ids(weir, folder, request)
        texts = [apply_template(folder, request, day) for day in (before, today())]
        assert got in [reference.encode(text).ids for text in texts], seed


def test_canonical_json_is_pythons(weir, shared):
    folder = shared("published/kimi-k3")
    rng = random.Random(0)
    doubles = struct.unpack("2000d", rng.randbytes(16000))
    tools = [random_value(rng, 4) for _ in range(300)]
    tools += [x for x in doubles if x == x] + [2.0**n for n in range(-1074, 1024)]
    ids = prompt_ids(weir, folder, {"messages": [{"role": "user"}], "tools": tools})
    prompt = weir("detokenize", folder, "-", stdin=" ".join(map(str, ids)).encode()).stdout.decode()
    want = json.dumps(tools, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    assert prompt.split("```json\n")[1].split("\n```")[0] == want

"""Tokenizers without merges for each chat format: ids 0 to 255 are bytes, and markers follow.

A template without tags holds only the words by which weir knows the format.
"""

import json

from small_tokenizer import byte_vocabulary

QWEN = ["<|im_end|>", "<|im_start|>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
QWEN += ["<tool_response>", "</tool_response>"]
DEEPSEEK = [
    f"<｜{name}｜>".replace(" ", "▁")
    for name in ["end of sentence", "begin of sentence", "User", "Assistant", "tool sep"]
    + [f"tool {x} {y}" for x in ("calls", "call", "outputs", "output") for y in ("begin", "end")]
] + ["<think>", "</think>"]
GEMMA = ["<turn|>", "<|turn>", "<bos>", "<|think|>", '<|"|>']
GEMMA += [
    t % x for x in ("channel", "tool", "tool_call", "tool_response") for t in ("<|%s>", "<%s|>")
]
LLAMA = [
    f"<|{name}|>"
    for name in [
        "eot_id",
        "begin_of_text",
        "start_header_id",
        "end_header_id",
        "python_tag",
        "eom_id",
    ]
]
DEEPSEEK_PATTERNS = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
]

# Like Qwen3.5's, it drops thoughts before the last question, and refuses a later system message.
LIKE_QWEN35 = """\
{% set asked = namespace(at=-1) %}
{% for m in messages %}
{% if m.role == 'user' %}{% set asked.at = loop.index %}{% endif %}
{% endfor %}
{% if tools %}<|im_start|>system
{{ tools | tojson }}<|im_end|>
{% endif %}
{% for m in messages %}
{{ raise_exception('Too late') if m.role == 'system' and not loop.first -}}
<|im_start|>{{ m.role }}
{% if m.role == 'assistant' and (preserve_thinking or loop.index > asked.at) %}
<think>
{{ m.reasoning_content }}
</think>

{% endif %}
{{ m.content -}}
{% for call in m.tool_calls %}
{{ '\\n' if not loop.first else '\\n\\n' if m.content }}<tool_call>
<function={{ call.function.name }}>
{% for key, value in call.function.arguments.items() %}
<parameter={{ key }}>
{{ value if value is string else value | tojson }}
</parameter>
{% endfor %}
</function>
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
<|im_start|>assistant
<think>
{{ '\\n</think>\\n\\n' if enable_thinking is false }}"""

# The markers, of which the first ends a turn, and the template.
TOYS = {
    "qwen3.5": (QWEN, LIKE_QWEN35),
    "qwen3": (QWEN, "You may call one or more functions to assist with the user query </think>"),
    "deepseek-v3": (DEEPSEEK, "```json is_last_user"),
    "deepseek-v3.1": (DEEPSEEK, "<｜tool▁sep｜>"),
    "gemma4": (
        GEMMA,
        "<|turn> <|channel>thought\n<channel|> == 'tool_response' and enable_thinking",
    ),
    "llama3": (LLAMA, "<|start_header_id|> Cutting Knowledge Date Environment: ipython"),
}


def marker_ids(name):
    return {marker: 256 + i for i, marker in enumerate(TOYS[name][0])}


def toy_ids(name, *pieces):
    """Each piece is a marker or text."""
    markers = marker_ids(name)
    return [i for p in pieces for i in ([markers[p]] if p in markers else p.encode())]


def tokenizer_of(markers):
    """As published, not every marker is `special`."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    return {
        "added_tokens": [
            {"id": 256 + i, "content": m, "special": i < 2 or m[0] not in "<["}
            for i, m in enumerate(markers)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": byte_vocabulary(), "merges": []},
    }


def toy_files(name):
    """tokenizer.json and tokenizer_config.json."""
    markers, template = TOYS[name]
    return tokenizer_of(markers), {"eos_token": markers[0], "chat_template": template}


def write_toy(folder, name):
    for file, contents in zip(("tokenizer", "tokenizer_config"), toy_files(name), strict=True):
        (folder / f"{file}.json").write_text(json.dumps(contents))
    return folder

"""Tiny models of random weights whose ids are bytes, with K3's chat format and Qwen3.5's."""

import base64
import json

from checkpoints import write_checkpoint
from pictures import encoded, picture
from recipes import LLAMA, Recipe
from small_tokenizer import write_tokenizer
from towers import PLACEHOLDER, write_tower_checkpoint
from toy_formats import toy_ids, write_toy

LONG = {"max_position_embeddings": 1 << 16}
K3_NAMES = ["end_of_msg", "open", "close", "sep", "media_begin", "media_content", "media_end"]
END, OPEN, CLOSE, SEP = range(256, 260)


def make_k3(workshop, folder, **sizes):
    """It has recurrent state, and takes images."""
    write_tokenizer(write_tower_checkpoint(folder, text=LONG | sizes))
    names = dict(enumerate(K3_NAMES, END)) | {PLACEHOLDER: "media_pad"}
    names = {i: f"unused_{i}" for i in range(END, PLACEHOLDER)} | names
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["added_tokens"] = [
        {"id": i, "content": f"<|{name}|>", "special": True} for i, name in names.items()
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|end_of_msg|>"}))
    return workshop.container(folder)


def qwen_checkpoint(folder):
    checkpoint = write_checkpoint(folder, Recipe(LLAMA | LONG | {"num_hidden_layers": 1}))
    return write_toy(checkpoint, "qwen3.5")


def make_qwen(workshop, folder):
    return workshop.container(qwen_checkpoint(folder))


def opening(header):
    return [OPEN, *header.encode(), SEP]


def closing(tag):
    return [CLOSE, *tag.encode(), SEP]


def value_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def spell_k3(text, thought, calls):
    types = {str: "string", bool: "boolean", list: "array", dict: "object"}
    ids = [] if thought is None else [*thought.encode(), *closing("think"), *opening("response")]
    ids += [*text.encode(), *closing("response"), *(opening("tools") if calls else [])]
    for index, (name, arguments) in enumerate(calls, 1):
        ids += opening(f'call tool="{name}" index="{index}"')
        for key, value in arguments.items():
            ids += opening(f'argument key="{key}" type="{types.get(type(value), "number")}"')
            ids += [*value_text(value).encode(), *closing("argument")]
        ids += closing("call")
    return [*ids, *(closing("tools") if calls else []), *closing("message")]


def spell_qwen(text, thought, calls):
    pieces = [text] if thought is None else [thought + "\n", "</think>", "\n\n" + text]
    for index, (name, arguments) in enumerate(calls):
        members = (
            f"<parameter={k}>\n{value_text(v)}\n</parameter>\n" for k, v in arguments.items()
        )
        gap = "\n" if index else "\n\n" if text else ""
        body = f"\n<function={name}>\n{''.join(members)}</function>\n"
        pieces += [gap, "<tool_call>", body, "</tool_call>"]
    return toy_ids("qwen3.5", *pieces)


def image_base64(width=130, height=100, seed=0, kind="PNG"):
    """At this size it takes 20 positions."""
    return base64.b64encode(encoded(picture(width, height, seed=seed), kind)).decode()

"""A ChatML tokenizer without merges, so that a text's ids are its bytes."""

import json

START, END, THINK, END_THINK = range(256, 260)
MARKERS = {START: "<|im_start|>", END: "<|im_end|>", THINK: "<think>", END_THINK: "</think>"}
TEMPLATE = (
    "{% for m in messages %}"
    "{{ '<|im_start|>' + m['role'] + '\n' + m['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def byte_vocabulary():
    """Byte-level BPE spells a byte that is not visible in Latin-1 with a character from U+0100."""
    hidden = [*range(33), *range(127, 161), 173]
    return {chr(256 + hidden.index(byte) if byte in hidden else byte): byte for byte in range(256)}


def chat_ids(*turns):
    """The prompt of (role, text) pairs."""
    ids = []
    for role, text in turns:
        ids += [START, *f"{role}\n{text}".encode(), END, ord("\n")]
    return [*ids, START, *b"assistant\n"]


def write_tokenizer(folder):
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    tokenizer = {
        "added_tokens": [
            {"id": i, "content": text, "special": True} for i, text in MARKERS.items()
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": byte_vocabulary(), "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config = {"eos_token": MARKERS[END], "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder

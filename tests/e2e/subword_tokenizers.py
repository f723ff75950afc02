"""Small tokenizer.json files of the two kinds that encoders have."""

import base64
import string
import struct

PIECES = [*string.ascii_letters, *string.digits, *".,!$€—'_", *"éσδοςß堰川水прветनम", "ᄒ", "ᅡ", "ᆫ"]
WORDS = ["he", "hello", "ll", "llo", "wor", "world", "cre", "me", "un", "believ", "ably", "fi"]


def special(names):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return [{"id": i, "content": name, "special": True} | flags for i, name in enumerate(names)]


def template(start, end):
    """Each is a name and an id."""
    before, after = ({"SpecialToken": {"id": name, "type_id": 0}} for name, _ in (start, end))
    single = [before, {"Sequence": {"id": "A", "type_id": 0}}, after]
    tokens = {name: {"id": name, "ids": [i], "tokens": [name]} for name, i in (start, end)}
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": single,
        "special_tokens": tokens,
    }


def wordpiece_tokenizer(lowercase=True):
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    tokens = [*names, *PIECES, *WORDS, *(f"##{piece}" for piece in PIECES + WORDS)]
    return {
        "added_tokens": special(names),
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": lowercase,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": template(("[CLS]", 2), ("[SEP]", 3)),
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: i for i, token in enumerate(tokens)},
        },
    }


def charsmap(replacements):
    """SentencePiece's compiled form, with a whole block of the double array for each node."""
    units, strings = [0] * 256, b""
    for key, replacement in replacements.items():
        node = 0
        for byte in [*key.encode(), 0]:
            if not units[node] >> 10:
                units[node] |= (node ^ len(units)) << 10
                units += [0] * 256
            parent, node = node, node ^ units[node] >> 10 ^ byte
            units[node] |= byte
        units[parent] |= 0x100
        units[node] = 1 << 31 | len(strings)
        strings += replacement.encode() + b"\0"
    return base64.b64encode(struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + strings)


def unigram_tokenizer():
    names = ["<s>", "<pad>", "</s>", "<unk>"]
    tokens = ["▁", *PIECES, *WORDS, *(f"▁{word}" for word in WORDS)]
    steps = [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁"}]
    compiled = charsmap({"ﬁ": "fi", "\x07": "", "\x7f": " "}).decode()
    scored = [[token, -3 - (i * i * 0.6180339887) % 5] for i, token in enumerate(tokens)]
    return {
        "added_tokens": special(names),
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": compiled},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": template(("<s>", 0), ("</s>", 2)),
        "model": {"type": "Unigram", "unk_id": 3, "vocab": [[n, 0.0] for n in names] + scored},
    }

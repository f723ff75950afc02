"""Writes each fuzz target's first inputs, and a dictionary of the words that its parser knows.

Usage: seeds.py FOLDER. Needs only the standard library.
"""

import base64
import json
import re
import struct
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/e2e"), str(ROOT / "tests/server")]

from agent_requests import later_requests  # noqa: E402
from gguf_files import header, recorded  # noqa: E402
from office_files import contract, zipped  # noqa: E402
from recipes import RECIPES  # noqa: E402
from small_tokenizer import MARKERS, TEMPLATE, byte_vocabulary  # noqa: E402
from subword_tokenizers import unigram_tokenizer, wordpiece_tokenizer  # noqa: E402
from toy_formats import DEEPSEEK_PATTERNS, TOYS, toy_files  # noqa: E402

SEPARATOR = b"\x1e\x1e"
TEXT = "It's 12345 ab  e\u0301 水\n\n<|im_end|><x> aab"


def joined(*parts):
    """A number is one byte, and anything else but text is written as JSON."""

    def encode(part):
        if isinstance(part, int):
            return bytes([part])
        if isinstance(part, bytes):
            return part
        return (part if isinstance(part, str) else json.dumps(part, separators=(",", ":"))).encode()

    return SEPARATOR.join(map(encode, parts))


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def json_seeds():
    value = {"a": [0, -1.5e300, 2**53, True, None, {}], "水🌊": 'x"\\\n\0'}
    for ascii_only in (True, False):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            yield json.dumps(value, indent=1, ensure_ascii=ascii_only).encode(encoding)
    yield b"[" * 199 + b"]" * 199


def checkpoint_seeds():
    plain = {
        "__metadata__": {},
        "v": entry("F32", [4], 0, 16),
        "m": entry("BF16", [2, 1, 4], 16, 32),
    }
    packed = {"e_packed": entry("U8", [2, 16], 0, 32), "e_scale": entry("U8", [2, 1], 32, 34)}
    fp8 = {"w": entry("F8_E4M3", [130, 2], 0, 260), "w_scale_inv": entry("BF16", [2, 1], 260, 264)}
    yield joined(0, "", plain)
    yield joined(0, "", fp8)
    yield joined(0, {"weight_map": {"v": "model.safetensors", "e_packed": "b"}}, plain, packed)
    yield joined(1, "", struct.pack("<Q", len(joined(packed))) + joined(packed) + bytes(34))


def gguf_seeds():
    """Each architecture as llama.cpp writes it, and a model of one layer with each tokenizer."""
    for record in recorded().values():
        yield header(record["metadata"], record["tensors"])
    sizes = {"block_count": 1, "embedding_length": 256, "feed_forward_length": 32}
    sizes |= {"attention.head_count": 2}
    metadata = {"general.architecture": "llama"} | {f"llama.{k}": v for k, v in sizes.items()}
    layer = {f"attn_{name}": ("Q4_K", [256, 256]) for name in ("q", "k", "v", "output")}
    layer |= {"attn_norm": ("F32", [256]), "ffn_norm": ("F16", [256])}
    layer |= {"ffn_gate": ("Q8_0", [32, 256]), "ffn_up": ("BF16", [32, 256])}
    layer |= {"ffn_down": ("Q4_0", [256, 32])}
    tensors = {f"blk.0.{name}.weight": tensor for name, tensor in layer.items()}
    tensors |= {"token_embd.weight": ("Q8_0", [260, 256]), "output_norm.weight": ("F32", [256])}
    for model, pre in ("gpt2", "qwen2"), ("gpt2", "kimi-k2"), ("llama", ""), ("gemma4", ""):
        marks = model != "gpt2"
        words = [f"<0x{byte:02X}>" for byte in range(256)] if marks else [*byte_vocabulary()]
        keys = {
            "model": model,
            "pre": pre,
            "tokens": [*words, "<|im_end|>", "ab", *"ab"[: 2 * marks]],
        }
        keys |= {"token_type": [6 if marks else 1] * 256 + [3, 1, 1, 1], "scores": [0.5] * 260}
        keys |= {"merges": ["a b"], "eos_token_id": 256, "add_bos_token": False}
        own = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
        yield header(metadata | own | {"tokenizer.chat_template": TEMPLATE}, tensors)


def container_seeds():
    files = {"a": {"bytes": 1, "crc32c": 2}, "b": {"bytes": 1, "crc32c": 2, "stored_as": "a"}}
    manifest = {"format": "weir", "version": 1, "source": "s", "revision": "r", "files": files}
    yield joined(0, b"," + joined(manifest)[1:])
    calibration = {"text": "auto", "crc32c": 7, "tokens": 512}
    yield joined(0, b"," + joined(manifest | {"calibration": calibration})[1:])
    yield joined(0, b"c0ffee\n" + joined(calibration))
    link = {"trunk": "4", "files": {"s": {"bytes": 1, "fingerprint": 2}}}
    yield joined(0, b"," + joined(manifest | {"link": link})[1:])
    share = {"version": 1, "rank": 1, "ranks": 2, "cut_from": 0}
    yield joined(0, b"," + joined(manifest | {"share": share})[1:])
    for description, size in [
        ("matrix trellis4 1 72 64 16 4096 1 1/2", 3 * 4096),
        ("experts trellis3 4 32 64 32 4096 2 0/3", 4 * 4096),
        ("linked mxfp4 2 32 64 32 0 0", 0),
        ("table int8 1 200 40 93 4096 0", 3 * 4096),
        ("linked-table fp8 1 200 40 200 0 0", 0),
        ("matrix f32 1 1 100 1 4096 0", 4096),
        ("matrix trellis4 1 40 64 16 4096 1", 3 * 4096),
        ("matrix int8 2 16 32 16 4096 0", 4096),
        ("experts trellis3 4 32 64 32 4096 2", 4 * 4096),
        ("experts mxfp4 2 32 64 32 4096 0", 2 * 4096),
    ]:
        tensors = {"checksums": entry("U32", [16], 0, 64), "t": entry("U8", [size], 64, 64 + size)}
        yield joined(1, {"__metadata__": {"t": description}} | tensors)


def waste_seeds():
    """One layer of MLA and two experts, of which the first is intact. All weights are zero."""
    sizes = ["hidden_size", "vocab_size", "moe_intermediate_size", "kv_lora_rank"]
    text = dict.fromkeys([*sizes, "qk_nope_head_dim", "v_head_dim"], 8) | {
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_experts": 2,
        "num_experts_per_token": 1,
        "mla_use_nope": True,
        "linear_attn_config": {
            "kda_layers": [],
            "num_heads": 1,
            "head_dim": 8,
            "short_conv_kernel_size": 2,
        },
        "_outer": {"architectures": ["KimiK3ForConditionalGeneration"]},
    }
    layer = {f"self_attn.{name}.weight": [8, 8] for name in ("q_proj", "o_proj")} | {
        "input_layernorm.weight": [8],
        "post_attention_layernorm.weight": [2, 4],
        "self_attn.kv_a_proj_with_mqa.weight": [8, 8],
        "self_attn.kv_a_layernorm.weight": [8],
        "self_attn.kv_b_proj.weight": [16, 8],
        "block_sparse_moe.gate.weight": [2, 8],
        "block_sparse_moe.gate.e_score_correction_bias": [2],
    }
    shapes = {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    shapes |= {"model.embed_tokens.weight": [8, 8], "lm_head.weight": [8, 8]}
    shapes |= {"model.norm.weight": [8]}
    books = b"".join(struct.pack("<4sHBBI20x", b"WCBK", i, 4, 8, 1) for i in range(9))
    offsets, checksum = range(48, 625, 192), zlib.crc32(bytes(576 + 48))
    record = struct.pack("<4s4xB7x6I", b"WEXP", 4, 1, *offsets, checksum)
    for fmt in 0, 2, 3, 7:
        place = {"fmt": fmt, "off": 1, "group": 128, "scale_off": 9001}
        manifest = {
            "format_version": 0,
            "config": text,
            "expert_quant": {"stages": 3, "entries": 1, "vec_dim": 8, "index_block": 64},
            "layers": {"0": {"file": "bank", "experts": 2, "bytes": 8192, "codebook_base": 0}},
            "trunk": [{"name": name, "shape": shape} | place for name, shape in shapes.items()],
        }
        vision = {"vt_rms_eps": 1.19e-7, "media_placeholder_token_id": 1}
        yield joined(manifest, vision, [{"id": 1, "text": "[EOS]"}], books, record)


def config_seeds():
    generation = {"do_sample": True, "temperature": 0.7, "top_k": 5, "eos_token_id": [1, 2]}
    for mode, recipe in enumerate(RECIPES.values()):
        yield joined(mode, recipe.config, generation)
    for name in ("glm-5.3-flash", "flash-next"):
        config = json.loads((ROOT / f"bench/shapes/{name}-slice.json").read_text())
        yield joined(0, config, generation)
    modules = [
        {"type": f"a.{name}", "path": "pool"} for name in ("Transformer", "Pooling", "Normalize")
    ]
    settings = {"max_seq_length": 9, "prompts": {"a": "b"}, "default_prompt_name": "c"}
    for pooling in ({"pooling_mode": ["cls"]}, {"pooling_mode_max_tokens": True}):
        yield joined(0, {}, settings | pooling, modules)


def pattern_seeds():
    yield joined(r"^[A-Z]{2,3}-\d+(?:\.[^\s\W]*?)?$", "AB-1.x")
    yield joined(r"(?i)\b(?=.*é)(?<!x)[\p{L}\x41-\u0043]{1,}\B|\P{Lu}\cA\0\z", "a Éé")
    yield joined(r"""^(?<q>['"])(a|b)?\2\k<q>(?!.*([ab])\3)""", "'aa'ab")
    yield joined("(?xms) ^ . (?#c) \\u{1F600} $ # d", "\n\n😀")


def schema_seeds():
    members = {
        "s": {"type": ["string", "null"], "minLength": 1, "maxLength": 3},
        "n": {"type": "number", "exclusiveMinimum": -0.5, "maximum": 1e3},
        "e": {"enum": ["a", "</parameter>", 1, [{"k": None}]]},
        "l": {"prefixItems": [{"const": 1}], "items": {"$ref": "#"}, "maxItems": 2},
    }
    tagged = [
        {"type": "object", "properties": {"k": {"const": k}}, "required": ["k"]} for k in "ab"
    ]
    schemas = [
        {"type": "object", "properties": members, "required": ["s", "e"]},
        {"additionalProperties": {"anyOf": [members["s"], members["n"]]}, "minProperties": 2},
        {"allOf": [{"$ref": "#/$defs/t"}, {"maxProperties": 1}], "$defs": {"t": {"oneOf": tagged}}},
        {"patternProperties": {"^a.?$": {"format": "date"}, "b": {"multipleOf": 0.5}}},
        {"properties": {"u": {"uniqueItems": True, "items": {"not": {"pattern": "^a"}}}}},
        {"if": tagged[0], "then": {"required": ["x"]}, "unevaluatedProperties": members["n"]},
        {"dependencies": {"a": ["b"]}, "propertyNames": {"pattern": "^[ab]+$"}},
    ]
    for number in range(30):
        yield joined(number % 10, number % 4, schemas[number % 7], bytes(range(number, 256, 7)))


def tokenizer_seeds():
    words = [bytes([byte]) for byte in range(256)] + [b"ab", b"aab", b"  "]
    ranks = b"".join(b"%s %d\n" % (base64.b64encode(word), i) for i, word in enumerate(words))
    added = [{"id": i + 10, "content": text, "special": True} for i, text in MARKERS.items()]
    settings = {"eos_token": "<|im_end|>", "chat_template": TEMPLATE}
    decoder = {"added_tokens_decoder": {str(token["id"]): token for token in added}}
    yield joined(TEXT, settings | decoder, "", ranks, "", {"eos_token_id": 1})

    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    steps = [{"type": "Digits", "individual_digits": True}, byte_level]
    start = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"s": {"ids": [266]}},
    }
    for merges in (["a b", "a ab"], [["a", "b"], ["a", "ab"]]):
        vocab = byte_vocabulary() | {"ab": 256, "aab": 257}
        tokenizer = {
            "added_tokens": [*added, {"id": 258, "content": "<x>", "normalized": True}],
            "normalizer": {"type": "NFC"},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "post_processor": start,
            "decoder": byte_level,
            "model": {"type": "BPE", "merges": merges, "vocab": vocab},
        }
        yield joined(TEXT, settings, tokenizer, "", TEMPLATE)

    yield joined(TEXT, "", wordpiece_tokenizer())
    yield joined(TEXT, "", unigram_tokenizer())
    for name in TOYS:
        tokenizer, settings = toy_files(name)
        yield joined(TEXT, settings, tokenizer)
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
        for pattern in DEEPSEEK_PATTERNS
    ]
    tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [*splits, byte_level]}
    yield joined(TEXT, settings, tokenizer)

    words = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "a", "b", "水", "ab", "▁ab", "▁▁"]
    flags = dict.fromkeys(("normalized", "lstrip", "rstrip", "single_word"), True)
    tokenizer = {
        "added_tokens": [{"id": 262, "content": "▁▁"}, {"id": 263, "content": "<b>"} | flags],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}},
        "decoder": {"type": "ByteFallback"},
        "model": {
            "byte_fallback": True,
            "merges": [["a", "b"], ["▁", "ab"], ["▁", "▁"]],
            "vocab": {word: i for i, word in enumerate(words)},
        },
    }
    yield joined(TEXT + "▁▁▁<b>", "", tokenizer)
    steps = [{"type": "Prepend", "prepend": "▁"}, tokenizer["normalizer"]]
    tokenizer["normalizer"] = {"type": "Sequence", "normalizers": steps}
    tokenizer["pre_tokenizer"] = {
        "type": "Metaspace",
        "replacement": "▁",
        "prepend_scheme": "first",
    }
    tokenizer["decoder"] = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    yield joined(TEXT + " <b> ", "", tokenizer, "", "<<b>> [x]")


def chat_seeds():
    schema = {
        "type": "object",
        "properties": {
            "k": {"anyOf": [{"type": "string"}], "default": 1.5},
            "s": {"$ref": "#/$defs/s", "description": "d"},
            "l": {
                "type": "array",
                "items": {"type": ["object"], "properties": {"e": {"enum": [1]}}},
            },
            "o": {"type": "object", "nullable": True, "required": ["a"], "allOf": [{"const": 1}]},
        },
        "$defs": {"s": {"type": "string"}},
    }
    call = {"id": "c", "function": {"name": "f", "arguments": '{"k": [1, "x"], "s": "y"}'}}
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 30, 20)
    jpeg = b"\xff\xd8\xff\xe0\0\x02\xff\xc0\0\x11\x08" + struct.pack(">HH", 20, 30) + bytes(12)
    webp = b"RIFF\0\0\0\0WEBPVP8X" + bytes(18)
    urls = ["data:image/png;base64," + base64.b64encode(x).decode() for x in (png, jpeg, webp)]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    user = {"role": "user", "content": TEXT}
    requests = [
        {"messages": [{"role": "system", "content": "s"}, user], "reasoning_effort": "low"},
        {
            "messages": [user, {"role": "assistant", "content": "<think>t</think>c"}] * 2,
            "chat_template_kwargs": {"enable_thinking": True, "preserve_thinking": True},
            "continue_final_message": True,
        },
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "t"}, *images]}]},
        {
            "messages": [
                user,
                {"role": "assistant", "reasoning_content": "r", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "c", "content": "done"},
            ],
            "tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}],
            "tool_choice": "required",
            "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
        },
    ]
    replies = [
        't\3think\4\2response\4ab\3response\4\2tools\4\2call tool="f" index="1"\4'
        '\2argument key="k" type="object"\4{"a":1}\3argument\4\3call\4\3tools\4\1',
        '\x10t\x11c\6\x08functions.f:0\x0e{"k": 1}\x0f\7\1',
        'c\4[{"name": "f", "arguments": {"k": 1}}]\1',
        "t\n\4\n\nc\n\5\n<function=f>\n<parameter=s>\nx\n</parameter>\n<parameter=k>\nTrue\n"
        "</parameter>\n</function>\n\6\1",
        '\3t\4c\n\5{"name": "f", "arguments": {"k": 1}}\6\1',
        "\3t\4水\n\nc\1",
        '\4thought\nt\5c\x0ecall:f{k:[1,{a:None},"j"],s:\x12x\x12}\x0f\x10',
        't\x11c\6\x08function\x0ef\n```json\n{"k": 1}\n```\x0f\7\1',
        't\x11c\6\x08f\x0e{"k": 1}\x0f\7\1',
        '{"name": "f", "parameters": {}}\5{"name": "g"}\1',
        *(
            f't\6c\n\n<\7{calls}>\n<\7{gap}invoke name="f">\n<\7{gap}parameter name="s" '
            f'string="true">x</\7{gap}parameter>\n</\7{gap}invoke>\n</\7{calls}>\1'
            for calls, gap in [("function_calls", ""), ("tool_calls", ""), (" calls", " ")]
        ),
        "t\5c\6f\x08k\x0e\x0f[1]\x10\x08s\x0e\x0fx\x10\7\3",
        '\5analysis\6t\4\3assistant\5commentary to=functions.f \7json\6{"k": 1}\2',
    ]
    picky = (
        "{{ strftime_now('%F') }}{% for t in tools %}{{ t.function.description + '' }}{% endfor %}"
        "{% for m in messages %}{{ raise_exception('') if 'c' == m.content or m.role == 'system' }}"
        "<|im_start|>{{ m.role }}\n{{ m.thinking }}{{ m.content }}{% for c in m.tool_calls %}"
        "<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|im_end|>{% endfor %}<think>"
    )
    for chat_format, reply in enumerate(replies):
        for mode, request in enumerate(requests):
            yield joined(chat_format, "" if mode % 2 else picky, request, (1, 8, 6, 3)[mode], reply)


def stored_seeds():
    yield joined(0, b"")
    yield joined(1, bytes([48, 0, 3, 56, 0, 1]))
    yield joined(1, struct.pack("<4I", 1, 0, 5, 7))


def files_seeds():
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + zlib.crc32(name + data).to_bytes(4, "big")
        )

    exif = b"II*\0" + struct.pack("<IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    parts = {b"IHDR": struct.pack(">2I5B", 2, 1, 8, 2, 0, 0, 0), b"eXIf": exif}
    parts |= {b"IDAT": zlib.compress(bytes(7)), b"IEND": b""}
    png = b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts.items())
    frame = b"\xff\xc0\0\x0b\x08\0\1\0\2\1\1\x11\0\xff\xda\0\x08\1\1\0\0\x3f\0\0\xff\xd9"
    app = b"\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif
    jpeg = b"\xff\xd8" + app + b"\xff\xdb\0\x43\0" + bytes([1] * 64) + frame
    webp = b"RIFF\x1a\0\0\0WEBPVP8L\x0d\0\0\0\x2f\0\0\0\x10\7\x10\x11\x11\x88\x88\xfe\7\0"
    yield from (exif, png, jpeg, webp, "a\r\n水\r".encode("utf-16"), "\ufeffé\r\n".encode())
    image = {"name": "a.png", "data": base64.b64encode(png).decode()}
    question = {"role": "user", "content": "q", "attached": "a", "images": [image]}
    session = {"format": "weir-session", "version": 1, "date": "2025-01-31", "system": "s"}
    session |= {"messages": [question, {"role": "assistant", "content": "a", "reasoning": "r"}]}
    session |= {"draft": question, "last_turn": {"ids": [1, 2], "reply_start": 1}, "think": "low"}
    yield json.dumps(session).encode()


def batch_seeds():
    requests = [{"custom_id": name, "url": "/v1/messages", "body": {"n": 1}} for name in ("a", 1)]
    text = "".join(json.dumps(each) + "\r\n" for each in requests) + "{\n"
    body = {
        "choices": [{"message": {"content": "=a;-1"}}],
        "output": [{"content": [{"text": "b"}]}],
    }
    answers = [
        {"custom_id": "a", "id": "batch_req_1_0_1", "error": {"message": "m"}},
        {"custom_id": "a", "response": {"body": body}},
        {"custom_id": 1, "answer": {"error": [1.5], "x": None}, "response": {}},
        {"error": {"line": 3}},
    ]
    yield joined(text, "".join(json.dumps(each) + "\n" for each in answers) + '{"id')
    yield json.dumps(requests, indent=1).encode("utf-16")


def docx_seeds():
    parts = contract()
    names = ("document2.xml", "numbering.xml", "styles.xml", "_rels/document2.xml.rels")
    yield joined(*(parts[f"word/{name}"] for name in names))
    yield zipped(parts)


def server_seeds():
    vectors = {"model": "m", "input": ["a", [0, 1]], "encoding_format": "base64", "dimensions": 2}
    yield joined("\x02", vectors, "YQ== 0\nYmM= 1\n")
    reply = '\0Hm.\4\1A 水\2apply_patch\3{"input": "x"}\4\2shell\3{"cmd":'
    for dialect, bodies in enumerate(later_requests().values()):
        for body in bodies:
            yield joined(dialect, body, reply)


def hub_seeds():
    large = {"rfilename": "a/b.safetensors", "size": 9, "lfs": {"sha256": "ab" * 32}}
    yield joined({"sha": "c0", "siblings": [{"rfilename": "c", "blobId": "0f" * 20}, large]})
    yield b'HTTP/2 206\r\nContent-Range: bytes 0-7/9\r\nRateLimit: "api";r=0;t=5\r\nETag: W/"a"'
    yield b'HTTP/1.1 302 Found\nX-Linked-Size: 9\nX-Linked-Etag: "%s"' % (b"ab" * 32)
    audit = {"hashed_blocks": 1, "state": "ab" * 32, "blocks": ["cd" * 16, "", "ef" * 16]}
    pin = {"repo": "a/b", "revision": "main", "commit": "c0", "experts": 3, "trunk": 0}
    yield joined({"version": 1, "fed": ["a.safetensors"], "raw": False} | audit | pin)
    yield b"https://huggingface.co/a/b/tree/main"
    yield b"a/b-GGUF:UD-Q4_K_M"
    yield b"Q8_0/b-UD-Q8_0-00001-of-00002.gguf"


def template_seeds():
    variables = {"s": TEXT, "w": "a,b", "n": None, "i": 7, "f": 0.5, "l": [3, 1], "words": ["b"]}
    variables |= {"d": {"b": 1}, "ms": [{"role": "user", "n": 1}], "big": 10**30, "many": {}}
    for line in (ROOT / "tests/jinja/examples.txt").read_text("utf-8").splitlines():
        yield joined(line if line.startswith(("{%", "{{")) else "{{ " + line + " }}", variables)
    yield joined(" {#- c +#}\r\n {%- raw -%} {{ {%+ endraw %}\n", "")


TARGETS = {
    "template": (template_seeds, "jinja/*.c"),
    "hub": (hub_seeds, "../apps/hub/*.c"),
    "stored": (stored_seeds, "prefix/snapshot_file.c"),
    "files": (files_seeds, "../apps/cli/chat/session.c"),
    "batch": (batch_seeds, "../apps/cli/batch/*.c"),
    "docx": (docx_seeds, "../apps/documents/docx*.c"),
    "json": (json_seeds, "base/json.c"),
    "checkpoint": (checkpoint_seeds, "source/**/*.c"),
    "container": (container_seeds, "source/**/*.c"),
    "gguf": (gguf_seeds, "source/gguf/*.c"),
    "waste": (waste_seeds, "source/**/waste*.c"),
    "pattern": (pattern_seeds, "constraint/charset.c"),
    "schema": (schema_seeds, "constraint/keywords.c"),
    "config": (config_seeds, "families/*.c"),
    "tokenizer": (tokenizer_seeds, "text/*.c"),
    "chat": (chat_seeds, "chat/**/*.c"),
    "server": (server_seeds, "../apps/server/[ahr]*.c"),
}
NUMBERS = [str(2**power + step) for power in (10, 17, 22, 31, 32, 53, 64) for step in (-1, 0)]


def main():
    for name, (seeds, sources) in TARGETS.items():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / str(number)).write_bytes(seed)
        code = "".join(path.read_text("utf-8") for path in (ROOT / "src").glob(sources))
        words = sorted({*re.findall(r'"(\w{2,40})"', code, re.ASCII), *NUMBERS})
        folder.with_suffix(".dict").write_text("".join(f'"{word}"\n' for word in words))


if __name__ == "__main__":
    main()

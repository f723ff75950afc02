"""Writes GGUF files. Needs only the standard library."""

import json
import lzma
import math
import struct
from pathlib import Path

# What llama.cpp's converter writes for each tiny checkpoint, but for the weights.
RECORDED = Path(__file__).parents[1] / "conformance/gguf-headers.json.xz"

# A type's number, and the weights and bytes of its block.
TYPES = {
    "F32": (0, 1, 4),
    "F16": (1, 1, 2),
    "Q4_0": (2, 32, 18),
    "Q8_0": (8, 32, 34),
    "Q4_K": (12, 256, 144),
    "I32": (26, 1, 4),
    "BF16": (30, 1, 2),
    "TQ1_0": (34, 256, 54),
    "MXFP4": (39, 32, 17),
}
ALIGNMENT = 32
TEXT, LIST = 8, 9


def recorded():
    return json.loads(lzma.decompress(RECORDED.read_bytes()))


def text(value):
    data = value.encode()
    return struct.pack("<Q", len(data)) + data


def typed(key, value):
    """The number of a value's type, and its bytes."""
    if isinstance(value, list):
        items = [typed(key, item) for item in value]
        return LIST, struct.pack("<IQ", items[0][0], len(items)) + b"".join(i[1] for i in items)
    if isinstance(value, str):
        return TEXT, text(value)
    whole = (10, "Q") if ".ple." in key else (4, "I")
    number, code = {bool: (7, "?"), float: (6, "f"), int: whole}[type(value)]
    return number, struct.pack(f"<{code}", value)


def tensor_bytes(kind, shape):
    return math.prod(shape) // TYPES[kind][1] * TYPES[kind][2]


def padded(data):
    return data + bytes(-len(data) % ALIGNMENT)


def header(metadata, tensors):
    """`tensors` maps a name to its type and shape, with the columns last."""
    parts, offset = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(metadata))], 0
    for key, value in metadata.items():
        number, data = typed(key, value)
        parts += [text(key), struct.pack("<I", number), data]
    for name, (kind, shape, *_) in tensors.items():
        sizes = struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], TYPES[kind][0], offset)
        parts += [text(name), sizes]
        offset += math.ceil(tensor_bytes(kind, shape) / ALIGNMENT) * ALIGNMENT
    return padded(b"".join(parts))


def write_gguf(path, metadata, tensors):
    """Here each tensor's bytes follow its type and shape."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header(metadata, tensors) + b"".join(padded(t[2]) for t in tensors.values()))
    return path


def write_split(stem, metadata, tensors, count):
    """The first part has no tensors, and the others take them in turn. Returns the parts."""
    paths = []
    for nth in range(count):
        own = dict(list(tensors.items())[nth - 1 :: count - 1]) if nth else {}
        keys = ({} if nth else metadata) | {"split.no": nth, "split.count": count}
        paths.append(write_gguf(Path(f"{stem}-{nth + 1:05}-of-{count:05}.gguf"), keys, own))
    return paths

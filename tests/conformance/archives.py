"""Unpacks a conformance model: see README.md. Usage: archives.py NAME FOLDER

Random weights do not compress, but can be drawn again. An archive holds a model's files with each
drawn tensor XORed with that draw, which leaves zeros, and index.json, which lists the draws and
each file's SHA-256.
"""

import hashlib
import json
import sys
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
from tensors import FP8_BLOCK, unpack_fp8
from waste_files import Q3G, Q4G, Q8G, quantise

FOLDER = Path(__file__).resolve().parent


def random_words(seed, count):
    """The Mersenne Twister's output, which NumPy promises never to change."""
    return np.frombuffer(np.random.RandomState(seed).bytes(4 * count), "<u4")


def normals(words, shape):
    """As torch.randn makes them on a CPU: 16 words give 8 radii and 8 angles, for Box-Muller."""
    count = np.prod(shape)
    uniform = (words[: count + -count % 16] & 0xFFFFFF).reshape(-1, 2, 8) / 2**24
    radius, angle = np.sqrt(-2 * np.log(1 - uniform[:, 0])), 2 * np.pi * uniform[:, 1]
    return (
        np.hstack([radius * np.cos(angle), radius * np.sin(angle)]).ravel()[:count].reshape(shape)
    )


def as_bf16(values):
    """Rounded to even, and held in float32."""
    bits = values.astype("<f4").view("<u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("<f4")


def fp8_codes(values):
    """Each block is scaled to fill the format's range."""
    sizes, scaled = unpack_fp8(np.arange(127)[None], np.ones((1, 1)))[0], np.abs(values)
    for row in range(0, values.shape[0], FP8_BLOCK):
        for column in range(0, values.shape[1], FP8_BLOCK):
            block = scaled[row : row + FP8_BLOCK, column : column + FP8_BLOCK]
            block *= sizes[-1] / block.max()
    nearest = np.searchsorted((sizes[1:] + sizes[:-1]) / 2, scaled)
    return (nearest | (values < 0) << 7).astype("u1").tobytes()


def waste_codes(fmt, values):
    return b"".join(quantise(as_bf16(values), fmt)[:2])


ENCODINGS = {
    "bf16": lambda values: as_bf16(values).view("<u2").ravel()[1::2].tobytes(),
    "bf16 in f32": lambda values: as_bf16(values).tobytes(),
    "fp8": fp8_codes,
    "q8g": partial(waste_codes, Q8G),
    "q4g": partial(waste_codes, Q4G),
    "q3g": partial(waste_codes, Q3G),
}


def xor_draws(files, seed, draws):
    """Its own inverse. `files` maps a name to a bytearray."""
    if not draws:
        return
    words = random_words(seed, max(draw["word"] + np.prod(draw["shape"]) for draw in draws) + 16)
    for draw in draws:
        values = draw["spread"] * normals(words[draw["word"] :], draw["shape"])
        drawn = np.frombuffer(ENCODINGS[draw["encoding"]](values), "u1")
        np.frombuffer(files[draw["file"]], "u1", len(drawn), draw["offset"])[:] ^= drawn


def unpack(name, folder):
    with tarfile.open(FOLDER / f"{name}.tar.xz") as archive:
        files = {member.name: bytearray(archive.extractfile(member).read()) for member in archive}
    index = json.loads(files["index.json"])
    xor_draws(files, index["seed"], index["draws"])
    folder.mkdir(parents=True)
    for file, digest in index["sha256"].items():
        assert hashlib.sha256(files[file]).hexdigest() == digest, f"{name}/{file} came out wrong"
        (folder / file).write_bytes(files[file])
    return folder


if __name__ == "__main__":
    unpack(sys.argv[1], Path(sys.argv[2]))

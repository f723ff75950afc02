"""Packs a folder as the conformance model of its name: see README.md.

Whatever cannot be drawn again is stored as it is, so a wrong seed costs only space.
"""

import argparse
import hashlib
import io
import json
import lzma
import struct
import tarfile
from pathlib import Path

import numpy as np
from archives import ENCODINGS, FOLDER, normals, random_words, xor_draws
from tensors import read_file, unpack_fp8
from waste_files import F32, Q3G, Q4G, Q8G

MAX_WORDS = 12_000_000  # how far into the random stream to look
KEY_BLOCKS = 6  # of 16 values; the last 8 signs of each make the key that finds a tensor
WASTE_ENCODINGS = {F32: "bf16 in f32", Q8G: "q8g", Q4G: "q4g", Q3G: "q3g"}


def stored_tensors(folder):
    """Gives each one's name, values and place, if it is in an encoding that can be drawn."""
    for shard in sorted(folder.glob("model*.safetensors")):
        data, tensors = shard.read_bytes(), read_file(shard)
        (length,) = struct.unpack_from("<Q", data)
        header = json.loads(data[8 : 8 + length])
        for name, values in tensors.items():
            if f"{name}_scale_inv" in tensors:
                encoding, values = "fp8", unpack_fp8(values, tensors[f"{name}_scale_inv"])
            elif header[name]["dtype"] == "BF16":
                encoding = "bf16"
            else:
                continue
            offset = 8 + length + header[name]["data_offsets"][0]
            yield name, values, {"file": shard.name, "offset": offset, "encoding": encoding}


def fit_spread(unit, values, encode, stored):
    """Least squares, then a narrowing search for the fewest wrong bytes."""

    def n_wrong(spread):
        drawn = np.frombuffer(encode(spread * unit), "u1")
        return np.count_nonzero(drawn != stored[: len(drawn)])

    spread = (unit * values).sum() / (unit * unit).sum()
    for step in 1e-2, 1e-3, 1e-4, 1e-5, 1e-6:
        spread = min(spread * (1 + step * np.arange(-6, 7)), key=n_wrong)
    return float(f"{spread:.7g}")


def find_draws(checkpoint, seed):
    """By tensor name."""
    words = random_words(seed, MAX_WORDS)
    # An angle's top bit is its sine's sign. signs[i] is those of words i to i + 7.
    bits = (words >> 23 & 1).astype("u1")
    signs = sum(bits[i : i - 8] << (7 - i) for i in range(8))
    draws = {}
    for name, values, place in stored_tensors(checkpoint):
        if values.size < 16 * KEY_BLOCKS:
            continue
        key = np.packbits(np.signbit(values.ravel()[: 16 * KEY_BLOCKS]))[1::2]
        starts = np.flatnonzero(signs[8 : -values.size] == key[0])
        for block in range(1, KEY_BLOCKS):
            starts = starts[signs[starts + 16 * block + 8] == key[block]]
        if len(starts):
            unit = normals(words[starts[0] :], values.shape)
            stored = np.memmap(checkpoint / place["file"], "u1", "r", place["offset"])
            spread = fit_spread(unit, values, ENCODINGS[place["encoding"]], stored)
            draws[name] = place | {"word": int(starts[0]), "shape": values.shape, "spread": spread}
    return draws


def move_to_waste(draws, container):
    """A .waste trunk holds its checkpoint's values, in other places and encodings."""
    moved = {}
    for entry in json.loads((container / "manifest.json").read_text())["trunk"]:
        if entry["name"] in draws:
            place = {"file": "trunk.bin", "offset": entry["off"], "shape": entry["shape"]}
            encoding = {"encoding": WASTE_ENCODINGS[entry["fmt"]]}
            moved[entry["name"]] = draws[entry["name"]] | place | encoding
    return moved


def pack(folder, seed, checkpoint):
    draws = {} if seed is None else find_draws(checkpoint or folder, seed)
    draws = list((move_to_waste(draws, folder) if checkpoint else draws).values())
    files = {path.name: bytearray(path.read_bytes()) for path in sorted(folder.iterdir())}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    xor_draws(files, seed, draws)
    files["index.json"] = json.dumps({"sha256": digests, "seed": seed, "draws": draws}).encode()
    filters = [{"id": lzma.FILTER_LZMA2, "lc": 0, "lp": 1, "pb": 1}]  # for 2-byte numbers
    with (
        lzma.open(FOLDER / f"{folder.name}.tar.xz", "w", filters=filters) as out,
        tarfile.open(fileobj=out, mode="w|") as archive,
    ):
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, help="of the PyTorch generator that drew the weights")
    parser.add_argument("--checkpoint", type=Path, help="the source of a .waste container")
    pack(**vars(parser.parse_args()))

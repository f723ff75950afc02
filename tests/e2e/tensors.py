"""Reads and writes safetensors files, with bfloat16, MXFP4 and fp8."""

import json
import struct

import numpy as np

STORAGE = {
    "I64": "<i8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": "<u2",
    "U8": "u1",
    "I32": "<i4",
    "F8_E4M3": "u1",
    "F8_E8M0": "u1",
    "I8": "i1",
}
FP8_BLOCK = 128
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def write_file(path, tensors):
    """`tensors` maps a name to (dtype, values). bfloat16 is made by truncation; fp8 is bytes."""
    header, body = {}, bytearray()
    for name, (dtype, values) in tensors.items():
        stored = values.astype("<f4").view("<u4") >> 16 if dtype == "BF16" else values
        start = len(body)
        body += stored.astype(STORAGE[dtype]).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [start, len(body)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def read_file(path):
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        start, end = (8 + length + offset for offset in entry["data_offsets"])
        values = np.frombuffer(data[start:end], STORAGE[entry["dtype"]]).reshape(entry["shape"])
        if entry["dtype"] == "BF16":
            values = (values.astype("<u4") << 16).view("<f4")
        tensors[name] = values
    return tensors


def unpack_mxfp4(packed, scales):
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(len(packed), -1)
    return E2M1[codes] * np.repeat(2.0 ** (scales.astype(int) - 127), 32, axis=1)


def unpack_int4(packed, scales):
    codes = (packed[..., None] >> np.arange(0, 32, 4) & 15).reshape(len(packed), -1)
    return (codes - 8) * np.repeat(scales, 32, axis=1)


def unpack_fp8(codes, scales):
    exponent, mantissa = (codes >> 3 & 15).astype(int), (codes & 7) / 8
    size = np.where(exponent, (1 + mantissa) * 2.0 ** (exponent - 7), mantissa / 64)
    rows, columns = (np.arange(n) // FP8_BLOCK for n in codes.shape)
    return np.where(codes & 128, -size, size) * scales[np.ix_(rows, columns)]


def read_weights(folder):
    """A checkpoint's tensors in float64, unpacked and with no multimodal prefix."""
    stored = {}
    for shard in folder.glob("model*.safetensors"):
        stored |= read_file(shard)
    weights = {}
    for name, values in stored.items():
        if name.endswith(("_scale_inv", "weight_scale", "weight_shape")):
            continue  # spent in unpacking the weight that it describes
        if name.endswith("_packed"):
            name = name.removesuffix("_packed")
            unpack = unpack_mxfp4 if values.dtype == "u1" else unpack_int4
            values = unpack(values, stored[f"{name}_scale"])
        elif f"{name}_scale_inv" in stored:
            values = unpack_fp8(values, stored[f"{name}_scale_inv"])
        weights[name.replace("language_model.", "")] = values.astype(np.float64)
    return weights

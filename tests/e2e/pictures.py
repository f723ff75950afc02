"""Makes image files for the tests, and runs tests/vision/probe.c on them."""

import io
import struct
import zlib

import numpy as np
from PIL import Image
from program import UNDER_WINE, Program

# Each pass's first column and row, and its steps.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]


class Probe(Program):
    def __init__(self, weir):
        super().__init__(weir.path.parent / "tests/vision/probe", weir.home)

    def __call__(self, stage, *args, **options):
        if UNDER_WINE and args == ("/dev/stdin",):  # Windows has no such name
            args = (self.home / "stdin",)
            args[0].write_bytes(options.pop("stdin"))
        return super().__call__(stage, *args, **options)

    def array(self, stage, *args, **options):
        shape, _, data = self(stage, *args, **options).stdout.partition(b"\n")
        values = np.frombuffer(data, "u1" if stage == "decode" else "<f4")
        return values.reshape([int(word) for word in shape.split()])


def picture(width, height, mode="RGB", seed=0):
    """Blocks, ramps and noise. Each channel, alpha too, reaches 0 and 255 at sharp edges."""
    random = np.random.default_rng(seed)
    y, x = np.ogrid[:height, :width]
    blocks = random.integers(-200, 400, (height // 9 + 1, width // 11 + 1, 4))[y // 9, x // 11]
    values = blocks + ((x + 2 * y) % 64)[..., None] + random.integers(-9, 9, blocks.shape)
    return Image.fromarray(values.clip(0, 255).astype("u1")).convert(mode)


def encoded(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_start(width, height, depth=8, colour_type=2, interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header)


def png_file(samples, depth, colour_type, interlaced, chunks=b""):
    """Pillow writes neither interlaced files nor most depths. `samples` is [y][x][channel]."""
    body = b""
    for x, y, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::down, x::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            body += b"\0" + np.packbits(bits).tobytes() if row.size else b""
    start = png_start(*samples.shape[1::-1], depth, colour_type, interlaced)
    return start + chunks + png_chunk(b"IDAT", zlib.compress(body)) + png_chunk(b"IEND", b"")

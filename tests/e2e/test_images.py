"""The image decoders, against Pillow."""

import io
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pictures import Probe, encoded, picture, png_chunk, png_file, png_start
from PIL import Image, ImageOps

ROOT = Path(__file__).resolve().parents[2]
DROP_UNUSED = "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections"
KINDS = ["JPEG", "PNG", "WEBP"]


@pytest.fixture(scope="module")
def probe(weir):
    return Probe(weir)


def decode(probe, data):
    """Through a pipe, so that no name can hint at the type."""
    return probe.array("decode", "/dev/stdin", stdin=data)


def refusal(probe, data):
    return probe.error("decode", "/dev/stdin", stdin=data)


def with_pillow(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def check(probe, data):
    np.testing.assert_array_equal(decode(probe, data), with_pillow(data))


def exif_for(orientation, order="<"):
    exif = Image.Exif()
    exif.endian = order
    exif.update({0x10F: "a camera", 0x112: orientation})
    return exif.tobytes()


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", "RGB", {"subsampling": each}) for each in (0, 1, 2)],
        *[("JPEG", mode, {"progressive": True}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "RGB", {"restart_marker_blocks": 3, "comment": "x" * 60000}),
        ("MPO", "RGB", {"save_all": True, "append_images": [picture(20, 20)]}),
        *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        ("PNG", "RGB", {"save_all": True, "append_images": [picture(83, 61, seed=1)]}),
        *[("WEBP", mode, {"lossless": each}) for mode in ("RGB", "RGBA") for each in (False, True)],
        ("WEBP", "RGB", {"save_all": True, "append_images": [picture(83, 61, seed=1)]}),
    ],
)
def test_the_pixels_are_pillows(probe, kind, mode, options):
    image = picture(83, 61, mode)
    if mode == "CMYK":  # converting to it uses no black ink
        image = Image.frombytes(mode, image.size, picture(83, 61, "RGBA").tobytes())
    check(probe, encoded(image, kind, **options))


def test_an_animation_whose_first_frame_is_smaller_than_its_canvas(probe):
    frames = [Image.new("RGBA", (60, 50)), picture(60, 50, "RGBA")]
    frames[0].paste(picture(21, 17), (12, 8))
    check(probe, encoded(frames[0], "WEBP", save_all=True, append_images=frames[1:], lossless=True))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("colour_type", "depth"),
    [(0, d) for d in (1, 2, 4, 8, 16)]
    + [(3, d) for d in (1, 2, 4, 8)]
    + [(t, d) for t in (2, 4, 6) for d in (8, 16)],
)
def test_every_png_type(probe, colour_type, depth, interlaced):
    random = np.random.default_rng(depth)
    n_channels = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour_type]
    palette = png_chunk(b"PLTE", random.bytes(3 << depth)) if colour_type == 3 else b""
    palette += png_chunk(b"tRNS", random.bytes(2)) if palette else b""
    for size in (21, 19), (3, 1):  # the smaller leaves passes empty
        samples = random.integers(0, 1 << depth, (*size, n_channels))
        data = png_file(samples, depth, colour_type, interlaced, palette)
        # Pillow clips 16-bit grey, where it scales every other type.
        want = (
            (samples >> 8).repeat(3, -1) if (colour_type, depth) == (0, 16) else with_pillow(data)
        )
        np.testing.assert_array_equal(decode(probe, data), want)


@pytest.mark.parametrize(("mode", "key"), [("RGB", (255, 255, 255)), ("L", 255)])
def test_a_png_with_one_transparent_colour(probe, mode, key):
    data = encoded(picture(90, 70, mode), "PNG", transparency=key)
    assert with_pillow(data)[..., 3].min() == 0
    check(probe, data)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "RGB"), ("PNG", "RGBA"), ("WEBP", "RGB")])
def test_exif_orientation(probe, kind, mode, orientation):
    exif = exif_for(orientation, "<>"[orientation // 2 % 2])
    check(probe, encoded(picture(37, 22, mode), kind, exif=exif))


def test_exif_after_the_pixels_of_an_interlaced_png(probe):
    pixels = np.asarray(picture(19, 12))
    data = png_file(pixels, 8, 2, True)
    data = data[:-12] + png_chunk(b"eXIf", exif_for(6)[6:]) + data[-12:]
    np.testing.assert_array_equal(decode(probe, data), np.rot90(pixels, -1))


def test_blemishes_that_lose_no_pixels_are_forgiven(probe):
    jpeg, png = (encoded(picture(40, 30), kind) for kind in ("JPEG", "PNG"))
    tables = jpeg.index(b"\xff\xdb")
    for clean, data in [
        (jpeg, jpeg + b"a motion photo's video"),
        (jpeg, jpeg[:tables] + b"\0\0\0" + jpeg[tables:]),
        (jpeg, encoded(picture(40, 30), "JPEG", exif=exif_for(6)[:20])),
        (png, png[:33] + png_chunk(b"iCCP", b"broken") + png[33:]),
        (png, png[:33] + png_chunk(b"tEXt", b"k\0" + b"v" * 9_000_000) + png[33:]),
    ]:
        np.testing.assert_array_equal(decode(probe, data), with_pillow(clean))


def test_a_wrong_extension(probe, tmp_path):
    data = encoded(picture(20, 10), "WEBP")
    (tmp_path / "saved.jpg").write_bytes(data)
    np.testing.assert_array_equal(probe.array("decode", tmp_path / "saved.jpg"), with_pillow(data))


def test_paths_as_terminals_paste_them(probe, tmp_path):
    path = tmp_path / "Ann's café (1) 100%.png"
    picture(5, 4).save(path)
    picture(7, 6).save(tmp_path / "back\\slash.png")
    escaped = "".join(f"\\{c}" if c in " '()" else c for c in str(path))
    for typed in [
        str(path),
        f" {path}\r\n",
        f'"{path}"',
        f"{escaped} ",
        "'" + str(path).replace("'", "'\\''") + "' ",
        path.as_uri(),
        path.as_uri().replace("://", "://localhost"),
        f"~/{path.name}",
    ]:
        assert probe.array("decode", typed, env={"HOME": str(tmp_path)}).shape == (4, 5, 3), typed
    assert probe.array("decode", tmp_path / "back\\slash.png").shape == (6, 7, 3)


def test_paths_that_hold_no_image(probe, tmp_path):
    assert "a?[2J.png cannot be opened: No such" in probe.error("decode", tmp_path / "a\x1b[2J.png")
    assert "directory" in probe.error("decode", tmp_path)
    assert "not fetched" in probe.error("decode", "https://example.invalid/cat.png")
    assert "not a JPEG, PNG or WebP" in probe.error("decode", "/dev/zero")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "is a HEIC image"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic", "is a HEIC"),
        (b"\0\0\0\x18ftypavif\0\0\0\0mif1miaf", "is an AVIF image"),
        *[(encoded(picture(4, 4), kind), f"is a {kind}") for kind in ("GIF", "BMP", "TIFF", "PDF")],
        (b"<!doctype html>", "not a JPEG, PNG or WebP"),
        (b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(probe, data, cause):
    assert cause in refusal(probe, data)


@pytest.mark.parametrize(
    ("kind", "options"), [*[(kind, {}) for kind in KINDS], ("JPEG", {"progressive": True})]
)
def test_a_cut_file(probe, kind, options):
    data = encoded(picture(120, 90), kind, **options)
    for length in 14, 30, 200, len(data) // 2, len(data) - 40:
        assert f"cut short after {length} bytes" in refusal(probe, data[:length])


def test_a_damaged_file(probe):
    jpeg, png, webp = (encoded(picture(120, 90), kind) for kind in KINDS)
    assert "damaged JPEG" in refusal(probe, jpeg[: len(jpeg) // 2] + jpeg[-2:])
    assert "damaged PNG" in refusal(probe, png[:500] + bytes(50) + png[550:])
    assert "damaged WebP" in refusal(probe, webp[:20] + bytes(10) + webp[30:])


@pytest.mark.parametrize("kind", KINDS)
def test_random_damage_never_crashes(probe, kind):
    random = np.random.default_rng(0)
    clean = np.frombuffer(encoded(picture(24, 17), kind, exif=exif_for(6)), "u1")
    for _ in range(40):
        data = clean.copy()
        data[random.integers(0, len(data), 3)] = random.integers(0, 256, 3)
        done = probe("decode", "/dev/stdin", stdin=data.tobytes(), status=(0, 1))
        assert bool(done.stdout) != bool(done.stderr)


def test_the_limits(probe):
    for size in (16001, 16000), (65536, 1), (2**31 - 1, 2**31 - 1):
        message = refusal(probe, png_start(*size) + png_chunk(b"IDAT", b""))
        assert "{}x{}, past the limit of 256 megapixels".format(*size) in message
    jpeg = encoded(picture(8, 8), "JPEG", progressive=True)
    at = jpeg.index(b"\xff\xc2") + 5
    huge = jpeg[:at] + struct.pack(">HH", 60000, 60000) + jpeg[at + 4 :]
    assert "60000x60000, past the limit" in refusal(probe, huge)
    first = jpeg.index(b"\xff\xda")
    scan = jpeg[first : jpeg.index(b"\xff\xc4", first)]
    assert "200 progressive scans" in refusal(probe, jpeg[:first] + scan * 200 + jpeg[first:])


def test_a_build_without_the_libraries_names_their_packages(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    sources = [p for f in ("images", "common", "common/posix") for p in ROOT.glob(f"apps/{f}/*.c")]
    objects = [str(tmp_path / p.relative_to(ROOT).with_suffix(".o")) for p in sources]
    flags = [
        f"BUILD={tmp_path}",
        "CFLAGS=-Werror -ffunction-sections",
        "JPEG=no",
        "PNG=no",
        "WEBP=no",
    ]
    subprocess.run(["make", "-s", *flags, *objects], cwd=ROOT, env=env, check=True)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "images/image_file.h"\n'
        "int main(void) { image_file f; weir_error e;"
        'return !image_file_open(&f, "/dev/stdin", &e) || puts(e.message) < 0; }'
    )
    # Reading a header calls nothing in the library, so the linker may drop what does.
    link = ["cc", "-Iapps", "-Iinclude", DROP_UNUSED, tmp_path / "main.c", *objects]
    subprocess.run([*link, "-o", tmp_path / "main"], cwd=ROOT, check=True)
    for kind in KINDS:
        said = subprocess.check_output(tmp_path / "main", input=encoded(picture(4, 4), kind))
        assert f"built without lib{kind.lower()}" in said.decode()
        assert f"lib{kind.lower()}-dev" in said.decode()

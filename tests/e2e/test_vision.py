"""From pixels to embeddings, against the publisher's outputs and the Pillow and NumPy reference."""

import json
import shutil

import numpy as np
import pytest
import vision_reference as reference
from checkpoints import write_checkpoint
from pictures import Probe, picture
from PIL import Image
from recipes import Recipe
from tensors import read_file
from towers import ODD_TOWER, write_tower_checkpoint
from workshop import EXACT

PIXEL_TOLERANCE = 1e-6
TOWER_TOLERANCE = 5e-5
CONFORMANCE = ["kimi-k3-tiny", "kimi-k3-odd"]
SMALL_LIMITS = {
    "in_patch_limit": 150,
    "patch_limit_on_one_side": 30,
    "image_mean": [0.48, 0.46, 0.41],
    "image_std": [0.5, 0.6, 0.7],
}


@pytest.fixture(scope="module")
def probe(weir):
    return Probe(weir)


@pytest.fixture(scope="module")
def tower(tmp_path_factory):
    return write_tower_checkpoint(tmp_path_factory.mktemp("tower"))


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    return write_tower_checkpoint(tmp_path_factory.mktemp("limited"), preprocessing=SMALL_LIMITS)


def saved(image, folder):
    image.save(folder / "image.png", compress_level=1)
    return folder / "image.png"


def largest_error(got, want):
    assert got.shape == want.shape
    return np.abs(got - want).max()


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("name", CONFORMANCE)
def test_conformance(probe, workshop, conformance, name, index, capsys):
    folder = conformance(name)
    model, path = workshop.container(folder, *EXACT), folder / f"image{index}.png"
    expected = read_file(folder / "expected.safetensors")
    grid, pixels, merged, embeddings = (
        expected[f"image{index}.{key}"] for key in ("grid", "pixels", "tower", "embeds")
    )
    pixels = pixels.reshape(*grid.astype(int), -1)
    got = np.split(probe.array("tower", model, path, 0, "exact"), [merged.shape[1]], -1)
    errors = (
        largest_error(probe.array("pixels", model, path, 0), pixels),
        largest_error(got[0], merged),
        largest_error(got[1], embeddings),
    )
    with capsys.disabled():
        figures = "pixels {:.1e}, tower {:.1e}, embeddings {:.1e}".format(*errors)
        print(f"\n{name}, image {index}: largest error in {figures}", end=" ")
    assert errors[0] <= PIXEL_TOLERANCE
    assert max(errors[1:]) <= TOWER_TOLERANCE

    with Image.open(path) as image:
        assert largest_error(reference.patches(folder, image), pixels) <= PIXEL_TOLERANCE
    assert largest_error(reference.embed(folder, pixels)[1], embeddings) <= TOWER_TOLERANCE


RANDOM_SIZES = np.random.default_rng(0).integers(1, 700, (8, 2)).tolist()
STRIPS = [(1, 1), (1, 900), (900, 1), (9, 900), (9, 901), (2000, 15)]


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize(
    "size", [*STRIPS, (420, 70), (421, 70), (1400, 1100), *RANDOM_SIZES], ids=str
)
def test_preprocessing_gives_pillows_bytes(probe, workshop, limited, tmp_path, size, mode):
    image = picture(*size, mode)
    got = probe.array("pixels", workshop.container(limited), saved(image, tmp_path), 0)
    assert largest_error(got, reference.patches(limited, image)) <= PIXEL_TOLERANCE


@pytest.mark.parametrize(
    ("size", "cap", "scaled"),
    [
        ((560, 560), 400, (560, 560)),
        ((560, 560), 399, (532, 532)),
        ((640, 480), 12, (112, 84)),
        ((480, 640), 11, (63, 84)),
        ((640, 480), 1, (28, 21)),
        ((3000, 10), 5, (140, 1)),
    ],
)
def test_a_cap_gives_the_largest_that_fits(probe, workshop, tower, tmp_path, size, cap, scaled):
    image = picture(*size)
    got = probe.array("pixels", workshop.container(tower), saved(image, tmp_path), cap)
    assert got.shape[0] * got.shape[1] <= 4 * cap
    assert largest_error(got, reference.patches(tower, image, scaled)) <= PIXEL_TOLERANCE


def test_a_rotated_photo_of_50_megapixels(probe, workshop, tower, tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    path = tmp_path / "photo.jpg"
    picture(816, 614).resize((8160, 6144), Image.Resampling.NEAREST).save(path, exif=exif)
    got = probe.array("pixels", workshop.container(tower), path, 12 * 16)
    with Image.open(path) as image:
        want = reference.patches(tower, image.transpose(Image.Transpose.ROTATE_270), (336, 447))
    assert largest_error(got, want) <= PIXEL_TOLERANCE


@pytest.mark.parametrize(
    ("size", "dtype", "kernels"),
    [
        ((20, 20), "BF16", []),
        ((500, 330), "BF16", []),
        ((1000, 60), "F16", []),
        ((150, 190), "F32", ["scalar"]),
    ],
)
def test_the_tower_matches_the_reference(probe, workshop, tmp_path, size, dtype, kernels):
    """Sizes reach part of one span of keys, several spans, and a table stretched and shrunk."""
    folder, image = write_tower_checkpoint(tmp_path / "model", dtype=dtype), picture(*size)
    arguments = workshop.container(folder), saved(image, tmp_path), 0
    want = np.hstack(reference.embed(folder, reference.patches(folder, image)))
    assert (
        largest_error(probe.array("tower", *arguments, "exact", *kernels), want) <= TOWER_TOLERANCE
    )
    # Rounding both sides of a product to 8 bits costs about 0.9%, and few products follow another.
    error = probe.array("tower", *arguments, "default", *kernels) - want
    assert 1e-3 < np.linalg.norm(error) / np.linalg.norm(want) < 0.025


def test_an_exact_trunk_keeps_the_tower_exact(probe, workshop, tower, tmp_path):
    arguments = workshop.container(tower, *EXACT), saved(picture(60, 40), tmp_path), 0
    default, exact = (probe.array("tower", *arguments, mode) for mode in ("default", "exact"))
    np.testing.assert_array_equal(default, exact)


def test_a_tower_whose_matrices_span_several_records(probe, workshop, tmp_path):
    wide = ODD_TOWER | {"vt_hidden_size": 300, "vt_num_hidden_layers": 1}
    folder, image = write_tower_checkpoint(tmp_path / "model", wide, dtype="F32"), picture(60, 40)
    arguments = workshop.container(folder), saved(image, tmp_path), 0
    want = np.hstack(reference.embed(folder, reference.patches(folder, image)))
    assert largest_error(probe.array("tower", *arguments, "exact"), want) <= TOWER_TOLERANCE
    error = probe.array("tower", *arguments, "default") - want
    assert np.linalg.norm(error) / np.linalg.norm(want) < 0.025


@pytest.mark.parametrize(
    ("file", "key", "value", "cause"),
    [
        ("config", "attn_bias", True, "vision_config.attn_bias is true"),
        ("config", "activation_func", "relu", 'activation_func is "relu"'),
        ("config", "merge_kernel_size", [2, 3], "merges only 2 by 2"),
        ("config", "qkv_hidden_size", 63, "multiple of 4"),
        ("config", "vt_hidden_size", None, "vt_hidden_size is absent"),
        ("config", "vt_intermediate_size", 72, "mlp.fc0.weight does not have the shape"),
        ("config", "vt_num_hidden_layers", 3, "blocks.2.norm0"),
        ("preprocessor_config", "patch_size", 16, "the same as in config.json"),
        ("preprocessor_config", "image_std", [1, 0, 1], "three numbers above 0"),
        ("preprocessor_config", "in_patch_limit", 0, "in_patch_limit is 0"),
    ],
)
def test_a_bad_setting_is_named(probe, workshop, tower, tmp_path, file, key, value, cause):
    path = shutil.copytree(tower, tmp_path / "model") / f"{file}.json"
    settings = json.loads(path.read_text())
    settings["vision_config" if file == "config" else "media_proc_cfg"][key] = value
    path.write_text(json.dumps(settings))
    model = workshop.container(path.parent)
    assert cause in probe.error("pixels", model, saved(picture(9, 9), tmp_path), 0)


def test_models_that_take_no_images(probe, workshop, tower, tmp_path):
    def refusal(source):
        return probe.error("pixels", workshop.container(source), saved(picture(9, 9), tmp_path), 0)

    assert "takes no images: it has no vision tower" in refusal("granite")
    unset = shutil.copytree(tower, tmp_path / "unset")
    (unset / "preprocessor_config.json").unlink()
    assert "it has no preprocessor_config.json" in refusal(unset)
    blind = shutil.copytree(tower, tmp_path / "blind")
    recipe = Recipe(json.loads((tower / "config.json").read_text()))
    assert "no weights for its vision tower" in refusal(write_checkpoint(blind, recipe))

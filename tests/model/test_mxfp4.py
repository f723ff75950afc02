"""MXFP4 and INT4 against compressed-tensors, which defines how Kimi's experts are packed."""

import numpy as np
import torch
from checkpoints import random_tensors, write_checkpoint
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import preset_name_to_scheme
from recipes import RECIPES, Recipe
from tensors import unpack_int4, unpack_mxfp4
from workshop import EXACT, random_ids


def their_unpack(packed, scales):
    compressor = BaseCompressor.get_value_from_registry("mxfp4-pack-quantized")
    state = {"weight_packed": packed, "weight_scale": scales}
    state = {name: torch.tensor(values, dtype=torch.uint8) for name, values in state.items()}
    scheme = preset_name_to_scheme("MXFP4A16", ["Linear"])
    return compressor.decompress(state, scheme)["weight"].double().numpy()


def test_the_reference_unpacks_every_byte_at_every_normal_scale():
    packed = np.tile(np.arange(256), (250, 1))
    scales = np.repeat(np.arange(2, 252)[:, None], 16, axis=1)
    np.testing.assert_array_equal(unpack_mxfp4(packed, scales), their_unpack(packed, scales))


def test_the_reference_unpacks_int4_as_they_do():
    random = np.random.default_rng(0)
    packed = random.integers(-(2**31), 2**31, (40, 12), "i4")
    scales = random.normal(size=(40, 3)).astype("f4")
    scheme = preset_name_to_scheme("W4A16", ["Linear"])
    scheme.weights.group_size = 32
    state = {"weight_packed": packed, "weight_scale": scales, "weight_shape": [40, 96]}
    state = {name: torch.tensor(values) for name, values in state.items()}
    theirs = BaseCompressor.get_value_from_registry("pack-quantized").decompress(state, scheme)
    np.testing.assert_allclose(unpack_int4(packed, scales), theirs["weight"].numpy(), rtol=1e-6)


def test_the_engine_computes_the_same_from_their_unpacked_weights(workshop, tmp_path):
    recipe = RECIPES["k3"]
    tensors = random_tensors(recipe)
    for name in [name.removesuffix("_packed") for name in tensors if name.endswith("_packed")]:
        (_, packed), (_, scales) = tensors.pop(f"{name}_packed"), tensors.pop(f"{name}_scale")
        tensors[name] = "F32", their_unpack(packed, scales)
    text = {k: v for k, v in recipe.config["text_config"].items() if k != "quantization_config"}
    unpacked = write_checkpoint(tmp_path, Recipe(recipe.config | {"text_config": text}), tensors)
    ours, theirs = (
        workshop.logits(workshop.container(source, *EXACT), random_ids(60), "--exact")
        for source in ("k3", unpacked)
    )
    print(f"\nMXFP4: largest logit difference {np.abs(ours - theirs).max():.1e}")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=5e-5)

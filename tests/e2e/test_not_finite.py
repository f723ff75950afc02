"""A NaN or an infinity in any weight fails the call, wherever arithmetic could hide it."""

import math
import re

import numpy as np
import pytest
from checkpoints import random_tensors, write_checkpoint
from recipes import RECIPES
from small_tokenizer import write_tokenizer
from workshop import ids_text, random_ids

IDS = [0, *random_ids(48)]
CAUSE = re.compile("not finite.*download it again")
# The codes that stand for a NaN, in the types that are not floats.
NAN_CODES = {"F8_E4M3": 0x7F, "U8": 0xFF}


def spoil(tensor, value):
    """One weight of each matrix in it."""
    dtype, values = tensor
    values = np.array(values)
    values[(..., 0, 0) if values.ndim > 1 else 0] = NAN_CODES.get(dtype, value)
    return dtype, values


def kinds_of_tensor(recipe, tensors):
    """For each name without its numbers, the tensors of the last layer that has one."""
    kinds = {}
    for name in tensors:
        layer = re.search(r"layers\.\d+", name)
        kinds.setdefault(re.sub(r"\.\d+\.", ".", name), {}).setdefault(
            layer and layer[0], []
        ).append(name)
    used = {kind: [*layers.values()][-1] for kind, layers in kinds.items()}
    return [
        names
        for kind, names in used.items()
        if not kind.endswith("_packed") and not names[0].endswith(recipe.unused)
    ]


@pytest.mark.parametrize(
    ("name", "value", "flags"),
    [
        ("k3", math.nan, ()),
        ("k3", math.inf, ("--trunk", "exact")),
        ("deepseek-fp8", math.nan, ("--trunk", "exact")),
        ("qwen", -math.inf, ("--trunk", "exact", "--kernels", "scalar")),
        ("gemma", math.inf, ("--exact",)),
        ("granite", math.inf, ("--trunk", "exact")),
    ],
)
def test_no_tensor_hides_it(weir, tmp_path, name, value, flags):
    recipe = RECIPES[name]
    tensors, unnoticed = random_tensors(recipe), []
    for names in kinds_of_tensor(recipe, tensors):
        spoilt = {each: spoil(tensors[each], value) for each in names}
        folder = write_checkpoint(tmp_path / "model", recipe, tensors | spoilt)
        call = ("eval", folder, "--ids", "-", "--threads", 1, *flags)
        done = weir(*call, stdin=ids_text(IDS), status=(0, 1))
        if not done.returncode or not CAUSE.search(done.stderr):
            unnoticed.append((names[0], done.stderr[-200:]))
    assert not unnoticed


def test_run_writes_no_token_and_keeps_no_snapshot(weir, tmp_path):
    recipe, folder = RECIPES["linear"], tmp_path / "snapshots"
    tensors, name = random_tensors(recipe), "model.layers.2.block_sparse_moe.gate.weight"
    model = write_checkpoint(
        tmp_path / "model", recipe, tensors | {name: spoil(tensors[name], math.nan)}
    )
    write_tokenizer(model)
    call = ("run", model, "--ids", "-", "--prefix-dir", folder)
    done = weir(*call, stdin=ids_text(random_ids(600)), status=1)
    assert "layer 2 gives numbers that are not finite" in done.stderr
    assert (done.stdout.strip(), list(folder.iterdir())) == (b"", [])

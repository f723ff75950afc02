"""More bits take more bytes, and a format harms a model no more than its rounding error must.

How far an error moves the logits depends on the model: random routers flip easily. So the
yardstick is the reference, with Gaussian noise of the format's size on the same weights.
"""

import itertools

import numpy as np
import pytest
import reference
from workshop import mean_kl, random_ids

MODELS = ["k3", "linear-odd-f16", "granite"]
EXPERT_ERRORS = {4: 0.08, 3: 0.156, 2: 0.3}  # relative RMS, by bits
TRUNK_ERRORS = {8: 0.01, 4: 0.085}


def part_of(name, values):
    if values.ndim == 1 or any(kept in name for kept in (".gate.", "router", "conv1d", "A_log")):
        return None
    return "experts" if ".experts." in name or "_linear." in name else "trunk"


def with_noise(model, part, error):
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(values, error * values.std())
        if part_of(name, values) == part
        else values
        for name, values in model.weights.items()
    }
    return type(model)(model.config, weights)


def check_formats(weir, workshop, name, part, errors):
    ids = random_ids(200)
    truth, exact = reference.forward(workshop.checkpoint(name), ids)
    other = "--trunk" if part == "experts" else "--experts"
    results = []
    for bits, error in errors.items():
        model = workshop.container(name, f"--{part}", bits, other, "exact")
        kl = mean_kl(truth, workshop.logits(model, ids))
        assert 0 < kl < 2 * mean_kl(truth, with_noise(exact, part, error).logits(ids)), bits
        size = weir.json("info", model)["expert_bytes" if part == "experts" else "trunk_bytes"]
        results.append((kl, size))
    for (fine_kl, fine_size), (coarse_kl, coarse_size) in itertools.pairwise(results):
        assert fine_kl < coarse_kl
        assert fine_size >= coarse_size  # small records are padded to whole disk blocks
    assert results[0][1] > results[-1][1]


@pytest.mark.parametrize("name", MODELS)
def test_expert_formats(weir, workshop, name):
    check_formats(weir, workshop, name, "experts", EXPERT_ERRORS)


@pytest.mark.parametrize("name", [*MODELS, "llama3-odd-f16"])
def test_trunk_formats(weir, workshop, name):
    check_formats(weir, workshop, name, "trunk", TRUNK_ERRORS)


@pytest.mark.parametrize("name", ["granite-odd-f32", "llama3-odd-f16"])
def test_fast_activations_stay_close_on_quantised_weights(workshop, name):
    model, ids = workshop.container(name), random_ids(100)
    truth = workshop.logits(model, ids, "--exact")
    for flags in ([], ["--kernels", "scalar"]):
        assert mean_kl(truth, workshop.logits(model, ids, *flags)) < 0.005

"""More bits take more bytes and come closer to the exact model."""

import itertools

import pytest
from workshop import EXACT, mean_kl, random_ids

MODELS = ["k3", "linear-odd-f16", "granite"]


def divergences(workshop, name, formats):
    ids = random_ids(200)
    truth = workshop.logits(workshop.container(name, *EXACT), ids, "--exact")
    models = [workshop.container(name, "--experts", e, "--trunk", t) for e, t in formats]
    return [mean_kl(truth, workshop.logits(model, ids)) for model in models], models


def rising(values):
    return all(a < b for a, b in itertools.pairwise(values))


@pytest.mark.parametrize("name", MODELS)
def test_expert_formats_are_in_order(weir, workshop, name):
    kl, models = divergences(workshop, name, [(bits, "exact") for bits in ("exact", 4, 3, 2)])
    assert rising(kl), kl
    # Unrelated logits with this spread are 2 to 4 nats apart.
    assert kl[0] < 0.02
    assert kl[2] < 0.3
    sizes = [weir.json("info", model)["expert_bytes"] for model in models[1:]]
    assert sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize("name", [*MODELS, "llama3-odd-f16"])
def test_trunk_formats_are_in_order(weir, workshop, name):
    kl, models = divergences(workshop, name, [("exact", bits) for bits in (8, 4)])
    assert rising(kl), kl
    assert kl[0] < 0.05
    assert kl[1] < 0.5
    eight, four = (weir.json("info", model)["trunk_bytes"] for model in models)
    assert eight > four


@pytest.mark.parametrize("name", ["granite-odd-f32", "llama3-odd-f16"])
def test_fast_activations_stay_close_on_quantised_weights(workshop, name):
    model, ids = workshop.container(name), random_ids(100)
    truth = workshop.logits(model, ids, "--exact")
    for flags in ([], ["--kernels", "scalar"]):
        assert mean_kl(truth, workshop.logits(model, ids, *flags)) < 0.005

"""pull against the whole listing of each real model. The long listings take seconds each, so only
`make check-pull` has them."""

import json
import os

import pytest
from generated import Shard
from listings import LISTINGS, repository

SHORT = ["flash-next", "qwen3.5", "qwen3-0.6b", "gpt-oss-120b"]


@pytest.fixture(scope="module", params=LISTINGS if os.environ.get("ALL_LISTINGS") else SHORT)
def model(request, shared):
    return request.param, *LISTINGS[request.param].read(shared("published"))


@pytest.fixture
def dry_run(weir, hub, out, model):
    repos = {each["name"]: each["repo"] for each in weir.json("list", "--names")["names"]}
    name, config, _ = model
    hub.repo = repos.get(name, name)

    def call(tensors, status=0):
        hub.files = repository(config, tensors)
        line = "pull", name, out, "--dry-run", "--no-forecast", "--json"
        done = weir(*line, status=status, env=hub.environment())
        assert not hub.gave_weights()
        assert not out.exists()
        return done

    return call


def test_the_real_tensors_pass(hub, model, dry_run):
    name, _, tensors = model
    got = json.loads(dry_run(tensors).stdout)
    assert got["download_bytes"] == sum(map(len, hub.files.values()))
    n_bytes = sum(file.size for file in hub.files.values() if isinstance(file, Shard))
    assert LISTINGS[name].n_bytes in (None, n_bytes)


def test_a_wrong_tensor_is_refused_by_name(model, dry_run):
    """It is the last matrix of a layer, which is the draft head's if weir reads one."""
    *_, tensors = model
    of_layers = [n for n, (_, shape) in tensors.items() if "layers." in n and len(shape) > 1]
    wrong = [n for n in of_layers if "scale" not in n][-1]
    dtype, shape = tensors[wrong]
    assert wrong in dry_run(tensors | {wrong: (dtype, (*shape[:-1], shape[-1] + 32))}, 1).stderr

"""The arm64 program under qemu-user, beside the x86 one. `make check-arm64` runs this."""

import os

import numpy as np
import pytest
from program import Program
from shell import ROOT
from stored_models import CASES, TOLERANCE, check_logits
from workshop import Workshop, digests, mean_kl, random_ids

KERNELS = {"max": "neon-i8mm", "cortex-a76": "neon-dotprod", "cortex-a53": "scalar"}


@pytest.fixture(scope="module", params=KERNELS)
def arm(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    command = f"{os.environ['QEMU']} -cpu {request.param} '{ROOT / os.environ['ARM64_WEIR']}'"
    (folder / "weir").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "weir").chmod(0o755)
    program = Program(folder / "weir", folder)
    assert KERNELS[request.param] in program("version").stdout.decode()
    return Workshop(program, folder)


@pytest.mark.parametrize("name", CASES)
def test_the_stored_containers(arm, name):
    check_logits(arm, name)


@pytest.mark.parametrize("recipe", ["k3", "granite"])
def test_a_container_from_x86_matches(arm, workshop, recipe):
    model, ids = workshop.container(recipe), random_ids(12)
    exact = workshop.logits(model, ids, "--exact")
    np.testing.assert_allclose(arm.logits(model, ids, "--exact"), exact, rtol=0, atol=TOLERANCE)
    fast = arm.logits(model, ids)
    assert mean_kl(exact, fast) < 2 * mean_kl(exact, workshop.logits(model, ids)) + 0.01
    streamed = arm.logits(model, ids, "--cache", "0", "--batch", "1", "--threads", "3")
    np.testing.assert_array_equal(streamed, fast)


def test_an_uncalibrated_conversion_gives_the_same_bytes(arm, workshop):
    source = workshop.checkpoint("granite-odd-f32")
    assert digests(arm.container(source)) == digests(workshop.container(source))

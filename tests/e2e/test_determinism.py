"""Logits are bit-identical however the work is split and whatever is cached."""

import os

import pytest
from workshop import EXACT, random_ids

SPLITS = [
    ("--threads", 1),
    ("--threads", 3, "--batch", 7),
    ("--batch", 1),
    ("--batch", 64, "--no-lookahead"),
    ("--cache", 0),
    ("--cache", "200K", "--batch", 1, "--threads", 2),
    ("--ctx", 150),
]


@pytest.mark.parametrize(
    ("name", "formats", "mode"),
    [
        ("k3", (), ()),
        ("k3-odd", EXACT, ("--exact",)),
        ("k3-odd", EXACT, ()),
        ("linear-odd-f16", ("--experts", 2, "--trunk", 8), ()),
        ("granite", ("--experts", 4), ()),
        ("llama3-odd-f16", (), ()),
        ("k2.5-odd", (), ()),
        ("qwen", (), ()),
        ("gemma", (), ()),
        ("gemma-dense-odd", EXACT, ("--exact",)),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(map(str, value)),
)
def test_logits_do_not_depend_on_the_split(weir, workshop, name, formats, mode):
    model, ids = workshop.container(name, *formats), random_ids(150)
    want = workshop.logits(model, ids, *mode).tobytes()
    plan = weir.plan(model, *mode)
    budgets = [("--budget", plan[key]) for key in ("floor_bytes", "resident_bytes")]
    for flags in SPLITS + budgets:
        assert workshop.logits(model, ids, *mode, *flags).tobytes() == want, flags


@pytest.mark.parametrize(
    ("name", "bits"), [("k3", 8), ("granite", 8), ("gemma", 8), ("qwen", 16), ("k2.5-odd", 32)]
)
def test_attention_is_the_same_split_by_position_or_not(workshop, name, bits):
    """Small batches are split, in several rounds if their queries are too many to hold."""
    model, ids, cache = workshop.container(name), random_ids(800), ("--kv-cache", bits)
    want = workshop.logits(model, ids, *cache, "--threads", 1).tobytes()
    for batch, threads in [(1, 1), (13, 2), (100, 3)]:
        got = workshop.logits(model, ids, *cache, "--batch", batch, "--threads", threads)
        assert got.tobytes() == want, batch


@pytest.mark.parametrize("name", ["llama", "gemma-dense-odd"])
def test_fewer_bits_of_cache_stay_near_the_exact_logits(workshop, name):
    model, ids = workshop.container(name, *EXACT), random_ids(300)
    want = workshop.logits(model, ids, "--exact")
    errors = [
        (workshop.logits(model, ids, "--exact", "--kv-cache", bits) - want).std() / want.std()
        for bits in (32, 16, 8)
    ]
    assert 0 == errors[0] < errors[1] < errors[2] / 8 < 0.1 / 8


def test_a_prefix_has_the_same_logits(workshop):
    model, ids = workshop.container("k3"), random_ids(150)
    assert workshop.logits(model, ids[:77]).tobytes() == workshop.logits(model, ids)[:77].tobytes()


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="no CPU affinity here")
def test_pinning_to_a_cpu_changes_nothing(weir, workshop):
    model, ids, cpu = workshop.container("k3"), random_ids(20), min(os.sched_getaffinity(0))
    assert weir.plan(model, "--cpus", f"{cpu}-{cpu},{cpu}")["threads"] == 1
    assert (workshop.logits(model, ids, "--cpus", cpu) == workshop.logits(model, ids)).all()

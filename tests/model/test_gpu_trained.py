"""Trained Granite on a GPU: Mesa's software device, unless WEIR_GPU names another."""

import os
from pathlib import Path

import numpy as np
from trained_granite import CHECKPOINT, granite_container
from workshop import mean_kl

GPU = ("--gpu", os.environ.get("WEIR_GPU", "llvmpipe"))
ROOT = Path(__file__).resolve().parents[2]
WINDOW = 512


def test_it_answers_and_is_as_near_to_float32_as_the_cpu(weir, workshop):
    model = granite_container(weir, workshop)
    plan = weir.plan(model, *GPU)
    assert plan["gpu_blocks"] == plan["blocks"]
    reply = weir(
        "run", model, "What is the capital of France?", "--temp", 0, "-n", 12, *GPU, timeout=None
    )
    assert b"Paris" in reply.stdout

    on_cpu, on_gpu = [], []
    for name in "LICENSE", "include/weir.h", "docs/architecture.md":
        ids = weir.json("tokenize", model, "-", stdin=(ROOT / name).read_bytes())["ids"][:WINDOW]
        truth = workshop.logits(CHECKPOINT, ids, "--exact")
        on_cpu.append(mean_kl(truth, workshop.logits(model, ids)))
        on_gpu.append(mean_kl(truth, workshop.logits(model, ids, *GPU, timeout=None)))
    print(f"\n{reply.stdout.decode().strip()}")
    print(f"KL on the CPU {np.round(on_cpu, 4)}, and on the GPU {np.round(on_gpu, 4)}")
    assert abs(np.mean(on_gpu) / np.mean(on_cpu) - 1) < 0.05

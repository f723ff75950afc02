"""Times calibration on one layer of Kimi K3's widths, and predicts the whole model's.

The layer has random weights and a whole trunk, but 64 of the 896 experts, of which a token uses 4
and not 16. An expert is then calibrated on as many rows as a real one. The experts' time is scaled
by 14. All that follows them is scaled by 4, though only their own forward pass would grow so. Times
are one thread's CPU time.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from harness import ROOT, BenchError, completed, describe_run, remove, run, run_main, table
from in_place import write_checkpoint

sys.path.append(str(ROOT / "tests/e2e"))
from small_tokenizer import write_tokenizer

N_EXPERTS, N_REAL_EXPERTS, N_ACTIVE, N_REAL_ACTIVE, N_REAL_LAYERS = 64, 896, 4, 16, 92
TEXT_BYTES = 6050  # with a token for each byte, the 12 windows that K3 is calibrated on


def write_layer(folder: Path) -> None:
    config = json.loads((ROOT / "bench/shapes/k3-slice.json").read_text())
    text = config["text_config"]
    text |= {"num_hidden_layers": 1, "num_experts": N_EXPERTS, "num_experts_per_token": N_ACTIVE}
    text["linear_attn_config"] |= {"kda_layers": [1], "full_attn_layers": []}
    write_checkpoint(folder, config)
    write_tokenizer(folder)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def time_stages(command: list[str], out: Path) -> tuple[list[float], int]:
    """The CPU time when each of these files appears and at the end, and the peak memory."""
    names = ["embeddings.safetensors", "experts-000.safetensors.partial", "experts-000.safetensors"]
    times: list[float] = []
    process = subprocess.Popen(command)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if len(times) < len(names) and (out / names[len(times)]).exists():
            times.append(cpu_seconds(process.pid))
        time.sleep(0.02)
    _, process.returncode, usage = ended
    if process.returncode:
        raise BenchError("the conversion failed")
    return [*times, usage.ru_utime + usage.ru_stime], usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument("--models", type=Path, default=ROOT / "build/bench", help="kept here")
    args = parser.parse_args()
    checkpoint, out = args.models / "k3-layer", args.models / "k3-layer.weir"
    if not checkpoint.exists():
        with completed(checkpoint) as folder:
            write_layer(folder)
    text = args.models / "k3-layer.txt"
    text.write_bytes(
        (ROOT / "src/calibration/text.txt").read_text().encode("ascii", "ignore")[:TEXT_BYTES]
    )
    remove(out)
    command = [args.weir, "convert", checkpoint, out, "--calibration", text, "--jobs", 1, "--quiet"]
    (start, before, after, end), peak = time_stages([str(word) for word in command], out)
    info = json.loads(run([args.weir, "info", out, "--json"]))
    shutil.rmtree(out)
    scale = N_REAL_EXPERTS // N_EXPERTS
    seconds = before - start + scale * (after - before) + N_REAL_ACTIVE / N_ACTIVE * (end - after)
    weights = info["weights"] + (scale - 1) * info["expert_weights"]
    rows = [
        ["Tokens", str(info["calibration_tokens"])],
        ["Before the experts", f"{before - start:.1f} s"],
        [f"{N_EXPERTS} experts", f"{after - before:.1f} s"],
        ["After them", f"{end - after:.1f} s"],
        ["Peak memory", f"{peak / 2**30:.2f} GiB"],
        ["Weights a second, scaled to 896 experts", f"{weights / seconds / 1e6:.1f} M"],
        ["Predicted for K3 on 16 cores", f"{N_REAL_LAYERS * seconds / 16 / 3600:.1f} hours"],
    ]
    print(f"Random weights. {describe_run(1)}\n\n{table(['Figure', 'Value'], rows)}")


if __name__ == "__main__":
    run_main(main)

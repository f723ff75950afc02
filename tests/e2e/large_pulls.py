"""`make check-pull`: the disk, memory and traffic of pulls at real sizes. It needs 15 GB free."""

import contextlib
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from generated import as_files, k3_groups, k3_small_files, weights
from mock_hub import REPO
from recipes import GRANITE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it measures through /proc")


def disk_in_use(out, pid):
    """Allocated bytes, with those of files that are open there but have no name."""
    blocks = {}
    for folder, _, names in [*os.walk(out), *os.walk(f"/proc/{pid}/fd")]:
        for name in names:
            with contextlib.suppress(OSError):
                path = Path(folder, name)
                if not path.is_symlink() or path.readlink().is_relative_to(out):
                    about = path.stat()
                    blocks[about.st_ino] = about.st_blocks
    return 512 * sum(blocks.values())


def peak_memory(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def measure(weir, hub, out, *flags, **options):
    """The most disk beyond the container, the peak memory, and the traffic over the files' size."""
    for name, data in hub.files.items():
        hub.hash_of(name, data)  # before anybody waits for the listing
    disk = memory = 0
    line = ("pull", REPO, out, "--no-smoke", *flags)
    with weir.start(*line, env=hub.environment(), stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            disk = max(disk, disk_in_use(out, process.pid))
            memory = max(memory, peak_memory(process.pid))
            time.sleep(0.1)
    assert process.returncode == 0
    weir("verify", out, "-q", timeout=1800)
    container, download = disk_in_use(out, 0), sum(map(len, hub.files.values()))
    shutil.rmtree(out)
    traffic = hub.bytes_asked() / download
    print(
        f"\ndownload {download / 1e9:.2f} GB, traffic {traffic:.3f} of it; container "
        f"{container / 1e9:.2f} GB, peak disk {disk / 1e9:.2f} GB; memory {memory / 2**20:.0f} MiB"
    )
    return disk - container, memory, traffic


def test_two_whole_layers_of_k3(weir, hub, out, shared):
    published = shared("published/kimi-k3")
    config = json.loads((published / "config.json").read_text())
    config["text_config"]["num_hidden_layers"] = 2
    config["text_config"]["linear_attn_config"] |= {"kda_layers": [1, 2], "full_attn_layers": []}
    hub.files = as_files(config, k3_groups(config)) | k3_small_files(published)
    assert max(map(len, hub.files.values())) > 16.9e9
    extra_disk, memory, traffic = measure(weir, hub, out, "--experts", 2, "--calibration", "off")
    assert extra_disk <= 4e9
    assert memory < 2 << 30
    assert traffic < 1.02


def test_calibrating_a_layer_of_k3_fetches_it_once(weir, hub, out, shared, tmp_path):
    """Its attention lies after its experts in the shard, and is needed before them."""
    published = shared("published/kimi-k3")
    config = json.loads((published / "config.json").read_text())
    config["text_config"] |= {
        "num_hidden_layers": 1,
        "first_k_dense_replace": 0,
        "num_experts": 224,
    }
    config["text_config"]["linear_attn_config"] |= {"kda_layers": [1], "full_attn_layers": []}
    hub.files = as_files(config, k3_groups(config)) | k3_small_files(published)
    (tmp_path / "text").write_text(" ".join(map(str, range(40))))  # too few for most experts
    flags = "--experts", 2, "--calibration", tmp_path / "text"
    extra_disk, memory, traffic = measure(weir, hub, out, *flags)
    assert extra_disk <= 4e9
    assert memory < 8 << 30
    assert traffic < 1.02


def fused_experts():
    """An expert's matrices lie up to 0.8 GB apart, so one half waits for the hash to reach it."""
    width, hidden, n = 1024, 1024, 192
    sizes = {"hidden_size": width, "intermediate_size": hidden, "num_local_experts": n}
    config = GRANITE | sizes | {"num_hidden_layers": 1, "num_key_value_heads": 4}
    at, norm = "model.layers.0.", (width,)
    experts = {
        "router.layer": (n, width),
        "input_linear": (n, 2 * hidden, width),
        "output_linear": (n, width, hidden),
    }
    tensors = (
        weights("model.", embed_tokens=(config["vocab_size"], width), norm=norm)
        | weights(at, input_layernorm=norm, post_attention_layernorm=norm)
        | weights(f"{at}self_attn.", **{f"{name}_proj": (width, width) for name in "qkvo"})
        | weights(f"{at}block_sparse_moe.", **experts)
    )
    return as_files(config, [tensors])


def test_fused_experts_are_fetched_once(weir, hub, out):
    hub.files = fused_experts()
    extra_disk, _, traffic = measure(weir, hub, out, "--experts", 2)
    assert extra_disk <= 4e9
    assert traffic < 1.02


def test_without_room_to_wait_blocks_are_fetched_again(weir, hub, out):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (160 << 20, 160 << 20))

    hub.files = fused_experts()
    *_, traffic = measure(weir, hub, out, "--experts", 2, preexec_fn=limit, restore_signals=False)
    assert 1.02 < traffic < 2

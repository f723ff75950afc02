"""`make check-pull`: the whole listing of Kimi K3, with its small files and 96 shards' headers."""

import json

import pytest
from generated import Shard, as_files, k3_groups, k3_small_files

PUBLISHED_BYTES = 1_560_860_324_864


@pytest.fixture(scope="module")
def k3(shared):
    published = shared("published/kimi-k3")
    config = json.loads((published / "config.json").read_text())
    groups = k3_groups(config)
    return groups, as_files(config, groups, is_hashed=False) | k3_small_files(published)


def test_dry_run_passes(k3, hub, pull):
    hub.files = k3[1]
    shards = [file for file in hub.files.values() if isinstance(file, Shard)]
    assert (len(shards), sum(shard.size for shard in shards)) == (96, PUBLISHED_BYTES)
    got = json.loads(pull("--dry-run", "--json").stdout)
    assert got["download_bytes"] == sum(map(len, hub.files.values()))
    sizes = {row["experts"]: row["disk_bytes"] for row in got["formats"] if row["trunk"] == "4"}
    n_weights = 92 * 896 * 3 * 3072 * 3584
    assert 8 * (sizes["3"] - sizes["2"]) / n_weights == pytest.approx(1, abs=0.01)
    assert 8 * (sizes["exact"] - sizes["3"]) / n_weights == pytest.approx(1.25, abs=0.03)
    assert not hub.gave_weights()
    many = json.loads(pull("--dry-run", "--json", "--jobs", 16, "--budget", "8G").stdout)
    assert (many["calibration_tokens"], many["convert_jobs"]) == (6144, 16)
    small = pull("--dry-run", "--json", "--no-forecast", "--budget", "1G")
    assert json.loads(small.stdout)["calibration_tokens"] == 0
    assert "without calibration" in small.stderr
    print(f"\n16 jobs convert in {many['convert_memory_bytes'] / 2**30:.2f} GiB")
    print(f"\n{hub.bytes_asked() / 1e6:.0f} MB of headers;", json.dumps(got))


def test_one_wrong_tensor_is_refused_before_any_weights(k3, hub, pull, out):
    groups, files = k3
    name = "language_model.model.layers.91.block_sparse_moe.experts.777.w2.weight_packed"
    wrong = Shard(groups[91] | {name: ("U8", (3072, 1792))}, is_hashed=False)  # w1's shape
    hub.files = files | {"model-00092-of-000096.safetensors": wrong}
    for flags in ([], ["--dry-run"]):
        assert name in pull(*flags, status=1).stderr
    assert not hub.gave_weights()
    assert not out.exists()

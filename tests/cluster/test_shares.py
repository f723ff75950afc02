"""Making and checking shares, which needs no MPI."""

import json
import shutil

import pytest
from mock_hub import MockHub
from pulling import without_provenance
from ranks import cut_shares
from workshop import digests

OFF = ("--calibration", "off")


def contents(share):
    found = without_provenance(share)
    del found["manifest.json"]["share"]["cut_from"]
    return found


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@pytest.fixture(scope="module")
def whole(workshop):
    return workshop.container("k3")


@pytest.fixture(scope="module")
def shares(weir, whole, tmp_path_factory):
    return cut_shares(weir, whole, tmp_path_factory.mktemp("shares"), 2)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("kimi-k3-tiny", ()),
        ("deepseek-v3-mtp-tiny", ("--experts", "exact", "--trunk", "exact")),
        ("qwen4_exp-fp8-tiny", ()),
        ("deepseek-v4.1-tiny", ("--experts", 2, "--trunk", 8)),
    ],
)
def test_a_cut_share_is_a_converted_one(weir, workshop, conformance, tmp_path, name, flags):
    container = workshop.container(conformance(name), *flags)
    cut = cut_shares(weir, container, tmp_path / "cut", 3)
    made = cut_shares(weir, conformance(name), tmp_path / "made", 3, *flags, *OFF)
    assert list(map(contents, cut)) == list(map(contents, made))
    first, all_files = digests(cut[0]), digests(container)
    assert first.keys() == all_files.keys()
    changed = {file for file in first if first[file] != all_files[file]}
    assert all(file.startswith(("experts-", "manifest")) for file in changed)


def test_a_pulled_share_is_a_cut_one(weir, workshop, shares, tmp_path):
    hub = MockHub(tmp_path)
    try:
        hub.publish(workshop.checkpoint("k3"))
        for rank, share in enumerate(shares):
            line = ("pull", hub.repo, tmp_path / str(rank), "--share", f"{rank}/2", "--allow-sleep")
            planned = weir.json(*line, "--dry-run", env=hub.environment())["disk_bytes"]
            said = weir(*line, env=hub.environment()).stderr
            assert "warning" not in said
            assert "a share is not calibrated" in said
            assert contents(tmp_path / str(rank)) == contents(share)
            assert planned == pytest.approx(size_of(share), abs=4096)
        assert "--share" in weir.error(*line, "--raw", status=2)
    finally:
        hub.close()


def test_a_share_holds_only_its_part(weir, tmp_path):
    config = {
        "model_type": "granitemoe",
        "vocab_size": 4096,
        "hidden_size": 512,
        "intermediate_size": 1024,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_local_experts": 8,
        "num_experts_per_tok": 2,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    weir("synth", tmp_path / "config.json", tmp_path / "whole")
    about = weir.json("info", tmp_path / "whole")
    for rank, share in enumerate(cut_shares(weir, tmp_path / "whole", tmp_path, 4)):
        own = weir.json("info", share)
        assert (own["share"], own["shares"], own["weights"]) == (rank, 4, about["weights"])
        assert own["expert_bytes"] == pytest.approx(about["expert_bytes"] / 4, rel=0.04)
        assert own["trunk_bytes"] <= about["trunk_bytes"] / (4 if rank else 1)
        assert size_of(share) < own["expert_bytes"] + own["trunk_bytes"] + 65536
        assert weir.plan(share)["rank"] == rank
    planned = weir.plan(tmp_path / "config.json", "--ranks", 4)["disk_bytes"]
    assert planned == pytest.approx(size_of(tmp_path / "share-0-of-4"), rel=0.02)


def test_damage_is_found_and_cut_again(weir, whole, shares, tmp_path):
    share = shutil.copytree(shares[1], tmp_path / "share")
    weir("verify", share)
    file = share / "experts-001.safetensors"
    data = bytearray(file.read_bytes())
    data[-5000] ^= 1
    file.write_bytes(data)
    assert weir("verify", share, "--list", status=1).stdout.split() == [file.name.encode()]
    file.unlink()
    weir("convert", whole, share, "--share", "1/2")
    assert digests(share) == digests(shares[1])


def test_a_damaged_container_gives_no_share(weir, whole, tmp_path):
    copy = shutil.copytree(whole, tmp_path / "copy")
    with (copy / "experts-001.safetensors").open("r+b") as file:
        file.seek(-5000, 2)
        file.write(b"damage")
    assert "bad checksum" in weir.error("convert", copy, tmp_path / "out", "--share", "0/2")
    assert not (tmp_path / "out/manifest.json").exists()


def test_a_share_does_not_run_alone(weir, whole, shares):
    for rank, share in enumerate(shares):
        assert f"is share {rank}/2" in weir.error("eval", share, "--ids", "-", stdin=b"1")
        assert f"is share {rank}/2" in weir.error("run", share, "Hello")
    assert "is share 0/2" in weir.error("run", whole, "Hello", "--draft", shares[0])


@pytest.mark.parametrize("text", ["2/2", "0/1", "1", "0/65", "-1/2", "1/2/3", "a/b", ""])
def test_a_wrong_share_is_a_wrong_call(weir, whole, tmp_path, text):
    assert "I/N" in weir.error("convert", whole, tmp_path, f"--share={text}", status=2)


def test_what_cannot_be_cut_says_why(weir, workshop, whole, shares, tmp_path):
    def refusal(source, *flags, out=tmp_path / "out", status=2):
        return weir.error("convert", source, out, "--share", "1/2", *flags, status=status)

    checkpoint, before = workshop.checkpoint("k3"), [digests(shares[0]), digests(whole)]
    assert "keep its bits" in refusal(whole, "--experts", 2)
    assert "cut the shares from that" in refusal(checkpoint, "--calibration", "auto")
    assert "--experts exact" in refusal(checkpoint, "--experts", "link")
    assert "is a share already" in refusal(shares[0], status=1)
    assert "is a link" in refusal(workshop.container("k3", "--experts", "link"), status=1)
    for taken in shares[0], whole:
        assert "choose another folder" in refusal(whole, out=taken, status=1)
    assert [digests(shares[0]), digests(whole)] == before


def test_a_folder_goes_on_only_from_its_own_source(weir, workshop, whole, shares, tmp_path):
    share, checkpoint = shutil.copytree(shares[1], tmp_path / "share"), workshop.checkpoint("k3")
    (share / "experts-001.safetensors").unlink()
    other = workshop.container("k3", "--calibration", "auto")
    for source in checkpoint, other:
        assert "cut from a container" in weir.error("convert", source, share, "--share", "1/2")
    manifest = json.loads((share / "manifest.json").read_text())
    (share / "manifest.json").unlink()
    note = "This container is not finished. Run the command that made it again.\n\n"
    (share / "unfinished").write_text(note + json.dumps({"share": manifest["share"]}))
    assert "with --share 1/2" in weir.error("convert", checkpoint, share)
    (share / "unfinished").write_text(note + json.dumps({"share": {"version": 2}}))
    assert "update weir" in weir.error("convert", whole, share, "--share", "1/2")
    (share / "unfinished").write_text(note + json.dumps({"share": manifest["share"]}))
    weir("convert", whole, share, "--share", "1/2")
    assert digests(share) == digests(shares[1])


def test_every_share_can_be_mended(weir, workshop, shares, tmp_path):
    config = json.loads((workshop.checkpoint("k3") / "config.json").read_text()) | {"note": 1}
    (tmp_path / "new").mkdir()
    (tmp_path / "new/config.json").write_text(json.dumps(config))
    for share in shares:
        copy = shutil.copytree(share, tmp_path / share.name)
        weir("convert", tmp_path / "new", copy)
        assert json.loads((copy / "config.json").read_text()) == config
        assert weir.json("info", copy) == weir.json("info", share)


def test_a_plan_slices_the_trunk_only_over_a_fast_link(weir):
    def plan(*flags):
        return weir.plan("k3", "--budget", "48G", *flags)

    alone = plan()
    slow, fast = (
        plan("--ranks", 4, "--link-rate", rate, "--link-delay", delay)
        for rate, delay in ((0.001, 1000000), (1000, 0))
    )
    assert slow["sliced_trunk_bytes"] == 0 < fast["sliced_trunk_bytes"]
    assert slow["token_trunk_bytes"] == alone["token_trunk_bytes"]
    saved = alone["token_trunk_bytes"] - fast["token_trunk_bytes"]
    assert saved == pytest.approx(fast["sliced_trunk_bytes"] * 3 / 4, rel=0.01)
    assert slow["token_expert_bytes"] == pytest.approx(alone["token_expert_bytes"] / 4, rel=0.01)
    assert slow["disk_bytes"] < 500e9 < alone["disk_bytes"]
    assert "--ranks" in weir.error("plan", "k3", "--link-rate", 1, status=2)


def test_a_forecast_counts_the_link(weir, whole):
    """Each of the three layers with experts takes a round trip and a half."""
    got = weir.json("plan", whole, "--ranks", 2, "--link-delay", 100_000_000)
    assert 1 / got["forecast_decode_tok_s"] == pytest.approx(450, rel=0.01)

"""Tables of n-grams, through conversion, links and downloads."""

import shutil

import pytest
from pulling import saved, without_provenance
from workshop import random_ids


def table_bytes(container):
    return sum(path.stat().st_size for path in container.glob("table-*"))


@pytest.mark.parametrize("name", ["qwen4_exp-tiny", "qwen4_exp-fp8-tiny"])
def test_a_link_leaves_the_table_in_the_checkpoint(weir, workshop, conformance, name):
    folder, ids = conformance(name), random_ids(40)
    link = workshop.container(folder, "--experts", "link")
    assert table_bytes(link) == 4096 * len(list(link.glob("table-*")))
    assert workshop.logits(link, ids).tobytes() == workshop.logits(folder, ids).tobytes()
    weir("verify", link)


def test_a_pull_converts_a_table_as_convert_does(workshop, conformance, hub, pull, out):
    folder = conformance("qwen4_exp-fp8-tiny")
    hub.files = {name: data for name, data in saved(folder).items() if "expected" not in name}
    pull("--experts", 3)
    assert table_bytes(out) > 4 * 320 * 32
    assert without_provenance(out) == without_provenance(workshop.container(folder))


def test_an_fp8_table_is_not_run_without_its_scale(weir, conformance, tmp_path):
    folder = shutil.copytree(conformance("qwen4_exp-fp8-tiny"), tmp_path / "in")
    config = folder / "config.json"
    config.write_text(config.read_text().replace("modules_to_convert", "unused"))
    assert "shard_0.scale" in weir.error("convert", folder, tmp_path / "out")

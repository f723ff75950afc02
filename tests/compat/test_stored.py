"""Every version opens the stored containers and conversation, and computes the same from them."""

import json

import pytest
from stored_models import CASES, CONVERSATION, STORED, check_logits, resume, unpack


@pytest.mark.parametrize("name", CASES)
def test_a_stored_container_gives_its_logits(weir, workshop, name):
    weir("verify", unpack(name, workshop.folder))
    check_logits(workshop, name)


@pytest.mark.parametrize(("rank", "checksum"), [(0, 3950366472), (1, 1041821128)])
def test_a_share_of_version_1_keeps_its_bytes(weir, tmp_path, rank, checksum):
    """The checksum covers them all, so shares that users have are those that the tests run."""
    weir("convert", unpack("v1-k3-3-4", tmp_path), tmp_path / "share", "--share", f"{rank}/2")
    assert json.loads((tmp_path / "share/manifest.json").read_text())["crc32c"] == checksum


def test_the_stored_conversation_goes_on_as_it_did(weir, tmp_path):
    before = json.loads((STORED / f"{CONVERSATION}.json").read_text())
    after = resume(weir, tmp_path)
    assert after["messages"][:-2] == before["messages"]
    assert after["last_turn"]["ids"] == json.loads((STORED / f"{CONVERSATION}.next").read_text())

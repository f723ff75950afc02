"""Mirrors, fewer experts, speculation and the cache's saved counts, as flags."""

import shutil
import sys

import numpy as np
from workshop import ids_text, random_ids

IDS = random_ids(24)


def test_a_mirror_changes_no_logit(weir, workshop, tmp_path):
    model = workshop.container("granite")
    mirror = shutil.copytree(model, tmp_path / "mirror")
    assert np.array_equal(
        workshop.logits(model, IDS, "--mirror", mirror), workshop.logits(model, IDS)
    )
    flags = ("--ids", "-", "--mirror", mirror, "--mirror", tmp_path / "nowhere")
    assert "nowhere" in weir("eval", model, *flags, stdin=b"1", status=(0, 1)).stderr


def test_fewer_experts_are_called_lossy(weir, workshop):
    model = workshop.container("granite")
    _, routes = workshop.logits_and_routes(model, IDS, "--active-experts", 2)
    assert {experts.shape[1] for experts, _ in routes.values()} == {2}
    assert "lossy" in weir("eval", model, "--ids", "-", "--active-experts", 2, stdin=b"1").stderr


def test_speculation_changes_no_reply(workshop):
    call = (workshop.container("linear"), [*IDS[:4]] * 6, "--temp", 0, "-n", 40)
    assert workshop.continuation(*call) == workshop.continuation(*call, "--no-speculation")


def test_only_replies_keep_counts_of_experts(weir, workshop, tmp_path):
    def files_after(command, *flags, **env):
        env["HOME"] = str(tmp_path)
        model = workshop.container("granite")
        weir(command, model, "--ids", "-", *flags, stdin=ids_text(IDS), env=env)
        return {str(path.parent.relative_to(tmp_path)) for path in tmp_path.rglob("*.usage")}

    assert files_after("eval") == files_after("run", "-n", 1, "--no-learn") == set()
    assert files_after("run", "-n", 1, XDG_CACHE_HOME=str(tmp_path / "x")) == {"x/weir/usage"}
    cache = "Library/Caches" if sys.platform == "darwin" else ".cache"
    assert f"{cache}/weir/usage" in files_after("run", "-n", 1)

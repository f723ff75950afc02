"""pull of OWNER/NAME:TAG, which copies one GGUF model of a repository."""

import pytest
from gguf_files import write_gguf, write_split
from gguf_models import granite
from mock_hub import MIB, REPO, Reply
from pulling import flipped, leave_alone, on_weights, saved

PARTS = [f"Tiny-1B-Q8_0-0000{n}-of-00003.gguf" for n in (1, 2, 3)]
OTHERS = [
    *(f"Tiny-1B-{tag}.gguf" for tag in ("UD-Q4_K_M", "Q4_K_S", "IQ4_XS-imat", "Q2_K")),
    *("old/Tiny-1B-Q2_K.gguf", "mmproj-F16.gguf", "imatrix_unsloth.gguf", "config.json"),
]
TAGS = "IQ4_XS-imat, Tiny-1B-Q2_K, Q4_K_M, Q4_K_S, UD-Q4_K_M, old-Tiny-1B-Q2_K"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    metadata, tensors, _ = granite()
    metadata["general.description"] = "as long as a tokenizer " * 30_000
    tensors["blk.2.nextn.eh_proj.weight"] = "F32", [9, MIB // 4], bytes(9 * MIB)
    write_gguf(folder / "Tiny-1B-Q4_K_M.gguf", metadata, tensors)
    write_split(folder / "Q8_0/Tiny-1B-Q8_0", metadata, tensors, 3)
    write_gguf(folder / "Tiny-1B-F16.gguf", metadata | {"general.architecture": "mamba"}, tensors)
    return saved(folder) | {name: name.encode() for name in OTHERS}


@pytest.fixture
def call(weir, hub, files, tmp_path):
    hub.files = dict(files)
    env = hub.environment(WEIR_MODELS=str(tmp_path / "models"), HF_HOME=str(tmp_path / "hf"))
    return lambda *args, **options: weir(*args, env=env, **options)


def test_a_tag_is_pulled_listed_run_and_removed(call, hub, tmp_path):
    name, folder = f"{REPO}:q4_k_m", tmp_path / f"models/{REPO}@q4_k_m"
    assert f"run 'weir pull {name}'" in call("info", name, status=1).stderr
    assert call("pull", f"hf.co/{name}", "--no-smoke").stdout.decode() == f"{folder}\n"
    assert saved(folder) == {"Tiny-1B-Q4_K_M.gguf": hub.files["Tiny-1B-Q4_K_M.gguf"]}
    row = call("list").stdout.decode().splitlines()[1].split()
    assert (row[0], row[-1]) == (name, "ready")
    hub.requests.clear()
    for typed in f"{REPO}:Q4_K_M", "model:Q4_K_M":
        assert b'"gguf"' in call("info", typed, "--json").stdout
    assert not hub.requests
    call("rm", f"{REPO}:Q4_K_M", "--yes")
    assert not folder.exists()


def test_split_files_in_a_folder_are_resumed_and_verified(call, hub, tmp_path):
    name, folder = f"{REPO}:Q8_0", tmp_path / f"models/{REPO}@Q8_0"
    hub.tamper = on_weights(lambda _: Reply(404), beyond=8 * MIB)
    call("pull", name, status=1)
    assert "only partly downloaded" in call("info", name, status=1).stderr
    assert b"unfinished" in call("list").stdout
    hub.tamper = on_weights(flipped, beyond=8 * MIB)
    assert "hash" in call("pull", name, status=1).stderr
    hub.tamper = leave_alone
    call("run", name, "Hi", "-n", 1, "--yes")
    assert saved(folder) == {part: hub.files[f"Q8_0/{part}"] for part in PARTS}


def test_what_arrived_is_not_fetched_again(call, hub, out):
    data = hub.files["Tiny-1B-Q4_K_M.gguf"]
    out.mkdir()
    (out / "Tiny-1B-Q4_K_M.gguf.weir-partial").write_bytes(data[: 9 * MIB])
    call("pull", f"{REPO}:Q4_K_M", out, "--no-smoke")
    assert saved(out) == {"Tiny-1B-Q4_K_M.gguf": data}
    assert hub.bytes_asked() < len(data) - 6 * MIB


def test_a_model_that_would_not_run_is_refused_from_its_header(call, hub, out):
    assert 'is "mamba"' in call("pull", f"{REPO}:F16", out, status=1).stderr
    assert hub.bytes_asked() <= MIB
    del hub.files[f"Q8_0/{PARTS[1]}"]
    assert f"lacks Q8_0/{PARTS[1]}" in call("pull", f"{REPO}:Q8_0", out, status=1).stderr
    assert not out.exists()
    assert "no --experts" in call("pull", f"{REPO}:F16", "--experts", 4, status=2).stderr


@pytest.mark.parametrize(
    ("tag", "name"),
    [
        ("ud-q4_k_m", "Tiny-1B-UD-Q4_K_M.gguf"),
        ("IQ4_XS", "Tiny-1B-IQ4_XS-imat.gguf"),
        ("Tiny-1B-Q4_K_S.gguf", "Tiny-1B-Q4_K_S.gguf"),
        ("Tiny-1B-Q2_K", "Tiny-1B-Q2_K.gguf"),
        ("old-Tiny-1B-Q2_K", "old/Tiny-1B-Q2_K.gguf"),
    ],
)
def test_what_a_tag_stands_for(call, out, tag, name):
    call("pull", f"{REPO}:{tag}", out, "--raw", "--no-smoke")
    assert list(saved(out).values()) == [name.encode()]


@pytest.mark.parametrize(
    ("tag", "cause", "tags"),
    [
        ("", f"give {REPO}:TAG", f"Q8_0, F16, {TAGS}"),
        (":Q4_K", "has no GGUF model Q4_K", f"Q8_0, F16, {TAGS}"),
        (":Q2_K", "fits 2 GGUF models", "Tiny-1B-Q2_K, old-Tiny-1B-Q2_K"),
    ],
)
def test_the_tags_are_listed(call, hub, tag, cause, tags):
    message = call("pull", REPO + tag, status=1).stderr
    assert cause in message
    assert message.endswith(f"these tags: {tags}\n")
    assert not hub.bytes_asked()


def test_a_tag_is_found_in_the_cache_of_the_hubs_own_client(call, hub, tmp_path):
    folder = tmp_path / "hf/hub/models--owner--model/snapshots/c0ffee/Q8_0"
    folder.mkdir(parents=True)
    for nth, part in enumerate(PARTS):
        (tmp_path / str(nth)).write_bytes(hub.files[f"Q8_0/{part}"])
        (folder / part).symlink_to(tmp_path / str(nth))
    assert b'"gguf"' in call("info", f"{REPO}:q8_0", "--json").stdout
    assert "weir pull" in call("info", f"{REPO}:Q4_K_M", status=1).stderr

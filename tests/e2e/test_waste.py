""".waste containers: WASTE's own, against the expected logits, and ours in its every variant."""

import json
import shutil

import numpy as np
import pytest
from pictures import picture
from tensors import read_file
from test_forward import LOGIT_TOLERANCE, check, published_results
from test_vision_prompts import logits
from towers import PLACEHOLDER, write_tower_checkpoint
from waste_files import F32, Q3G, Q4G, Q8G, write_waste
from workshop import ids_text, mean_kl, random_ids

IDS = random_ids(60)
BANK = "experts-L2.bin"


@pytest.fixture(scope="module")
def original(workshop, tmp_path_factory):
    return write_waste(tmp_path_factory.mktemp("waste"), workshop.checkpoint("k3"))[0]


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original, tmp_path / "mon modèle.waste")


def evaluate(weir, model, **options):
    return weir("eval", model, "--ids", "-", stdin=ids_text(IDS), **options)


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


@pytest.mark.parametrize("name", ["kimi-k3-tiny", "kimi-k3-odd", "kimi-linear-tiny"])
def test_conformance(workshop, conformance, name, capsys):
    model = conformance(f"waste-{name}")
    ids, want, greedy = published_results(model)
    check(model.name, workshop.logits_and_routes(model, ids, "--exact"), want, capsys)
    assert workshop.continuation(model, ids, "--exact", "--temp", 0, "-n", 16) == list(greedy)
    expected = read_file(model / "expected.safetensors")
    for prompt in ("0", "01") if "k3" in name else ():
        ids, want = (expected[f"prompt{prompt}.{key}"] for key in ("input_ids", "logits"))
        paths = [conformance(name) / f"image{index}.png" for index in prompt]
        got = logits(workshop, model, ids, paths, "--exact")[-len(want) :]
        check(f"{model.name}, images {prompt}", (got, None), (want, None), capsys)


@pytest.mark.parametrize(
    ("fmt", "stages", "entries", "repaired"),
    [(Q4G, 2, 256, False), (Q8G, 6, 16, True), (Q3G, 4, 64, False), (F32, 4, 128, True)],
)
def test_every_variant_is_its_dequantised_twin(workshop, tmp_path, fmt, stages, entries, repaired):
    """Every expert is used, since one changed route outweighs any rounding."""
    text = {"num_experts": 4, "num_experts_per_token": 4, "moe_intermediate_size": 72}
    source = write_tower_checkpoint(tmp_path / "source", text=text)
    model, twin = write_waste(tmp_path, source, fmt, stages, entries, repaired)
    picture(60, 40).save(tmp_path / "a.png")
    prompt = [*IDS[IDS != PLACEHOLDER][:20], PLACEHOLDER, 7], [tmp_path / "a.png"]
    want = logits(workshop, twin, *prompt, "--exact")
    assert np.abs(logits(workshop, model, *prompt, "--exact") - want).max() <= LOGIT_TOLERANCE
    assert mean_kl(want, logits(workshop, model, *prompt)) < 0.02


@pytest.mark.parametrize("mode", [(), ("--exact",)], ids=["fast", "exact"])
def test_a_streamed_trunk_changes_no_bit(weir, workshop, original, mode):
    floor = weir.plan(original, *mode)["floor_bytes"]
    assert weir.plan(original, *mode, "--budget", floor)["streamed_trunk_bytes"] > 0
    tight = workshop.logits(original, IDS, *mode, "--budget", floor, "--batch", 7)
    np.testing.assert_array_equal(tight, workshop.logits(original, IDS, *mode))


def test_it_is_described_and_not_converted(weir, original, tmp_path):
    info = weir.json("info", original)
    assert (info["family"], info["expert_format"], info["trunk_format"]) == (
        "kimi_k3",
        "vq3",
        "q4g",
    )
    files = sum(path.stat().st_size for path in original.glob("*.bin"))
    assert weir.plan(original)["disk_bytes"] == files
    assert "no checksums" in weir("verify", original).stderr
    assert "runs as it is" in weir.error("convert", original, tmp_path / "out")
    assert "tokenizer.model" in weir.error("run", original, "Hello")


def test_its_tokenizer_is_the_published_one(weir, shared, model):
    published = shared("conformance/text/tiny-tokenizer")
    shutil.copy(published / "tiktoken.model", model / "tokenizer.model")
    named = json.loads((published / "tokenizer_config.json").read_text())["added_tokens_decoder"]
    specials = [{"id": int(key), "text": token["content"]} for key, token in named.items()]
    (model / "specials.json").write_text(json.dumps(specials, indent=1), "utf-8-sig")
    request = json.dumps({"messages": [{"role": "user", "content": "Hi <|open|> 水"}]}).encode()
    for flags in (), ("--request",):
        ours, theirs = (
            weir.json("tokenize", m, "-", *flags, stdin=request) for m in (model, published)
        )
        assert ours == theirs
    (model / "specials.json").write_text('[{"id": "x"}]')
    assert "specials.json" in weir.error("tokenize", model, "a")


def tensor(manifest):
    return next(each for each in manifest["trunk"] if "o_proj" in each["name"])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda m: m.update(format_version=1), "format_version"),
        (lambda m: m["config"]["_outer"].update(architectures=["GlmMoe"]), "GlmMoe"),
        (lambda m: m["config"].update(hidden_act="wobble"), "hidden_act"),
        (lambda m: m["config"].update(moe_intermediate_size=60), "multiples of 8"),
        (lambda m: m["expert_quant"].update(vec_dim=4), "vec_dim"),
        (lambda m: m["expert_quant"].update(index_block=32), "index_block"),
        (lambda m: m["expert_quant"].update(entries=257), "entries"),
        (lambda m: m["expert_quant"].update(index_bits=6), "index_bits"),
        (lambda m: m["trunk"].remove(tensor(m)), "o_proj"),
        (lambda m: m["trunk"].append(tensor(m)), "twice"),
        (lambda m: tensor(m).update(fmt=6), "fmt 6"),
        (lambda m: tensor(m).update(shape=tensor(m)["shape"][::-1]), "o_proj"),
        (lambda m: tensor(m).update(off=2**53), "trunk.bin"),
        (lambda m: tensor(m).update(scale_off=2**64 - 1), "o_proj"),
        (lambda m: m["layers"].pop("2"), "layer 2"),
        (lambda m: m["layers"]["2"].update(experts=8), "layer 2"),
        (lambda m: m["layers"]["2"].update(codebook_base=900), "codebooks.bin"),
        (lambda m: m["layers"]["2"].update(codebook_base=0), "bad header"),
        (lambda m: m["layers"]["2"].update(file=f"../{BANK}"), "plain name"),
        (lambda m: m["layers"]["2"].update(file="experts-L1.bin"), "bad header"),
    ],
)
def test_a_wrong_manifest_is_refused_by_name(weir, model, change, named):
    shutil.copy(model / BANK, model.parent)
    edit_json(model / "manifest.json", change)
    assert named in evaluate(weir, model, status=1).stderr


@pytest.mark.parametrize("name", ["trunk.bin", "codebooks.bin", BANK, "manifest.json"])
def test_a_short_or_missing_file_is_named(weir, model, name):
    (model / name).write_bytes((model / name).read_bytes()[:-1])
    for _ in "short", "missing":
        assert name in weir.error("info", model)
        assert name in weir.error("verify", model)
        (model / name).unlink(missing_ok=True)


def test_a_damaged_expert_is_refused_and_a_damaged_mirror_dropped(weir, workshop, original, model):
    whole, size = (model / BANK).read_bytes(), (model / BANK).stat().st_size // 16
    _, routes = workshop.logits_and_routes(original, IDS)
    start = routes[2][0][0, 0] * size
    for offset in 0, 4, 6, 8, 10, 12, 16, 20, 24, 28, 32, 36, 48, 5000:
        damaged = bytearray(whole)
        damaged[start + offset] ^= 2
        (model / BANK).write_bytes(damaged)
        assert BANK in evaluate(weir, model, status=1).stderr, offset
    (model / "experts-L1.bin").write_bytes(whole)
    message = weir.error("verify", model)
    assert [f"experts-L{layer}.bin" in message for layer in (1, 2, 3)] == [True, True, False]
    mirrored = workshop.logits(original, IDS, "--mirror", model)
    np.testing.assert_array_equal(mirrored, workshop.logits(original, IDS))


def test_vision_json_is_needed_only_for_images(weir, tmp_path):
    model, _ = write_waste(tmp_path, write_tower_checkpoint(tmp_path / "source"))
    picture(60, 40).save(tmp_path / "a.png")
    show = ("eval", model, "--ids", "-", "--image", tmp_path / "a.png")
    for spoil, named in [
        (lambda path: edit_json(path, lambda v: v.update(vt_rms_eps=1e-5)), "vt_rms_eps"),
        (lambda path: path.write_text("{"), "vision.json"),
        (lambda path: path.unlink(), "no vision.json"),
    ]:
        spoil(model / "vision.json")
        assert named in weir.error(*show, stdin=ids_text([1, PLACEHOLDER]))
        weir("eval", model, "--ids", "-", stdin=b"1 2")

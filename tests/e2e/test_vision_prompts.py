"""Images in prompts, through the program."""

import numpy as np
import pytest
from pictures import picture
from tensors import read_file
from test_memory import measure  # noqa: F401
from towers import PLACEHOLDER, write_tower_checkpoint
from workshop import EXACT, ids_text, mean_kl

LOGIT_TOLERANCE = 2e-4
PROMPT = [5, 9, PLACEHOLDER, 17, PLACEHOLDER, 40, 41]


@pytest.fixture(scope="module")
def model(workshop, tmp_path_factory):
    return workshop.container(write_tower_checkpoint(tmp_path_factory.mktemp("tower")))


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """They take 20 and 6 positions."""
    folder = tmp_path_factory.mktemp("images")
    picture(130, 100).save(folder / "a.jpg")
    picture(50, 80, "RGBA").save(folder / "b.webp")
    return folder / "a.jpg", folder / "b.webp"


def image_flags(paths):
    return [word for path in paths for word in ("--image", path)]


def logits(workshop, model, ids, paths, *flags):
    out = workshop.folder / "image-logits"
    flags = "--ids", "-", "--logits", out, *image_flags(paths), *flags
    workshop.weir("eval", model, *flags, stdin=ids_text(ids))
    vocab_size = workshop.weir.json("info", model)["vocab_size"]
    return np.fromfile(out, "<f4").reshape(-1, vocab_size)


@pytest.mark.parametrize("prompt", ["0", "01"])
@pytest.mark.parametrize("name", ["kimi-k3-tiny", "kimi-k3-odd"])
def test_conformance(workshop, conformance, name, prompt, capsys):
    folder = conformance(name)
    expected = read_file(folder / "expected.safetensors")
    ids, want = (expected[f"prompt{prompt}.{key}"] for key in ("input_ids", "logits"))
    paths = [folder / f"image{index}.png" for index in prompt]
    got = logits(workshop, workshop.container(folder, *EXACT), ids, paths, "--exact")
    assert len(got) == len(ids) + sum(len(expected[f"image{i}.embeds"]) - 1 for i in prompt)
    error = np.abs(got[-len(want) :] - want).max()
    with capsys.disabled():
        print(f"\n{name}, images {prompt}: largest logit error {error:.1e}", end=" ")
    assert error <= LOGIT_TOLERANCE


def test_batches_and_threads_change_no_bit(workshop, model, images):
    want = logits(workshop, model, PROMPT, images, "--threads", 1)
    assert len(want) == 5 + 20 + 6
    for flags in ("--batch", 1), ("--batch", 7, "--threads", 3):
        np.testing.assert_array_equal(logits(workshop, model, PROMPT, images, *flags), want)


def test_eight_bits_matter_far_less_than_the_image(workshop, images, tmp_path):
    """Every expert is used: in a random model, one changed route outweighs any rounding."""
    folder = write_tower_checkpoint(tmp_path / "model", text={"num_experts_per_token": 16})
    model = workshop.container(folder, "--experts", "exact", "--trunk", "8")

    def last(paths, *flags):
        return logits(workshop, model, PROMPT, paths, *flags)[-3:]

    exact = last(images, "--exact")
    assert mean_kl(exact, last(images)) < mean_kl(exact, last(images[::-1], "--exact")) / 20


def test_the_cap_holds_for_each_image(workshop, model, images):
    assert len(logits(workshop, model, PROMPT, images, "--image-positions", 6)) == 5 + 6 + 6


def test_a_reply_follows_from_the_images(workshop, model, images):
    reply = workshop.continuation(model, PROMPT, *image_flags(images), "--temp", 0, "-n", 6)
    assert len(reply) == 6
    assert list(logits(workshop, model, PROMPT + reply, images)[-7:-1].argmax(-1)) == reply


@pytest.mark.parametrize("command", ["eval", "run"])
@pytest.mark.parametrize("n_images", [0, 1, 3])
def test_placeholders_and_images_must_agree(weir, model, images, command, n_images):
    flags = "--ids", "-", *image_flags(images[:1] * n_images)
    message = weir.error(command, model, *flags, stdin=ids_text(PROMPT), status=2)
    assert f"2 image placeholders (token {PLACEHOLDER}) but {n_images} image" in message


def test_an_image_that_does_not_fit_the_context(weir, model, images):
    flags = "--ids", "-", "--ctx", 30, *image_flags(images)
    assert "31 tokens do not fit" in weir.error("eval", model, *flags, stdin=ids_text(PROMPT))


def test_decoding_counts_in_the_budget(weir, model, tmp_path):
    picture(40, 30).resize((4000, 3000), 0).save(tmp_path / "photo.jpg")
    floor = weir.plan(model)["floor_bytes"]

    def run(extra_mib, status):
        flags = "--image", tmp_path / "photo.jpg", "--image-positions", 4
        flags += "--ids", "-", "--budget", floor + (extra_mib << 20)
        return weir("eval", model, *flags, stdin=ids_text([PLACEHOLDER]), status=status)

    assert "MiB to decode, more than the budget" in run(20, status=1).stderr
    assert run(80, status=0).stdout


def test_peak_memory_stays_within_the_budget(workshop, measure, tmp_path):  # noqa: F811
    """The experts alone could fill what is spare, and so could decoding."""
    sizes = {"num_experts": 64, "moe_intermediate_size": 512, "routed_expert_hidden_size": 352}
    model = workshop.container(write_tower_checkpoint(tmp_path / "model", text=sizes), *EXACT)
    picture(40, 30).resize((3200, 2400), 0).save(tmp_path / "photo.jpg", progressive=True)
    budget = workshop.weir.plan(model)["floor_bytes"] + (72 << 20)
    flags = *image_flags([tmp_path / "photo.jpg"] * 2), "--image-positions", 150, "--budget", budget
    _, peak = measure("eval", model, "--ids", "-", *flags, stdin=ids_text(PROMPT))
    assert budget / 2 < peak <= budget

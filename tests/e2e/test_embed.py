"""weir embed, against NumPy and the tokenizers library."""

import json
import random

import numpy as np
import pytest
import reference
from checkpoints import write_checkpoint
from embedding_models import AWKWARD_TEXTS, bert_states, unit, write_bert, write_json, write_modules
from recipes import LLAMA, Recipe
from small_tokenizer import END, START, write_tokenizer
from subword_tokenizers import template, unigram_tokenizer, wordpiece_tokenizer
from tensors import write_file
from tokenizers import Tokenizer

LONG = "hello world, " * 95  # past one span of keys


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_modules(write_bert(tmp_path_factory.mktemp("bert")))


def embed(weir, model, texts, *flags):
    return np.array(
        json.loads(weir("embed", model, "--json", *flags, "--", *texts).stdout)["embeddings"]
    )


def states_of(model, text, length=300):
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.enable_truncation(length)
    return bert_states(model, tokenizer.encode(text).ids)


def shuffled_texts():
    draw, alphabet = random.Random(1), [*"".join(AWKWARD_TEXTS[:-3]), *[" ", "hello", "llo"] * 20]
    return ["".join(draw.choices(alphabet, k=draw.randint(1, 30))) for _ in range(60)]


@pytest.mark.parametrize("kind", ["uncased", "cased", "xlm-roberta"])
def test_an_encoder_and_its_tokenizer_match_the_reference(weir, tmp_path, kind):
    if kind == "xlm-roberta":
        model = write_bert(tmp_path, unigram_tokenizer(), "roberta.", model_type=kind)
    else:
        model = write_bert(tmp_path, wordpiece_tokenizer(lowercase=kind == "uncased"))
    texts = [*AWKWARD_TEXTS, "", LONG, *shuffled_texts()]
    length = 298 if kind == "xlm-roberta" else 300
    want = unit(np.array([states_of(model, text, length).mean(axis=0) for text in texts]))
    np.testing.assert_allclose(embed(weir, model, texts, "--exact"), want, atol=1e-5)
    assert (embed(weir, model, texts) * want).sum(axis=1).min() > 0.99999
    assert (embed(weir, model, texts, "--trunk", 8) * want).sum(axis=1).min() > 0.999


@pytest.mark.parametrize(
    ("mode", "pool"),
    [
        ("mean_tokens", lambda states: states.mean(axis=0)),
        ("cls_token", lambda states: states[0]),
        ("lasttoken", lambda states: states[-1]),
        ("max_tokens", lambda states: states.max(axis=0)),
    ],
)
def test_the_files_say_how_to_pool_and_where_to_cut(weir, tmp_path, mode, pool):
    model = write_modules(write_bert(tmp_path), mode, length=12, modules=["Pooling"])
    done = weir("embed", model, LONG, "hello", "--json", "--exact")
    got = json.loads(done.stdout)
    np.testing.assert_allclose(got["embeddings"][0], pool(states_of(model, LONG, 12)), atol=1e-4)
    assert (got["tokens"], got["truncated"]) == (12 + 3, 1)
    assert "1 of 2 texts ran past this model's 12 tokens" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--trunk", 8]])
def test_a_vector_depends_on_neither_threads_nor_other_texts(weir, bert, flags):
    texts = [LONG, *AWKWARD_TEXTS, LONG[3:], LONG[9:]]
    together = embed(weir, bert, texts, "--threads", 3, *flags)
    assert (embed(weir, bert, texts[::-1], "--threads", 1, *flags)[::-1] == together).all()
    assert (embed(weir, bert, texts[1:2], *flags) == together[1]).all()


def test_input_as_people_give_it(weir, bert, tmp_path):
    lines = ["héllo", "", "world"]
    want = embed(weir, bert, [*lines, "\n".join(lines)])
    saved = "\r\n".join([*lines, "  ", ""]).encode("utf-16")
    (tmp_path / "saved.txt").write_bytes(saved)
    by_lines = weir.json("embed", bert, "--lines", "--file", tmp_path / "saved.txt")
    assert by_lines["embeddings"] == want[:3].tolist()
    assert [float(x) for x in weir("embed", bert, "-", stdin=saved).stdout.split()] == [*want[3]]
    many = weir.json("embed", bert, "--lines", stdin=b"hello\n" * 1024 + b"world\n")["embeddings"]
    assert (len(many), many[-1]) == (1025, want[2].tolist())
    assert "is empty" in weir.error("embed", bert, "-")


def test_text_that_spells_a_control_token_stays_text(weir, bert):
    first, second = embed(weir, bert, ["[SEP]", "[ sep ]"])
    assert (first == second).all()


def test_prompts_and_dimensions(weir, tmp_path):
    model = write_modules(write_bert(tmp_path))
    query, passage = embed(weir, model, ["query: hello", "passage: hello"])
    prompts = {"query": "query: ", "passage": "passage: "}
    settings = {"prompts": prompts, "default_prompt_name": "passage"}
    write_json(model / "config_sentence_transformers.json", settings)
    assert (embed(weir, model, ["hello"]) == passage).all()
    short = embed(weir, model, ["hello"], "--prompt-name", "query", "--dimensions", 8)
    np.testing.assert_allclose(short[0], unit(query[:8]), atol=1e-6)
    assert "has query passage" in weir.error("embed", model, "a", "--prompt-name", "q", status=2)
    assert "has 72 dimensions" in weir.error("embed", model, "a", "--dimensions", 73, status=2)


def test_a_decoder_gives_the_state_of_its_end_token(weir, workshop, tmp_path):
    model = write_tokenizer(write_checkpoint(tmp_path / "decoder", Recipe(LLAMA)))
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    ends = template(("start", START), ("end", END))
    write_json(model / "tokenizer.json", tokenizer | {"post_processor": ends})
    texts = ["A weir", "is a low dam across a river."]
    states = [reference.forward(model, [START, *text.encode(), END])[1].states for text in texts]
    want = unit(np.array([each[-1] for each in states]))
    container = workshop.container(model, "--experts", "exact", "--trunk", "exact")
    np.testing.assert_allclose(embed(weir, container, texts, "--exact"), want, atol=1e-5)
    assert "last token's state" in weir("embed", container, "a").stderr
    assert (embed(weir, write_modules(model, "lasttoken"), texts) * want).sum(axis=1).min() > 0.9999
    means = embed(weir, write_modules(model, modules=["Pooling"]), texts, "--exact")
    np.testing.assert_allclose(means, [each.mean(axis=0) for each in states], atol=1e-4)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: write_modules(m, modules=["Pooling", "Dense"]), 'a module "Dense"'),
        (lambda m: write_modules(m, "weightedmean_tokens"), "just one of these ways"),
        (lambda m: (m / "1_Pooling/config.json").unlink(), "with its subfolders"),
        (lambda m: write_bert(m, hidden_act="relu"), "hidden_act"),
        (lambda m: write_bert(m, position_embedding_type="alibi"), "position_embedding_type"),
        (lambda m: write_bert(m, num_attention_heads=5), "must divide hidden_size"),
        (lambda m: write_bert(m, vocab_size=50), "more tokens than the model's 50"),
        (lambda m: write_bert(m, model_type="mpnet"), "architectures: bert xlm-roberta"),
        (lambda m: write_file(m / "model.safetensors", {}), "word_embeddings.weight"),
        (lambda m: (m / "tokenizer.json").unlink(), "tokenizer.json"),
    ],
)
def test_what_would_change_the_vectors_is_refused(weir, tmp_path, spoil, message):
    spoil(write_modules(write_bert(tmp_path)))
    assert message in weir.error("embed", tmp_path, "hello")


def test_other_commands_say_what_an_encoder_is_for(weir, bert):
    assert "weir embed" in weir.error("info", bert)
    assert "weir embed" in weir.error("run", bert, "hello")


@pytest.mark.plain
def test_an_encoder_keeps_to_its_budget(weir, tmp_path):
    model = write_bert(tmp_path, hidden_size=384, intermediate_size=1536, vocab_size=20000)
    refusal = weir.error("embed", model, "a", "--budget", "30M", "--threads", 2)
    mib = float(refusal.split(" needs ")[1].split(" MiB")[0])
    flags = "--budget", int(mib * 2**20), "--threads", 2
    done = weir.measured("embed", model, *[LONG] * 8, *flags, check=True)
    assert mib / 2 < int(done.stdout.split()[-1]) / 2**20 <= mib


def test_pull_keeps_an_embedding_model_as_it_is(weir, hub, bert, tmp_path):
    files = {str(path.relative_to(bert)): path.read_bytes() for path in bert.rglob("*.*")}
    hub.files = files | {"onnx/config.json": b"{}", "pytorch_model.bin": b"another copy"}
    env = hub.environment(WEIR_MODELS=str(tmp_path))
    got = weir.json("embed", hub.repo, "hello", "--yes", env=env)["embeddings"]
    assert got == embed(weir, bert, ["hello"]).tolist()
    (listed,) = weir.json("list", env=env)["models"]
    assert listed["state"] == "ready"
    assert not [*tmp_path.rglob("onnx"), *tmp_path.rglob("*.bin")]

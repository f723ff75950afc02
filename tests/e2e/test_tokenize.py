"""`weir tokenize` against the `tokenizers` and `tiktoken` packages."""

import base64
import json
from pathlib import Path

import pytest
import tiktoken
from small_tokenizer import byte_vocabulary
from text_cases import GRANITE, SMOL, TOKENIZER_FILES, random_text
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre
from trained_tokenizers import train_like_gemma

SOURCE = Path(__file__).resolve().parents[2] / "include/weir.h"
TEXTS = [SOURCE.read_text(), random_text(1, 60_000), "a" * 20_000 + " " * 20_000 + "AB" * 9_000]
TEXTS.append("a;\n//b\r\n/\n/*c */\n/ 水Ab水'S aB" * 50)

SUFFIX = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
PREFIX = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def pattern(letters, digits):
    word = letters if letters == r"\p{L}" else f"[{letters}]"
    return rf"{SUFFIX}|{PREFIX}{word}+|\p{{N}}{digits}| ?[^\s{letters}\p{{N}}]+[\r\n]*|{SPACES}"


def split_by(regex, behavior="isolated", invert=False):
    bytes_only = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    return [pre.Split(Regex(regex), behavior, invert), bytes_only]


UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
KIMI = (
    rf"[\p{{Han}}]+|{PREFIX}{UPPER}*{LOWER}+{SUFFIX}?|{PREFIX}{UPPER}+{LOWER}*{SUFFIX}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
)
O200K = KIMI.removeprefix(r"[\p{Han}]+|").replace(r"&&[^\p{Han}]", "")
O200K = O200K.replace(r"]+[\r\n]*", r"]+[\r\n/]*")
DEEPSEEK = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}"
).replace(r"\r\n", "\r\n")
GPT2 = pre.ByteLevel(add_prefix_space=False)
PIPELINES = {
    "gpt2": [GPT2],
    "each-digit": [pre.Digits(individual_digits=True), GPT2],
    "digit-runs": [pre.Digits(individual_digits=False), GPT2],
    "llama3": split_by(pattern(r"\p{L}", "{1,3}")),
    "inverted": split_by(pattern(r"\p{L}", "{1,3}"), "removed", invert=True),
    "qwen2": split_by(pattern(r"\p{L}", "")),
    "qwen3.5": split_by(pattern(r"\p{L}\p{M}", "")),
    "kimi": split_by(KIMI),
    "o200k": split_by(O200K),
    "deepseek": [
        pre.Split(Regex(r"\p{N}{1,3}"), "isolated"),
        pre.Split(Regex("[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"), "isolated"),
        *split_by(DEEPSEEK),
    ],
}


def assert_same_ids(weir, folder, encode, texts=TEXTS):
    for text in texts:
        assert weir.json("tokenize", folder, "-", stdin=text.encode())["ids"] == encode(text)


def assert_matches_tokenizers(weir, folder):
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.encode_special_tokens = True
    assert_same_ids(weir, folder, lambda text: reference.encode(text).ids)


def train(name):
    """Merges are learnt across pieces, so that a wrong split shows in the ids."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=name == "llama3"))
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        initial_alphabet=pre.ByteLevel.alphabet(),
        special_tokens=["<|im_end|>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator((random_text(seed, 20, []) for seed in range(2000)), trainer)
    tokenizer.pre_tokenizer = pre.Sequence(PIPELINES[name])
    tokenizer.decoder = decoders.ByteLevel()
    if name.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.add_tokens(["    ", "      ", "é水", AddedToken(" theRiver", normalized=False)])
    return tokenizer


@pytest.mark.parametrize("name", PIPELINES)
def test_each_pipeline_matches_tokenizers(weir, tmp_path, name):
    train(name).save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text("{}")
    assert_matches_tokenizers(weir, tmp_path)


@pytest.mark.parametrize("with_words", [False, True])
def test_byte_fallback_matches_tokenizers(weir, tmp_path, with_words):
    tokenizer = train_like_gemma((random_text(seed, 20, ["▁"]) for seed in range(2000)), 3000)
    if with_words:
        words = ["\n\n", "▁▁", "▁▁▁", "<table>", "</b>"]
        tokenizer.add_tokens([AddedToken(word, normalized=False) for word in words] + [" the"])
    tokenizer.encode_special_tokens = True
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    marked = random_text(4, 20_000, ["▁", "▁▁▁▁", "<0x41>", "<bos>", "<table>", "</b>"])
    assert_same_ids(weir, tmp_path, lambda text: tokenizer.encode(text).ids, [*TEXTS, marked])
    text = random_text(2, 2000).encode() + bytes(range(256))
    ids = weir("tokenize", tmp_path, "-", stdin=text).stdout
    assert weir("detokenize", tmp_path, "-", stdin=ids).stdout == text


def test_a_fault_deep_in_a_list_is_placed(weir, tmp_path):
    vocab = byte_vocabulary() | {f"word{i}": 256 + i for i in range(20_000)}
    tokenizer = {"pre_tokenizer": {"type": "ByteLevel"}, "model": {"merges": [], "vocab": vocab}}
    lines = json.dumps(tokenizer, indent=1).splitlines()
    (tmp_path / "tokenizer.json").write_text("\n".join(lines))
    assert weir("detokenize", tmp_path, 20_255).stdout.strip() == b"word19999"
    lines[15_000] = lines[15_000].replace(":", ";")
    (tmp_path / "tokenizer.json").write_text("\n".join(lines))
    assert "line 15001" in weir.error("tokenize", tmp_path, "a")


@pytest.mark.parametrize("repo", [GRANITE, SMOL])
def test_published_tokenizers_match(weir, download, repo):
    assert_matches_tokenizers(weir, download(repo, *TOKENIZER_FILES))


def test_kimi_matches_tiktoken(weir, shared):
    folder = shared("published/kimi-k3")
    lines = (line.split() for line in (folder / "tiktoken.model").read_text().splitlines())
    reference = tiktoken.Encoding(
        "kimi",
        pat_str=KIMI,
        mergeable_ranks={base64.b64decode(token): int(rank) for token, rank in lines},
        special_tokens={},
    )
    han_marks = random_text(3, 20_000, ["\U00016ff0"])
    assert_same_ids(weir, folder, reference.encode_ordinary, [*TEXTS, han_marks])


def test_detokenize_reverses_any_bytes(weir, shared):
    folder = shared("published/kimi-k3")
    text = random_text(2, 2000).encode() + bytes(range(256))
    ids = weir("tokenize", folder, "-", stdin=text).stdout
    assert weir("detokenize", folder, "-", stdin=ids).stdout == text
    assert "163840" in weir.error("detokenize", folder, 163840)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tokenizer_json_as_an_editor_saves_it(weir, tmp_path, encoding):
    tokenizer = train("gpt2")
    contents = json.dumps(json.loads(tokenizer.to_str()), indent=1, ensure_ascii=False)
    (tmp_path / "tokenizer.json").write_text(contents, encoding=encoding, newline="\r\n")
    (tmp_path / "config.json").write_text("{}")
    text = "the River é水"
    assert weir.json("tokenize", tmp_path, text)["ids"] == tokenizer.encode(text).ids

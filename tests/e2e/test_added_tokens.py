"""What fine-tunes bring, against `tokenizers`: added tokens, and the forms of Llama 2's steps."""

import json
import random

import pytest
from small_tokenizer import TEMPLATE, byte_vocabulary
from test_chat import prompt_ids
from text_cases import random_text
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers
from tokenizers import pre_tokenizers as pre
from trained_tokenizers import train_like_gemma

PREPEND, REPLACE = normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")
# A normalizer and a pre-tokenizer. Meta published the first; transformers saves the second.
STEPS = {
    "legacy": (normalizers.Sequence([PREPEND, REPLACE]), None),
    "first": (None, pre.Metaspace(prepend_scheme="first", split=False)),
    "always": (None, pre.Metaspace(prepend_scheme="always", split=False)),
    "never": (None, pre.Metaspace(prepend_scheme="never", split=False)),
    "split": (normalizers.NFC(), pre.Metaspace(prepend_scheme="first", split=True)),
    "digits": (normalizers.Sequence([normalizers.NFC(), REPLACE, PREPEND]), pre.Digits(True)),
}
MARKERS = ["<|im_start|>", "<|im_end|>"]
TAGS = ["<cell_7>", "</cell>", "[SMILES]", "<|row|>", "<a b>", "<e\u0301>", "<l>", "<r>", "<w>"]
PIECES = [*TAGS, "<é>", "<a▁b>", *" ▁\n\u3000_aé7.", "  ", " the", "River"]


def add_tags(tokenizer, normalized):
    flags = {"<l>": {"lstrip": True}, "<r>": {"rstrip": True}, "<w>": {"single_word": True}}
    tokenizer.add_tokens([AddedToken(t, normalized=normalized, **flags.get(t, {})) for t in TAGS])


def byte_level():
    tokenizer = Tokenizer(models.BPE(byte_vocabulary(), []))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def save(tokenizer, folder, **settings):
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def ids_of(weir, folder, text):
    return weir.json("tokenize", folder, "-", stdin=text.encode())["ids"]


def mixed_text(seed, length):
    return "".join(random.Random(seed).choices(PIECES, k=length))


@pytest.fixture(scope="module")
def like_llama_2():
    texts = (random_text(seed, 20, ["▁"]) for seed in range(500))
    learnt = train_like_gemma(texts, 1000, MARKERS).to_str()

    def make(form):
        tokenizer = Tokenizer.from_str(learnt)
        tokenizer.normalizer, tokenizer.pre_tokenizer = STEPS[form]
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1)] * (form != "never"))
        return tokenizer

    return make


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("form", STEPS)
def test_llama_2s_steps_match_tokenizers(weir, like_llama_2, tmp_path, form, normalized):
    tokenizer = like_llama_2(form)
    add_tags(tokenizer, normalized)
    save(tokenizer, tmp_path, chat_template=TEMPLATE)
    long = mixed_text(0, 3000) + random_text(1, 3000, ["<0x41>"])
    for text in "the weir", " the", "▁▁the", "<cell_7>the", "a <cell_7>", f"a{long}":
        ids = tokenizer.encode(text).ids
        assert ids_of(weir, tmp_path, text) == ids, text[:20]
        if len(text) < 20:
            decoded = weir("detokenize", tmp_path, *ids).stdout.decode()
            assert decoded.removesuffix("\n") == tokenizer.decode(ids)
    question = mixed_text(2, 100)
    prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    request = {"messages": [{"role": "user", "content": question}]}
    assert prompt_ids(weir, tmp_path, request) == tokenizer.encode(prompt).ids


@pytest.mark.parametrize("normalized", [False, True])
def test_a_fine_tunes_tags_are_found_in_text(weir, tmp_path, normalized):
    tokenizer = byte_level()
    add_tags(tokenizer, normalized)
    save(tokenizer, tmp_path)
    text = mixed_text(3, 5000)
    assert ids_of(weir, tmp_path, text) == tokenizer.encode(text).ids


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("form", ["bytes", "legacy"])
def test_structure_is_not_found_in_text(weir, like_llama_2, tmp_path, form, normalized):
    """The format's markers, the template's tags, the stop token, and Qwen's and DeepSeek's tags."""
    structure = [*MARKERS, "<think>", "[TOOLS]", "<eos>", "<|fim_prefix|>", "<｜User｜>"]
    tokenizer = byte_level() if form == "bytes" else like_llama_2(form)
    plain = Tokenizer.from_str(tokenizer.to_str())
    plain.encode_special_tokens = True
    tokenizer.add_tokens([AddedToken(tag, normalized=normalized) for tag in [*structure, "<ok>"]])
    save(tokenizer, tmp_path, chat_template=TEMPLATE + "{# [TOOLS] #}", eos_token="<eos>")
    text = " ".join(structure)
    assert ids_of(weir, tmp_path, text) == plain.encode(text).ids
    request = {"messages": [{"role": "user", "content": f"{text} <ok>"}]}
    ids = prompt_ids(weir, tmp_path, request)
    counts = [ids.count(tokenizer.token_to_id(tag)) for tag in [*structure, "<ok>"]]
    assert counts == [2, 1, 0, 0, 0, 0, 0, 1]

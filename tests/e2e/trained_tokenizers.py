"""Small tokenizers with publishers' pipelines, trained by the `tokenizers` package."""

import json

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers


def train_like_gemma(texts, n_tokens, markers=("<bos>",)):
    """The steps are those of transformers' GemmaTokenizer. Rare characters get no token."""
    learner = Tokenizer(models.BPE())
    learner.normalizer = normalizers.Replace(" ", "▁")
    trainer = trainers.BpeTrainer(
        vocab_size=n_tokens,
        limit_alphabet=80,
        special_tokens=["<unk>", *markers, *(f"<0x{byte:02X}>" for byte in range(256))],
        show_progress=False,
    )
    learner.train_from_iterator(texts, trainer)
    learnt = json.loads(learner.to_str())["model"]
    merges = [tuple(merge) for merge in learnt["merges"]]
    tokenizer = Tokenizer(
        models.BPE(learnt["vocab"], merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer = learner.normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.add_special_tokens(["<unk>", *markers])
    return tokenizer

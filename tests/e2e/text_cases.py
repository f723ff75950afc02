"""Seeded awkward texts, and the published tokenizers that tests compare with."""

import random
import unicodedata

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENIZER_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")

FRAGMENTS = [
    *"aAzZ'’ſsStTdDmM \t\n\r.,!-_\"\\09²½٣〇々水あアǅʰéÅ한\x00\x04\x1c\x85\xa0\u2028\u3000\ufeff🌊",
    *"\u0301\u0323\u0308\u0345\u0958\u093e\u1112\u1161\u11ab\u212b\u2e80",
    *["  ", "\r\n", "'re", "'LL", "'Ve", " the", "River", "HTTP", "1234", "weir", "     "],
]
MARKERS = ["<|end_of_text|>", "<|im_end|>", "<fim_prefix>", "<|sep|>", "[EOS]"]

# `tokenizers` normalises with older tables than Unicode 16's; they agree on these.
OLD_CHARACTERS = [
    c for c in map(chr, range(0x3400)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs")
]


def random_text(seed, n_fragments, extra=MARKERS):
    rng = random.Random(seed)
    pools = rng.choices([FRAGMENTS, OLD_CHARACTERS, extra or FRAGMENTS], [40, 4, 1], k=n_fragments)
    return "".join(rng.choice(pool) for pool in pools)

"""Tiny embedding models of random weights, and BERT in NumPy."""

import json
import math

import numpy as np
from subword_tokenizers import wordpiece_tokenizer
from tensors import read_weights, write_file

BERT = {
    "model_type": "bert",
    "hidden_size": 72,
    "num_attention_heads": 3,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "vocab_size": 220,
    "max_position_embeddings": 300,
    "type_vocab_size": 2,
    "layer_norm_eps": 1e-12,
    "hidden_act": "gelu",
}
AWKWARD_TEXTS = [
    "Hello, World! It's $3.50 (incl. VAT) — or €4…",
    "Crème brûlée, naïve café; İstanbul ẞtraße ΟΔΟΣ",
    "Cre\u0300me de\u0301compose\u0301e",
    "堰は川の流れを調節する。水坝很低。",
    "한국어 문장도 있습니다",
    "नमस्ते दुनिया, مرحبا بالعالم, שלום, Привет, สวัสดี",
    "tabs\tand\r\nline ends\u00a0no-break\u200bzero\u00adsoft\ufeff\x07\x7f",
    "ﬁne ｆｕｌｌ ①② x² ™",
    "😀 emoji 👩‍👩‍👧 and ☃☃☃ signs ±×÷",
    "a" * 150 + " unbelievably_long_identifier##suffix",
    "  padded  ",
    "x",
]


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def write_modules(folder, mode="mean_tokens", length=None, modules=("Pooling", "Normalize")):
    """The files that sentence-transformers adds to a checkpoint."""
    paths = [("Transformer", ""), *((name, f"{i}_{name}") for i, name in enumerate(modules, 1))]
    listed = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{name}"}
        for i, (name, path) in enumerate(paths)
    ]
    write_json(folder / "modules.json", listed)
    width = json.loads((folder / "config.json").read_text())["hidden_size"]
    flags = {"pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True}
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": width} | flags)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": length})
    return folder


def write_bert(folder, tokenizer=None, body="", seed=0, **changes):
    config, random, tensors = BERT | changes, np.random.default_rng(seed), {}
    width, hidden = config["hidden_size"], config["intermediate_size"]

    def add(name, *shape, mean=0, spread=1):
        tensors[body + name] = "F32", random.normal(mean, spread, shape)

    def with_bias(name, rows, cols=None):
        if cols:
            add(f"{name}.weight", rows, cols, spread=cols**-0.5)
        else:
            add(f"{name}.weight", rows, mean=1, spread=0.2)
        add(f"{name}.bias", rows, spread=0.2)

    add("embeddings.word_embeddings.weight", config["vocab_size"], width)
    add("embeddings.position_embeddings.weight", config["max_position_embeddings"], width)
    add("embeddings.token_type_embeddings.weight", config["type_vocab_size"], width, spread=0.2)
    with_bias("embeddings.LayerNorm", width)
    for at in (f"encoder.layer.{n}" for n in range(config["num_hidden_layers"])):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            with_bias(f"{at}.attention.{name}", width, width)
        with_bias(f"{at}.attention.output.LayerNorm", width)
        with_bias(f"{at}.intermediate.dense", hidden, width)
        with_bias(f"{at}.output.dense", width, hidden)
        with_bias(f"{at}.output.LayerNorm", width)
    write_json(folder / "config.json", config)
    write_json(folder / "tokenizer.json", tokenizer or wordpiece_tokenizer())
    write_file(folder / "model.safetensors", tensors)
    return folder


def bert_states(folder, ids):
    config = json.loads((folder / "config.json").read_text())
    weights = {name.removeprefix("roberta."): w for name, w in read_weights(folder).items()}

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        spread = np.sqrt(x.var(axis=1, keepdims=True) + config["layer_norm_eps"])
        unit = (x - x.mean(axis=1, keepdims=True)) / spread
        return unit * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    first = 0 if config["model_type"] == "bert" else 2
    x = weights["embeddings.word_embeddings.weight"][ids]
    x = x + weights["embeddings.position_embeddings.weight"][first : first + len(ids)]
    x = norm("embeddings.LayerNorm", x + weights["embeddings.token_type_embeddings.weight"][0])
    for at in (f"encoder.layer.{n}" for n in range(config["num_hidden_layers"])):
        shape = len(ids), config["num_attention_heads"], -1
        names = (f"{at}.attention.self.{name}" for name in ("query", "key", "value"))
        q, k, v = (linear(name, x).reshape(shape).swapaxes(0, 1) for name in names)
        scores = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(q.shape[2]))
        mixed = (scores / scores.sum(axis=2, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = x + linear(f"{at}.attention.output.dense", mixed)
        x = norm(f"{at}.attention.output.LayerNorm", x)
        up = linear(f"{at}.intermediate.dense", x)
        up = up / 2 * (1 + np.vectorize(math.erf)(up / math.sqrt(2)))
        x = norm(f"{at}.output.LayerNorm", x + linear(f"{at}.output.dense", up))
    return x


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

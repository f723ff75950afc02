"""Gives a conformance model a draft head of DeepSeek-V3's kind, and runs heads."""

import json

import numpy as np
from tensors import read_weights, write_file
from workshop import ids_text

# A layer that has experts and an indexer.
INDEXED_LAYERS = {"deepseek-v3.2-tiny": 3, "glm-5.3-tiny": 4, "glm-5.3-flash-tiny": 4}


def draft_logits(workshop, model, ids, *flags):
    out = workshop.folder / "draft-logits"
    workshop.weir("eval", model, "--ids", "-", "--draft-logits", out, *flags, stdin=ids_text(ids))
    return np.fromfile(out, "<f4").reshape(len(ids), -1)


def with_head(folder, to, make_head):
    """A float32 copy. `make_head` takes the tensors of that layer, and gives the head's."""
    config = json.loads((folder / "config.json").read_text())
    del config["quantization_config"]
    text = config.get("text_config", config)
    text["num_nextn_predict_layers"] = 1
    weights = read_weights(folder)
    old = f"model.layers.{INDEXED_LAYERS[folder.name]}."
    layer = {n.removeprefix(old): w for n, w in weights.items() if n.startswith(old)}
    head = make_head({n: w for n, w in layer.items() if not n.startswith("hc_")})
    weights |= {f"model.layers.{text['num_hidden_layers']}.{n}": w for n, w in head.items()}
    if text is not config:
        weights = {n.replace("model.l", "model.language_model.l", 1): w for n, w in weights.items()}
        for name in ("embed_tokens.weight", "norm.weight"):
            weights[f"model.language_model.{name}"] = weights.pop(f"model.{name}")
    to.mkdir()
    (to / "config.json").write_text(json.dumps(config))
    write_file(to / "model.safetensors", {name: ("F32", w) for name, w in weights.items()})
    return to

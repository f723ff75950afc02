"""The draft heads that transformers does not run, against its own layers joined as vLLM joins
them. Each head is a copy of one of the model's layers, behind a random join."""

import numpy as np
import pytest
import torch
import transformers
from heads import INDEXED_LAYERS, draft_logits, with_head
from tensors import read_file


@pytest.mark.parametrize(("name", "index"), INDEXED_LAYERS.items())
def test_a_head_with_an_indexer(workshop, conformance, name, index, tmp_path, capsys):
    random, width = np.random.default_rng(0), 160
    norms = ("enorm", "hnorm", "shared_head.norm")
    join = {f"{each}.weight": random.uniform(0.5, 1.5, width) for each in norms}
    join["eh_proj.weight"] = random.normal(0, (2 * width) ** -0.5, (width, 2 * width))
    folder = with_head(conformance(name), tmp_path / "model", lambda layer: layer | join)
    expected = read_file(conformance(name) / "expected.safetensors")
    ids = torch.tensor([*expected["input_ids"], expected["greedy"][0]]).long()[None]

    auto = "AutoModelForImageTextToText" if "flash" in name else "AutoModelForCausalLM"
    model = getattr(transformers, auto).from_pretrained(
        folder, dtype=torch.float32, experts_implementation="eager"
    )
    body = getattr(model.model, "language_model", model.model)
    layer, call = body.layers[index], {}
    layer.self_attn.register_forward_pre_hook(lambda _, __, k: call.update(k), with_kwargs=True)
    own = {key: torch.tensor(values, dtype=torch.float32) for key, values in join.items()}

    def norm(x, key):
        return torch.rms_norm(x, (width,), own[f"{key}.weight"], body.config.rms_norm_eps)

    with torch.no_grad():
        states = body(ids[:, :-1], use_cache=False).last_hidden_state
        x = torch.cat([norm(body.embed_tokens(ids[:, 1:]), "enorm"), norm(states, "hnorm")], -1)
        x = x @ own["eh_proj.weight"].T
        x = x + layer.self_attn(**call | {"hidden_states": layer.input_layernorm(x)})[0]
        x = x + layer.mlp(layer.post_attention_layernorm(x))
        want = model.lm_head(norm(x, "shared_head.norm"))[0].numpy()
    error = np.abs(draft_logits(workshop, folder, expected["input_ids"], "--exact") - want).max()
    with capsys.disabled():
        print(f"\n{name}: largest draft logit error {error:.1e}", end=" ")
    assert error <= 2e-4

"""Writes K3 checkpoints of seeded random weights that have a vision tower."""

import json

import numpy as np
from checkpoints import random_tensors, write_checkpoint
from recipes import LINEAR, VOCAB_SIZE, Recipe, k3

PLACEHOLDER = VOCAB_SIZE - 1

# No size is a multiple of a tile or of a vector.
ODD_TOWER = {
    "patch_size": 14,
    "vt_hidden_size": 43,
    "qkv_hidden_size": 60,
    "vt_num_attention_heads": 3,
    "vt_intermediate_size": 71,
    "vt_num_hidden_layers": 2,
    "init_pos_emb_height": 7,
    "init_pos_emb_width": 5,
}

PREPROCESSING = {
    "in_patch_limit": 65536,
    "patch_limit_on_one_side": 512,
    "image_mean": [0.5, 0.5, 0.5],
    "image_std": [0.5, 0.5, 0.5],
}


def tower_tensors(tower, text_width, dtype):
    random, tensors = np.random.default_rng(1), {}
    width, heads, hidden = (
        tower[f"{key}_size"] for key in ("vt_hidden", "qkv_hidden", "vt_intermediate")
    )

    def add(name, shape, mean, spread):
        values = random.standard_normal(shape, np.float32) * np.float32(spread) + mean
        tensors[f"{name}.weight"] = dtype, values

    def matrix(name, rows, *columns):
        add(name, (rows, *columns), 0, np.prod(columns) ** -0.5)

    matrix("vision_tower.patch_embed.proj", width, 3, tower["patch_size"], tower["patch_size"])
    table = tower["init_pos_emb_height"], tower["init_pos_emb_width"], width
    add("vision_tower.patch_embed.pos_emb", table, 0, 0.5)
    for index in range(tower["vt_num_hidden_layers"]):
        at = f"vision_tower.encoder.blocks.{index}"
        add(f"{at}.norm0", width, 1, 0.2)
        add(f"{at}.norm1", width, 1, 0.2)
        matrix(f"{at}.wqkv", 3 * heads, width)
        matrix(f"{at}.wo", width, heads)
        matrix(f"{at}.mlp.fc0", hidden, width)
        matrix(f"{at}.mlp.fc1", width, hidden)
    add("vision_tower.encoder.final_layernorm", width, 1, 0.2)
    matrix("mm_projector.proj.0", 4 * width, 4 * width)
    matrix("mm_projector.proj.2", text_width, 4 * width)
    add("mm_projector.post_norm", text_width, 1, 0.2)
    return tensors


def write_tower_checkpoint(folder, tower=ODD_TOWER, preprocessing=None, text=None, dtype="BF16"):
    """`preprocessing` and `text` are changes to those settings."""
    config = k3(LINEAR | (text or {}))
    recipe = Recipe(config | {"vision_config": tower, "media_placeholder_token_id": PLACEHOLDER})
    tensors = tower_tensors(tower, config["text_config"]["hidden_size"], dtype)
    write_checkpoint(folder, recipe, random_tensors(recipe) | tensors)
    settings = {"media_proc_cfg": PREPROCESSING | (preprocessing or {})}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder

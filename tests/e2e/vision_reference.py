"""K3's vision in Pillow and float64 NumPy, sharing no code with the engine."""

import json
import math

import numpy as np
from PIL import Image
from tensors import read_weights

PATCH = 14


def scaled_size(width, height, settings):
    n_patches = max(1, width // PATCH) * max(1, height // PATCH)
    side = settings["patch_limit_on_one_side"] * PATCH
    scale = min(1, math.sqrt(settings["in_patch_limit"] / n_patches), side / width, side / height)
    return tuple(min(max(1, int(each * scale)), side) for each in (width, height))


def patches(folder, image, size=None):
    """[row][column][value]. `size` overrides the one that the settings give."""
    settings = json.loads((folder / "preprocessor_config.json").read_text())["media_proc_cfg"]
    width, height = size = size or scaled_size(*image.size, settings)
    pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC))
    if image.mode == "RGBA":
        y, x = np.ogrid[:height, :width]
        board = np.where((x // 8 + y // 8) % 2, 180, 255).astype("f4")[..., None]
        cover = pixels[..., 3:].astype("f4") / 255
        pixels = (cover * pixels[..., :3] + (1 - cover) * board).astype("u1")
    pixels = np.pad(pixels, [(0, -height % (2 * PATCH)), (0, -width % (2 * PATCH)), (0, 0)])
    values = (pixels / 255 - settings["image_mean"]) / settings["image_std"]
    rows, columns = (each // PATCH for each in values.shape[:2])
    cut = values.reshape(rows, PATCH, columns, PATCH, 3).transpose(0, 2, 4, 1, 3)
    return cut.reshape(rows, columns, -1)


def rms(x, gain, epsilon=2.0**-23):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * gain


def stretching(n_from, n_to):
    """The matrix of linear interpolation."""
    at = (np.arange(n_to) + 0.5) * n_from / n_to - 0.5
    return np.stack([np.interp(at, np.arange(n_from), unit) for unit in np.eye(n_from)], -1)


def attend(qkv, rows, columns, n_heads):
    q, k, v = qkv.reshape(rows * columns, 3, n_heads, -1).transpose(1, 2, 0, 3).copy()
    size = q.shape[-1]
    places = np.stack(np.divmod(np.arange(rows * columns), columns)[::-1], -1)
    angles = places[:, None] * 10000.0 ** (-np.arange(0, size, 4) / size)[:, None]
    turns = np.exp(1j * angles.reshape(len(places), -1))
    q, k = ((each.view(complex) * turns).view(float) for each in (q, k))
    scores = q @ k.transpose(0, 2, 1) / math.sqrt(size)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    out = weights / weights.sum(-1, keepdims=True) @ v
    return out.transpose(1, 0, 2).reshape(len(places), -1)


def embed(folder, grid):
    """The projector's input and output, for patches as above."""
    config = json.loads((folder / "config.json").read_text())["vision_config"]
    w = {name.removesuffix(".weight"): each for name, each in read_weights(folder).items()}
    rows, columns, n_values = grid.shape
    table = w["vision_tower.patch_embed.pos_emb"]
    down, across = stretching(table.shape[0], rows), stretching(table.shape[1], columns)
    x = grid @ w["vision_tower.patch_embed.proj"].reshape(-1, n_values).T
    x = (x + np.einsum("ry,cx,yxd->rcd", down, across, table)).reshape(rows * columns, -1)
    for index in range(config["vt_num_hidden_layers"]):
        at = f"vision_tower.encoder.blocks.{index}"
        qkv = rms(x, w[f"{at}.norm0"]) @ w[f"{at}.wqkv"].T
        x += attend(qkv, rows, columns, config["vt_num_attention_heads"]) @ w[f"{at}.wo"].T
        h = rms(x, w[f"{at}.norm1"]) @ w[f"{at}.mlp.fc0"].T
        h *= 0.5 * (1 + np.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h**3)))
        x += h @ w[f"{at}.mlp.fc1"].T
    x = rms(x, w["vision_tower.encoder.final_layernorm"])
    squares = x.reshape(rows // 2, 2, columns // 2, 2, -1).transpose(0, 2, 1, 3, 4)
    merged = squares.reshape(rows * columns // 4, -1)
    h = merged @ w["mm_projector.proj.0"].T
    h *= 0.5 * (1 + np.vectorize(math.erf)(h / math.sqrt(2)))
    return merged, rms(h @ w["mm_projector.proj.2"].T, w["mm_projector.post_norm"], 1e-5)

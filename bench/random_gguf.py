"""Writes a GraniteMoE GGUF of random weights, so that llama.cpp can run the shape that weir runs.

Quantising billions of weights would take many minutes. Instead llama.cpp's own library quantises
a pool of Gaussian blocks, and each tensor is drawn from the pool.
"""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Config = dict[str, Any]

POOL_ROWS = 1024


class Mix(NamedTuple):
    """Types of the experts' matrices. Attention is Q4_K and the tied head Q8_0, as near to
    weir's 4 and 8 bits as llama.cpp's fast kernels come."""

    gate_and_up: str
    down: str
    medium: bool = False  # as in llama.cpp's _M files, the head and half of `down` and V are Q6_K


# Bits an expert weight, against weir's 3.0: Q2_K 2.9, IQ3_XXS 3.1, Q3_K 3.4, Q4_0 4.5.
MIXES = {
    "Q2_K": Mix("Q2_K", "Q3_K"),
    "IQ3_XXS": Mix("IQ3_XXS", "IQ3_XXS"),
    "Q3_K": Mix("Q3_K", "Q3_K"),
    "Q4_0": Mix("Q4_0", "Q4_0"),
    "Q4_K_M": Mix("Q4_K", "Q4_K", medium=True),
}
NEAREST_MIXES = ("Q2_K", "IQ3_XXS")


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]  # the last axis is the one that is summed over
    kind: str


def list_tensors(config: Config, mix: Mix) -> Iterator[Tensor]:
    d_model, d_expert = config["hidden_size"], config["intermediate_size"]
    d_kv = d_model // config["num_attention_heads"] * config["num_key_value_heads"]
    n_experts = config["num_local_experts"]
    yield Tensor("token_embd", (config["vocab_size"], d_model), "Q6_K" if mix.medium else "Q8_0")
    yield Tensor("output_norm", (d_model,), "F32")
    layer = [
        Tensor("attn_norm", (d_model,), "F32"),
        Tensor("attn_q", (d_model, d_model), "Q4_K"),
        Tensor("attn_k", (d_kv, d_model), "Q4_K"),
        Tensor("attn_v", (d_kv, d_model), "Q4_K"),
        Tensor("attn_output", (d_model, d_model), "Q4_K"),
        Tensor("ffn_norm", (d_model,), "F32"),
        Tensor("ffn_gate_inp", (n_experts, d_model), "F32"),
        Tensor("ffn_gate_exps", (n_experts, d_expert, d_model), mix.gate_and_up),
        Tensor("ffn_up_exps", (n_experts, d_expert, d_model), mix.gate_and_up),
        Tensor("ffn_down_exps", (n_experts, d_model, d_expert), mix.down),
    ]
    for index in range(config["num_hidden_layers"]):
        wider = ("attn_v", "ffn_down_exps") if mix.medium and index % 2 else ()
        for name, shape, kind in layer:
            yield Tensor(f"blk.{index}.{name}", shape, "Q6_K" if name in wider else kind)


@functools.cache
def block_pool(ggml: ctypes.CDLL, kind: str, width: int) -> NDArray[np.uint8]:
    """[blocks][bytes], with the variance that keeps a product's size at `width`."""
    import gguf

    code = gguf.GGMLQuantizationType[kind]
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[code]
    weights = np.random.default_rng(width).normal(0, width**-0.5, POOL_ROWS * width).astype("f4")
    pool = np.empty((weights.size // block_weights, block_bytes), np.uint8)
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    ggml.ggml_quantize_chunk.argtypes = [ctypes.c_int, *[pointer] * 2, *[count] * 3, pointer]
    ggml.ggml_quantize_chunk(code, weights.ctypes.data, pool.ctypes.data, 0, POOL_ROWS, width, None)
    return pool


def add_settings(writer: Any, config: Config) -> None:
    writer.add_tokenizer_model("none")
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    for add, key in (
        (writer.add_vocab_size, "vocab_size"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_expert_count, "num_local_experts"),
        (writer.add_expert_used_count, "num_experts_per_tok"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_attention_scale, "attention_multiplier"),
        (writer.add_embedding_scale, "embedding_multiplier"),
        (writer.add_residual_scale, "residual_multiplier"),
        (writer.add_logit_scale, "logits_scaling"),
    ):
        add(config[key])


def write_gguf(path: Path, config: Config, mix: Mix, ggml_library: Path) -> None:
    import gguf

    ggml = ctypes.CDLL(str(ggml_library))
    writer = gguf.GGUFWriter(path, "granitemoe")
    add_settings(writer, config)
    n_blocks = {}
    for tensor in list_tensors(config, mix):
        code = gguf.GGMLQuantizationType[tensor.kind]
        block_weights, block_bytes = gguf.GGML_QUANT_SIZES[code]
        n_blocks[tensor] = math.prod(tensor.shape) // block_weights
        n_bytes = n_blocks[tensor] * block_bytes
        writer.add_tensor_info(f"{tensor.name}.weight", tensor.shape, np.dtype("f4"), n_bytes, code)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    rng = np.random.default_rng(0)
    for tensor, count in n_blocks.items():
        if len(tensor.shape) == 1:
            writer.write_tensor_data(np.ones(tensor.shape, np.float32))
        else:
            pool = block_pool(ggml, tensor.kind, tensor.shape[-1])
            writer.write_tensor_data(pool.take(rng.integers(len(pool), size=count), axis=0))
    writer.close()

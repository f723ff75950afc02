"""Runs llama.cpp's converter on tiny checkpoints, in one process, rounding no weight.

Usage: llama_cpp_convert.py LLAMA_CPP_SOURCE JOBS, where JOBS is a JSON list of [checkpoint, output,
the converter's options].
"""

import json
import sys
from pathlib import Path

sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/gguf-py"]

import gguf  # noqa: E402
import torch  # noqa: E402
from conversion import ModelBase, ModelType, get_model_architecture, get_model_class  # noqa: E402


def write_vocabulary(converter):
    """Only DeepSeek V4.1's checkpoint has one, which its n-gram tables need."""
    if (
        converter.dir_model / "tokenizer.json"
    ).exists() and "gemma" not in converter.dir_model.name:
        converter._set_vocab_gpt2()
    else:
        converter.gguf_writer.add_tokenizer_model("none")


def unrounded(choose):
    """DeepSeek V4's fp8 would become Q8_0, whatever type is asked for."""
    types = gguf.GGMLQuantizationType
    return lambda *args: types.F32 if (kind := choose(*args)) == types.Q8_0 else kind


for folder, out, options in json.loads(sys.argv[2]):
    settings = ModelBase.load_hparams(Path(folder), False)
    if "qwen4_exp" in folder:  # transformers 5.27 renames the types of layer that it looks for
        options["hparams"] = json.loads(Path(folder, "config.json").read_text())
    family = get_model_class(get_model_architecture(settings, ModelType.TEXT))
    changes = {
        "model_arch": family.model_arch,
        "set_vocab": write_vocabulary,
        "get_vocab_base_pre": lambda *_: "gpt-2",
        "tensor_force_quant": unrounded(family.tensor_force_quant),
        "no_mtp": "mtp" not in folder,
    }
    with torch.inference_mode():
        converter = type("Converter", (family,), changes)
        converter(
            Path(folder), gguf.LlamaFileType.ALL_F32, Path(out), eager=True, **options
        ).write()

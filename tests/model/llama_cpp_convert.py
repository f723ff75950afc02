"""Runs llama.cpp's converter on checkpoints that have no tokenizer, in one process.

Usage: llama_cpp_convert.py LLAMA_CPP_SOURCE JOBS, where JOBS is a JSON list of [checkpoint, output,
the converter's options].
"""

import json
import sys
from pathlib import Path

sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/gguf-py"]

import gguf
import torch
from conversion import ModelBase, ModelType, get_model_architecture, get_model_class

for folder, out, options in json.loads(sys.argv[2]):
    settings = ModelBase.load_hparams(Path(folder), False)
    family = get_model_class(get_model_architecture(settings, ModelType.TEXT))
    changes = {
        "model_arch": family.model_arch,
        "set_vocab": lambda self: self.gguf_writer.add_tokenizer_model("none"),
        "no_mtp": "mtp" not in folder,
    }
    with torch.inference_mode():
        converter = type("Converter", (family,), changes)
        converter(
            Path(folder), gguf.LlamaFileType.ALL_F32, Path(out), eager=True, **options
        ).write()

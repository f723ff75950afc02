"""Where to find copies of publishers' files."""

import os
from importlib.metadata import distribution
from pathlib import Path

import pytest


def trl_template(name):
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text()


def llama_cpp_file(name):
    folder = os.environ.get("WEIR_LLAMA_CPP_MODELS")
    if not folder:
        pytest.skip("set WEIR_LLAMA_CPP_MODELS to the `models` folder of llama.cpp's source")
    return Path(folder, name)

"""The programs in examples/, on models whose replies are known."""

import json
import re
import sys

import numpy as np
import pytest
from checkpoints import random_tensors, write_checkpoint
from recipes import LLAMA, VOCAB_SIZE, Recipe
from reciter import make_reciter
from shell import ROOT, SHARED_LIBRARY, make, output, run
from small_tokenizer import END, write_tokenizer
from workshop import EXACT


@pytest.fixture(params=["c", pytest.param("python", marks=pytest.mark.plain)])
def generate(request, weir):
    def call(*args):
        build = weir.path.parent
        if request.param == "c":
            return run(build / "examples/generate", *args)
        env = {"WEIR_LIBRARY": str(build / SHARED_LIBRARY), "PYTHONUTF8": "1"}
        return run(sys.executable, ROOT / "examples/generate.py", *args, env=env)

    return call


def test_generate_answers(generate, workshop, tmp_path):
    done = generate(make_reciter(workshop, tmp_path, [*"A weir…".encode(), END]), "What is it?")
    assert (done.returncode, done.stdout, done.stderr) == (0, "A weir…\n", "")


def test_generate_explains_a_failure(generate, tmp_path):
    done = generate(tmp_path / "nowhere", "What is it?")
    assert (done.returncode, done.stdout) == (1, "")
    assert "nowhere" in done.stderr


END_OF_TEXT, ROLE_BEGIN, ROLE_END, TOOL_CALL, CALLS, UTC = range(256, 262)
WORDS = {
    END_OF_TEXT: "<|end_of_text|>",
    ROLE_BEGIN: "<|start_of_role|>",
    ROLE_END: "<|end_of_role|>",
    TOOL_CALL: "<|tool_call|>",
    CALLS: '[{"name":"get_current_time","arguments":{}}]',
    UTC: "UTC",
}


def make_clock_reader(workshop, folder):
    """It has Granite's format. It calls the tool unless the prompt holds "UTC", and then says !"""
    width, seen = 320, 319
    recipe = Recipe(LLAMA | {"hidden_size": width, "num_hidden_layers": 1})
    tensors = {name: (t, 0 * values) for name, (t, values) in random_tensors(recipe).items()}
    weights = {name.split(".")[-2]: values for name, (_, values) in tensors.items()}
    weights["embed_tokens"][:] = np.eye(VOCAB_SIZE, width)
    weights["norm"][:] = weights["input_layernorm"][:] = 1
    # With no queries or keys, attention is the mean over the prompt.
    weights["v_proj"][0, UTC] = 1
    weights["o_proj"][seen, 0] = 200
    weights["lm_head"][ord("!"), seen] = 4
    weights["lm_head"][TOOL_CALL, ROLE_END] = weights["lm_head"][CALLS, TOOL_CALL] = 1
    weights["lm_head"][END_OF_TEXT, [CALLS, ord("!")]] = 1000
    write_tokenizer(write_checkpoint(folder, recipe, tensors))

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["added_tokens"] = [
        {"id": i, "content": text, "special": i < CALLS} for i, text in WORDS.items()
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config = {
        "eos_token": WORDS[END_OF_TEXT],
        "chat_template": "<|start_of_role|>tools<|end_of_role|>",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return workshop.container(folder, *EXACT)


def test_the_chat_gives_its_tools_result_to_the_model(weir, workshop, tmp_path):
    model = make_clock_reader(workshop, tmp_path / "clock")
    done = run(weir.path.parent / "examples/tool_chat", model, input='The "time"\t\\?\nAgain.\n')
    assert (done.returncode, done.stdout) == (0, "!\n!\n"), done.stderr
    assert re.fullmatch(r"\[tool: \w+day [-\d]+ [:\d]+ UTC\]\n", done.stderr)


@pytest.mark.plain
@pytest.mark.skipif(sys.platform != "linux", reason="the page names libweir.so")
def test_the_steps_in_the_manual(weir, workshop, tmp_path):
    make(weir, "install", f"PREFIX={tmp_path}")
    folder = tmp_path / "share/doc/weir/examples"
    (folder / "granite.weir").symlink_to(make_clock_reader(workshop, tmp_path / "clock"))
    steps = re.search(r"```sh\n(.*?)```", (ROOT / "docs/embedding.md").read_text(), re.DOTALL)[1]
    env = {"PKG_CONFIG_PATH": str(tmp_path / "lib/pkgconfig")}
    assert output("sh", "-ec", steps, cwd=folder, env=env).count("!") == 1

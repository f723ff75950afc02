"""A model that calls a tool, and reads its result."""

import json

import numpy as np
from checkpoints import random_tensors, write_checkpoint
from recipes import LLAMA, VOCAB_SIZE, Recipe
from small_tokenizer import write_tokenizer
from workshop import EXACT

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
    write_granite_tokenizer(write_checkpoint(folder, recipe, tensors))
    return workshop.container(folder, *EXACT)


def write_granite_tokenizer(folder, template="<|start_of_role|>tools<|end_of_role|>"):
    write_tokenizer(folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["added_tokens"] = [
        {"id": i, "content": text, "special": i < CALLS} for i, text in WORDS.items()
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config = {"eos_token": WORDS[END_OF_TEXT], "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder

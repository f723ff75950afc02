"""A model whose replies are known."""

import itertools

import numpy as np
from checkpoints import random_tensors, write_checkpoint
from recipes import LLAMA, VOCAB_SIZE, Recipe
from small_tokenizer import write_tokenizer
from workshop import EXACT


def make_reciter(workshop, folder, ids, tokenizer=write_tokenizer):
    """It answers a chat with the ids, none of which may repeat."""
    sizes = {"hidden_size": 320, "num_hidden_layers": 1, "max_position_embeddings": 1 << 20}
    recipe = Recipe(LLAMA | sizes)
    tensors = {name: (t, 0 * values) for name, (t, values) in random_tensors(recipe).items()}
    tensors["model.embed_tokens.weight"][1][:] = np.eye(VOCAB_SIZE, 320)
    tensors["model.norm.weight"][1][:] = 4
    for before, after in itertools.pairwise([ord("\n"), *ids]):
        tensors["lm_head.weight"][1][after, before] = 1
    return workshop.container(
        tokenizer(write_checkpoint(folder / "reciter", recipe, tensors)), *EXACT
    )

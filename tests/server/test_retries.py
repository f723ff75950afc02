"""Work on a prompt is never thrown away, and never done twice at once."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from checkpoints import random_tensors, write_checkpoint
from recipes import RECIPES
from serving import COMPLETIONS, Server
from workshop import random_ids

PROMPT = random_ids(700).tolist()
SLOW = ("--kernels", "scalar")


def body(prompt, **fields):
    return {"prompt": prompt, "max_tokens": 3, "temperature": 0, "logprobs": 1} | fields


def first_progress(reply):
    line = next(line for line in reply if line.startswith(b": prefill"))
    return int(line.split()[2].split(b"/")[0])


@pytest.mark.parametrize("name", ["granite", "gemma", "qwen"])
def test_each_retry_begins_further_on(weir, workshop, tmp_path, name):
    """The client leaves twice, and then the server is stopped, as soon as the prompt has begun."""
    model, starts = workshop.container(name), []
    with Server(weir, model, *SLOW, "--prefix-dir", tmp_path) as server:
        for _ in range(2):
            with server.open(COMPLETIONS, body(PROMPT, stream=True)) as reply:
                starts.append(first_progress(reply))
            server.wait_for(running=0)
        with server.open(COMPLETIONS, body(PROMPT, stream=True)) as reply:
            starts.append(first_progress(reply))
            server.stop()
    with Server(weir, model, *SLOW, "--prefix-dir", tmp_path) as server:
        got = server.ask(COMPLETIONS, body(PROMPT))
    starts.append(got["usage"]["prompt_tokens_details"]["cached_tokens"])
    # Only a resumed step is sure to finish a block, so 0 may come twice.
    unfinished = [start for start in starts if 0 < start < len(PROMPT) - 1]
    assert starts == sorted(starts)
    assert starts[-1]
    assert len(set(unfinished)) == len(unfinished)
    with Server(weir, model, *SLOW) as server:
        assert got["choices"] == server.ask(COMPLETIONS, body(PROMPT))["choices"]


def test_requests_that_share_a_start_compute_it_once(weir, workshop):
    prompts = [[*PROMPT, i, i] for i in range(4)]
    with (
        Server(weir, workshop.container("granite"), *SLOW) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        replies = list(pool.map(lambda prompt: server.ask(COMPLETIONS, body(prompt)), prompts))
    cached = [reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies]
    assert sorted(cached) == [0, *[len(PROMPT)] * 3]


def test_a_nan_in_the_weights_is_an_error(weir, tmp_path):
    recipe = RECIPES["granite"]
    tensors = random_tensors(recipe)
    tensors["model.norm.weight"][1][0] = math.nan
    with Server(weir, write_checkpoint(tmp_path, recipe, tensors)) as server:
        for _ in range(2):
            assert "model.norm.weight" in server.refusal(
                COMPLETIONS, {"prompt": [1, 2]}, status=500
            )

"""Some formats tell the model the date at the start of the prompt."""

import re
import shutil

import pytest
from checkpoints import write_checkpoint
from recipes import LLAMA, Recipe
from serving import CHAT, Server
from toy_formats import write_toy

EARLIER, LATER = "AAA12", "BBB-14"  # time zones that are 26 hours apart


pytestmark = pytest.mark.plain


@pytest.fixture
def model(shared, tmp_path):
    config = LLAMA | {"num_hidden_layers": 1, "max_position_embeddings": 4096}
    model = write_toy(write_checkpoint(tmp_path / "model", Recipe(config)), "llama3")
    shutil.copy(shared("conformance/templates/llama-3.2.jinja"), model / "chat_template.jinja")
    return model


def test_run_reads_a_document_once_whatever_the_day(weir, model, tmp_path):
    document = b"A weir is a low dam. " * 20

    def count_reused(zone, question):
        line = "run", model, question, "-n", 1, "--prefix-dir", tmp_path / "prefixes"
        done = weir(*line, stdin=document, env={"TZ": zone})
        return int(re.search(r"reused (\d+)", done.stderr)[1])

    assert count_reused(EARLIER, "What?") == 0
    assert count_reused(LATER, "Why?") > len(document)


def test_a_conversation_keeps_its_date_and_its_snapshots(weir, model, tmp_path):
    def usages(zone, *conversations):
        env = {"TZ": zone}
        with Server(weir, model, "--prefix-dir", tmp_path / "prefixes", env=env) as server:
            replies = [server.ask(CHAT, {"messages": m, "max_tokens": 1}) for m in conversations]
        found = [reply["usage"] for reply in replies]
        return [(u["prompt_tokens"], u["prompt_tokens_details"]["cached_tokens"]) for u in found]

    system = {"role": "system", "content": "Be brief. " * 20}
    first = [system, {"role": "user", "content": "Hello"}]
    second = [*first, {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "And?"}]
    [(n_first, _)] = usages(EARLIER, first)
    new, old = usages(LATER, [system, {"role": "user", "content": "What day is it?"}], second)
    assert new[1] < len(system["content"])  # a new conversation is told the true date
    assert old[1] >= n_first - 1

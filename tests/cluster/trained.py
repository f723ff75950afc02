"""Trained Granite, served from shares. `make check-cluster` runs it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from ranks import ClusterServer, cut_shares
from serving import Server
from trained_granite import granite_container

QUESTIONS = [
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Repeat this three times: the weir holds the river back, and lets it over slowly.",
]


def replies(server):
    def ask(question):
        body = {"messages": [{"role": "user", "content": question}], "max_tokens": 48}
        body |= {"temperature": 0, "logprobs": True}
        return server.ask("/v1/chat/completions", body)["choices"][0]

    with ThreadPoolExecutor(len(QUESTIONS)) as pool:
        return list(pool.map(ask, QUESTIONS))


@pytest.fixture(scope="module")
def alone(weir, workshop):
    with Server(weir, granite_container(weir, workshop)) as server:
        wanted = replies(server)
    assert "Paris" in wanted[0]["message"]["content"]
    return wanted


@pytest.mark.parametrize(("count", "slicing"), [(2, "all"), (3, "off"), (4, "all")])
def test_the_replies_are_one_machines(weir, workshop, ranks, alone, tmp_path, count, slicing):
    shares = cut_shares(weir, granite_container(weir, workshop), tmp_path, count)
    with ClusterServer(ranks(count), shares, "--slice-trunk", slicing, "--budget", "1G") as server:
        assert replies(server) == alone

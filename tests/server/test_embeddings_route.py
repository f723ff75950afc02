"""/v1/embeddings."""

import base64
import json

import pytest
from embedding_models import write_bert, write_modules
from serving import CHAT, EMBEDDINGS, Server, eventually

TEXTS = ["hello world", "堰 é", "hello " * 400]


@pytest.fixture(scope="module")
def server(weir, bert_model, tmp_path_factory):
    """In its clients' vocabulary, an id is a byte."""
    ranks = tmp_path_factory.mktemp("ranks") / "bytes.tiktoken"
    ranks.write_bytes(
        b"".join(b"%s %d\r\n" % (base64.b64encode(bytes([i])), i) for i in range(256))
    )
    with Server(weir, bert_model, "--client-tokens", ranks) as server:
        yield server


def vectors(server, **body):
    return [item["embedding"] for item in server.ask(EMBEDDINGS, body)["data"]]


def test_every_form_of_input_and_output_gives_the_commands_vectors(weir, server):
    want = weir.json("embed", server.model, *TEXTS)
    reply = server.ask(EMBEDDINGS, {"model": "any name", "input": TEXTS})
    assert [item["embedding"] for item in reply["data"]] == want["embeddings"]
    assert [item.get("truncated") for item in reply["data"]] == [None, None, True]
    assert reply["usage"] == dict.fromkeys(("prompt_tokens", "total_tokens"), want["tokens"])
    eventually(lambda: "3 texts" in server.log() and "1 cut short" in server.log())
    want = want["embeddings"]
    assert (
        vectors(server, input=TEXTS[1]) == vectors(server, input=[*TEXTS[1].encode()]) == want[1:2]
    )
    assert vectors(server, input=[[*TEXTS[0].encode()], TEXTS[1], [*TEXTS[2].encode()]]) == want
    assert vectors(server, input=["hello world"] * 2048) == want[:1] * 2048


@pytest.mark.parametrize("dimensions", [70, 71, 72])  # every ending of base64
def test_the_official_client_decodes_base64(server, dimensions):
    client = server.openai.copy(_extra_kwargs={"_strict_response_validation": False})
    reply = client.embeddings.create(model="m", input=TEXTS, dimensions=dimensions)
    want = vectors(server, input=TEXTS, dimensions=dimensions)
    assert [item.embedding for item in reply.data] == [
        pytest.approx(each, rel=1e-8) for each in want
    ]
    assert [item.index for item in reply.data] == [0, 1, 2]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "input must be a string"),
        ({"input": []}, "none may be empty"),
        ({"input": ["a", ""]}, "none may be empty"),
        ({"input": ["a", {"text": "b"}]}, "must be a string"),
        ({"input": ["a"] * 2049}, "more than 2048"),
        ({"input": [97, 256]}, "not in the server's --client-tokens"),
        ({"input": [[97, -1]]}, "not in the server's --client-tokens"),
        ({"input": "a", "dimensions": 73}, "from 1 to 72"),
        ({"input": "a", "encoding_format": "int8"}, "float or base64"),
        ({"input": "a", "prompt_name": "riddle"}, "no prompt named"),
        ({"input": TEXTS, "truncate": False}, "input 2 is longer than this model's 300 tokens"),
    ],
)
def test_refusals_name_the_cause(server, body, message):
    with server.open(EMBEDDINGS, body) as reply:
        assert (
            message in json.loads(reply.readline().strip() or read_rest(reply))["error"]["message"]
        )


def read_rest(reply):
    """A busy machine may have sent the headers first, and then the connection breaks."""
    while not (line := reply.read1().strip()):
        continue
    return line


def test_an_embedding_model_writes_no_text(server):
    question = {"messages": [{"role": "user", "content": "Hello"}]}
    assert "only embeds" in server.refusal(CHAT, question)


def test_a_chat_model_embeds_text_but_takes_no_ids_for_its_own(weir, real):
    want = weir.json("embed", real.model, "A weir", "--kv-cache", 8)["embeddings"]
    assert vectors(real, input="A weir") == want
    assert "check_embedding_ctx_length=False" in real.refusal(EMBEDDINGS, {"input": [[1, 2]]})


def test_a_long_request_shows_its_progress_and_stops_when_its_client_goes(weir, tmp_path):
    model = write_modules(write_bert(tmp_path, num_hidden_layers=6))
    with Server(weir, model, "--keep-alive", 0.01, "--kernels", "scalar") as server:
        with server.open(EMBEDDINGS, {"input": ["hello " * 20] * 2048}) as reply:
            assert reply.read(3) == b"\n\n\n"
            (shown,) = eventually(lambda: [r for r in server.status()["requests"] if r["done"]])
            assert (shown["state"], shown["total"]) == ("embedding", 2048)
            assert shown["seconds_left"] > 0
            assert len(vectors(server, input="A query goes between two batches")) == 1
        eventually(lambda: "499 /v1/embeddings" in server.log())


def test_a_bad_vocabulary_is_refused_at_the_start(weir, bert_model, tmp_path):
    (tmp_path / "ranks").write_text("YQ== 0\nYg== 2\n")
    error = weir.error("serve", bert_model, "--port", 0, "--client-tokens", tmp_path / "ranks")
    assert "token 1 is not as in a .tiktoken file" in error


@pytest.mark.plain
def test_no_budget_is_advised_for_a_request_that_none_would_hold(weir, bert_model):
    with Server(weir, bert_model, "--budget", "1G") as server:
        message = server.refusal(EMBEDDINGS, {"input": ["a b " * 3500] * 2000}, 413)
    assert "262144 KiB" in message
    assert message.endswith("send fewer or shorter inputs in a request")

"""Trained embedding models, against sentence-transformers and through LangChain."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tiktoken
from embedding_models import AWKWARD_TEXTS, write_modules
from huggingface_hub import snapshot_download
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import OpenAIEmbeddings
from openai import BadRequestError
from sentence_transformers import SentenceTransformer
from serving import Server

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = [
    MINILM,
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",  # a decoder, which is given the files of one
]


def download(name, folder):
    snapshot_download(name, local_dir=folder, allow_patterns=["*.json", "model.safetensors"])
    if (folder / "modules.json").exists():
        return folder
    # Under SmolLM2's own class, transformers drops the step of tokenizer.json that splits digits.
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return write_modules(folder, "lasttoken", 512)


def texts():
    """The manual's paragraphs, a text past every limit, and text that strains a tokenizer."""
    manual = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    paragraphs = [part.strip() for part in re.split(r"\n\n+", manual) if "<" not in part]
    return [*paragraphs[:60], "\n".join(paragraphs)[:6000], *AWKWARD_TEXTS]


@pytest.mark.parametrize("name", MODELS)
def test_vectors_match_sentence_transformers(weir, name, tmp_path):
    folder, inputs = download(name, tmp_path), texts()
    theirs = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": "float32"})
    want = theirs.encode(inputs, batch_size=4)
    for flags, least in ([], 0.999), (["--exact"], 0.99999):
        got = np.array(
            json.loads(weir("embed", folder, "--json", *flags, "--", *inputs).stdout)["embeddings"]
        )
        lengths = np.linalg.norm(got, axis=1), np.linalg.norm(want, axis=1)
        cosines = (got * want).sum(axis=1) / lengths[0] / lengths[1]
        print(f"\n{name} {flags}: least cosine of {len(inputs)} texts {cosines.min():.6f}")
        assert cosines.min() >= least, inputs[cosines.argmin()]
        np.testing.assert_allclose(*lengths, rtol=0.02)


def test_langchain_searches_through_the_server(weir, tmp_path, monkeypatch, request):
    """By default it sends OpenAI's token ids. tiktoken would download that vocabulary, so a small
    one stands in for it, at both ends."""
    ranks = {word: i for i, word in enumerate([*(bytes([b]) for b in range(256)), b"th", b"the"])}
    encoding = tiktoken.Encoding(
        "small", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={}
    )
    monkeypatch.setattr(tiktoken, "encoding_for_model", lambda _: encoding)
    lines = (b"%s %d\n" % (base64.b64encode(word), i) for word, i in ranks.items())
    (tmp_path / "ranks").write_bytes(b"".join(lines))
    folder = download(MINILM, tmp_path / "minilm")
    passages = ["The rent is due on the first.", "A weir is a low dam.", "Crème brûlée needs eggs."]
    want = SentenceTransformer(str(folder), device="cpu").encode(passages)

    def search(server, **options):
        client = OpenAIEmbeddings(base_url=f"{server.url}/v1", api_key="none", **options)
        request.addfinalizer(client.client._client.close)
        assert (np.array(client.embed_documents(passages)) * want).sum(axis=1).min() > 0.999
        store = InMemoryVectorStore.from_texts(passages, client)
        return store.similarity_search("What holds back a river?", k=1)[0].page_content

    with Server(weir, folder) as server:
        assert search(server, check_embedding_ctx_length=False) == passages[1]
        with pytest.raises(BadRequestError, match="check_embedding_ctx_length=False"):
            search(server)
    with Server(weir, folder, "--client-tokens", tmp_path / "ranks") as server:
        assert search(server) == passages[1]

"""The toy models, and servers of them that a test file shares."""

import pytest
from embedding_models import write_bert, write_modules
from serving import ScriptedServer, Server
from toy_models import make_k3, make_qwen, spell_k3, spell_qwen


@pytest.fixture(scope="session")
def k3_model(workshop):
    return make_k3(workshop, workshop.folder / "served-k3")


@pytest.fixture(scope="session")
def qwen_model(workshop):
    return make_qwen(workshop, workshop.folder / "served-qwen")


@pytest.fixture(scope="session")
def bert_model(workshop):
    return write_modules(write_bert(workshop.folder / "served-bert"))


@pytest.fixture(scope="module")
def real(weir, k3_model):
    """Its replies come from the random weights."""
    with Server(weir, k3_model, "--ctx", 2048, "--model-id", "toy") as server:
        yield server


@pytest.fixture(scope="module")
def k3(weir, k3_model):
    with ScriptedServer(weir, k3_model, spell_k3) as server:
        yield server


@pytest.fixture(scope="module")
def qwen(weir, qwen_model):
    with ScriptedServer(weir, qwen_model, spell_qwen) as server:
        yield server


@pytest.fixture(params=["k3", "qwen"])
def scripted(request):
    return request.getfixturevalue(request.param)

"""These tests need WEIR to name weir.exe, and LINUX_WEIR the same commit's program for Linux."""

import os
from pathlib import Path

import pytest
from program import Program
from workshop import Workshop

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def executable():
    return ROOT / os.environ["WEIR"]


@pytest.fixture(scope="session")
def linux(tmp_path_factory):
    """A workshop, like `workshop`, whose program is Linux's."""
    weir = Program(ROOT / os.environ["LINUX_WEIR"], tmp_path_factory.mktemp("linux-home"))
    return Workshop(weir, tmp_path_factory.mktemp("linux"))

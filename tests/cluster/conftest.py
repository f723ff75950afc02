"""Fixtures for the tests of clusters."""

import pytest
from ranks import Ranks


@pytest.fixture(scope="session")
def ranks(weir, tool, lacking):
    """ranks(3)("run", model) runs weir-mpi; see Ranks."""
    mpirun = tool("mpirun")
    if not weir.path.with_name("weir-mpi").is_file():
        lacking("weir-mpi")
    return lambda count, wrapper=(): Ranks(weir, mpirun, count, wrapper)

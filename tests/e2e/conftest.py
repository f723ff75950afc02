"""Fixtures for the tests of downloads."""

import pytest
from mock_hub import MockHub

# Notes how it was called, and whether its command is still running.
INHIBITOR = '#!/bin/sh\necho "$@" >"${0%/*}/awake"\ncat\nrm "${0%/*}/awake"\n'


@pytest.fixture(scope="session")
def stubs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stubs")
    for name in ("systemd-inhibit", "caffeinate"):
        (folder / name).write_text(INHIBITOR)
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def hub(stubs):
    made = MockHub(stubs)
    yield made
    made.close()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def pull(weir, hub, out):
    """pull(*flags, status=0, **variables) brings the hub's repository to `out`."""

    def call(*flags, status=0, **env):
        line = ("pull", hub.repo, out, "--no-smoke", "--no-forecast", *flags)
        return weir(*line, status=status, env=hub.environment(**env))

    return call

"""Fixtures: the program under test, test models, other programs, and others' files."""

import functools
import os
import shutil
import signal
import urllib.request
from pathlib import Path

import pytest

# The matrices are small, and BLAS threads would only fight the engine for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest.register_assert_rewrite(
    "dialects", "program", "serving", "shell", "stored_models", "workshop"
)

from archives import unpack  # noqa: E402
from program import UNDER_WINE, Program  # noqa: E402
from wine import skip_what_wine_cannot_show, write_launchers  # noqa: E402
from workshop import Workshop  # noqa: E402

ROOT = Path(__file__).resolve().parents[1]
WEIR = ROOT / os.environ.get("WEIR", "build/weir")


def do_without(what):
    """A user's machine may lack it; CI's must not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def pytest_configure():
    # A background job inherits an ignored SIGINT, and would hand that on to the tests of Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # likewise under nohup


def leave_to_the_other_pass(config, items):
    """See one_pass.txt."""
    lines = (ROOT / "tests/one_pass.txt").read_text().splitlines()
    rules = [line.split() for line in lines if line and not line.startswith("#")]
    this = "sanitized" if config.option.markexpr == "not plain" else "plain"

    def pass_of(item):
        named = (which for which, start in rules if item.nodeid.startswith(f"tests/{start}"))
        return "plain" if item.get_closest_marker("plain") else next(named, this)

    config.hook.pytest_deselected(items=[item for item in items if pass_of(item) != this])
    items[:] = [item for item in items if pass_of(item) == this]


def pytest_collection_modifyitems(config, items):
    if os.environ.get("ONE_PASS"):
        leave_to_the_other_pass(config, items)
    if UNDER_WINE:
        skip_what_wine_cannot_show(items)


@pytest.fixture(scope="session")
def weir(tmp_path_factory):
    """weir("info", model) runs the program named by $WEIR; see Program."""
    assert WEIR.is_file(), f"{WEIR} is missing: run make"
    path = write_launchers(WEIR, tmp_path_factory.mktemp("wine")) if UNDER_WINE else WEIR
    return Program(path, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def workshop(weir, tmp_path_factory):
    return Workshop(weir, tmp_path_factory.mktemp("workshop"))


@pytest.fixture(scope="session")
def conformance(tmp_path_factory):
    """conformance("kimi-k3-tiny") is that model's folder, which tests must not change."""
    parent = tmp_path_factory.mktemp("conformance")
    return functools.cache(lambda name: unpack(name, parent / name))


@pytest.fixture(scope="session")
def shared():
    """shared("published/kimi-k3") is in ../shared. Without it a test skips, or under CI fails."""

    def find(name):
        path = ROOT.parent / "shared" / name
        if not path.exists():
            do_without(path)
        return path

    return find


@pytest.fixture(scope="session")
def lacking():
    """lacking("a GPU") skips the test, or under CI fails it."""
    return do_without


@pytest.fixture(scope="session")
def tool():
    """tool("haproxy") is a program's path; further names are alternatives. Without it a test skips,
    or under CI fails. scripts/deps.sh installs it."""
    folders = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])

    def find(*names):
        found = (shutil.which(name, path=folders) for name in names)
        return next(filter(None, found), None) or do_without(names[0])

    return find


@pytest.fixture(scope="session")
def download():
    """download(repo, *files) is their folder. Without the hub a test skips, or under CI fails."""
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")

    def fetch(repo, *files):
        folder = ROOT / "build/downloads" / repo
        folder.mkdir(parents=True, exist_ok=True)
        for name in files:
            if (folder / name).exists():
                continue
            partial = folder / f"{name}.{os.getpid()}.partial"
            try:
                with (
                    urllib.request.urlopen(f"{hub}/{repo}/resolve/main/{name}", timeout=60) as got,
                    partial.open("wb") as out,
                ):
                    shutil.copyfileobj(got, out)
                    if got.length:
                        raise OSError("the reply was cut short")
            except OSError as error:
                do_without(f"{repo}/{name}, which cannot be downloaded ({error}),")
            partial.rename(folder / name)
        return folder

    return fetch

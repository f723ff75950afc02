"""Runs make and other tools around the program."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CC = shlex.split(os.environ.get("CC", "cc"))
SHARED_LIBRARY = "libweir.dylib" if sys.platform == "darwin" else "libweir.so"


def run(*words, env=None, **options):
    """A make run from here must not join the one that runs the tests, or take its BUILD."""
    outer = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    outer.pop("BUILD", None)
    return subprocess.run(
        words, capture_output=True, text=True, env=outer | (env or {}), timeout=600, **options
    )


def output(*words, **options):
    """The standard output of a command that must succeed."""
    done = run(*words, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(weir, *words):
    """A make in the source tree that takes the build as it is, whichever compiler made it."""
    build = weir.path.parent.relative_to(ROOT) if ROOT in weir.path.parents else weir.path.parent
    return output("make", "-s", "-o", "all", f"BUILD={build}", *words, cwd=ROOT)

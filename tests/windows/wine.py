"""Lets the suite run weir.exe: WEIR names it, and with_wine.sh has started Wine."""

import os
import re
import shlex
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

# Wine keeps HOME and LOCALAPPDATA for itself, and a test has a home of its own.
# It finds its server through TMPDIR. SIGINT arrives as Ctrl-C.
LAUNCHER = """#!/bin/sh
export TMPDIR={temporary} WINEPATH={libraries}"${{WINEPATH:+;$WINEPATH}}"
if [ -n "$HOME" ]; then
    export WINEHOME="$HOME" XDG_CACHE_HOME="${{XDG_CACHE_HOME:-$HOME/.cache}}"
    export XDG_DATA_HOME="${{XDG_DATA_HOME:-$HOME/.local/share}}"
fi
exec {wine} {program} "$@"
"""


def write_launchers(program, folder):
    """Scripts in the places of the build's programs. Returns weir's."""
    for name in ("weir", "tests/server/scripted", "tests/vision/probe"):
        script = folder / name
        script.parent.mkdir(parents=True, exist_ok=True)
        paths = {"temporary": os.environ.get("TMPDIR", "/tmp")}
        paths |= {"libraries": program.parent, "program": program.parent / f"{name}.exe"}
        words = {key: shlex.quote(str(path)) for key, path in paths.items()}
        script.write_text(LAUNCHER.format(wine=shutil.which("wine"), **words))
        script.chmod(0o755)
    return folder / "weir"


def skip_what_wine_cannot_show(items):
    text = Path(__file__).with_name("skipped.txt").read_text()
    for reason, lines in re.findall(r"^# (.*)\n((?:\w.*\n)+)", text, re.MULTILINE):
        for pattern in lines.replace("[", "[[]").splitlines():
            for item in items:
                name = item.nodeid.removeprefix("tests/")
                if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}[[]*"):
                    item.add_marker(pytest.mark.skip(reason))

"""The scripts and make rules around the program."""

import shutil
import sys

import pytest
from shell import ROOT, run

pytestmark = pytest.mark.plain


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("path", "line", "allowed"),
    [
        ("src/ops/a.c", '#include "base/json.h"', True),
        ("src/ops/a.c", '#include "ops/a.h"', True),
        ("src/base/a.h", '#include "ops/a.h"', False),
        ("src/ops/a.c", '#  include "stream/cache.h"', False),
        ("src/base/a.c", '#include "base/../ops/a.h"', False),
        ("src/other/a.c", '#include "base/json.h"', False),
        ("apps/cli/a.c", '#include "weir.h"', True),
        ("apps/cli/a.c", '#include "base/json.h"', False),
        ("apps/cli/a.c", "#include <base/json.h>", False),
    ],
)
def test_the_include_check(tmp_path, path, line, allowed):
    for name, text in (("src/base/json.h", ""), (path, line)):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = run(sys.executable, ROOT / "scripts/check_includes.py", tmp_path)
    assert (done.returncode, done.stderr.startswith(f"{path}:1:")) == (
        int(not allowed),
        not allowed,
    )


@pytest.mark.parametrize("manager", ["apt-get", "dnf", "pacman", "brew"])
@pytest.mark.parametrize(("user", "answer"), [(0, ""), (1000, "y\n"), (1000, "")])
def test_deps_installs_as_root_and_otherwise_asks(tmp_path, manager, user, answer):
    """The PATH holds only stand-ins, whose compiler finds Jansson once it has been installed."""
    for tool in ("sh", "mktemp", "rm", "tr", "sort", "paste", "grep"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    log = tmp_path / "log"
    write_script(tmp_path / "id", f"echo {user}")
    write_script(tmp_path / "sudo", '"$@"')
    write_script(tmp_path / "pkg-config", "")
    write_script(tmp_path / "cc", f'! grep -q jansson "$1" || grep -q jansson "{log}"')
    write_script(tmp_path / manager, f'echo "$@" >>"{log}"')
    done = run(
        ROOT / "scripts/deps.sh", "demo", input=answer, env={"PATH": str(tmp_path), "CC": "cc"}
    )
    agreed = user == 0 or answer == "y\n"
    assert (done.returncode, log.exists()) == (int(not agreed), agreed)
    assert manager in done.stderr
    assert "jansson" in done.stderr
    assert "curl" not in done.stderr
    assert ("[y/N]" in done.stderr) == (user != 0)


def test_the_demo_passes_its_prompt_untouched(tmp_path):
    prompt = """-n it's "$HOME" $(error no) `false`; 100% \\n # & é"""
    write_script(tmp_path / "weir", 'for word; do :; done; printf "<%s>" "$word"')
    stand_ins = [f"BUILD={tmp_path}", f"DEMO_MODEL={tmp_path}/m", "INSTALL_DEPS=:", "MAKE=:"]
    done = run("make", "demo", f"PROMPT={prompt}", *stand_ins, cwd=ROOT)
    assert done.stdout.endswith(f"<{prompt}>"), done.stderr

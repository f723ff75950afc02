"""The scripts and make rules around the program."""

import shutil
import sys
from itertools import pairwise

import pytest
from shell import ROOT, run

pytestmark = pytest.mark.plain


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def check_includes(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return run(sys.executable, ROOT / "scripts/check_includes.py", root, "cc")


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
        ("apps/cli/chat/a.c", '#include "hub/job.h"', True),
        ("apps/hub/a.c", '#include "job.h"', True),
        ("apps/server/a.c", '#include "hub/job.h"', False),
        ("apps/common/a.c", "#include <hub/job.h>", False),
        ("apps/hub/a.c", '#include "cli/args.h"', False),
        ("apps/hub/a.c", '#include "args.h"', False),
        ("apps/other/a.c", '#include "hub/job.h"', False),
        ("examples/a.c", '#include "hub/job.h"', False),
        ("src/ops/a.c", "#ifdef _WIN32", False),
        ("apps/cli/a.c", "#elif !defined(__MINGW32__)", False),
        ("apps/common/a.c", "#include <windows.h>", False),
        ("src/ops/a.c", '#include "os/windows/win32.h"', False),
        ("src/os/windows/a.c", "#include <windows.h>", True),
        ("apps/common/windows/a.c", '#include "os/windows/win32.h"', True),
        ("apps/common/windows/a.c", '#include "base/json.h"', False),
    ],
)
def test_the_include_check(tmp_path, path, line, allowed):
    headers = dict.fromkeys(["src/base/json.h", "apps/hub/job.h", "apps/cli/args.h"], "")
    done = check_includes(tmp_path, headers | {path: line})
    assert (done.returncode, done.stderr.startswith(f"{path}:1:")) == (
        int(not allowed),
        not allowed,
    )


@pytest.mark.parametrize(
    "folders",
    [
        ["src/chat", "src/chat/formats"],
        ["src/source/a", "src/source/b", "src/source/c/d"],
        ["apps/cli", "apps/cli/chat"],
    ],
)
def test_the_include_check_finds_circles(tmp_path, folders):
    files = {f"{folder}/a.h": "" for folder in folders}
    for user, used in pairwise(folders):
        files[f"{user}/a.c"] = f'#include "{used.split("/", 1)[1]}/a.h"'
    assert check_includes(tmp_path, files).returncode == 0
    back = {f"{folders[-1]}/a.c": f'#include "{folders[0].split("/", 1)[1]}/a.h"'}
    done = check_includes(tmp_path, back)
    assert done.returncode == 1
    blamed = {line.split(":")[0] for line in done.stderr.splitlines() if "circle" in line}
    assert blamed == {f"{folder}/a.c" for folder in folders}


@pytest.mark.parametrize(("one", "other"), [("src/ops", "src/chat/x"), ("apps/hub", "apps/server")])
@pytest.mark.parametrize("name", ["turn", "role"])
def test_the_include_check_finds_a_name_with_two_meanings(tmp_path, one, other, name):
    header = "#ifndef {0}_H\n#define {0}_H\ntypedef struct {{ int n; }} {1};\n#endif\n".format
    files = {f"{one}/a.h": header("A", "turn"), f"{other}/b.h": header("B", name)}
    done = check_includes(tmp_path, files)
    assert (done.returncode, "turn" in done.stderr) == (int(name == "turn"), name == "turn")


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

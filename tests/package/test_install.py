"""`make install`, `uninstall`, `dist-source` and `deb`, and what they put in place."""

import re
import shlex
import shutil
import tarfile

import pytest
from program import Program
from reciter import make_reciter
from shell import CC, ROOT, SHARED_LIBRARY, make, output
from small_tokenizer import END
from terminal import Terminal

pytestmark = pytest.mark.plain


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(weir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "my tools"
    make(weir, "install", f"PREFIX={folder}")
    return folder


def test_destdir_is_only_a_place_and_uninstall_leaves_others_files(weir, tmp_path):
    where = (f"DESTDIR={tmp_path}", "PREFIX=/opt/weir")
    make(weir, "install", *where)
    root = tmp_path / "opt/weir"
    assert files_in(root) >= {
        "bin/weir",
        "include/weir.h",
        "lib/libweir.a",
        f"lib/{SHARED_LIBRARY}",
        "lib/pkgconfig/weir.pc",
        "share/man/man1/weir.1",
        "share/bash-completion/completions/weir",
        "share/zsh/site-functions/_weir",
        "share/doc/weir/examples/weir.service",
    }
    assert not any(bytes(tmp_path) in (root / name).read_bytes() for name in files_in(root))
    (root / "bin/other").touch()
    make(weir, "uninstall", *where)
    assert files_in(tmp_path) == {"opt/weir/bin/other"}


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_an_example_builds_with_pkg_config_alone(prefix, workshop, tmp_path, linking):
    env = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    asked = ["--cflags", "--libs", *["--static"] * (linking == "static")]
    flags = shlex.split(output("pkg-config", *asked, "weir", env=env))
    if linking == "static":
        flags[flags.index("-lweir")] = prefix / "lib/libweir.a"
    output(*CC, prefix / "share/doc/weir/examples/generate.c", *flags, cwd=tmp_path)
    model = make_reciter(workshop, tmp_path, [*b"A weir", END])
    assert output(tmp_path / "a.out", model, "What is it?") == "A weir\n"


def test_the_man_page_has_every_command_and_flag(weir, prefix, tool):
    page = prefix / "share/man/man1/weir.1"
    assert output(tool("mandoc"), "-Tlint", "-Werror", page) == ""
    shown = re.sub(".\b", "", output(tool("mandoc"), "-Tascii", "-Owidth=500", page))
    shown = " ".join(shown.split())
    commands = re.findall(r"^  ([a-z]+) ", weir("--help").stdout.decode(), re.MULTILINE)
    assert "run" in commands
    for command in commands:
        words = weir("help", command).stdout.decode().replace("Usage:", "").split()
        assert " ".join([command, *words]) in shown


def test_the_service_names_the_installed_program_and_its_flags(weir, prefix):
    unit = (prefix / "share/doc/weir/examples/weir.service").read_text()
    program, *words = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
    assert program == str(prefix / "bin/weir")
    weir(*words, "--help")


COMPLETIONS = {
    "weir detok": "weir detokenize",
    "weir help veri": "weir help verify",
    "weir run --no-loo": "weir run --no-lookahead",
    "weir convert a b --trunk e": "weir convert a b --trunk exact",
    "weir run m --think=h": "weir run m --think=high",
    "weir run m --file rep": "weir run m --file report.txt",
    "weir run m --threads rep": "weir run m --threads rep",
    "weir run sma": "weir run small.weir",
    "weir pull kimi-l": "weir pull kimi-linear",
}
SHELLS = {
    "bash": ("--norc", 'set -o emacs; . "$SHARE/bash-completion/completions/weir"'),
    "zsh": (
        "-f",
        'fpath=("$SHARE/zsh/site-functions" $fpath); autoload compinit; compinit -u -D; bindkey -e',
    ),
}


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes(prefix, tool, tmp_path, name):
    flag, setup = SHELLS[name]
    (tmp_path / "report.txt").touch()
    (tmp_path / "small.weir").mkdir()
    launcher = tmp_path / "shell"
    launcher.write_text(f'#!/bin/sh\ncd; PATH="$BIN:$PATH" exec {tool(name)} {flag} -i\n')
    launcher.chmod(0o755)
    env = {"SHARE": str(prefix / "share"), "BIN": str(prefix / "bin")}
    with Terminal(Program(launcher, tmp_path), env=env) as terminal:
        terminal.press(f"{setup}; PS1=$((6 * 7))'> '\r")
        terminal.expect(b"42> ")
        for typed, want in COMPLETIONS.items():
            terminal.press(f"{typed}\t\x01echo $((6 * 7)): \r")  # Ctrl-A goes to the line's start
            terminal.expect(b"42: ")
            assert terminal.expect(b"\r").rstrip("/") == want
            terminal.expect(b"42> ")


def test_dist_holds_the_sources_and_nothing_built(weir, tmp_path):
    """From a folder without git, as when a tarball is packed again."""
    top = f"weir-{weir.json('version')['version']}"
    tree = tmp_path / "tree"
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    sources = {f"{top}/{name}" for name in files_in(tree)}
    (tree / "build").mkdir()
    (tree / "build/weir").touch()
    assert output("make", "-s", "dist-source", cwd=tree) == f"build/dist/{top}.tar.gz\n"
    with tarfile.open(tree / f"build/dist/{top}.tar.gz") as archive:
        assert {member.name for member in archive if not member.isdir()} == sources


def test_the_deb_holds_a_program_that_runs(weir, tool, tmp_path):
    if not shutil.which("apt-get"):
        pytest.skip("this is not Debian")
    tool("dpkg-shlibdeps")
    package = ROOT / make(weir, "deb", "INSTALL_DEPS=:", "MAKE=make -o all").split()[-1]
    assert "libc6" in output("dpkg-deb", "--field", package, "Depends")
    output("dpkg-deb", "-x", package, tmp_path)
    assert output(tmp_path / "usr/bin/weir", "version") == weir("version").stdout.decode()
    assert "rpath" not in next(tmp_path.glob("usr/lib/*/pkgconfig/weir.pc")).read_text()

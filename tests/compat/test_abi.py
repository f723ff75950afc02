"""The promise to programs: the header and the libraries against abi.txt."""

import re
import sys

import pytest
from shell import CC, ROOT, output, run

pytestmark = pytest.mark.plain
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF files")

HEADER = ROOT / "include/weir.h"
LISTING = ROOT / "tests/compat/abi.txt"
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic-errors", "-fsyntax-only")


def update(folder, header):
    """What `make abi` would do with that header."""
    (folder / "weir.h").write_text(header)
    (folder / "abi.txt").write_text(LISTING.read_text())
    return run(sys.executable, ROOT / "scripts/abi.py", folder / "weir.h", folder / "abi.txt")


def test_the_list_matches_the_header(tmp_path):
    assert update(tmp_path, HEADER.read_text()).stderr == ""
    assert (tmp_path / "abi.txt").read_text() == LISTING.read_text(), "run `make abi`"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("} weir_options;", "uint64_t more; } weir_options;", ""),
        ("void *memory);", "void *block);", ""),
        ("} weir_options;", "uint32_t more; } weir_options;", "weir_options has padding"),
        ("uint64_t cache_bytes;", "uint64_t more, cache_bytes;", "cache_bytes was 16"),
        ("} weir_log;", "void *more; } weir_log;", "struct weir_log was 16"),
        ("WEIR_E_IO = 3", "WEIR_E_IO = 33", "WEIR_E_IO was 3"),
        ("weir_free(void *memory)", "weir_free(void *memory, int how)", "weir_free was"),
        ("*weir_version(", "*weir_release(", "weir_version is gone"),
    ],
)
def test_the_list_takes_only_harmless_changes(tmp_path, old, new, complaint):
    assert old in HEADER.read_text()
    done = update(tmp_path, HEADER.read_text().replace(old, new, 1))
    assert done.returncode == bool(complaint), done.stderr
    assert complaint in done.stderr


def test_the_header_is_c11():
    output(*CC, "-std=c11", *STRICT, "-xc", HEADER)


def test_the_header_is_cpp17_and_links(weir, tool, tmp_path):
    output(tool("c++"), "-std=c++17", *STRICT, "-xc++", HEADER)
    (tmp_path / "a.cpp").write_text('#include "weir.h"\nint main() { return !*weir_version(); }')
    library = weir.path.parent / "libweir.a"
    output(tool("c++"), f"-I{HEADER.parent}", "a.cpp", library, "-pthread", cwd=tmp_path)
    output(tmp_path / "a.out")


def symbols(*words):
    return [line.split()[:2] for line in output("nm", "-P", *words).splitlines() if " " in line]


@linux_only
def test_the_shared_library_exports_the_headers_functions_and_no_more(weir):
    exported = {
        name for name, _ in symbols("-D", "--defined-only", weir.path.parent / "libweir.so")
    }
    assert exported == set(re.findall(r"^function (\w+)", LISTING.read_text(), re.MULTILINE))


@linux_only
def test_the_shared_library_has_a_soname_and_needs_only_the_c_library(weir):
    dynamic = output("readelf", "-d", weir.path.parent / "libweir.so")
    assert re.findall(r"\(SONAME\).*\[(.*)\]", dynamic) == ["libweir.so.0"]
    needed = set(re.findall(r"\(NEEDED\).*\[(.*?)\.so", dynamic))
    # The loader is part of the C library, and on Arm holds the stack protector's guard.
    assert {"libc"} <= needed <= {"libc", "libm", "libpthread", "ld-linux-aarch64"}


@linux_only
def test_the_static_library_keeps_to_its_prefix_and_its_manners(weir):
    library = weir.path.parent / "libweir.a"
    defined = [name for name, _ in symbols("-g", "--defined-only", library)]
    assert "weir_model_open" in defined
    assert [name for name in defined if not name.startswith("weir_")] == []
    used = {name for name, _ in symbols("-u", library)}
    assert not used & {"stdout", "stderr", "printf", "puts", "perror", "exit", "getenv"}
    variables = re.findall(r" O \.t?(?:data|bss)\s+\w+ +(.*)", output("objdump", "-t", library))
    assert variables == []


@linux_only
def test_the_library_calls_nothing_that_c_libraries_round_differently(weir):
    """src/base/elementary.h has replacements. Compilers also make such calls out of other code."""
    inexact = r"a?(sin|cos|tan)h?(pi)?|sincos|atan2|exp(2|10)?(m1)?|log(2|10)?(1p|p1)?|pow[inr]?"
    inexact += r"|cbrt|hypot|erfc?|[lt]?gamma|[jy][01n]"
    call = re.compile(rf"(__|_ZGV\w+_)?c?({inexact})(f|l|f\d+x?)?(_r|_finite)?")
    assert all(map(call.fullmatch, ["expf", "sincosf", "log1p", "__pow_finite", "_ZGVbN4v_expf"]))
    used = {name for name, _ in symbols("-u", weir.path.parent / "libweir.a")}
    assert "malloc" in used
    assert [name for name in used if call.fullmatch(name)] == []

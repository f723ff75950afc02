"""Checks the includes of src/, apps/ and examples/.

They point down the lists of layers, no folders include each other in a circle (subfolders count as
folders of their own), and programs see the library through weir.h alone. The library's headers
compile together, and so do the programs', so that each name has one meaning.

What is particular to Windows stays in the folders named for it.

Usage: check_includes.py [ROOT [COMPILER FLAGS...]]
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

# From the top. A folder may include its own headers, and those of any row below its own.
LAYERS = [
    ["conversation", "embed"],
    ["api"],
    ["generate"],
    ["prefix", "draft"],
    ["engine", "convert"],
    ["plan", "calibration"],
    ["pass"],
    ["families", "gpu"],
    ["blocks", "vision", "budget"],
    ["cluster"],
    ["ops", "stream", "chat"],
    ["source", "constraint", "jinja"],
    ["kernels", "text"],
    ["os", "quant"],
    ["base"],
]
PROGRAM_LAYERS = [["mpi"], ["cli"], ["hub", "server"], ["documents", "images"], ["common"]]
DEPTH = {
    (top, name): depth
    for top, layers in (("src", LAYERS), ("apps", PROGRAM_LAYERS))
    for depth, row in enumerate(layers)
    for name in row
}
WINDOWS_FOLDERS = (Path("src/os/windows"), Path("apps/common/windows"))
# The programs' layer for Windows is made from the same calls as the library's.
SHARED_WITH_PROGRAMS = ("os/windows/win32.h", "os/path.h")
OF_WINDOWS = re.compile(
    r"\s*#.*(\b_*(WIN(32|64|NT)|MINGW(32|64)|MSC_VER|CYGWIN)|[</](windows|winsock2|ws2tcpip|win32)[./])"
)
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def includes(root: Path, path: Path) -> Iterator[tuple[int, str]]:
    """The line and name of each include, leaving out the public header and the system's."""
    for number, line in enumerate((root / path).read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        if not match or match[2] == "weir.h":
            continue
        if path.parent == WINDOWS_FOLDERS[1] and match[2] in SHARED_WITH_PROGRAMS:
            continue
        if match[1] == '"' or any((root / top / match[2]).exists() for top in ("src", "apps")):
            yield number, match[2]


def locate(root: Path, path: Path, header: str) -> Path | None:
    """The header that `path` means, if it may name it so."""
    top, layer = path.parts[:2]
    if ".." in header or header.startswith("/"):
        return None
    if top == "src":
        return Path(top, header) if "/" in header else None
    homes = [path.parent, Path(top, layer), Path(top)] if top == "apps" else [path.parent]
    return next((home / header for home in homes if (root / home / header).is_file()), None)


def layer_fault(path: Path, header: str, target: Path | None) -> str | None:
    top, layer = path.parts[:2]
    if not target and top == "src":
        return f'write "{header}" as "LAYER/name.h"'
    if not target:
        return f'a program may include weir.h and its own headers, not "{header}"'
    if top == "examples":
        return None
    for name in (layer, target.parts[1]):
        if (top, name) not in DEPTH:
            return f"{top}/{name} is not in the list of layers"
    if target.parts[1] != layer and DEPTH[top, target.parts[1]] <= DEPTH[top, layer]:
        return f'"{header}" is not in a layer below {layer}'
    return None


def faults(root: Path) -> Iterator[str]:
    uses: dict[Path, dict[Path, str]] = defaultdict(dict)  # folder: {folder: the first include}
    for top in ("src", "apps", "examples"):
        for path in sorted(each.relative_to(root) for each in (root / top).rglob("*.[ch]")):
            for number, header in includes(root, path):
                target = locate(root, path, header)
                if fault := layer_fault(path, header, target):
                    yield f"{path}:{number}: {fault}"
                elif target and target.parent != path.parent:
                    uses[path.parent].setdefault(target.parent, f'{path}:{number}: "{header}"')
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as circle:
        for used, user in pairwise(circle.args[1]):
            yield f"{uses[user][used]} is part of a circle of folders: {user} includes {used}"


def strays(root: Path) -> Iterator[str]:
    for top in ("include", "src", "apps", "vulkan", "examples"):
        for path in sorted(each.relative_to(root) for each in (root / top).rglob("*.[ch]")):
            lines = (root / path).read_text(encoding="utf-8").splitlines()
            for number, line in enumerate(lines, 1):
                if path.parent not in WINDOWS_FOLDERS and OF_WINDOWS.match(line):
                    yield f"{path}:{number}: this belongs in src/os/windows or apps/common/windows"


def is_shared(header: Path) -> bool:
    """Not a body that is compiled once for each instruction set, nor one set's or system's own."""
    has_guard = re.search(r"^#ifndef \w+_H$", header.read_text(encoding="utf-8"), re.MULTILINE)
    if "windows" in header.parts[-2:]:
        return False
    return bool(has_guard) and not re.search(r"^vector$|_(128|256|512)$", header.stem)


def clashes(root: Path, compiler: list[str]) -> Iterator[str]:
    for top in ("src", "apps"):
        headers = sorted(filter(is_shared, (root / top).rglob("*.h")))
        done = subprocess.run(
            [*compiler, f"-I{top}", "-Werror", "-fsyntax-only", "-xc", "-"],
            input="".join(f'#include "{header.relative_to(root)}"\n' for header in headers),
            cwd=root,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            yield f"the headers of {top}/ cannot be included together:\n{done.stderr}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    found = [*faults(root), *strays(root), *(clashes(root, sys.argv[2:]) if sys.argv[2:] else [])]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

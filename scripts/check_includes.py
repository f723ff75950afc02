"""Checks that includes point down the list of layers, and that programs use only weir.h."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top. A folder may include its own headers, and those of any row below its own.
LAYERS = [
    ["api"],
    ["generate"],
    ["prefix"],
    ["engine", "convert"],
    ["plan"],
    ["pass"],
    ["families"],
    ["blocks", "vision", "budget"],
    ["ops", "stream", "chat"],
    ["source"],
    ["kernels", "text", "constraint"],
    ["os", "quant"],
    ["base"],
]
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in row}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def includes(root: Path, path: Path) -> Iterator[tuple[int, str]]:
    """The line and name of each include, leaving out the public header and the system's."""
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        if (
            match
            and match[2] != "weir.h"
            and (match[1] == '"' or (root / "src" / match[2]).exists())
        ):
            yield number, match[2]


def library_fault(layer: str, header: str) -> str | None:
    target = header.split("/")[0]
    if layer not in DEPTH:
        return f"src/{layer} is not in the list of layers"
    if target not in DEPTH or ".." in header:
        return f'write "{header}" as "LAYER/name.h"'
    if target != layer and DEPTH[target] <= DEPTH[layer]:
        return f'"{header}" is not in a layer below {layer}'
    return None


def program_fault(folder: Path, header: str) -> str | None:
    is_shared = header.startswith("images/") or header == "server/server.h"
    home = folder.parent if is_shared else folder
    if ".." in header or not (home / header).is_file():
        return f'a program may include weir.h and its own headers, not "{header}"'
    return None


def faults(root: Path) -> Iterator[str]:
    for top in ("src", "apps", "examples"):
        for path in sorted((root / top).rglob("*.[ch]")):
            name = path.relative_to(root)
            folder = root / top / name.parts[1] if top == "apps" else path.parent
            for number, header in includes(root, path):
                if top == "src":
                    fault = library_fault(name.parts[1], header)
                else:
                    fault = program_fault(folder, header)
                if fault:
                    yield f"{name}:{number}: {fault}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    found = list(faults(root))
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

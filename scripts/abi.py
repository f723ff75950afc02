"""Lists what compiled programs depend on in the public header, and keeps that list.

A line is KIND NAME FACTS: a function's type, a struct's size, a field's offset, size and type, or a
constant's value. They are the same on every 64-bit target.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

STANDARD_TYPES = ["size_t", *(f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64))]
LENT_STRUCTS = {"weir_event"}  # only the library makes these, so they grow without a `size`


def parse(source: str) -> Any:
    """The header's own declarations. Its directives do nothing but hide `extern "C"` from C."""
    source = re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", " ", source, flags=re.DOTALL)
    source = re.sub(r"^\s*#.*|\bWEIR_API\b", "", source, flags=re.MULTILINE)
    prelude = "".join(f"typedef int {name};" for name in STANDARD_TYPES)
    return CParser().parse(prelude + source).ext[len(STANDARD_TYPES) :]


def type_of(declaration: Any) -> str:
    """Without the names of parameters, which may change."""

    def forget_names(node: Any) -> None:
        if isinstance(node, c_ast.TypeDecl):
            node.declname = None
        for child in node:
            forget_names(child)

    forget_names(declaration)
    return re.sub(r" +([,)])", r"\1", CGenerator().visit(declaration).strip())


def printers(source: str) -> Iterator[tuple[str, ...]]:
    """Each line as a format for printf, and the C expressions that fill it."""
    for name in re.findall(r"^#define (WEIR_\w+) +[-(\d]", source, re.MULTILINE):
        yield f"constant {name} %lld", name
    for node in parse(source):
        inner = getattr(node.type, "type", None)
        if isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl):
            yield (f"function {node.name} {type_of(node)}",)
        elif isinstance(enum := node.type if node.name is None else inner, c_ast.Enum):
            for value in enum.values.enumerators:
                yield f"constant {value.name} %lld", value.name
        elif not isinstance(inner, c_ast.Struct):
            yield (f"type {node.name} {type_of(node)}",)
        elif inner.decls:
            yield f"struct {node.name} %lld", f"sizeof({node.name})"
            for field in inner.decls:
                yield (
                    f"field {node.name}.{field.name} %lld %lld {type_of(field)}",
                    f"offsetof({node.name}, {field.name})",
                    f"sizeof((({node.name} *)0)->{field.name})",
                )


def describe(header: Path) -> str:
    calls = "".join(
        f'printf("{line}\\n"{"".join(f", (long long)({each})" for each in values)});\n'
        for line, *values in printers(header.read_text(encoding="utf-8"))
    )
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "describe"
        compiler = [*shlex.split(os.environ.get("CC", "cc")), "-include", str(header)]
        source = f"#include <stdio.h>\nint main(void) {{\n{calls}}}\n"
        subprocess.run([*compiler, "-xc", "-", "-o", program], input=source, text=True, check=True)
        return subprocess.check_output([program], text=True)


def entries(listing: str) -> dict[tuple[str, str], str]:
    rows = (line.split(" ", 2) for line in listing.splitlines())
    return {(kind, name): facts for kind, name, facts in rows}


def can_grow(listed: dict[tuple[str, str], str], struct: str) -> bool:
    return listed.get(("field", f"{struct}.size"), "").startswith("0 ") or struct in LENT_STRUCTS


def breaks(old_listing: str, new_listing: str) -> Iterator[str]:
    """What would break a program that was written or compiled for the old header."""
    old, new = entries(old_listing), entries(new_listing)
    for (kind, name), before in old.items():
        after = new.get((kind, name))
        if after == before or (after is None and ".reserved" in name):
            continue
        if after is None:
            yield f"{kind} {name} is gone"
        elif not (kind == "struct" and can_grow(old, name) and int(after) > int(before)):
            yield f"{kind} {name} was {before} and is now {after}"


def padded_structs(listing: str) -> Iterator[str]:
    """Padding need not be zero, so a later field that took its place would read rubbish."""
    listed = entries(listing)
    for (kind, struct), size in listed.items():
        if kind == "struct" and can_grow(listed, struct):
            fields = [facts for (_, name), facts in listed.items() if name.startswith(f"{struct}.")]
            if sum(int(facts.split()[1]) for facts in fields) != int(size):
                yield f"struct {struct} has padding; fill it with a field named reserved"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("header", type=Path)
    parser.add_argument("listing", type=Path)
    parser.add_argument("--anew", action="store_true", help="forget the old list: a new soname")
    args = parser.parse_args()
    new = describe(args.header)
    faults = [*breaks("" if args.anew else args.listing.read_text(), new), *padded_structs(new)]
    for fault in faults:
        print(f"{args.header}: {fault}", file=sys.stderr)
    if not faults:
        args.listing.write_text(new)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

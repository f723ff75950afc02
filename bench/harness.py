"""What the benchmarks share: running programs, describing the run, and writing Markdown."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

Command = Sequence[str | int | Path]


class BenchError(Exception):
    """A failure that the person running the benchmark can act on."""


def note(message: str) -> None:
    """Report progress on standard error, so that standard output is the report alone."""
    print(message, file=sys.stderr, flush=True)


def run(command: Command, env: Mapping[str, str] | None = None) -> str:
    """Return a program's standard output, or fail with the end of what it said."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env={**os.environ, **(env or {})}, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        said = "\n".join((done.stderr or done.stdout).strip().splitlines()[-8:])
        raise BenchError(f"{shlex.join(words)[:400]}\nended with status {done.returncode}:\n{said}")
    return done.stdout


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}; bench/README.md lists the packages that each benchmark needs")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def completed(path: Path) -> Iterator[Path]:
    """Lend a temporary name that becomes `path` on success, so that a cached file is whole."""
    partial = path.with_name(f"partial-{path.name}")
    remove(partial)
    try:
        yield partial
        partial.rename(path)
    finally:
        remove(partial)


def files_of(model: Path) -> list[Path]:
    """The files of a model, whether it is one file or a folder."""
    return sorted(p for p in model.rglob("*") if p.is_file()) if model.is_dir() else [model]


def size_of(model: Path) -> int:
    return sum(path.stat().st_size for path in files_of(model))


def cpu_name() -> str:
    if sys.platform == "darwin":
        return run(["sysctl", "-n", "machdep.cpu.brand_string"]).strip()
    pairs = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    info = {key.strip(): value.strip() for key, _, value in pairs}
    if "cpu family" not in info:
        return info.get("model name", platform.machine())
    # A virtual machine often hides the product's name but not its generation.
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"


def commit() -> str:
    try:
        return run(["git", "-C", ROOT, "describe", "--always", "--dirty"]).strip()
    except (BenchError, OSError):
        return "unknown"


def describe_run(threads: int) -> str:
    return f"{cpu_name()}, {threads} threads, {platform.system()}, commit {commit()}."


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)

"""Runs a program under a memory limit that counts the page cache too, using a Linux cgroup."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import BenchError, Command, files_of

CGROUPS = Path("/sys/fs/cgroup")


class NoCapError(BenchError):
    """This system, or this user, cannot limit memory."""


def own_group() -> tuple[Path, str, str]:
    """This process's memory cgroup, and the names of a group's limit and swap settings."""
    entries = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {name: path.lstrip("/") for _, names, path in entries for name in names.split(",")}
    if "memory" in paths:
        return CGROUPS / "memory" / paths["memory"], "memory.limit_in_bytes", "memory.swappiness"
    return CGROUPS / paths[""], "memory.max", "memory.swap.max"


@contextmanager
def memory_cap(limit_bytes: int) -> Iterator[Command]:
    """Lend the words that put a command under the limit.

    The group is a new child of our own, so it can only tighten what we were given, and no
    existing group's settings change.
    """
    with ExitStack() as cleanup:
        try:
            parent, limit, swap = own_group()
            group = parent / f"weir-bench-{os.getpid()}"
            group.mkdir()
            cleanup.callback(group.rmdir)
            (group / limit).write_text(str(limit_bytes))
            if (group / swap).exists():
                (group / swap).write_text("0")
        except (OSError, KeyError) as error:
            raise NoCapError(f"no child memory cgroup can be made here ({error})") from error
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]


def drop_page_cache(model: Path) -> None:
    """Pages that another group already cached would be free of the limit."""
    for path in files_of(model):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

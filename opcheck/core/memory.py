"""The memory that this process may really take. A container has less than its host."""

from __future__ import annotations

import contextlib
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
#: Limit, usage, statistics, and the statistic that counts droppable cache: cgroup version 2, then 1.
_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_inactive_file",
    ),
)
#: From this many bytes of tensors on, to run out of memory is the machine's limit and not a kernel's fault.
BIG = 1 << 30


def free_memory() -> int:
    """Bytes that can still be taken."""
    free = psutil.virtual_memory().available
    for limit, usage, statistics, cache in _FILES:
        with contextlib.suppress(OSError, ValueError):
            left = int((CGROUP / limit).read_text()) - int((CGROUP / usage).read_text())
            free = min(free, left + _table(CGROUP / statistics).get(cache, 0))
    return free


def too_large(needed: int, free: int | None = None, place: str = "this machine") -> str:
    """Why a case is skipped. Without `free`, it was tried and the memory ran out."""
    if free is None:
        return f"{place} ran out of memory: the case needs more than {_gib(needed)}"
    return f"the case needs {_gib(needed)} of memory, and {place} has {_gib(max(free, 0))} free"


def _gib(size: int) -> str:
    return f"{size / (1 << 30):.3g} GiB"


def _table(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1}

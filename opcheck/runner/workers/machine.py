"""The cores, memory and files that this process may really use. A container has less than its host."""

from __future__ import annotations

import contextlib
import math
import os
import resource
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")
#: Limit, usage, statistics, and the statistic that counts droppable cache: cgroup version 2, then 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_inactive_file",
    ),
)
_CPU_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
_UNKNOWN = (OSError, ValueError, KeyError)


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _CPU_FILES:
        with contextlib.suppress(*_UNKNOWN):
            quota, period = (int(word) for name in names for word in (_CGROUP / name).read_text().split())
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count


def free_memory() -> int:
    """Bytes that can still be taken."""
    free = psutil.virtual_memory().available
    for limit, usage, statistics, cache in _MEMORY_FILES:
        with contextlib.suppress(*_UNKNOWN):
            left = int((_CGROUP / limit).read_text()) - int((_CGROUP / usage).read_text())
            free = min(free, left + _table(_CGROUP / statistics).get(cache, 0))
    return free


def resident_memory(pid: int) -> int:
    """Bytes that a process holds; 0 if it is gone."""
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


def allow_many_files() -> None:
    """Each process takes six descriptors to watch, so many workers pass the usual limit of 1,024."""
    with contextlib.suppress(OSError, ValueError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _table(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1}

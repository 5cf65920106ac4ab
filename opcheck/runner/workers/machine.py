"""How many cores and how much memory this process may really use. A container has less than its host."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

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
    try:
        free = _table(Path("/proc/meminfo"))["MemAvailable:"] * 1024
    except _UNKNOWN:
        free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    for limit, usage, statistics, cache in _MEMORY_FILES:
        with contextlib.suppress(*_UNKNOWN):
            left = int((_CGROUP / limit).read_text()) - int((_CGROUP / usage).read_text())
            free = min(free, left + _table(_CGROUP / statistics).get(cache, 0))
    return free


def resident_memory(pid: int) -> int:
    """Bytes that a process holds; 0 where the system does not say."""
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except _UNKNOWN:
        return 0


def _table(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1}

"""The cores, memory and files that this process may really use. A container has less than its host."""

from __future__ import annotations

import contextlib
import math
import os
import resource

import psutil

from opcheck.core import memory

_CPU_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
free_memory = memory.free_memory
_UNKNOWN = (OSError, ValueError, KeyError)


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _CPU_FILES:
        with contextlib.suppress(*_UNKNOWN):
            quota, period = (
                int(word) for name in names for word in (memory.CGROUP / name).read_text().split()
            )
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count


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

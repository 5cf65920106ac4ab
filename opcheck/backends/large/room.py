"""Makes sure of the memory for a large call, so that too little of it is never a crash."""

from __future__ import annotations

import fcntl
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from opcheck.backends.base import Refusal
from opcheck.backends.devices.host import HOST, Device
from opcheck.core import memory
from opcheck.core.growth import GrownCase

#: Bytes that are left to the rest of the machine.
_RESERVE = 1 << 30
#: Calls of this many bytes take turns, and wait so many seconds for theirs.
_ALONE, _WAIT = 1 << 31, 900.0


@contextmanager
def room_for(case: GrownCase, device: Device) -> Iterator[None]:
    """Raises a `skipped` refusal that gives the size needed."""
    with ExitStack() as stack:
        if case.size >= memory.BIG:
            if case.size >= _ALONE:
                stack.enter_context(_turn(place_of(device)))
            stack.enter_context(_on_host(case) if device is HOST else _on_device(case, device))
        yield


def place_of(device: Device) -> str:
    return str(getattr(device, "target", "this machine"))


@contextmanager
def _turn(place: str) -> Iterator[None]:
    """Two runs that both found enough memory free would then both take it."""
    name = f"opcheck-{os.getuid()}-{''.join(filter(str.isalnum, place))}.lock"
    with Path(tempfile.gettempdir(), name).open("a") as lock:
        deadline = time.monotonic() + _WAIT
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise Refusal("skipped", f"other very large cases kept {place} busy for {_WAIT:g} s")
            time.sleep(0.2)
        try:
            yield
        finally:
            # A process that the kernel has forked holds the file too.
            fcntl.flock(lock, fcntl.LOCK_UN)


@contextmanager
def _on_host(case: GrownCase) -> Iterator[None]:
    """Under a limit on addresses, a kernel that wants too much gets an error and not the system's kill."""
    free = memory.free_memory() - _RESERVE
    untouched = sum(part.reach(1) * part.itemsize for part in case.growth.inputs if part.strides)
    if case.size - untouched > free:
        raise Refusal("skipped", memory.too_large(case.size, free))
    before = resource.getrlimit(resource.RLIMIT_AS)
    limit = psutil.Process().memory_info().vms + free + untouched
    with suppress(ValueError, OSError):
        if before[0] == resource.RLIM_INFINITY or limit < before[0]:
            resource.setrlimit(resource.RLIMIT_AS, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@contextmanager
def _on_device(case: GrownCase, device: Device) -> Iterator[None]:
    """A device that does not say what it has free is simply tried."""
    module: Any = getattr(device, "module", None)
    free = None
    with suppress(AttributeError, RuntimeError):
        module.empty_cache()
        free = module.mem_get_info(getattr(device, "index", 0))[0]
    if free is not None and case.size > free:
        raise Refusal("skipped", memory.too_large(case.size, free, place_of(device)))
    try:
        yield
    finally:
        with suppress(AttributeError, RuntimeError):
            module.empty_cache()

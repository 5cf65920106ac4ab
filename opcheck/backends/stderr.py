"""Overhears file descriptor 2, where native code writes without Python's knowledge."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

#: How much of a flood is kept, from each end.
_KEPT = 1 << 20


@dataclass
class Heard:
    """Filled in when the block ends."""

    text: str = ""


@contextmanager
def overheard() -> Iterator[Heard]:
    """What is written inside the block still reaches the descriptor's own destination."""
    heard = Heard()
    sys.stderr.flush()
    log = _reopened()
    with _diverted(heard) if log is None else _followed(log, heard):
        try:
            yield heard
        finally:
            sys.stderr.flush()


def _reopened() -> int | None:
    """A reader of descriptor 2, if that is a file, as a worker's log is."""
    with suppress(OSError):
        if sys.platform == "linux" and stat.S_ISREG(os.fstat(2).st_mode):
            return os.open("/proc/self/fd/2", os.O_RDONLY)
    return None


@contextmanager
def _followed(log: int, heard: Heard) -> Iterator[None]:
    """Reading along is better than diverting: the last words of a crash stay in the log."""
    start = os.fstat(log).st_size
    try:
        yield
    finally:
        # A log that has shrunk was emptied meanwhile.
        heard.text = _read(log, start if os.fstat(log).st_size >= start else 0).decode(errors="replace")
        os.close(log)


@contextmanager
def _diverted(heard: Heard) -> Iterator[None]:
    with tempfile.TemporaryFile() as scratch:
        original = os.dup(2)
        os.dup2(scratch.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            written = _read(scratch.fileno(), 0)
            heard.text = written.decode(errors="replace")
            with suppress(OSError), open(2, "wb", closefd=False) as destination:
                destination.write(written)


def _read(file: int, start: int) -> bytes:
    end = os.fstat(file).st_size
    if end - start <= 2 * _KEPT:
        return os.pread(file, end - start, start)
    return os.pread(file, _KEPT, start) + b"\n" + os.pread(file, _KEPT, end - _KEPT)

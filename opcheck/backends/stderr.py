"""Overhears file descriptor 2, where native code writes without Python's knowledge."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

#: How much of a flood is kept, from each end.
_KEPT = 1 << 20

_spool: int | None = None


def use_spool(descriptor: int) -> None:
    """Divert into this empty file from now on.

    It is emptied after each block, so whoever else holds it finds there the last words of a process that
    died inside one.
    """
    global _spool
    _spool = descriptor


@dataclass
class Heard:
    """Filled in when the block ends."""

    text: str = ""


@contextmanager
def overheard() -> Iterator[Heard]:
    """What is written inside the block goes on to the descriptor's own destination afterwards."""
    heard = Heard()
    with ExitStack() as stack:
        spool = stack.enter_context(tempfile.TemporaryFile()).fileno() if _spool is None else _spool
        sys.stderr.flush()
        original = os.dup(2)
        os.dup2(spool, 2)
        try:
            yield heard
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
            if written := _drain(spool):
                heard.text = written.decode(errors="replace")
                with suppress(OSError), open(2, "wb", closefd=False) as destination:
                    destination.write(written)


def _drain(file: int) -> bytes:
    size = os.fstat(file).st_size
    if size <= 2 * _KEPT:
        written = os.pread(file, size, 0)
    else:
        written = os.pread(file, _KEPT, 0) + b"\n" + os.pread(file, _KEPT, size - _KEPT)
    os.ftruncate(file, 0)
    os.lseek(file, 0, os.SEEK_SET)
    return written

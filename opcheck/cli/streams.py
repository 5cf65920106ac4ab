"""Standard output and error, on which no write raises.

A command then does all of its work, such as writing a report, whatever becomes of its reader or its disk.
"""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


class Guard(io.RawIOBase):
    """Passes bytes on to `stream` until that fails, and drops them from then on."""

    def __init__(self, stream: TextIO | None) -> None:
        #: None if the process was started without it.
        self._stream = stream
        self.error: OSError | None = None

    @property
    def lost(self) -> str | None:
        """Why output was lost. A reader that left, as `head` does, wanted no more."""
        if self.error is None or isinstance(self.error, BrokenPipeError):
            return None
        return self.error.strerror or str(self.error)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno() if self._stream else super().fileno()

    def write(self, data: Any) -> int:
        if self._stream is None and data:
            self.error = OSError(errno.EBADF, "it is closed")
        if data:
            self._attempt(lambda stream: stream.buffer.write(data))
        return len(data)

    def flush(self) -> None:
        self._attempt(lambda stream: stream.flush())

    def _attempt(self, action: Callable[[TextIO], object]) -> None:
        if self._stream is None or self._stream.closed or self.error:
            return
        try:
            action(self._stream)
        except OSError as error:
            self.error = error
            # Python would meet it again as it flushes at exit, and complain.
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), self._stream.fileno())


@contextmanager
def guarded() -> Iterator[Guard]:
    """Gives the guard of standard output."""
    output = Guard(sys.stdout)
    with redirect_stdout(_text(output, sys.stdout)), redirect_stderr(_text(Guard(sys.stderr), sys.stderr)):
        yield output


def is_unread() -> bool:
    """Whether standard output is being dropped, so that a command that only prints may stop."""
    guard = getattr(sys.stdout, "buffer", None)
    return isinstance(guard, Guard) and guard.error is not None


def _text(guard: Any, like: TextIO | None) -> TextIO:
    if like is not None and not hasattr(like, "buffer"):
        return like  # It is text in memory.
    encoding = like.encoding if like else "utf-8"
    return io.TextIOWrapper(guard, encoding, "backslashreplace", line_buffering=True, write_through=True)

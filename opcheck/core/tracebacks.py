"""Where in a user's code an exception came from."""

from __future__ import annotations

import linecache
import os
import sys
import traceback
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from opcheck.errors import describe

#: Packages that lie between opcheck and a kernel, or under a built-in backend. No user mends those.
_PLUMBING = frozenset(
    ("opcheck", "torch", "torch_npu", "numpy", "onnx", "onnx_ir", "onnxruntime", "onnxscript", "")
).union(sys.stdlib_module_names)
_MOST_FRAMES, _MOST_CAUSES, _LONGEST_LINE = 8, 4, 200


class _Frame(NamedTuple):
    file: str
    line: int
    function: str


def user_traceback(error: BaseException) -> str:
    """The user's frames as Python prints them, innermost last, after those of what led to `error`.

    It is empty if no code of the user's was running. The last exception's own message is left out.
    """
    traced = [(each, frames) for each in islice(_chain(error), _MOST_CAUSES) if (frames := _frames(each))]
    lines: list[str] = []
    for each, frames in reversed(traced):
        if len(frames) > _MOST_FRAMES:
            lines += [*_lines(frames[0]), f"... {len(frames) - _MOST_FRAMES:,} more frames"]
            frames = frames[1 - _MOST_FRAMES :]
        lines += [line for frame in frames for line in _lines(frame)]
        if each is not traced[0][0]:
            lines.append(f"{describe(each, _LONGEST_LINE)}, which led to:")
    return "\n".join(lines)


def place_of(error: BaseException, unless: str = "") -> str:
    """The user's innermost frame, to end a message of one line. Nothing if it is in the file `unless`."""
    frames = _frames(error)
    if not frames or frames[-1].file == unless:
        return ""
    return f" (at {_short(frames[-1].file)}:{frames[-1].line})"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def _frames(error: BaseException) -> list[_Frame]:
    return [
        _Frame(frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__", "")).partition(".")[0] not in _PLUMBING
    ]


def _lines(frame: _Frame) -> Iterator[str]:
    yield f'File "{_short(frame.file)}", line {frame.line}, in {frame.function}'
    if code := linecache.getline(frame.file, frame.line or 0).strip():
        yield f"  {code[:_LONGEST_LINE]}"


def _short(file: str) -> str:
    """A report is shared, and the folder of a checkout means nothing elsewhere."""
    try:
        return str(Path(file).relative_to(os.getcwd()))
    except (ValueError, OSError):
        return file

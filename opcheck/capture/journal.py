"""The file between a recording process and the parent. It is written as calls happen, to outlast a crash."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

#: ("call", key, case), ("backward", key), ("tolerance", key, limits), ("withdrawn", key),
#: ("golden", key, golden), ("missing", key, reason), ("lost", subject, reason, where), ("at", where),
#: ("library", operator, module) or ("refusal", reason).
Event = tuple[Any, ...]
#: The variable that tells a program's recorder to keep values: the bytes it may write, a space, and a folder.
KEEP_VALUES = "OPCHECK_CAPTURE_VALUES"


def append(folder: str | Path, *event: Any) -> None:
    """Each process has its own file. It is opened anew each time, since the program may fork or close it."""
    with open(os.path.join(folder, f"{os.getpid():010}.journal"), "ab") as file:
        file.write(pickle.dumps(event, protocol=4))


def read(folder: Path) -> Iterator[Event]:
    """`folder` is a private temporary one: nothing here comes from a stranger."""
    for path in sorted(folder.glob("*.journal")):
        with path.open("rb") as file:
            while True:
                try:
                    yield pickle.load(file)
                except (EOFError, pickle.UnpicklingError):
                    break

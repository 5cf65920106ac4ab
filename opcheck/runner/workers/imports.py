"""Which files of code a process runs, so that `--resume` can tell whether its results still stand."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any, NamedTuple

#: A report records the versions of the first three, and torch brings the others.
_LIBRARIES = ("opcheck", "torch", "numpy", "sympy", "mpmath")
_BLOCK = 1 << 20


class CodeFile(NamedTuple):
    path: str
    digest: str


def watch_imports(tell: Callable[[CodeFile], None]) -> None:
    """From now on, tell of each Python file, extension and shared library before it first runs.

    An audit hook also hears of those that `runpy`, a loader or `ctypes` keep out of `sys.modules`.
    """
    specs = filter(None, map(find_spec, _LIBRARIES))
    libraries = tuple(folder + os.sep for spec in specs for folder in spec.submodule_search_locations or ())
    standard, installed = sysconfig.get_path("stdlib") + os.sep, ("site-packages", "dist-packages")
    seen: set[str] = set()

    def is_users(path: str) -> bool:
        if path.startswith(standard) and not path.removeprefix(standard).startswith(installed):
            return False
        # What torch has generated there follows from the other files, and may be cleared at any time.
        generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
        return not path.startswith(libraries) and not (generated and path.startswith(generated + os.sep))

    def hear(event: str, args: tuple[Any, ...]) -> None:
        if event == "exec":
            name = getattr(args[0], "co_filename", None)
        elif event == "import" or event == "ctypes.dlopen":
            name = args[event == "import"]
        else:
            return
        with contextlib.suppress(OSError, TypeError, ValueError):
            path = os.path.abspath(os.fsdecode(name or ""))
            if path not in seen and is_users(path) and (digest := _digest(path)):
                seen.add(path)
                tell(CodeFile(path, digest))

    sys.addaudithook(hear)


def changed_files(files: Iterable[CodeFile]) -> list[str]:
    """The paths of those that are no longer as they were."""
    return list(dict.fromkeys(file.path for file in files if _digest(file.path) != file.digest))


def _digest(path: str) -> str | None:
    state = hashlib.sha256()
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            while block := file.read(_BLOCK):
                state.update(block)
    except OSError:
        return None
    return state.hexdigest()[:16]

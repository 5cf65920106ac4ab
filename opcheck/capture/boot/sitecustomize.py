"""Python runs this at start-up when `opcheck capture` or `opcheck watch` has put this folder on PYTHONPATH.

Each starts once the program has imported torch itself, so that what it sets beforehand still holds.
The program's Python need not have opcheck installed.
"""

from __future__ import annotations

import os
import sys
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
#: By the variable that holds its folder: the module to `start`, and what to say if that fails.
_STARTS = {
    "OPCHECK_CAPTURE": ("opcheck.capture.recording.program", "cannot record in this Python"),
    "OPCHECK_WATCH": ("opcheck.watch.program.mode", "this process is not watched"),
}


class _TorchFinder:
    """It stays until torch has loaded, since a library may only be asking whether torch is there."""

    _is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._is_asking = False
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = partial(self._load_and_start, spec.loader.exec_module)
        return spec

    def _load_and_start(self, load: Any, module: Any) -> None:
        load(module)
        sys.meta_path.remove(self)
        for variable in filter(os.environ.get, _STARTS):
            _start(os.environ[variable], *_STARTS[variable])


def _start(folder: str, name: str, failure: str) -> None:
    try:
        if "opcheck" not in sys.modules:
            _load("opcheck", [os.path.normpath(os.path.join(_HERE, "..", "..", ".."))])
        import_module(name).start(folder)
    except Exception as error:
        print(f"opcheck: {failure}: {error!r}", file=sys.stderr)


def _load(name: str, path: list[str]) -> None:
    spec: Any = PathFinder.find_spec(name, path)
    if spec is not None and spec.loader is not None:
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if any(map(os.environ.get, _STARTS)):
        sys.meta_path.insert(0, _TorchFinder())
    # The one that this file hides.
    _load("sitecustomize", sys.path)

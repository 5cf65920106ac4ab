"""Python runs this at start-up when `opcheck watch` has put this folder on PYTHONPATH.

The watcher starts once the program has imported torch itself, so that what it sets beforehand still holds.
The program's Python need not have opcheck installed.
"""

from __future__ import annotations

import os
import sys
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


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
            spec.loader.exec_module = partial(self._load_and_watch, spec.loader.exec_module)
        return spec

    def _load_and_watch(self, load: Any, module: Any) -> None:
        load(module)
        sys.meta_path.remove(self)
        try:
            if "opcheck" not in sys.modules:
                _load("opcheck", [os.path.normpath(os.path.join(_HERE, "..", "..", ".."))])
            from opcheck.watch.program.mode import start

            start(os.environ["OPCHECK_WATCH"])
        except Exception as error:
            print(f"opcheck: this process is not watched: {error!r}", file=sys.stderr)


def _load(name: str, path: list[str]) -> None:
    spec: Any = PathFinder.find_spec(name, path)
    if spec is not None and spec.loader is not None:
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if os.environ.get("OPCHECK_WATCH"):
        sys.meta_path.insert(0, _TorchFinder())
    # The one that this file hides.
    _load("sitecustomize", sys.path)

"""Python runs this at start-up when `opcheck capture` has put this folder on PYTHONPATH.

It waits for the program's own `import torch`, so that whatever the program sets beforehand still holds.
The program's Python need not have opcheck installed.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


class _AfterTorch:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self not in sys.meta_path:
            return None
        # A library may only be asking whether torch is there, so the hook stays until torch has loaded.
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_then_record(module: types.ModuleType) -> None:
                load(module)
                sys.meta_path.remove(self)
                _record()

            spec.loader.exec_module = load_then_record
        return spec


def _record() -> None:
    try:
        if "opcheck" not in sys.modules:
            package = os.path.dirname(os.path.dirname(_HERE))
            spec: Any = importlib.machinery.PathFinder.find_spec("opcheck", [os.path.dirname(package)])
            sys.modules["opcheck"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["opcheck"])
        importlib.import_module("opcheck.capture.recording.program").start(os.environ["OPCHECK_CAPTURE"])
    except Exception as error:
        print(f"opcheck: cannot record in this Python: {error!r}", file=sys.stderr)


def _run_the_hidden_sitecustomize() -> None:
    rest = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    spec: Any = importlib.machinery.PathFinder.find_spec("sitecustomize", rest)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    if os.environ.get("OPCHECK_CAPTURE"):
        sys.meta_path.insert(0, _AfterTorch())
    _run_the_hidden_sitecustomize()

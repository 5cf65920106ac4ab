"""Exported graphs, and the store that makes each of them once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Literal

import msgspec
import torch

from opcheck.backends.cache import DiskCache, digest
from opcheck.backends.tracing import signature
from opcheck.core.case import Case

#: What a graph depends on besides torch. ONNX Runtime is not among them, so its releases share a cache.
EXPORTER_PACKAGES = ("onnx", "onnxscript", "onnx-ir")
_KEPT_IN_MEMORY = 4096
_BATCH = 200


class Graph(msgspec.Struct, frozen=True, tag=True):
    #: A serialised model. Its inputs are the case's tensors, then one cotangent for each of `seeded`.
    model: bytes
    #: Which results are complex. ONNX holds those as real tensors with a last axis of two.
    complex_outputs: tuple[bool, ...]
    #: For a backward graph: the operator's outputs that take a cotangent, with their shape and dtype.
    seeded: tuple[tuple[int, tuple[int, ...], str], ...] = ()
    #: For a backward graph: the inputs whose gradients it returns.
    gradients: tuple[int, ...] = ()


class NoGraph(msgspec.Struct, frozen=True, tag=True):
    status: Literal["unsupported", "error"]
    reason: str
    #: False if the cause may pass, as a lack of memory does.
    lasting: bool = True


@dataclass(frozen=True)
class Request:
    case: Case
    backward: bool = False

    @cached_property
    def key(self) -> str:
        return signature(self.case, layouts=False, grad=self.backward)

    @property
    def is_torchs_own(self) -> bool:
        """A user's function may be edited without any version changing, so its graph stays off the disk."""
        parts = self.case.function.split(".")
        return parts[0] == "torch" and (parts[1] != "ops" or parts[2] in ("aten", "prims"))


def exporter_versions() -> dict[str, str]:
    """Read without importing the packages, which takes seconds and which a warm cache does not need."""
    return {name: metadata.version(name) for name in EXPORTER_PACKAGES}


class GraphStore:
    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._memory: dict[str, Graph | NoGraph] = {}
        self._decoder: msgspec.msgpack.Decoder[Graph | NoGraph] = msgspec.msgpack.Decoder(Graph | NoGraph)
        here = Path(__file__).parent
        sources = [here / f"{name}.py" for name in ("graphs", "export", "shortcuts", "slicing", "backward")]
        sources += [here.parent / "tracing.py", here.parents[1] / "core" / "call.py"]
        versions = repr((torch.__version__, torch.version.git_version, exporter_versions(), opset))
        self._disk = DiskCache("onnx", digest(versions, *(path.read_bytes() for path in sources))[:16])

    def find(self, request: Request) -> Graph | NoGraph | None:
        """The graph if it has been made before."""
        found = self._memory.get(request.key)
        if found is None and request.is_torchs_own and (record := self._disk.get(request.key)):
            found = self._memory[request.key] = self._decoder.decode(record)
        return found

    def get(self, request: Request, along_with: Iterable[Request] = ()) -> Graph | NoGraph:
        if self.find(request) is None:
            self.make([request, *along_with])
        return self._memory[request.key]

    def make(self, requests: Iterable[Request]) -> None:
        """Export those that are missing."""
        for key in list(self._memory)[:-_KEPT_IN_MEMORY]:
            del self._memory[key]
        missing = list({r.key: r for r in requests if self.find(r) is None}.values())
        if not missing:
            return
        from opcheck.backends.onnx.export import export

        for start in range(0, len(missing), _BATCH):
            for request, graph in export(missing[start : start + _BATCH], self._opset):
                self._memory[request.key] = graph
                if request.is_torchs_own and (isinstance(graph, Graph) or graph.lasting):
                    self._disk.put(request.key, msgspec.msgpack.encode(graph))

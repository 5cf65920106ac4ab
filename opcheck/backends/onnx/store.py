"""Makes each graph once, and keeps it in memory and on disk."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import msgspec
import torch

from opcheck.backends.cache import DiskCache, digest
from opcheck.backends.onnx.graphs import Graph, GraphRequest, NoGraph

#: What a graph depends on besides torch. ONNX Runtime is not among them, so its releases share a cache.
EXPORTER_PACKAGES = ("onnx", "onnxscript", "onnx-ir")
_KEPT_IN_MEMORY = 4096
_BATCH = 200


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
        sources += [
            here.parent / "tracing.py",
            *(here.parents[1] / "core" / name for name in ("call.py", "case.py")),
        ]
        versions = repr((torch.__version__, torch.version.git_version, exporter_versions(), opset))
        self._disk = DiskCache("onnx", digest(versions, *(path.read_bytes() for path in sources))[:16])

    def find(self, request: GraphRequest) -> Graph | NoGraph | None:
        """The graph if it has been made before."""
        found = self._memory.get(request.key)
        if found is None and request.is_torchs_own and (record := self._disk.get(request.key)):
            found = self._memory[request.key] = self._decoder.decode(record)
        return found

    def get(self, request: GraphRequest, along_with: Iterable[GraphRequest] = ()) -> Graph | NoGraph:
        if self.find(request) is None:
            self.make([request, *along_with])
        return self._memory[request.key]

    def make(self, requests: Iterable[GraphRequest]) -> None:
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

"""An ONNX file as a list of nodes in running order. No torch."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from onnx import external_data_helper, helper

from opcheck.errors import CannotJudge, FileError, describe

#: The first version in which a constant need not be an input too.
_LEAST_IR = 4
_MOST_BYTES = 2**31 - 2**24


@dataclass(frozen=True, eq=False)
class Node:
    index: int
    name: str
    #: `Gemm`; outside the standard domain, `com.microsoft.Gelu`.
    op: str
    opset: int
    #: All that it reads, what its subgraphs take from outside included.
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    proto: Any

    @property
    def attributes(self) -> dict[str, Any]:
        values = {each.name: helper.get_attribute_value(each) for each in self.proto.attribute}
        return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}

    def is_like(self, other: Node) -> bool:
        """A runtime writes out the attributes that are at their defaults, so `other` may have more."""
        same = (self.op, self.reads, self.writes) == (other.op, other.reads, other.writes)
        return same and all(each in other.proto.attribute for each in self.proto.attribute)


class ModelGraph:
    """Weights in other files are read only when they are asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self._model = path, _load(path)
        graph = self._model.graph
        opsets = {_standard(each.domain): each.version for each in self._model.opset_import}
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        protos = []
        for proto in graph.node:
            if proto.op_type == "Constant" and [each.name for each in proto.attribute] == ["value"]:
                self.constants[proto.output[0]] = proto.attribute[0].t
            else:
                protos.append(proto)
        #: A constant among these has a default, and may be given.
        self.inputs = {value.name: value for value in graph.input}
        self.outputs = [value.name for value in graph.output]
        self.nodes = [_node(at, proto, opsets) for at, proto in enumerate(self._in_order(protos))]
        self.producers = {name: node for node in self.nodes for name in node.writes}
        for tensor in filter(external_data_helper.uses_external_data, self.constants.values()):
            self._check_weights(external_data_helper.ExternalDataInfo(tensor))

    def constant(self, name: str) -> Any:
        tensor = onnx.TensorProto()
        tensor.CopyFrom(self.constants[name])
        if external_data_helper.uses_external_data(tensor):
            try:
                external_data_helper.load_external_data_for_tensor(tensor, str(self.path.parent))
            except (OSError, ValueError, onnx.checker.ValidationError) as error:
                raise FileError(self.path, None, f"onnx does not load its weights: {error}") from None
            tensor.ClearField("external_data")
            tensor.data_location = onnx.TensorProto.DEFAULT
        tensor.name = name
        return tensor

    def cut_out(self, nodes: Sequence[Node], inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> bytes:
        """A model of these nodes alone, with these types by name. An output's may be None.

        What they read is a constant unless it is among `inputs`.
        """
        constants = [name for name in free_names(nodes) if name not in inputs]
        if sum(_bytes_in(self.constants[name]) for name in constants) > _MOST_BYTES:
            raise CannotJudge("its weights are over the 2 GiB that a model in one piece can hold")
        graph = helper.make_graph(
            [node.proto for node in nodes],
            nodes[-1].name,
            [helper.make_value_info(name, kind) for name, kind in inputs.items()],
            [onnx.ValueInfoProto(name=name, type=kind) for name, kind in outputs.items()],
            list(map(self.constant, constants)),
        )
        version = max(self._model.ir_version, _LEAST_IR)
        model = helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=version)
        return bytes(model.SerializeToString())

    def _in_order(self, protos: list[Any]) -> Iterator[Any]:
        """The file's order, where that is a valid one."""
        known = {*self.constants, *self.inputs}
        lacking = [set(_reads(proto)) - known for proto in protos]
        readers = defaultdict(list)
        for at, names in enumerate(lacking):
            for name in names:
                readers[name].append(at)
        ready = [at for at, names in enumerate(lacking) if not names]
        while ready:
            yield (proto := protos[heapq.heappop(ready)])
            for name in proto.output:
                for at in readers.pop(name, ()):
                    lacking[at].remove(name)
                    if not lacking[at]:
                        heapq.heappush(ready, at)
        for proto, names in zip(protos, lacking, strict=True):
            if names:
                node = proto.name or proto.op_type
                raise FileError(
                    self.path, None, f"node {node} reads {min(names)!r}, which nothing before it gives"
                )

    def _check_weights(self, where: Any) -> None:
        file = self.path.parent / where.location
        if not file.is_file():
            raise FileError(self.path, None, f"its weights are in {file}, which does not exist")
        if (size := file.stat().st_size) < (where.offset or 0) + (where.length or 0):
            raise FileError(
                self.path, None, f"its weights are in {file}, which is cut short at {size:,} bytes"
            )


def free_names(nodes: Sequence[Node]) -> list[str]:
    """What they read and do not write."""
    written = {name for node in nodes for name in node.writes}
    return list(dict.fromkeys(name for node in nodes for name in node.reads if name not in written))


def _bytes_in(tensor: Any) -> int:
    return int(math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize)


def _load(path: Path) -> Any:
    if not path.is_file():
        raise FileError(path, None, "is not a file" if path.exists() else "no such file")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    except OSError as error:
        raise FileError(path, None, f"cannot be read: {error.strerror}") from None
    except Exception as error:  # protobuf's and onnx's errors share no base.
        raise FileError(path, None, f"is no ONNX model, or is cut short ({describe(error, 200)})") from None
    if not model.graph.output or not model.opset_import:
        raise FileError(path, None, "is no ONNX model, or is cut short: it has no output or no opset")
    if model.graph.sparse_initializer:
        raise FileError(path, None, "has sparse weights, which opcheck does not read")
    return model


def _node(index: int, proto: Any, opsets: Mapping[str, int]) -> Node:
    domain = _standard(proto.domain)
    op = f"{domain}.{proto.op_type}" if domain else proto.op_type
    name = proto.name or f"{proto.op_type}_{index}"
    writes = tuple(filter(None, proto.output))
    return Node(index, name, op, opsets.get(domain, 1), tuple(_reads(proto)), writes, proto)


def _standard(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _reads(proto: Any) -> Iterator[str]:
    yield from filter(None, proto.input)
    for attribute in proto.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            own = {each.name for each in (*graph.input, *graph.initializer)}
            own.update(name for node in graph.node for name in node.output)
            read = (
                *(name for node in graph.node for name in _reads(node)),
                *(out.name for out in graph.output),
            )
            yield from (name for name in read if name not in own)

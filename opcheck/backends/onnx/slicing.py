"""Cuts one call's graph out of a model that holds many."""

from __future__ import annotations

from collections.abc import Iterator

import onnx


class Slicer:
    """Calls share no input, so the nodes that a call's outputs depend on are its own, or constants."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        graph = model.graph
        self._nodes = list(graph.node)
        self._producers = {name: at for at, node in enumerate(self._nodes) for name in node.output if name}
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}
        self._types = {value.name: value for value in graph.value_info}

    def cut(self, inputs: slice, outputs: slice) -> onnx.ModelProto:
        whole = self._model
        part = onnx.ModelProto(ir_version=whole.ir_version, producer_name=whole.producer_name)
        part.opset_import.extend(whole.opset_import)
        part.functions.extend(whole.functions)
        graph = part.graph
        graph.name = whole.graph.name
        graph.input.extend(whole.graph.input[inputs])
        graph.output.extend(whole.graph.output[outputs])

        names = dict.fromkeys(value.name for value in graph.output)
        waiting, kept = list(names), set()
        while waiting:
            at = self._producers.get(waiting.pop())
            if at is not None and at not in kept:
                kept.add(at)
                found = list(_reads(self._nodes[at]))
                waiting += found
                names.update(dict.fromkeys([*found, *self._nodes[at].output]))
        graph.node.extend(self._nodes[at] for at in sorted(kept))
        graph.initializer.extend(self._initializers[name] for name in names if name in self._initializers)
        graph.value_info.extend(self._types[name] for name in names if name in self._types)
        return part


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """The bodies of If and Loop read values of the outer graph without listing them as inputs."""
    yield from node.input
    for attribute in node.attribute:
        for body in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
            own = {name for inner in body.node for name in inner.output}
            own.update(value.name for value in (*body.input, *body.initializer))
            read = [name for inner in body.node for name in _reads(inner)] + [v.name for v in body.output]
            yield from (name for name in read if name not in own)

"""Operators that round nothing. Most are left to onnx's own reference implementation.

That computes in NumPy, where the oracle cannot follow a value. So an operator that only moves elements is run
on their positions, and torch then fetches them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from onnx import helper
from onnx.reference import ReferenceEvaluator
from torch import Tensor

from opcheck.graphs.definitions.calls import Definition, call, defining, require
from opcheck.graphs.model import Node

DEFINITIONS: dict[str, Definition] = {}
defines = defining(DEFINITIONS)

#: The inputs whose elements are moved, where that is not just the first.
_MOVED = {"Concat": slice(None), "Pad": slice(0, 3, 2), "ScatterND": slice(0, 3, 2), "OneHot": slice(2, 3)}
_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


@defines(
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Expand", "Tile", "Trilu"),
    *("GatherND", "Compress", "DepthToSpace", "SpaceToDepth", "ReverseSequence", "CenterCropPad", *_MOVED),
)
def moved(node: Node, *inputs: Tensor | None, **attributes: Any) -> list[Tensor]:
    require(attributes.get("reduction", "none") == "none", f"{node.op} with a reduction")
    require(not attributes.get("value"), "Pad with its value as an attribute")
    sources = [at for at in range(len(inputs))[_MOVED.get(node.op, slice(1))] if inputs[at] is not None]
    arrays = [None if x is None or at in sources else _array(x) for at, x in enumerate(inputs)]
    tensors = [x for at, x in enumerate(inputs) if at in sources and x is not None]
    # Position 0 stands for the zeros that Pad and Trilu bring in.
    start = 1
    for at, tensor in zip(sources, tensors, strict=True):
        arrays[at] = np.arange(start, start := start + tensor.numel()).reshape(tensor.shape)
    elements = torch.cat([tensors[0].new_zeros(1), *(tensor.reshape(-1) for tensor in tensors)])
    return [elements[torch.from_numpy(np.array(each, np.int64))] for each in _reference(node, arrays)]


@defines(
    *("Constant", "ConstantOfShape", "EyeLike", "NonZero", "MatMulInteger", "ConvInteger"),
    *("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"),
)
def counted(node: Node, *inputs: Tensor | None, **attributes: Any) -> list[Tensor]:
    results = _reference(node, [None if x is None else _array(x) for x in inputs])
    # The copy is what the oracle widens.
    return [torch.from_numpy(np.array(result)).clone() for result in results]


@defines("Identity")
def identity(node: Node, x: Tensor) -> Any:
    return call("clone", x)


@defines("Dropout")
def dropout(
    node: Node, x: Tensor, rate: Any = None, training: Any = None, *, ratio: Any = 0, seed: Any = 0
) -> Any:
    require(training is None or not training, "Dropout in training, which is random")
    return call("clone", x)


@defines("Shape")
def shape(node: Node, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return torch.tensor(x.shape[start:end], dtype=torch.int64)


@defines("Size")
def size(node: Node, x: Tensor) -> Tensor:
    return torch.tensor(x.numel())


@defines("Gather")
def gather(node: Node, x: Tensor, index: Tensor, *, axis: int = 0) -> Any:
    axis, index = axis % x.dim(), _from_the_start(index, x.shape[axis])
    if index.dim() == 1:
        return call("index_select", x, axis, index)
    return x.index_select(axis, index.reshape(-1)).reshape(x.shape[:axis] + index.shape + x.shape[axis + 1 :])


@defines("GatherElements")
def gather_elements(node: Node, x: Tensor, index: Tensor, *, axis: int = 0) -> Any:
    return call("gather", x, axis, _from_the_start(index, x.shape[axis]))


@defines("ScatterElements", "Scatter")
def scatter(
    node: Node, x: Tensor, index: Tensor, new: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Any:
    index = _from_the_start(index, x.shape[axis])
    if reduction != "none":
        return call("scatter_reduce", x, axis, index, new, reduce=_REDUCTIONS[reduction])
    is_distinct = index.sort(axis).values.diff(dim=axis).all()
    require(is_distinct, "a scatter to one place twice, which is left open")
    return call("scatter", x, axis, index, new)


@defines("Where")
def where(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Any:
    return call("where", condition, a, b)


def _from_the_start(index: Tensor, length: int) -> Tensor:
    return torch.where(index < 0, index + length, index).long()


def _array(tensor: Tensor) -> Any:
    return tensor.detach().numpy()


def _reference(node: Node, arrays: list[Any]) -> Any:
    """Under names of their own, since one value may be both the data and an index."""
    proto = type(node.proto)()
    proto.CopyFrom(node.proto)
    proto.input[:] = [name and f"input {at}" for at, name in enumerate(proto.input)]
    feed = {name: array for name, array in zip(proto.input, arrays, strict=True) if name}
    graph = helper.make_graph(
        [proto],
        "node",
        [*map(helper.make_empty_tensor_value_info, feed)],
        [*map(helper.make_empty_tensor_value_info, node.writes)],
    )
    return ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, feed)

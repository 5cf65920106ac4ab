"""Turns inputs of an exported graph into constants, so that one export serves all values of the weights."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
import onnx
import onnx_ir as ir
import torch
from torch import Tensor

from opcheck.backends.onnx.graphs import Graph
from opcheck.backends.tracing import quietly


def with_constants(graph: Graph, tensors: Mapping[int, Tensor]) -> Graph:
    """`tensors` are by position. The exporter's optimiser runs again, since it folds what is now constant."""
    model = ir.serde.deserialize_model(onnx.load_from_string(graph.model))
    for position, tensor in sorted(tensors.items(), reverse=True):
        value = model.graph.inputs.pop(position)
        real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        value.const_value = ir.tensor(real, name=value.name)
        model.graph.register_initializer(value)
    program = torch.onnx.ONNXProgram(model, None)
    with quietly():
        program.optimize()
    return msgspec.structs.replace(graph, model=ir.serde.serialize_model(program.model).SerializeToString())

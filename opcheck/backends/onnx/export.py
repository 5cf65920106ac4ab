"""Many calls through one `torch.onnx.export`, each coming out as the graph that it would get alone.

A call that fails costs the others nothing if it fails in capture (it is caught inside the traced
module) or in translation (it is stubbed). Any other failure halves the batch until it stands alone.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import onnx
import onnx_ir as ir
import torch
from torch import Tensor

from opcheck.backends.onnx.backward import trace_backward
from opcheck.backends.onnx.graphs import Graph, GraphRequest, NoGraph
from opcheck.backends.onnx.shortcuts import STUB_DOMAIN, forget_pending_sizes, shortcuts
from opcheck.backends.onnx.slicing import Slicer
from opcheck.backends.tracing import quietly, traceable
from opcheck.core.call import invoke_functionally, placeholders
from opcheck.errors import describe

#: The newest file format that ONNX Runtime 1.20 reads, and the last opset that fits in it.
_IR_VERSION, _IR_VERSION_OPSET = 10, 22
_DECLINED = re.compile(r"not (yet |currently )?(supported|implemented)|unsupported|only supports?", re.I)


@dataclass
class _Member:
    request: GraphRequest
    call: Callable[[Sequence[Tensor]], Sequence[Tensor]]
    inputs: list[Tensor]
    seeded: tuple[tuple[int, tuple[int, ...], str], ...] = ()
    gradients: tuple[int, ...] = ()
    #: Set while it is captured: which results are complex, or what it raised.
    complex_outputs: list[bool] = field(default_factory=list)
    error: Exception | None = None


class _Batch(torch.nn.Module):
    def __init__(self, members: Sequence[_Member]) -> None:
        super().__init__()
        # A closure, so that the exporter does not take the placeholders for constants of the model.
        self.members = lambda: members

    def forward(self, *flat: Tensor) -> tuple[Tensor, ...]:
        results: list[Tensor] = []
        start = 0
        for member in self.members():
            own, start = flat[start : start + len(member.inputs)], start + len(member.inputs)
            try:
                outputs = member.call(own)
            except Exception as error:
                member.error, outputs = error, []
                forget_pending_sizes(own)
            member.complex_outputs = [output.is_complex() for output in outputs]
            results += outputs
        return tuple(results)


def export(requests: Sequence[GraphRequest], opset: int) -> list[tuple[GraphRequest, Graph | NoGraph]]:
    results: list[tuple[GraphRequest, Graph | NoGraph]] = []
    members = []
    with quietly():
        for request in requests:
            try:
                members.append(_member(request))
            except Exception as error:
                results.append((request, _no_graph(request, error, "tracing")))
        results += _export([member for member in members if not member.request.is_dynamic], opset)
        # Symbols are named by their place among all inputs. Alone, other sizes give the very same graph.
        for member in (member for member in members if member.request.is_dynamic):
            results += _export([member], opset)
    return results


def _member(request: GraphRequest) -> _Member:
    case = request.case
    if not request.backward:
        return _Member(
            request, functools.partial(invoke_functionally, case, traceable(case)), placeholders(case)
        )
    traced = trace_backward(case)
    seeded = tuple(
        (index, tuple(cotangent.shape), str(cotangent.dtype).removeprefix("torch."))
        for index, cotangent in zip(traced.seeded, traced.cotangents, strict=True)
    )
    inputs = placeholders(case) + traced.cotangents
    return _Member(request, lambda own: traced.module.forward(*own), inputs, seeded, traced.gradients)


def _export(members: Sequence[_Member], opset: int) -> Iterator[tuple[GraphRequest, Graph | NoGraph]]:
    if not members:
        return
    try:
        slicer, errors = _export_together(members, opset)
    except Exception as error:
        # What a call left in the graph before it raised may be the cause, so those go first.
        sound = [member for member in members if member.error is None]
        yield from ((m.request, _no_graph(m.request, m.error, "torch.export")) for m in members if m.error)
        if len(sound) < len(members):
            yield from _export(sound, opset)
        elif len(members) == 1:
            stage = "torch.export" if type(error).__name__ == "TorchExportError" else "the exporter"
            yield members[0].request, _no_graph(members[0].request, error, stage)
        else:
            yield from _export(members[: len(members) // 2], opset)
            yield from _export(members[len(members) // 2 :], opset)
        return
    inputs = outputs = slice(0, 0)
    for member in members:
        inputs = slice(inputs.stop, inputs.stop + len(member.inputs))
        outputs = slice(outputs.stop, outputs.stop + len(member.complex_outputs))
        if member.error:
            yield member.request, _no_graph(member.request, member.error, "torch.export")
        else:
            yield member.request, _finish(member, slicer.cut(inputs, outputs), errors, opset)


def _export_together(members: Sequence[_Member], opset: int) -> tuple[Slicer, list[Exception]]:
    inputs = tuple(tensor for member in members for tensor in member.inputs)
    # The exporter would take a free axis of one to be as long as the axis that it is broadcast to.
    free = tuple([torch.export.Dim.AUTO if size > 1 else None for size in tensor.shape] for tensor in inputs)
    shapes = (free,) if members[0].request.is_dynamic else None
    with shortcuts() as errors:
        program = torch.onnx.export(
            _Batch(members).eval(),
            inputs,
            dynamo=True,
            optimize=False,
            opset_version=opset,
            verbose=False,
            dynamic_shapes=shapes,
        )
    assert program is not None
    model = program.model
    wanted = (len(inputs), sum(len(member.complex_outputs) for member in members))
    found = (len(model.graph.inputs), len(model.graph.outputs))
    if found != wanted:
        raise ValueError(f"the graph has {found} inputs and outputs, and the call has {wanted}")
    model.graph.metadata_props.clear()
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.metadata_props.clear()
    return Slicer(ir.serde.serialize_model(model)), errors


def _finish(member: _Member, part: onnx.ModelProto, errors: list[Exception], opset: int) -> Graph | NoGraph:
    for node in part.graph.node:
        if node.domain == STUB_DOMAIN:
            return _no_graph(member.request, errors[node.attribute[0].i], "the exporter")
    if not part.graph.output:
        return NoGraph("unsupported", "the call returns no tensor")
    try:
        program = torch.onnx.ONNXProgram(ir.serde.deserialize_model(part), None)
        program.model.opset_imports.pop(STUB_DOMAIN, None)
        program.optimize()
        if opset <= _IR_VERSION_OPSET:
            program.model.ir_version = min(program.model.ir_version, _IR_VERSION)
        _rename(program.model.graph)
        model = ir.serde.serialize_model(program.model).SerializeToString()
    except Exception as error:
        return _no_graph(member.request, error, "the exporter's optimiser")
    return Graph(model, tuple(member.complex_outputs), member.seeded, member.gradients)


def _rename(graph: ir.Graph) -> None:
    """Names tell a call's place in its batch, and ONNX Runtime quotes them in its errors."""
    initializers = list(graph.initializers.values())
    graph.initializers.clear()
    values = [*graph.inputs, *initializers]
    for at, node in enumerate(ir.traversal.RecursiveGraphIterator(graph)):
        node.name = f"{node.op_type}_{at}"
        node.metadata_props.clear()
        values += [value for value in node.outputs if value.name]
    for at, value in enumerate(values):
        value.name = f"v{at}"
        value.metadata_props.clear()
    for value in initializers:
        graph.register_initializer(value)


def _no_graph(request: GraphRequest, error: BaseException, stage: str) -> NoGraph:
    chain = [error]
    while chain[-1].__cause__ is not None:
        chain.append(chain[-1].__cause__)
    root = chain[-1]
    # Later lines hold advice, addresses and symbol numbers, which differ from batch to batch.
    first = re.sub(r"\bu\d+\b|0x[0-9a-f]+", "_", describe(root, 10_000).split(" Caused by:")[0])[:300]
    declined = (
        any(isinstance(link, NotImplementedError) or type(link).__name__ == "DispatchError" for link in chain)
        or _DECLINED.search(str(root)) is not None
    )
    # A backward graph is opcheck's own construction, so failing to export one is no finding.
    unsupported = declined or request.backward or stage == "torch.export"
    lasting = not isinstance(root, (MemoryError, OSError, ImportError)) and "allocate" not in first
    return NoGraph("unsupported" if unsupported else "error", f"{stage} failed: {first}", lasting)

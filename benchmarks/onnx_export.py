"""Cases a second on the `onnxruntime` backend, beside one `torch.onnx.export` for each case.

Usage: python benchmarks/onnx_export.py [--every N] [--alone N]

The cases are those of every Nth built-in spec at `standard`, in the order of a run, forward only, on one
thread. Each side exports, opens a session and runs it; imports are done before the clock starts, which
counts CPU time. The baseline takes a sample of the cases, and its graphs are compared with opcheck's.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import tempfile
import time
from collections.abc import Sequence

import onnx
import onnxruntime
import torch

from opcheck.backends.base import Call, Refusal
from opcheck.backends.onnx.graphs import Graph, GraphRequest
from opcheck.backends.onnx.store import GraphStore
from opcheck.backends.registry import open_backend
from opcheck.backends.tracing import quietly, traceable
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.core.call import invoke_functionally
from opcheck.core.case import Case, TensorSpec
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.edits import without_gradients
from opcheck.spec.load import load_specs

BATCH, OPSET = 200, 20


class Alone(torch.nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.call = lambda tensors: invoke_functionally(case, traceable(case), tensors)

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        return self.call(tensors)


def calls_of(every: int) -> list[Call]:
    specs = [spec for spec in load_specs([], []) if spec.op.startswith("torch.")][::every]
    cases = [case for spec in specs for case in expand(spec, "standard")]

    def usable(case: Case, tensors: Sequence[TensorSpec]) -> bool:
        # Integer division can kill this process, which has no worker to lose in its place.
        plain = case.dtype.startswith(("float", "bfloat")) and not any(tensor.names for tensor in tensors)
        return plain and case.form != "out" and not case.raises and case.numel < 100_000

    kept = [case for case in cases if usable(case, [tensor for _, tensor in case.inputs])]
    return [
        Call(case, make_inputs(case, 0)) for case in (without_gradients(ConcreteCase(c)).case for c in kept)
    ]


def alone(call: Call) -> onnx.ModelProto | None:
    model = None
    with quietly(), contextlib.suppress(Exception):
        inputs = tuple(tensor.clone() for tensor in call.tensors)
        model = torch.onnx.export(
            Alone(call.case).eval(), inputs, opset_version=OPSET, dynamo=True
        ).model_proto
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        session.run(None, {v.name: t.numpy() for v, t in zip(session.get_inputs(), inputs, strict=True)})
    return model


def batched(calls: Sequence[Call]) -> float:
    start = time.process_time()
    backend = open_backend("onnxruntime", {})
    for first in range(0, len(calls), BATCH):
        batch = calls[first : first + BATCH]
        backend.prepare([call.case for call in batch], 0)
        for call in batch:
            with contextlib.suppress(Refusal):
                backend.run(call)
    return (time.process_time() - start) / len(calls)


def outline(model: onnx.ModelProto | None) -> object:
    """Each output as a tree of operators, attributes and constants, which no name or order changes."""
    if model is None:
        return None
    graph = model.graph
    trees: dict[str, object] = {value.name: at for at, value in enumerate(graph.input)}
    for tensor in graph.initializer:
        trees[tensor.name] = (tensor.data_type, *tensor.dims, onnx.numpy_helper.to_array(tensor).tobytes())
    for node in graph.node:
        attributes = sorted(a.name if a.HasField("g") else str(a) for a in node.attribute)
        tree = hash((node.op_type, *attributes, *(trees.get(name) for name in node.input)))
        trees |= {name: (tree, at) for at, name in enumerate(node.output)}
    return [trees[value.name] for value in graph.output]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--every", type=int, default=20, help="take every Nth spec")
    parser.add_argument("--alone", type=int, default=30, help="how many cases the baseline takes")
    given = parser.parse_args()
    torch.set_num_threads(1)
    calls = calls_of(given.every)
    sample = random.Random(0).sample(calls, min(given.alone, len(calls)))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPCHECK_CACHE_DIR"] = os.path.join(folder, "warm-up")
        alone(calls[0])
        batched(calls[:1])
        start = time.process_time()
        models = [alone(call) for call in sample]
        baseline = (time.process_time() - start) / len(sample)
        os.environ["OPCHECK_CACHE_DIR"] = folder
        cold, warm = batched(calls), batched(calls)
        store = GraphStore(OPSET)
        ours = [store.find(GraphRequest(call.case)) for call in sample]
    sliced = [onnx.load_from_string(graph.model) if isinstance(graph, Graph) else None for graph in ours]
    other = [c.case.id for c, a, b in zip(sample, models, sliced, strict=True) if outline(a) != outline(b)]
    graphs = len({GraphRequest(call.case).key for call in calls})
    versions = f"torch {torch.__version__}, onnxruntime {onnxruntime.__version__}"
    print(f"{len(calls)} cases, {graphs} graphs; {versions}")
    print("| Route | ms a case | Speed | Target |\n|---|---|---|---|")
    print(f"| `torch.onnx.export` for each case | {baseline * 1e3:.0f} | 1x | |")
    print(f"| opcheck, cold cache | {cold * 1e3:.1f} | {baseline / cold:.0f}x | 30x |")
    print(f"| opcheck, warm cache | {warm * 1e3:.2f} | {baseline / warm:.0f}x | 200x |")
    print(
        f"The same graph, or none on both sides: {len(sample) - len(other)} of {len(sample)}",
        *other,
        sep="\n",
    )


if __name__ == "__main__":
    main()

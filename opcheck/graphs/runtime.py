"""Runs nodes and models on ONNX Runtime, in a process that judges nothing.

Each node gets a session of its own. Asking one session for every intermediate would not do: where a provider
computes float16 in float32, a node reads other numbers than those that the session hands back.
"""

from __future__ import annotations

import contextlib
import hashlib
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from opcheck.backends.base import Refusal
from opcheck.backends.onnx.backend import named_by_digest
from opcheck.backends.onnx.sessions import CPU, OrtSession
from opcheck.cases.data.tensors import digest
from opcheck.errors import CannotJudge
from opcheck.graphs.executions import Execution, Fingerprint, Provider
from opcheck.graphs.model import ModelGraph, Node
from opcheck.graphs.values import ValueStore, store, type_of

_COPIES = ("MemcpyFromHost", "MemcpyToHost")


def run_nodes(
    path: Path, provider: Provider, given: Path, folder: Path, indices: Sequence[int]
) -> Iterator[Execution]:
    graph = ModelGraph(path)
    values = ValueStore(graph, folder, given)
    for index in indices:
        try:
            yield _run_node(graph, graph.nodes[index], provider, values, folder)
        except CannotJudge as reason:
            yield Execution(status="skipped", reason=str(reason))


def run_model(
    path: Path, provider: Provider, given: Path, folder: Path, levels: Sequence[str]
) -> Iterator[Execution]:
    """As a user would, so with the CPU behind the provider. Each level's outputs go to `folder / level`."""
    values = ValueStore(ModelGraph(path), given)
    for level in levels:
        try:
            session = OrtSession(path, *provider, level, half=False)
            # A weight that has a default may be given too.
            session.inputs += [name for name in session.defaults if not values.is_constant(name)]
            results = session.run([values[name] for name in session.inputs])
            yield Execution(_stored(folder / level, dict(zip(session.outputs, results, strict=True))))
        except Refusal as refusal:
            yield Execution(status=refusal.status, reason=refusal.reason)


def save_optimised(path: Path, provider: Provider, level: str, target: Path) -> str | None:
    """Why not, if the graph cannot be written out, as when the provider compiles it."""
    try:
        OrtSession(path, *provider, level, half=False, save_to=target)
    except Refusal as refusal:
        return refusal.reason
    return None


def _run_node(
    graph: ModelGraph, node: Node, provider: Provider, values: ValueStore, folder: Path
) -> Execution:
    feed = {name: values[name] for name in node.reads if not values.is_constant(name)}
    if node.op in _COPIES:
        return Execution(_stored(folder, {node.writes[0]: values[node.reads[0]]}))
    types = {name: type_of(value) for name, value in feed.items()}
    model = graph.cut_out([node], types, dict.fromkeys(node.writes))
    floats = [
        value.dtype for value in feed.values() if isinstance(value, Tensor) and value.is_floating_point()
    ]
    step = Execution(dtype=_name(floats[0]) if floats else None)

    def run(on: Provider) -> Execution:
        own = model if on.name == CPU else named_by_digest(model, "none", on.settings)
        session = OrtSession(own, *on, "none", half=torch.float16 in floats)
        results = session.run([feed[name] for name in session.inputs])
        outputs = _stored(folder, dict(zip(session.outputs, results, strict=True)))
        return replace(step, outputs=outputs, notes=("float16 ran as float32",) * session.widened)

    try:
        return run(provider)
    except Refusal as refusal:
        if provider.name != CPU:
            # The nodes after it still need their inputs.
            with contextlib.suppress(Refusal):
                step = run(Provider(CPU, {}))
        return replace(step, status=refusal.status, reason=refusal.reason, notes=())


def _stored(folder: Path, values: dict[str, Any]) -> dict[str, Fingerprint]:
    for name, value in values.items():
        store(folder, name, value)
    return {
        name: Fingerprint(_name(value.dtype), tuple(value.shape), digest([value]))
        if isinstance(value, Tensor)
        else Fingerprint("", (), hashlib.blake2b(pickle.dumps(value)).hexdigest())
        for name, value in values.items()
    }


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")

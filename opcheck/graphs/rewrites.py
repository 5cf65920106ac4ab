"""Which of a model's nodes each node of its optimised graph stands for. No torch.

A value that keeps its name, dtype and shape in the optimised graph is taken to keep its meaning. Between such
values, a rewritten node is held to the nodes that the model had there, so no fused operator needs a
definition, and a wrong rewrite shows just as a wrong kernel does.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from onnx.numpy_helper import to_array

from opcheck.graphs.model import ModelGraph, Node

#: Their results do not depend on the values before them, so a rewrite may drop or fold them.
_MEASURES = ("Shape", "Size")


class Rewrite(NamedTuple):
    #: The optimised graph's nodes and the model's, which should both give `outputs`.
    new: list[Node]
    old: list[Node]
    outputs: list[str]


def rewrites(model: ModelGraph, optimised: ModelGraph, kept: Collection[str]) -> Iterator[Rewrite]:
    """`kept` are the values that both compute. A node that is as it was is left out."""
    for node in optimised.nodes:
        outputs = [name for name in node.writes if name in kept]
        if not outputs:
            continue
        new = upstream(optimised, outputs, lambda name: name in kept)
        read = {name for each in new for name in each.reads}
        if (
            new == [node]
            and model.producers[outputs[0]].is_like(node)
            and _same_constants(model, optimised, read)
        ):
            continue
        # A value that is kept for another reader may be computed afresh inside a fused node.
        inside = _downstream(model, read, before=max(model.producers[name].index for name in outputs))

        def is_given(name: str, read: set[str] = read, inside: set[str] = inside) -> bool:
            if name in kept:
                return name in read or name not in inside
            return model.producers[name].op in _MEASURES

        yield Rewrite(new, upstream(model, outputs, is_given), outputs)


def upstream(graph: ModelGraph, outputs: Iterable[str], is_given: Callable[[str], bool]) -> list[Node]:
    """The nodes that lead to `outputs` from given values, inputs and constants, in running order."""
    waiting, found = [graph.producers[name] for name in outputs], set()
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += [graph.producers[n] for n in node.reads if n in graph.producers and not is_given(n)]
    return sorted(found, key=lambda node: node.index)


def _downstream(graph: ModelGraph, names: set[str], before: int) -> set[str]:
    reached = {name for name in names if name not in graph.constants}
    for node in graph.nodes[:before]:
        if not reached.isdisjoint(node.reads):
            reached.update(node.writes)
    return reached


def _same_constants(model: ModelGraph, optimised: ModelGraph, names: set[str]) -> bool:
    """A folded value takes another path in a kernel, and a rewrite may change a weight under its own name."""

    def content(graph: ModelGraph, name: str) -> object:
        array = to_array(graph.constant(name)) if name in graph.constants else None
        return None if array is None else (array.dtype, array.shape, array.tobytes())

    return all(content(model, name) == content(optimised, name) for name in names)

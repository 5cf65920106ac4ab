"""What each ONNX operator means, in torch.

A definition takes the node and its inputs, and its attributes as keywords, so an attribute that it does not
know is refused. Where the node is one torch call it returns that call, which is then judged with the traits
of that operator's spec. Otherwise it computes the outputs, and is judged as a function of several steps.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from opcheck.errors import CannotJudge
from opcheck.graphs.definitions import arithmetic, exact, layers
from opcheck.graphs.definitions.calls import Definition, TorchCall, computed
from opcheck.graphs.model import Node

DEFINITIONS: dict[str, Definition] = {**exact.DEFINITIONS, **arithmetic.DEFINITIONS, **layers.DEFINITIONS}


def definition_of(node: Node) -> Definition:
    if node.op not in DEFINITIONS:
        raise CannotJudge(f"opcheck has no definition of {node.op}")
    try:
        inspect.signature(DEFINITIONS[node.op]).bind(node, *node.proto.input, **node.attributes)
    except TypeError as error:
        raise CannotJudge(f"opcheck's definition of {node.op} lacks this form ({error})") from None
    return DEFINITIONS[node.op]


def is_exact(node: Node) -> bool:
    return node.op in exact.DEFINITIONS and node.attributes.get("reduction", "none") == "none"


def apply(node: Node, values: Mapping[str, Tensor]) -> Any:
    inputs = (values[name] if name else None for name in node.proto.input)
    return definition_of(node)(node, *inputs, **node.attributes)


def evaluate(nodes: Sequence[Node], given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A definition may give only the first of its node's outputs."""
    values = dict(given)
    for node in nodes:
        if undefined := [name for name in node.reads if name not in values]:
            raise CannotJudge(f"opcheck has no definition of the value {undefined[0]}")
        values |= zip(node.proto.output, computed(apply(node, values)), strict=False)
    return values


__all__ = ["DEFINITIONS", "TorchCall", "apply", "definition_of", "evaluate", "is_exact"]

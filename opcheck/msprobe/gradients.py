"""Which of the gradients in a backward entry belong to which input.

msprobe hooks the last autograd node of a call, so it has that node's results and in that node's order. One is
an input's gradient if nothing but views lie between the two, and nothing else leads to that input. The call
is replayed on the CPU to see its graph.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import flatten, invoke
from opcheck.core.case import Case
from opcheck.errors import CannotJudge, describe

_MOVES = re.compile(r"(Clone|T|Transpose|Permute|View|UnsafeView|Squeeze|Unsqueeze)Backward\d")
_LAST_STEP = "msprobe keeps only the last step of this backward pass"

Slots = Sequence[Tensor | None]


def matched(
    case: Case, tensors: Sequence[Tensor], flowed_in: Slots, flowed_out: Slots
) -> tuple[list[Tensor | None], list[Tensor | None]]:
    """A cotangent for each output, and a gradient for each input; None where the dump has none."""
    leaves = [t.clone().requires_grad_(spec.grad) for t, (_, spec) in zip(tensors, case.inputs, strict=True)]
    try:
        inputs = [leaf.clone() if at in case.targets else leaf for at, leaf in enumerate(leaves)]
        outputs = flatten(invoke(case, resolve(case.function), inputs))
    except Exception as error:
        raise CannotJudge(f"the CPU cannot show its backward pass: {describe(error, 200)}") from None
    node: Any = outputs[0].grad_fn if outputs else None
    if node is None:
        raise CannotJudge("it returns its input, so the gradients in the dump are another call's")
    if not _has_form_of(node, flowed_in, flowed_out):
        raise CannotJudge(f"{_LAST_STEP}, which is not the one that the CPU takes")
    cotangents = [flowed_in[output.output_nr] if output.grad_fn is node else None for output in outputs]
    grads: list[Tensor | None] = [None] * len(leaves)
    reached = [_leaves_below(step) for step, _ in node.next_functions]
    for (step, _), grad, below in zip(node.next_functions, flowed_out, reached, strict=True):
        if grad is None or step is None or sum(bool(below & other) for other in reached) > 1:
            continue
        while _MOVES.fullmatch(step.name()):
            step, grad = step.next_functions[0][0], step(grad.contiguous())
        for at, leaf in enumerate(leaves):
            if leaf is getattr(step, "variable", None):
                grads[at] = grad.contiguous()
    if all(grad is None for grad in grads) or all(cotangent is None for cotangent in cotangents):
        raise CannotJudge(f"{_LAST_STEP}, which reaches no input")
    if case.targets and len(flowed_out) == 1 and _is_moved(flowed_in[0], flowed_out[0]):
        raise CannotJudge(f"{_LAST_STEP}, which for a write to a view only moves the gradient")
    return cotangents, grads


def _has_form_of(node: Any, flowed_in: Slots, flowed_out: Slots) -> bool:
    if (len(flowed_in), len(flowed_out)) != (len(node._input_metadata), len(node.next_functions)):
        return False
    wanted = [*node._input_metadata, *(step and step._input_metadata[at] for step, at in node.next_functions)]
    return all(
        grad is None or form is None or (list(grad.shape), grad.dtype) == (list(form.shape), form.dtype)
        for grad, form in zip((*flowed_in, *flowed_out), wanted, strict=True)
    )


def _leaves_below(start: Any) -> set[int]:
    waiting, seen = [start], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [step for step, _ in node.next_functions]
    return {id(node.variable) for node in seen if hasattr(node, "variable")}


def _is_moved(before: Tensor | None, after: Tensor | None) -> bool:
    if before is None or after is None or before.is_complex():
        return False
    return torch.equal(before.flatten().sort().values, after.flatten().sort().values)

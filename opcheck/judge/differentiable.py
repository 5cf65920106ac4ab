"""`grad: true` means every input that has a derivative. torch says which by refusing the others."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from torch import Tensor

from opcheck.core.case import Arg, Case, TensorSpec, map_leaves
from opcheck.errors import CannotJudge
from opcheck.judge.reference import Reference

_REFUSALS = ("not differentiable with respect to", "derivative for")


def reference_for(case: Case, tensors: Sequence[Tensor], seed: int | None) -> Reference:
    """The reference, whose `written` case asks only for gradients that exist."""
    wanted = [position for position, (_, spec) in enumerate(case.inputs) if spec.grad]
    whole = _unless_refused(case, tensors, seed)
    if whole is not None:
        return whole
    possible = [p for p in wanted if len(wanted) > 1 and _unless_refused(_by(case, [p]), tensors, seed)]
    return Reference(_by(case, possible), tensors, seed)


def _unless_refused(case: Case, tensors: Sequence[Tensor], seed: int | None) -> Reference | None:
    try:
        reference = Reference(case, tensors, seed)
    except CannotJudge as reason:
        if case.grad and _is_refusal(str(reason)):
            return None
        raise
    return None if lacks_derivative(reference) else reference


def lacks_derivative(reference: Reference) -> bool:
    return reference.no_gradient is not None and _is_refusal(reference.no_gradient)


def _is_refusal(message: str) -> bool:
    return any(words in message for words in _REFUSALS)


def _by(case: Case, positions: Collection[int]) -> Case:
    """The case, differentiated by these inputs alone."""
    count = iter(range(len(case.inputs)))

    def change(arg: Arg) -> Arg:
        return replace(arg, grad=next(count) in positions) if isinstance(arg, TensorSpec) else arg

    args = map_leaves(case.args, change)
    kwargs = {name: map_leaves(arg, change) for name, arg in case.kwargs.items()}
    return replace(case, args=args, kwargs=kwargs, state={name: change(t) for name, t in case.state.items()})

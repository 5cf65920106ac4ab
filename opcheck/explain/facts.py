"""What only torch can tell about a case. These functions are called in a worker."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opcheck.backends.scripts.call import Returns
from opcheck.core.case import Case
from opcheck.core.formats import Array
from opcheck.core.settings import Settings
from opcheck.errors import CannotJudge, OperatorMissing, UsageError
from opcheck.explain.finding import names_in
from opcheck.report.model import SECOND_ORDER, Check
from opcheck.runner.workers.own_references import Modules, import_references

if TYPE_CHECKING:
    from torch import Tensor

_SHOWN = 16


@dataclass
class Facts:
    """The defaults stand for a case that has no reference, as when it crashes torch's CPU kernel."""

    returns: Returns = "other"
    #: Shape and dtype by the name of the check.
    slots: dict[str, tuple[tuple[int, ...], str]] = field(default_factory=dict)
    #: By output position, with their dtypes.
    cotangents: dict[int, tuple[Array, str]] | None = None
    #: The labels of the inputs whose gradients were asked for, though torch defines none.
    without_derivative: tuple[str, ...] = ()
    #: The right answer for the failing check, if it is short or the check is about all of it.
    expected: Array | None = None
    #: What float64 torch gives at the worst element, whether or not that is right.
    in_float64: float | complex | None = None


def input_values(case: Case, seed: int) -> dict[str, Array]:
    from opcheck.cases.data.tensors import make_inputs

    try:
        tensors = make_inputs(case, seed)
    except CannotJudge as reason:
        raise UsageError(f"the case's inputs cannot be made here: {reason}") from None
    return {label: as_array(tensor) for (label, _), tensor in zip(case.inputs, tensors, strict=True)}


def check_operators(case: Case, modules: Sequence[str]) -> None:
    """Raises `NotAnOperator`. A name goes into a script only once it is known to be an operator."""
    from opcheck.cases.operators.resolve import allow_modules, resolve

    allow_modules(modules)
    for call in (call for call in (*case.after, case) if not call.is_from_file):
        for name in dict.fromkeys([call.function, *names_in(call)]):
            with contextlib.suppress(OperatorMissing):
                resolve(name)


def gather(case: Case, check: Check, settings: Settings, modules: Modules) -> Facts:
    import numpy as np
    import torch

    from opcheck.cases.operators.resolve import resolve
    from opcheck.core.call import invoke
    from opcheck.judge.trial import Trial
    from opcheck.oracle.evaluate import in_float64, with_wide_dtypes

    import_references(modules)
    try:
        trial = Trial(case, settings)
        oracle = trial.second_oracle if check.name.startswith(SECOND_ORDER) else trial.oracle
    except (CannotJudge, OperatorMissing):
        return Facts()
    reference = oracle.reference
    facts = Facts(slots={name: (tuple(s.shape), _name(s.dtype)) for name, s in oracle.slots.items()})
    pairs = zip(case.inputs, oracle.case.inputs, strict=True)
    facts.without_derivative = tuple(label for (label, asked), (_, had) in pairs if asked.grad > had.grad)
    if reference.cotangents is not None:
        given = enumerate(reference.cotangents)
        facts.cotangents = {at: (as_array(c), _name(c.dtype)) for at, c in given if c is not None}
    name = check.name if check.name in facts.slots else next(iter(facts.slots), "")
    if name and (check.cause == "bias" or 0 < np.prod(facts.slots[name][0]) <= _SHOWN):
        chunks = [part.expected for part in oracle.acceptances([name])]
        facts.expected = np.concatenate(chunks).reshape(facts.slots[name][0])
    # Both only make the script read better, and it is right without them.
    with contextlib.suppress(Exception):
        if case.reference is None:
            with in_float64(case):
                result = invoke(
                    with_wide_dtypes(reference.case), resolve(case.function), reference.wide_inputs()
                )
            flat = isinstance(result, (tuple, list)) and all(
                isinstance(item, torch.Tensor) for item in result
            )
            facts.returns = "tensor" if isinstance(result, torch.Tensor) else "sequence" if flat else "other"
        if check.worst is not None and check.name in facts.slots:
            facts.in_float64 = reference.values[check.name][tuple(check.worst.index)].item()
    return facts


def _name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def as_array(tensor: Tensor) -> Array:
    import torch

    if tensor.is_complex() or tensor.is_floating_point():
        return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64).numpy()
    return (tensor if tensor.dtype is torch.bool else tensor.long()).numpy()

"""Tries a variation on the reference alone, to learn whether it has an answer and what that costs."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.given.pair import reference_raised
from opcheck.core.case import Case
from opcheck.core.tracebacks import place_of
from opcheck.core.widening import EagerMode
from opcheck.errors import describe
from opcheck.oracle.arrays import all_finite
from opcheck.oracle.evaluate import Evaluation, attempt, in_float64, widened
from opcheck.oracle.primitives import is_float

#: Work is counted in elements, and a step takes as long as so many of them.
_STEP = 4096
#: An input's element is drawn, laid out and differentiated by.
_PER_INPUT = 4
#: The work that a variation may always take, by level.
_AFFORDABLE = {"smoke": 1 << 20, "standard": 1 << 20, "full": 1 << 24}


class _Tried(NamedTuple):
    refusal: str | None
    work: int


class _TooCostly(BaseException):
    """Not an `Exception`, which the reference might catch."""


class _Counting(EagerMode):
    def __init__(self, limit: float) -> None:
        super().__init__()
        self.work, self._limit = 0, limit

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.work += _STEP + (result.numel() if isinstance(result, Tensor) and not func.is_view else 0)
        if self.work > self._limit:
            raise _TooCostly
        return result


class _Overflows(EagerMode):
    def __init__(self) -> None:
        super().__init__()
        #: The steps that have given NaN or infinity.
        self.steps: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        computes = not (func.is_view or "empty" in func.name())
        if computes and not all(
            all_finite(tensor.detach()) for tensor in tree_leaves(result) if is_float(tensor)
        ):
            self.steps.add(func.name())
        return result


class ReferenceScreen:
    """Raises `UsageError` if the reference has no answer to the `given` call itself."""

    def __init__(self, given: Case, level: str, seed: int) -> None:
        self._seed, self._affordable, self._tried = seed, _AFFORDABLE[level], dict[str, _Tried]()
        tensors, counting, where = make_inputs(given, seed), _Counting(float("inf")), "on the given inputs"
        try:
            self._overflows = _overflows(given, tensors)
            self._outputs = [(out.dim(), all_finite(out)) for out in _own(given, tensors).outputs]
            where = "when it was run again in float64 on the CPU"
            _wide(given, tensors, counting)
        except Exception as error:
            raise reference_raised(where, error) from error
        self._limit = 4 * max(counting.work, self._affordable)
        self._cheap = max(self._affordable, min(2 * counting.work, 8 * self._affordable))

    def refusal(self, case: Case) -> str | None:
        return self._try(case).refusal

    def work(self, case: Case) -> int:
        return self._try(case).work + _PER_INPUT * case.numel

    def is_cheap(self, case: Case) -> bool:
        return self._try(case).work <= self._cheap

    def _try(self, case: Case) -> _Tried:
        # The digest, since a call is tried before it has a name.
        key = case.id.rpartition("/")[2]
        if key not in self._tried:
            counting = _Counting(self._limit)
            self._tried[key] = _Tried(self._why_not(case, counting), counting.work)
        return self._tried[key]

    def _why_not(self, case: Case, counting: _Counting) -> str | None:
        try:
            tensors = make_inputs(case, self._seed)
            # On the host first: on a GPU an index or a probability out of range ends the process's context.
            wide = _wide(case, tensors, counting)
            if case.is_program and not set(wide.written) <= set(case.writable):
                return "the function writes to other inputs than in the given call"
            if case.is_program and (steps := _overflows(case, tensors) - self._overflows):
                # That is the function's own weakness, and no backend's.
                return f"{min(steps)} gives NaN or infinity inside the function"
            return self._fault(wide.outputs) or self._fault(_own(case, tensors).outputs)
        except _TooCostly:
            return "the reference takes too long for it"
        except Exception as error:
            return f"the reference raised {describe(error)}{place_of(error)}"

    def _fault(self, outputs: list[Tensor]) -> str | None:
        if [out.dim() for out in outputs] != [rank for rank, _ in self._outputs]:
            return "the reference gives results of other ranks"
        if any(was and not all_finite(out) for out, (_, was) in zip(outputs, self._outputs, strict=True)):
            return "the reference gives NaN or infinity"
        return None


def _own(case: Case, tensors: list[Tensor]) -> Evaluation:
    return Evaluation(case, [tensor.clone() for tensor in tensors], grad=False)


def _overflows(case: Case, tensors: list[Tensor]) -> set[str]:
    """Of a program at its own dtypes, forward and backward."""
    if not case.is_program:
        return set()
    with _Overflows() as mode:
        run = Evaluation(case, [tensor.clone() for tensor in tensors], case.grad)
        attempt(lambda: run.gradients([torch.ones_like(output) for output in run.outputs]))
    return mode.steps


def _wide(case: Case, tensors: list[Tensor], counting: _Counting) -> Evaluation:
    wide = widened(tensors)
    with counting, in_float64(case):
        return Evaluation(case, wide, grad=False)

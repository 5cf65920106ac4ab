"""torch's own CPU answers to a case: the source of the baseline, and of defects that a backend may share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from opcheck.backends.base import Call, Outcome, Refusal
from opcheck.backends.eager import run_eager
from opcheck.cases.operators.resolve import resolve
from opcheck.core.case import Case
from opcheck.judge.evaluate import Cotangents, Slots, evaluate, grad_name
from opcheck.judge.precision import HALVES
from opcheck.judge.reference import Reference


def slots_of(outcome: Outcome, reference: Reference) -> Slots:
    """What a backend returned, under the reference's names."""
    slots, inputs = dict(zip(reference.outputs, outcome.outputs, strict=False)), reference.case.inputs
    if isinstance(outcome.grads, list):
        for (label, _), grad in zip(inputs, outcome.grads, strict=True):
            if grad is not None:
                slots[grad_name(label)] = grad
    if reference.updated and outcome.inputs is not None:
        after = {f"updated[{label}]": t for (label, _), t in zip(inputs, outcome.inputs, strict=True)}
        slots |= {name: after[name] for name in reference.updated}
    return slots


def run_on_cpu(case: Case, tensors: Sequence[Tensor], cotangents: Cotangents | None) -> Outcome | Refusal:
    """torch's kernel at the case's dtype and in its layout."""
    if case.reference or case.form == "out":
        case = replace(case, function=case.reference or case.function, reference=None, form="plain")
    try:
        return run_eager(Call(case, tensors, cotangents), resolve(case.function))
    except Refusal as refusal:
        return refusal


def in_float32(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.float() if tensor.dtype in HALVES else tensor.clone() for tensor in tensors]


def attempt(run: Callable[[], Slots]) -> Slots:
    """torch lacks some kernels at some dtypes, and refuses some shaken inputs. Those runs tell nothing."""
    try:
        return run()
    except (RuntimeError, ValueError, IndexError, TypeError):
        return {}


class Twins:
    """Each twin is run when first needed, then kept for the other slots and backends."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._native: Outcome | Refusal | None = None
        self._slots: dict[int, Slots] = {}
        case, tensors = reference.case, reference.tensors
        self._runs: list[Callable[[], Slots]] = [self._as_written]
        if any(spec.layout != "contiguous" for _, spec in case.inputs):
            self._runs.append(lambda: self._contiguous([tensor.clone() for tensor in tensors]))
        if any(tensor.dtype in HALVES for tensor in tensors):
            self._runs.append(lambda: self._contiguous(in_float32(tensors)))

    @property
    def native(self) -> Outcome | Refusal:
        if self._native is None:
            reference = self._reference
            self._native = run_on_cpu(reference.written, reference.tensors, reference.cotangents)
        return self._native

    def answers(self, name: str) -> Iterator[Tensor]:
        """The slot as each twin gives it: as written, contiguous, and computed in float32."""
        shape, dtype = self._reference.expected[name]
        for position, run in enumerate(self._runs):
            if position not in self._slots:
                self._slots[position] = attempt(run)
            answer = self._slots[position].get(name)
            if answer is not None and answer.shape == shape:
                yield answer.to(dtype) if answer.dtype == torch.float32 else answer

    def _as_written(self) -> Slots:
        return slots_of(self.native, self._reference) if isinstance(self.native, Outcome) else {}

    def _contiguous(self, tensors: list[Tensor]) -> Slots:
        reference = self._reference
        return evaluate(reference.case, tensors, reference.cotangents, reference.updated)

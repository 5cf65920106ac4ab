"""What torch's own CPU kernels make of a case, at the case's dtype."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from opcheck.backends.base import Call, Outcome, Refusal
from opcheck.backends.eager import run_eager
from opcheck.cases.operators.resolve import resolve
from opcheck.core.case import Case
from opcheck.oracle.evaluate import Cotangents, Slots, attempt, evaluate, named_results
from opcheck.oracle.precision import HALVES
from opcheck.oracle.primitives import StepRecorder
from opcheck.oracle.reference import Reference
from opcheck.oracle.saturation import stated_saturation


def run_on_cpu(case: Case, tensors: Sequence[Tensor], cotangents: Cotangents | None) -> Outcome | Refusal:
    """torch's kernel at the case's dtype and in its layout."""
    if case.reference or case.form == "out":
        case = replace(case, function=case.reference or case.function, reference=None, form="plain")
    try:
        with stated_saturation(case):
            return run_eager(Call(case, tensors, cotangents), resolve(case.function))
    except Refusal as refusal:
        return refusal


def in_float32(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.float() if tensor.dtype in HALVES else tensor.clone() for tensor in tensors]


class TorchCpu:
    """Each call is made when it is first needed, then kept for the other tensors and backends."""

    def __init__(self, written: Case, reference: Reference, outputs: int) -> None:
        self._written, self._reference, self._outputs = written, reference, outputs

    @cached_property
    def outcome(self) -> Outcome | Refusal:
        return run_on_cpu(self._written, self._reference.tensors, self._reference.cotangents)

    def with_cotangents(self, cotangents: Cotangents) -> TorchCpu:
        return TorchCpu(self._written, replace(self._reference, cotangents=cotangents), self._outputs)

    def answers(self, name: str, shape: tuple[int, ...], wide: bool = False) -> Iterator[Tensor]:
        """One tensor as torch gives it: as written, contiguous, in float32 and, if `wide`, in float64."""
        for way in ("_as_written", "_contiguous", "_in_float32"):
            answer = getattr(self, way).get(name)
            if answer is not None and answer.shape == shape:
                yield answer
        if wide:
            yield self._reference.values[name]

    @cached_property
    def steps(self) -> frozenset[tuple[str, torch.dtype]]:
        """The ATen operators that the call and its backward pass are made of, with their results' dtypes."""
        tensors = [tensor.clone() for tensor in self._reference.tensors]
        with StepRecorder() as recorder:
            self._evaluate(tensors)
        return frozenset(recorder.steps)

    @cached_property
    def _as_written(self) -> Slots:
        if isinstance(self.outcome, Refusal):
            return {}
        return named_results(self._written, self.outcome, self._outputs, self._reference.updated)

    @cached_property
    def _contiguous(self) -> Slots:
        layouts = (self._written.cotangent, *(spec.layout for _, spec in self._written.inputs))
        differs = any(layout != "contiguous" for layout in layouts)
        return self._evaluate([tensor.clone() for tensor in self._reference.tensors]) if differs else {}

    @cached_property
    def _in_float32(self) -> Slots:
        tensors = self._reference.tensors
        return self._evaluate(in_float32(tensors)) if any(t.dtype in HALVES for t in tensors) else {}

    def _evaluate(self, tensors: list[Tensor]) -> Slots:
        reference = self._reference
        return attempt(lambda: evaluate(reference.case, tensors, reference.cotangents, reference.updated))

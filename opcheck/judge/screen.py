"""A quick way to a pass, for a source of cases that has thousands of large ones and expects few to fail.

Invariant: what it clears, a `Trial` passes. It knows `rtol`, `floor` and a part of the rule `torch-rounding`,
and never fails a call: what it does not clear goes to a trial.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import flatten, invoke
from opcheck.core.case import Case
from opcheck.judge.properties.bias import may_lean
from opcheck.oracle.arrays import Array, all_finite, distance, flat, magnitude
from opcheck.oracle.casts import pinned, wide_inputs
from opcheck.oracle.evaluate import with_wide_dtypes
from opcheck.oracle.precision import HALVES, Precision, inexact, standard
from opcheck.oracle.rules.radius import FACTOR, POOL

#: Elements that are worked on at a time: few enough to stay in the processor's cache.
BLOCK = 1 << 17
_EXPONENTS = 1 << 11


@dataclass
class Figures:
    """Of one result, over all its blocks."""

    #: Measured from the reference as float32 holds it, unless the result is wider.
    max_abs: float = 0.0
    #: Its largest finite expected magnitude.
    largest: float = 0.0
    #: Whether what the backend returned is finite, and whether it is wherever it should be.
    is_finite: bool = True
    is_in_place: bool = True
    excused: Counter[str] = field(default_factory=Counter)


class Screen:
    """For the calls of one case, which has no gradients, on whatever values.

    Its results are the outputs, then the inputs at the positions `updated` as the call left them. Those at
    the positions `ignored` are not looked at.
    """

    def __init__(self, case: Case, updated: Sequence[int] = (), ignored: Collection[int] = ()) -> None:
        self.case, self._updated, self._ignored = case, updated, ignored
        self._function = resolve(case.reference or case.function)
        self._wide: Case | None = None
        self._dtypes: list[torch.dtype] = []

    def blocks(self, tensors: list[Tensor], got: list[Tensor]) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
        """The call as smaller ones with the same verdicts. Only an elementwise one has several."""
        whole = got[0]
        ranked = [tensor for tensor in tensors if tensor.dim()]
        if (
            whole.numel() <= BLOCK
            or not self.case.traits.elementwise
            or len(got) > 1
            or np.broadcast_shapes(*(tensor.shape for tensor in ranked)) != whole.shape
        ):
            yield tensors, got
            return
        # In the order of the result's memory, which is mostly that of the inputs too.
        axes = sorted(range(whole.dim()), key=lambda axis: -whole.stride()[axis])
        lined_up = [t.expand(whole.shape).permute(axes) if t.dim() else t for t in (*tensors, whole)]
        for *inputs, result in _blocks(lined_up):
            yield inputs, [result]

    def clears(self, tensors: list[Tensor], got: list[Tensor], figures: list[Figures]) -> bool:
        """Adds to `figures`, which has one entry for each result. Raises what the reference raises."""
        call = _Call(self, tensors)
        if self._wide is None:
            self._dtypes = [result.dtype for result in call.own]
            self._wide = with_wide_dtypes(pinned(self.case, tensors))
        torch.set_default_dtype(torch.float64)
        try:
            expected = self.results(self._wide, wide_inputs(self.case, tensors))
        finally:
            torch.set_default_dtype(torch.float32)
        if len(got) != len(expected):
            return False
        cleared = True
        for at, (answer, right) in enumerate(zip(got, expected, strict=True)):
            if at in self._ignored:
                continue
            if answer.shape != right.shape or answer.dtype != self._dtypes[at] or answer.is_complex():
                figures[at].is_finite &= all_finite(answer)
                cleared = False
            elif self.case.traits.exact or not inexact(answer.dtype):
                cleared &= _is_equal(answer, right, figures[at])
            elif answer.numel():
                cleared &= _is_near(call, at, answer, right, figures[at])
        return cleared

    def results(self, case: Case, tensors: list[Tensor]) -> list[Tensor]:
        """It takes over the tensors that the call writes to."""
        outputs = flatten(invoke(case, self._function, tensors)) or tensors[: len(case.targets)]
        return [*outputs, *(tensors[at] for at in self._updated)]

    def writes(self, position: int) -> bool:
        return position in self.case.targets or position in self._updated


class _Call:
    def __init__(self, screen: Screen, tensors: list[Tensor]) -> None:
        self._screen, self.tensors = screen, tensors
        self.is_elementwise = screen.case.traits.elementwise

    @cached_property
    def own(self) -> list[Tensor]:
        """What torch's CPU kernel gives."""
        screen = self._screen
        copies = [t.clone() if screen.writes(at) else t for at, t in enumerate(self.tensors)]
        return screen.results(screen.case, copies)


def _blocks(tensors: list[Tensor]) -> Iterator[list[Tensor]]:
    """All have the last one's shape, or rank 0."""
    if all(tensor.is_contiguous() or not any(tensor.stride()) for tensor in tensors):
        tensors = [tensor.view(-1) if tensor.dim() else tensor for tensor in tensors]
    length = len(tensors[-1])
    rows = BLOCK // (tensors[-1].numel() // length)
    for start in range(0, length, rows or 1):
        if rows:
            yield [tensor[start : start + rows] if tensor.dim() else tensor for tensor in tensors]
        else:
            yield from _blocks([tensor[start] if tensor.dim() else tensor for tensor in tensors])


def _is_equal(got: Tensor, expected: Tensor, figures: Figures) -> bool:
    figures.is_finite &= all_finite(got)
    bits = getattr(torch, f"int{8 * got.element_size()}")
    if np.array_equal(got.view(bits).numpy(), expected.to(got.dtype).view(bits).numpy()):
        return True
    _measure(flat(got).astype(np.float64), flat(expected).astype(np.float64), standard(got.dtype), figures)
    return False


def _is_near(call: _Call, at: int, answer: Tensor, right: Tensor, figures: Figures) -> bool:
    precision, expected = standard(answer.dtype), right.numpy().ravel()
    rounding, cleared = _TorchRounding(call, at, expected, precision), True
    whole = answer.reshape(-1)
    for start in range(0, expected.size, BLOCK):
        got, part = _numbers(whole[start : start + BLOCK]), expected[start : start + BLOCK]
        if (index := _measure(got, part, precision, figures)).size and cleared:
            cleared = rounding.covers(start, index, got[index], part[index], figures)
        if cleared and not start and answer.dtype in HALVES and may_lean(got, part, precision):
            # As torch's own kernel does, where it rounds a scalar first.
            cleared = np.array_equal(got, _numbers(rounding.answer[:BLOCK]))
    return cleared


def _numbers(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.dtype in HALVES else tensor).numpy().ravel()


def _measure(got: Array, expected: Array, precision: Precision, figures: Figures) -> Array:
    """The positions of the elements that may be outside `rtol`.

    It works in the dtype of `got`, which for float32 is twice as fast, and allows for that rounding.
    """
    size = expected.astype(got.dtype)
    error = got - size
    np.abs(error, out=error)
    np.abs(size, out=size)
    if not (worst := error.max(initial=0.0)) < math.inf:
        error, size = distance(got, expected, precision), magnitude(expected)
        worst = magnitude(error[np.isfinite(got)]).max(initial=0.0)
        figures.is_finite &= bool(np.isfinite(got).all())
        figures.is_in_place &= bool(np.isfinite(error).all())
    elif not worst:
        error = error[:0]
    figures.max_abs = max(figures.max_abs, float(worst))
    figures.largest = max(figures.largest, float(size.max(initial=0.0)))
    size = size[: error.size]
    size *= precision.rtol - 2 * precision.roundoff
    return (error > size).nonzero()[0]


class _TorchRounding:
    """No more than the rule `torch-rounding` adds to the radius, worked out with no sort."""

    def __init__(self, call: _Call, at: int, expected: Array, precision: Precision) -> None:
        self._call, self._at, self._expected, self._precision = call, at, expected, precision

    def covers(self, start: int, index: Array, got: Array, expected: Array, figures: Figures) -> bool:
        """Whether these elements, of the block from `start`, are inside the bound."""
        precision, is_elementwise = self._precision, self._call.is_elementwise
        error, size = np.abs(got - expected), np.abs(expected)
        excess = error - (precision.rtol * size + precision.floor)
        if not (outside := ~(excess <= 0)).any():
            return True
        theirs = np.abs(_numbers(self.answer[start : start + BLOCK])[index] - expected)
        limit = precision.defect * (size if is_elementwise else self._largest)
        if is_elementwise and not (np.maximum(excess, theirs) <= limit).all():
            limit = precision.defect * self._scale(start + index, size)
        if not (excess <= limit).all():
            return False
        (left,) = (outside & ~((excess <= FACTOR * theirs) & (theirs <= limit))).nonzero()
        if left.size and (
            is_elementwise or not (excess[left] <= FACTOR * self._pooled[_exponents(size[left])]).all()
        ):
            return False
        figures.excused["torch-rounding"] += int(np.count_nonzero(outside & (2 * error > size)))
        return True

    @cached_property
    def answer(self) -> Tensor:
        return self._call.own[self._at].reshape(-1)

    @cached_property
    def _largest(self) -> float:
        largest = max(self._expected.max(), -self._expected.min())
        return float(largest if largest < math.inf else magnitude(self._expected).max())

    def _scale(self, index: Array, size: Array) -> Array:
        shape = self._call.own[self._at].shape
        for tensor in self._call.tensors:
            values = flat(tensor.expand(shape).take(torch.from_numpy(index)))
            size = np.maximum(size, np.minimum(magnitude(values), 1.0))
        return size

    @cached_property
    def _pooled(self) -> Array:
        """By exponent: torch's largest error among the elements with a smaller one, or the least few."""
        precision, errors, counts = (
            self._precision,
            np.zeros(_EXPONENTS),
            np.zeros(_EXPONENTS, dtype=np.int64),
        )
        for start in range(0, self._expected.size, BLOCK):
            expected = self._expected[start : start + BLOCK]
            error, size = (
                distance(flat(self.answer[start : start + BLOCK]), expected, precision),
                magnitude(expected),
            )
            error[error > precision.defect * self._largest] = 0.0
            exponents = _exponents(size)
            np.maximum.at(errors, exponents, error - precision.eps / 2 * np.maximum(size, precision.tiny))
            counts += np.bincount(exponents, minlength=_EXPONENTS)
        below = np.maximum.accumulate(np.concatenate(([0.0], errors)))
        return np.maximum(below[:-1], below[np.searchsorted(counts.cumsum(), POOL + 1, side="right")])


def _exponents(size: Array) -> Array:
    return size.view(np.int64) >> 52

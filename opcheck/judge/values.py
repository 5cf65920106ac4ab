"""Judges one floating-point tensor against the bound. docs/bound.md explains it.

Invariant: an element is let through only for a reason that holds for that element. No share of
outliers is allowed, and each reason is tried only on the elements that the cheaper ones left over.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from opcheck.cases.data.tensors import digest
from opcheck.judge import definition
from opcheck.judge.allowance import Elements, Room, natural_scale
from opcheck.judge.arrays import (
    CHUNK,
    Array,
    basic_bound,
    binade,
    close,
    distance,
    figure,
    flat,
    largest,
    magnitude,
    take,
    ulp,
)
from opcheck.judge.evaluate import is_grad
from opcheck.judge.evidence import SHARED, Evidence
from opcheck.judge.pointwise import Pointwise
from opcheck.judge.precision import BASELINE_FACTOR, inexact
from opcheck.judge.readings import readings
from opcheck.report.model import Check, Worst

_BATCH = 1 << 13
#: With a mismatch in hand, suspects past this many are counted as wrong without a hearing.
_HEARD = 1 << 15
_ROUNDING = "outside the first two terms of the bound at some elements that pass as ordinary rounding"


@dataclass
class _Suspects:
    """Elements outside their bound so far."""

    index: Array
    got: Array
    ref: Array
    bound: Array

    def without(self, cleared: Array) -> _Suspects:
        keep = ~cleared
        return _Suspects(self.index[keep], self.got[keep], self.ref[keep], self.bound[keep])


class ValueCheck:
    """Fed the reference chunk by chunk, so that memory stays flat at any size."""

    def __init__(
        self, evidence: Evidence, name: str, got: Tensor, is_yardstick: bool, notes: list[str]
    ) -> None:
        self._evidence, self._name, self._is_yardstick, self._notes = evidence, name, is_yardstick, notes
        #: Flat if it is fed in parts.
        self._got = got if got.numel() <= CHUNK else got.reshape(-1)
        self._precision = evidence.precision(name)
        self._pending: list[_Suspects] = []
        self._tally = evidence.tally(got)
        self._max_abs = self._max_ulp = 0.0
        self._heard = self._failed = self._open = 0
        #: Whether any element was outside the first two terms of the bound, and any passed as rounding.
        self._unsettled = self._rounded = False
        #: (is a mismatch, error over bound), and the element.
        self._worst: tuple[tuple[bool, float], Worst] | None = None

    def feed(self, start: int, ref: Array) -> None:
        precision = self._precision
        got = flat(self._got if ref.size == self._got.numel() else self._got[start : start + ref.size])
        if self._tally:
            self._tally.measure(slice(start, start + ref.size), ref)
        error = plain_error = np.abs(got - ref)
        most = largest(error)
        if most < math.inf:
            share = largest(error / binade(ref if ref.dtype.kind == "f" else np.abs(ref), precision))
            # The usual case: so few units in the last place that no element can be outside its bound.
            if share <= precision.rtol and share <= precision.floor / precision.tiny:
                return self._note_errors(most, share)
            size = np.abs(ref)
        else:
            error, size = distance(got, ref, precision), magnitude(ref)
        bound = size * precision.rtol
        bound += precision.floor
        (where,) = (error > bound).nonzero()
        if where.size:
            self._unsettled = True
            if self._is_yardstick:
                where = where[~self._is_rounding(where + start, plain_error[where], size[where])]
        if where.size:
            self._pending.append(_Suspects(where + start, got[where], ref[where], bound[where]))
            # These are measured once it is known that they have a right answer.
            error[where] = 0.0
        elif most < math.inf:
            return self._note_errors(most, share)
        self._measure(error, size)
        if sum(suspects.index.size for suspects in self._pending) >= _BATCH:
            self._hear_pending()

    def _measure(self, error: Array, size: Array) -> None:
        self._note_errors(largest(error), largest(error / binade(size, self._precision)))

    def _note_errors(self, most: float, share: float) -> None:
        """`share` is the largest error as a share of its element's binade."""
        self._max_abs = max(self._max_abs, most)
        self._max_ulp = max(self._max_ulp, min(share / self._precision.eps, 1e308))

    def _measure_suspects(self, suspects: _Suspects) -> None:
        self._measure(
            magnitude(distance(suspects.got, suspects.ref, self._precision)), magnitude(suspects.ref)
        )

    def verdict(self) -> Check:
        self._hear_pending()
        if self._rounded:
            self._notes.append(f"{self._name} is {_ROUNDING}")
        total = self._got.numel()
        if total and self._open == total:
            return Check(self._name, "skipped", reason="no element has a single right answer")
        check = Check(self._name, "pass", figure(self._max_abs), figure(self._max_ulp))
        check.sweep = self._tally.summary() if self._tally else None
        if self._unsettled:
            check.got_digest = digest([self._got.ravel()])
        if self._worst is not None:
            (severe, _), check.worst = self._worst
            check.status = "mismatch" if severe else "imprecise"
            check.cause = "value" if check.worst.ulp is not None else "non-finite"
            check.failed, check.total = self._failed, total
        return check

    def _hear_pending(self) -> None:
        if not self._pending:
            return
        columns = zip(*(vars(pending).values() for pending in self._pending), strict=True)
        fields = [np.concatenate(column) for column in columns]
        self._pending = []
        for start in range(0, fields[0].size, _BATCH):
            suspects = _Suspects(*(column[start : start + _BATCH] for column in fields))
            if self._heard >= _HEARD and self._worst is not None and self._worst[0][0] and not self._tally:
                self._failed += suspects.index.size
                self._measure_suspects(suspects)
                continue
            self._heard += suspects.index.size
            self._hear(suspects)

    def _hear(self, suspects: _Suspects) -> None:
        evidence, name = self._evidence, self._name
        left = suspects if self._is_yardstick else self._without_shared(suspects)
        if left.index.size:
            is_open = evidence.open.among(name, left.index, left.got, left.ref)
            if is_open.any():
                self._open += int(is_open.sum())
                if self._tally:
                    self._tally.leave_open(left.index[is_open])
                suspects, left = (
                    suspects.without(np.isin(suspects.index, left.index[is_open])),
                    left.without(is_open),
                )
        self._measure_suspects(suspects)
        suspects = left
        if not suspects.index.size:
            return
        points = evidence.reference.aligned(name)
        if points is not None:
            suspects = self._without_other_readings(points, suspects)
        if not suspects.index.size:
            return
        suspects, minor = self._without_allowance(points, suspects)
        if points is not None and suspects.index.size:
            # A finding now depends on float64 being right.
            better, unsure = definition.second_opinion(points.select(suspects.index), name, suspects.ref)
            if not np.allclose(better, suspects.ref, rtol=1e-10, atol=0.0, equal_nan=True):
                suspects = _Suspects(
                    suspects.index, suspects.got, better, basic_bound(better, self._precision)
                )
                if self._tally:
                    self._tally.measure(suspects.index, better)
                suspects = suspects.without(unsure | close(suspects.got, better, self._precision))
                if suspects.index.size:
                    suspects, minor = self._without_allowance(points, suspects)
        if suspects.index.size:
            self._record(suspects, minor)

    def _is_rounding(self, index: Array, error: Array, size: Array) -> Array:
        """On the CPU itself, what is ordinary rounding whatever the spread may be."""
        reference, name = self._evidence.reference, self._name
        shape, of_gradient = reference.expected[name].shape, is_grad(name)
        beside = reference.cotangents or () if of_gradient else reference.tensors
        if not reference.case.traits.elementwise or any(t is None or t.shape != shape for t in beside):
            return np.zeros(index.size, dtype=bool)
        scale = natural_scale(name, [take(t, index) for t in beside if t is not None])
        cleared = error < self._precision.defect * np.maximum(size, scale)
        if not of_gradient:
            cleared &= error < size / 2
        self._rounded = self._rounded or bool(np.count_nonzero(cleared))
        return cleared

    def _without_shared(self, suspects: _Suspects) -> _Suspects:
        """Clear the elements for which torch's own kernel gives the same answer."""
        precision = self._precision
        for answer in self._evidence.twins.answers(self._name) if suspects.index.size else ():
            same = close(suspects.got, take(answer, suspects.index), precision)
            error = distance(suspects.got[same], suspects.ref[same], precision)
            if (error > precision.defect * np.maximum(magnitude(suspects.ref[same]), 1.0)).any():
                self._notes.append(f"{self._name} {SHARED}")
            suspects = suspects.without(same)
            if not suspects.index.size:
                break
        return suspects

    def _without_other_readings(self, points: Pointwise, suspects: _Suspects) -> _Suspects:
        chosen, name = points.select(suspects.index), self._name
        cleared = np.zeros(suspects.index.size, dtype=bool)
        if not self._is_yardstick:
            # torch's float64 kernel may be wrong and mpmath have overruled it. To share that is no fault.
            cleared = close(suspects.got, flat(chosen.reference()[name]), self._precision)
        for other in readings(self._evidence.reference, chosen, name, self._is_yardstick):
            cleared |= close(suspects.got, other, self._precision) & np.isfinite(other)
        return suspects.without(cleared)

    def _without_allowance(self, points: Pointwise | None, suspects: _Suspects) -> tuple[_Suspects, Array]:
        """Apply spread and baseline. Also returns which of the rest are `imprecise` at most."""
        evidence, name, precision, index = self._evidence, self._name, self._precision, suspects.index
        if points is not None:
            elements = Elements(evidence.reference, evidence.twins, points, name, index)
            room = elements.room(suspects.ref, precision)
            baselines = elements.baselines(suspects.ref, precision, room)
        else:
            room = Room(*(term[index] for term in evidence.whole.room(name, precision)))
            baselines = (baseline[index] for baseline in evidence.whole.baselines(name, precision))
        error = distance(suspects.got, suspects.ref, precision)
        fixed = suspects.bound = suspects.bound + room.spread
        minor = np.zeros(index.size, dtype=bool)
        if self._is_yardstick:
            rounding = (error > fixed) & (error <= room.ordinary)
            if points is not None and not is_grad(name) and inexact(points.tensors[0].dtype):
                # Small against the scale, but with no digit right: worth knowing, not a mismatch.
                minor = rounding & (
                    error > magnitude(suspects.ref) / 2 + room.conditioning + 4 * precision.floor
                )
            self._rounded = self._rounded or bool((rounding & ~minor).any())
            suspects.bound = np.where(minor, fixed, np.maximum(fixed, room.ordinary))
            cleared = error <= suspects.bound
            return suspects.without(cleared), minor[~cleared]
        while (error > suspects.bound).any() and (baseline := next(baselines, None)) is not None:
            suspects.bound = np.maximum(suspects.bound, fixed + BASELINE_FACTOR * baseline)
        cleared = error <= suspects.bound
        if not cleared.all():
            cleared |= self._out_of_range(suspects, room)
        return suspects.without(cleared), minor[~cleared]

    def _out_of_range(self, suspects: _Suspects, room: Room) -> Array:
        """Where inputs are extreme and torch's own intermediates overflow too, though to another end."""
        mask = self._evidence.open.extreme_inputs(self._name, suspects.index)
        broken = np.zeros(mask.size, dtype=bool)
        for answer in self._evidence.twins.answers(self._name) if mask.any() else ():
            error = distance(take(answer, suspects.index), suspects.ref, self._precision)
            broken |= error > np.minimum(room.ordinary, magnitude(suspects.ref) / 2 + suspects.bound)
        return mask & broken

    def _record(self, suspects: _Suspects, minor: Array) -> None:
        precision = self._precision
        error, size = distance(suspects.got, suspects.ref, precision), magnitude(suspects.ref)
        severe = error > precision.lenient[1] + precision.lenient[0] * size
        if minor.size == severe.size:
            severe &= ~minor
        excess = np.where(
            severe | ~severe.any(), np.nan_to_num(error / suspects.bound, nan=np.inf, posinf=np.inf), -1
        )
        at = int(np.argmax(excess))
        self._failed += suspects.index.size
        if self._tally:
            self._tally.fail(suspects.index)
        rank = (bool(severe[at]), float(excess[at]))
        if self._worst is None or rank > self._worst[0]:
            got, ref = suspects.got[at], suspects.ref[at]
            worst = self._evidence.worst(self._name, int(suspects.index[at]), ref, got)
            if np.isfinite(got) and np.isfinite(ref):
                worst.ulp = figure(min(float(error[at] / ulp(size, precision)[at]), 1e308))
            worst.bound = figure(float(suspects.bound[at]))
            self._worst = rank, worst


def is_judged_by_bound(evidence: Evidence, name: str) -> bool:
    """Gradients always are: even a selection's gradient adds up what flows in."""
    reference = evidence.reference
    return inexact(reference.expected[name].dtype) and (is_grad(name) or not reference.case.traits.exact)

"""Judges a tensor that must be equal to the reference: integers, booleans and `exact` operators."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from opcheck.cases.data.tensors import digest
from opcheck.judge.arrays import Array, equal, figure, flat, magnitude, take, ulp
from opcheck.judge.evaluate import evaluate_wide
from opcheck.judge.evidence import SHARED, Evidence
from opcheck.judge.precision import inexact, standard
from opcheck.judge.twins import attempt
from opcheck.report.model import Check, Worst

#: Stand-ins for -0.0 and 0.0 that are far below any input, and can be told apart in a result.
_MARKS = (2.0**-1060, 2.0**-1061)


def _identical(a: Array, b: Array) -> Array:
    same = equal(a, b)
    return same & ((np.signbit(a) == np.signbit(b)) | (a != 0)) if a.dtype.kind == "f" else same


class ExactCheck:
    def __init__(
        self, evidence: Evidence, name: str, got: Tensor, is_yardstick: bool, notes: list[str]
    ) -> None:
        self._evidence, self._name, self._is_yardstick, self._notes = evidence, name, is_yardstick, notes
        self._got, self._tally = got.reshape(-1), evidence.tally(got)
        self._failed, self._max_abs, self._max_ulp, self._heard = 0, 0.0, 0.0, False
        self._worst: tuple[float, Worst] | None = None

    def feed(self, start: int, ref: Array) -> None:
        got, dtype = flat(self._got[start : start + ref.size]), self._got.dtype
        if inexact(dtype) or ref.dtype != got.dtype:
            ref = flat(torch.from_numpy(ref).to(dtype))
        if self._tally:
            self._tally.measure(slice(start, start + ref.size), ref)
        where = np.flatnonzero(~_identical(got, ref))
        if where.size:
            self._heard = True
            where = where[~self._excused(where + start, got[where], ref[where])]
        if where.size:
            self._record(where + start, got[where], ref[where])

    def verdict(self) -> Check:
        check = Check(self._name, "pass", figure(self._max_abs), figure(self._max_ulp))
        check.sweep = self._tally.summary() if self._tally else None
        if self._heard:
            check.got_digest = digest([self._got])
        if self._worst is not None:
            error, check.worst = self._worst
            check.status, check.failed, check.total = "mismatch", self._failed, self._got.numel()
            check.cause = "zero-sign" if error < 0 else "value" if error < np.inf else "non-finite"
        return check

    def _excused(self, index: Array, got: Array, ref: Array) -> Array:
        evidence, name = self._evidence, self._name
        reference, traits = evidence.reference, evidence.reference.case.traits
        excused = equal(got, ref)
        if excused.any() and not traits.ties:
            excused &= self._zeros_compete[index] if self._zeros_compete is not None else False
        selects = traits.exact or traits.elementwise or traits.steps or traits.ties
        computes = any(inexact(reference.expected[output].dtype) for output in reference.outputs)
        if computes and not selects and got.dtype.kind != "b":
            # An integer that is rounded from a computed float, as in quantisation, may fall either way.
            excused |= np.abs(got.astype(np.float64) - ref) <= self._may_round_either_way[index]
        if not self._is_yardstick and not excused.all():
            for answer in evidence.twins.answers(name):
                same = _identical(got, take(answer, index)) & ~excused
                if same.any():
                    self._notes.append(f"{name} {SHARED}")
                    excused |= same
        return excused

    @cached_property
    def _may_round_either_way(self) -> Array:
        return self._evidence.whole.wobbles(self._name)

    @cached_property
    def _zeros_compete(self) -> Array | None:
        """Where the result is one of several zeros that compare equal, as in maximum(-0.0, 0.0).

        The zeros are marked and ordered one way, then the other. If the mark that comes out changes,
        the operator chose between them, and torch leaves that choice open.
        """
        reference = self._evidence.reference

        def marked(sign: float) -> Array | None:
            tensors = reference.wide_inputs()
            for tensor in tensors:
                if tensor.is_floating_point():
                    zero, negative = tensor == 0, tensor.signbit()
                    tensor[zero & negative], tensor[zero & ~negative] = -sign * _MARKS[0], sign * _MARKS[1]
            answer = attempt(lambda: evaluate_wide(reference.case, tensors, None)).get(self._name)
            return None if answer is None or answer.numel() != self._got.numel() else np.abs(flat(answer))

        one, other = marked(1.0), marked(-1.0)
        if one is None or other is None:
            return None
        return (one != other) & (np.maximum(one, other) <= _MARKS[0])

    def _record(self, index: Array, got: Array, ref: Array) -> None:
        if inexact(self._got.dtype):
            error = np.where(
                equal(got, ref), -1.0, np.nan_to_num(np.abs(got - ref), nan=np.inf, posinf=np.inf)
            )
            in_ulps = error / ulp(magnitude(ref), standard(self._got.dtype))
        else:
            # The gap between two int64 may not fit in one, and a small one vanishes in float64.
            in_ulps = error = np.maximum(np.abs(got.astype(np.float64) - ref.astype(np.float64)), 1.0)
        self._failed += index.size
        if self._tally:
            self._tally.fail(index)
        self._max_abs = max(self._max_abs, float(magnitude(np.maximum(error, 0)).max()))
        self._max_ulp = max(self._max_ulp, float(magnitude(np.maximum(in_ulps, 0)).max()))
        at = int(np.argmax(error))
        if self._worst is None or error[at] > self._worst[0]:
            worst = self._evidence.worst(self._name, int(index[at]), ref[at], got[at])
            worst.ulp, worst.bound = figure(max(float(in_ulps[at]), 0.0)), 0.0
            self._worst = float(error[at]), worst

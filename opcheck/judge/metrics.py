"""MARE, MERE, RMSE and the small-value error count of one tensor, gathered part by part."""

from __future__ import annotations

import math

import numpy as np

from opcheck.core.ascend.limits import THRESHOLDS
from opcheck.judge.figures import figure
from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array
from opcheck.oracle.precision import name_of
from opcheck.report.model import Metrics


class Meter:
    _is_exact, _unmatched, _count, _small, _largest, _sum, _norm = False, 0, 0, 0, 0.0, 0.0, 0.0

    def add(self, owed: Acceptance, got: Array, size: Array, error: Array, is_open: Array | None) -> None:
        self._is_exact = owed.is_exact
        if owed.is_exact:
            self._unmatched += int(np.count_nonzero(error))
            return
        limits = THRESHOLDS.get(name_of(owed.slot.dtype))
        counted = size >= (limits.small if limits else 0.0)
        if not np.isfinite(got.sum() + error.sum()):
            odd = ~np.isfinite(got) | ~np.isfinite(error)
            self._unmatched += int(np.count_nonzero(error[odd]))
            error, counted = np.where(odd, 0.0, error), counted & ~odd
        if is_open is not None:
            counted &= ~is_open
        self._count += (count := int(np.count_nonzero(counted)))
        if limits and count < error.size:
            error, small = error.copy(), np.flatnonzero(~counted)
            self._small += int(np.count_nonzero(error[small] > limits.small_error))
            error[small] = 0.0
        relative = error / (size + 1e-7)
        self._largest, self._sum = max(self._largest, relative.max()), self._sum + relative.sum()
        # Squares overflow from 1e154 on. `hypot` does not, but is far slower. `@` would start threads.
        norm = math.sqrt(np.einsum("i,i", error, error))
        self._norm = math.hypot(self._norm, norm if norm < math.inf else np.hypot.reduce(error))

    def result(self) -> Metrics:
        if self._is_exact:
            return Metrics(self._unmatched)
        count = max(self._count, 1)
        figures = self._largest, self._sum / count, self._norm / math.sqrt(count)
        mare, mere, rmse = (figure(min(value, 1e308)) for value in figures)
        return Metrics(self._unmatched, mare, mere, rmse, self._small)

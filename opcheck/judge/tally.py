"""Keeps what `opcheck sweep` reports about one tensor, as its elements go through the judge."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from opcheck.judge.arrays import Array, distance, element, figure, flat, magnitude, ulp
from opcheck.judge.precision import inexact, standard
from opcheck.report.model import Sweep


class Tally:
    """The inputs must ascend, so that neighbouring failures form a range."""

    def __init__(self, inputs: Tensor, got: Tensor, bins: int) -> None:
        self._inputs, self._got, self._dtype, self._bins = flat(inputs), flat(got), got.dtype, bins
        self._ulps = np.zeros(self._got.size)
        self._failed = np.zeros(self._got.size, dtype=bool)

    def measure(self, index: Array | slice, ref: Array) -> None:
        """Called again for elements whose reference was corrected."""
        got = self._got[index]
        if inexact(self._dtype):
            precision = standard(self._dtype)
            self._ulps[index] = distance(got, ref, precision) / ulp(magnitude(ref), precision)
        else:
            self._ulps[index] = got != ref

    def leave_open(self, index: Array) -> None:
        self._ulps[index] = 0.0

    def fail(self, index: Array) -> None:
        self._failed[index] = True

    def summary(self) -> Sweep:
        inputs, ulps = self._inputs, self._ulps
        edges = np.flatnonzero(np.diff(self._failed, prepend=False, append=False))
        failing = [(element(inputs[a]), element(inputs[b - 1])) for a, b in edges.reshape(-1, 2)]
        curve = []
        for part in np.array_split(np.arange(inputs.size), self._bins):
            part = part[np.isfinite(inputs[part])]
            if part.size:
                at = part[np.argmax(ulps[part])]
                curve.append((float(inputs[at]), figure(float(ulps[at]))))
        at = int(np.argmax(magnitude(ulps)))
        # The reference's own rounding, 2**-29 of a float32 unit, must not decide a tie.
        right = float((ulps <= 0.5 + 1e-7).mean())
        return Sweep(inputs.size, right, figure(float(ulps[at])), element(inputs[at]), failing, curve)

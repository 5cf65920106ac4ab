"""Keeps what `opcheck sweep` reports about one tensor, as its elements go through the judge."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from opcheck.judge.figures import element, figure
from opcheck.oracle.arrays import flat, magnitude
from opcheck.report.model import Sweep


class SweepErrors:
    """The inputs must ascend, so that neighbouring failures form a range."""

    def __init__(self, inputs: Tensor, bins: int) -> None:
        self._inputs, self._bins = flat(inputs), bins
        self.ulps = np.zeros(self._inputs.size)
        self.failed = np.zeros(self._inputs.size, dtype=bool)

    def summary(self) -> Sweep:
        inputs, ulps = self._inputs, self.ulps
        edges = np.flatnonzero(np.diff(self.failed, prepend=False, append=False))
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

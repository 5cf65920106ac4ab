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
        # A 16-bit dtype has few enough inputs for a bin each.
        self._inputs, self._bins = flat(inputs), bins if inputs.element_size() > 2 else inputs.numel()
        self.ulps = np.zeros(self._inputs.size)
        self.failed = np.zeros(self._inputs.size, dtype=bool)

    def summary(self) -> Sweep:
        inputs, ulps = self._inputs, self.ulps
        edges = np.flatnonzero(np.diff(self.failed, prepend=False, append=False))
        failing = [(element(inputs[a]), element(inputs[b - 1])) for a, b in edges.reshape(-1, 2)]
        size = -(-inputs.size // self._bins)
        binned = np.pad(np.where(np.isfinite(inputs), ulps, -1), (0, -inputs.size % size), constant_values=-1)
        peaks = binned.reshape(-1, size).argmax(axis=1) + np.arange(0, binned.size, size)
        peaks = peaks[binned[peaks] >= 0]
        curve = list(zip(inputs[peaks].tolist(), map(figure, ulps[peaks].tolist()), strict=True))
        at = int(np.argmax(magnitude(ulps)))
        # The reference's own rounding, 2**-29 of a float32 unit, must not decide a tie.
        right = float((ulps <= 0.5 + 1e-7).mean())
        return Sweep(inputs.size, right, figure(float(ulps[at])), element(inputs[at]), failing, curve)

"""Every bit pattern of a format: in ascending order for `opcheck sweep`, and shuffled for specs."""

from __future__ import annotations

import numpy as np

from opcheck.cases.data.draw import Draw
from opcheck.core.formats import Array


def consecutive(draw: Draw, first: int, stride: int) -> Array:
    """One value from each run of `stride` patterns, starting with run number `first`.

    The order is that of the number line, with NaN at both ends. A run that starts at a power of two,
    at zero or at infinity gives that very value, and any other a random one.
    """
    width = np.dtype(draw.form.storage).itemsize
    half = 2 ** (8 * width - 1) // stride
    runs = np.arange(first, first + draw.size) - half
    size = np.where(runs < 0, -1 - runs, runs) * stride
    if stride > 1:
        size += np.where(size % 2 ** (draw.form.digits - 1), draw.whole(draw.size, 0, stride - 1), 0)
    return np.where(runs < 0, size - half * stride, size).astype(f"i{width}").view(draw.form.storage)


def every(draw: Draw) -> Array:
    """Each pattern of the top 16 bits, shuffled. Wider floats then have each again, a step to either side.

    Among those are all the ties of every float8 format, and the numbers next to them.
    """
    width = np.dtype(draw.form.storage).itemsize
    top = min(8 * width, 16)
    turn, place = np.divmod(np.arange(draw.size), 2**top)
    beside = np.array([0, 1, -1])[turn % 3] if width > 2 else 0
    patterns = (draw.order(2**top)[place] << 8 * width - top) + beside
    stored = patterns.astype(f"i{width}").view(draw.form.storage)
    return patterns % 2 == 1 if draw.form.name == "bool" else stored

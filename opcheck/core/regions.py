"""Which numbers of a dtype are tiny or huge, and the region that a whole input stands in. Needs no torch."""

from __future__ import annotations

import numpy as np

from opcheck.core.formats import Array

#: The places in `opcheck.report.model.REGIONS`. Of two that apply to one element, the later one counts.
ORDINARY, KINK, TINY, HUGE, NON_FINITE = range(5)

#: Tiny is below the first, and huge is from the second on. Beside 1, float32 loses a number below 2**-24,
#: and from 2**24 on it loses the 1. float16 runs out of range first: its subnormals, and its top binade.
_LIMITS = {
    **dict.fromkeys(("float64", "complex128"), (2.0**-53, 2.0**53)),
    **dict.fromkeys(("float16", "complex32"), (2.0**-14, 2.0**15)),
}
#: For bfloat16 too, which has float32's range, and for integers, which some kernels pass through float32.
_FLOAT32 = (2.0**-24, 2.0**24)
#: Random data has a few tiny values by chance. Where elements mix, fewer than this share say nothing.
INCIDENTAL = 0.01


def limits(dtype: str) -> tuple[float, float]:
    return _LIMITS.get(dtype, _FLOAT32)


def sizes(values: Array) -> Array:
    return np.abs(values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False))


def by_size(values: Array, dtype: str) -> Array:
    """The region of each number by itself. Zero is ordinary."""
    (tiny, huge), size = limits(dtype), sizes(values)
    regions = np.zeros(size.shape, dtype=np.uint8)
    regions[(size < tiny) & (size > 0)] = TINY
    regions[size >= huge] = HUGE
    regions[~np.isfinite(values)] = NON_FINITE
    return regions

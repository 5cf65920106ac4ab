"""What each dtype can hold, and rounding into it, without torch. Booleans count as the integers 0 and 1."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np

from opcheck.core.dtypes import NARROW

Array = np.ndarray[Any, Any]


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    storage: type[np.generic]
    lowest: Any
    highest: Any
    #: Bits of the significand, the hidden one included; 0 for integers.
    digits: int = 0
    #: The exponent of the smallest normal number.
    min_exponent: int = 0

    @property
    def whole(self) -> bool:
        return not self.digits

    def store(self, values: Any) -> Array:
        """Round to this format, to nearest. 16-bit floats go by way of float32, as in `torch.tensor`.

        Float8 takes its nearest limit for a number that it cannot hold.
        """
        if self.whole or self.digits > 16:
            return np.asarray(values, dtype=self.storage)
        single = np.array(values, np.float32, ndmin=1)
        if self.name in NARROW:
            holds = np.isinf(single) & np.isinf(np.float32(np.inf).astype(self.storage))
            single = np.where(holds, single, single.clip(self.lowest, self.highest))
        return single.astype(self.storage)

    def load(self, stored: Array) -> Array:
        """Stored elements as float64 or int64."""
        return stored.astype(np.int64 if self.whole else np.float64)

    def ordinals(self, stored: Array) -> Array:
        """Each element's place on the number line: neighbours differ by 1, and both zeros are 0."""
        if self.whole or self.lowest > 0:
            return (stored if self.whole else stored.view(np.uint8)).astype(np.int64)
        bits = stored.view(f"i{stored.itemsize}").astype(np.int64)
        size = bits & (2 ** (8 * stored.itemsize - 1) - 1)
        return np.where(bits < 0, -size, size)

    def from_ordinals(self, ordinals: Array) -> Array:
        if self.whole or self.lowest > 0:
            return ordinals.astype(self.storage if self.whole else np.uint8).view(self.storage)
        width = np.dtype(self.storage).itemsize
        sign = np.where(ordinals < 0, np.int64(-(2 ** (8 * width - 1))), np.int64(0))
        return (np.abs(ordinals) | sign).astype(f"i{width}").view(self.storage)

    def step(self, value: Any, by: int) -> Any:
        """The number `by` places above the rounded `value`, but no further than the finite range."""
        if self.whole:
            return min(max(round(value) + by, self.lowest), self.highest)
        place, *ends = self.ordinals(self.store([value, self.lowest, self.highest]))
        if value != value:
            return value
        return self.load(self.from_ordinals(np.clip([place + by], *ends))).item()


def is_narrow(dtype: Any) -> bool:
    """Whether a torch dtype is a float of one byte. torch has no arithmetic in those."""
    return bool(dtype.is_floating_point and dtype.itemsize == 1)


@lru_cache(maxsize=4096)
def bounds(form: Format, lo: Any, hi: Any) -> tuple[Any, Any]:
    """The outermost numbers of the format inside [lo, hi].

    Rounding to nearest could leave an operator's domain: 0.999 is 1 in bfloat16, and 1e-8 is 0 in float16.
    """
    lo = form.lowest if lo is None else min(max(lo, form.lowest), form.highest)
    hi = form.highest if hi is None else min(max(hi, form.lowest), form.highest)
    if form.whole:
        low, high = math.ceil(lo), math.floor(hi)
    else:
        low, high = form.step(lo, 0), form.step(hi, 0)
        low, high = form.step(lo, 1) if low < lo else low, form.step(hi, -1) if high > hi else high
    return (low, high) if low <= high else (form.step(hi, 0),) * 2


def _floating(storage: Any) -> Format:
    info = ml_dtypes.finfo(storage)
    return Format(storage.__name__, storage, float(info.min), float(info.max), info.nmant + 1, info.minexp)


def _integer(storage: Any) -> Format:
    return Format(storage.__name__, storage, np.iinfo(storage).min, np.iinfo(storage).max)


FORMATS = {
    form.name: form
    for form in (
        *map(_floating, (np.float64, np.float32, np.float16, ml_dtypes.bfloat16)),
        *(_floating(getattr(ml_dtypes, name)) for name in NARROW),
        *map(_integer, (np.int64, np.int32, np.int16, np.int8, np.uint8)),
        Format("bool", np.bool_, 0, 1),
    )
}
#: The format of each part of a complex number.
PARTS = {"complex64": FORMATS["float32"], "complex128": FORMATS["float64"]}

"""Equality of NumPy arrays, bit for bit."""

from __future__ import annotations

import numpy as np

from opcheck.core.formats import Array


def same_bits(a: Array, b: Array) -> Array:
    """Elementwise, with NaN equal to NaN and -0.0 apart from 0.0."""
    if a.dtype.kind == "c":
        return same_bits(a.real, b.real) & same_bits(a.imag, b.imag)
    if a.dtype.kind != "f":
        return np.asarray(a == b)
    return np.asarray(((a == b) | (np.isnan(a) & np.isnan(b))) & (np.signbit(a) == np.signbit(b)))


def is_constant(array: Array) -> bool:
    flat = array.reshape(-1)
    return bool(same_bits(flat, flat[:1]).all())

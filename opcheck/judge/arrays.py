"""Element-by-element arithmetic on flat numpy arrays, which costs a tenth of torch's on small ones.

Callers silence numpy's floating-point warnings: NaN and infinities are everyday values here.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opcheck.cases.data.tensors import as_array
from opcheck.judge.precision import Precision
from opcheck.report.model import Element

Array = np.ndarray[Any, Any]

#: Elements compared at a time: small enough to stay in the processor's cache.
CHUNK = 1 << 15
_FEW = CHUNK // 8
_EXPONENT = np.int64(0x7FF << 52)
_IN_NUMPY = (torch.float32, torch.float16, torch.float64, torch.int64)
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def wide_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else torch.complex128 if dtype.is_complex else dtype


def flat(tensor: Tensor) -> Array:
    """The elements in row-major order; floats as float64, integers as they are. May share memory."""
    dtype = tensor.dtype
    # numpy widens float16 one element at a time, but starts sooner than torch does.
    if dtype is torch.float32 or (dtype is torch.float16 and tensor.numel() <= _FEW):
        return as_array(tensor).astype(np.float64, order="C").ravel()
    wide = wide_dtype(dtype)
    return as_array(tensor if dtype is wide else tensor.to(dtype=wide)).ravel()


def take(tensor: Tensor, index: Array) -> Array:
    """The elements at these row-major positions, without a copy of the whole tensor."""
    if tensor.numel() <= _FEW:
        return flat(tensor)[index]
    if tensor.is_contiguous():
        return flat(tensor.view(-1)[torch.from_numpy(index)])
    return flat(tensor[tuple(map(torch.from_numpy, np.unravel_index(index, tensor.shape)))])


class Bits:
    """A tensor's bits, ready to be compared with those of any number of others."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._dtype, self._shape = tensor, tensor.dtype, tensor.shape
        quick = self._dtype in _IN_NUMPY and tensor.numel() <= CHUNK
        self._bytes = as_array(tensor).tobytes() if quick else None

    def are_in(self, other: Tensor) -> bool:
        if other.dtype is not self._dtype or other.shape != self._shape:
            return False
        if self._bytes is not None:
            return as_array(other).tobytes() == self._bytes
        a, b = self._tensor, other
        if a.is_complex():
            a, b = torch.view_as_real(a.resolve_conj()), torch.view_as_real(b.resolve_conj())
        bits = _BITS[a.element_size()]
        return torch.equal(a.resolve_neg().view(bits), b.resolve_neg().view(bits))


def same_bits(a: Tensor, b: Tensor) -> bool:
    return Bits(a).are_in(b)


def all_finite(tensor: Tensor) -> bool:
    if not tensor.dtype.is_floating_point:
        return not tensor.is_complex() or bool(tensor.isfinite().all())
    if tensor.numel() <= CHUNK:
        return is_finite(as_array(tensor) if tensor.dtype in _IN_NUMPY else flat(tensor))
    # One pass and no temporary, where `isfinite` takes four. NaN spreads to both ends.
    return not tensor.numel() or all(math.isfinite(end.item()) for end in torch.aminmax(tensor))


def is_finite(values: Array) -> bool:
    return np.count_nonzero(np.isfinite(values)) == values.size


def largest(sizes: Array) -> float:
    """The largest of these magnitudes, or NaN if one is. `max` takes three times as long to start."""
    return float(sizes.item(sizes.argmax())) if sizes.size else 0.0


def equal(a: Array, b: Array) -> Array:
    """Equality under which NaN is itself, and zero has no sign."""
    return (a == b) | ((a != a) & (b != b))


def distance(got: Array, ref: Array, precision: Precision) -> Array:
    """|got - ref|; 0 where NaN or infinities agree, and infinite where they do not.

    An infinity in place of a finite number is only as far off as that number is below the dtype's
    limit: it is the right rounding of anything beyond.
    """
    error = np.abs(got - ref)
    odd = np.flatnonzero(~np.isfinite(error))
    if odd.size:
        g, r = got[odd], ref[odd]
        short = np.maximum(precision.max - np.abs(r), 0.0)
        if np.iscomplexobj(r):
            # C leaves it open which part of a complex infinity is NaN.
            error[odd] = np.where(np.isfinite(g), np.inf, np.where(np.isfinite(r), short, 0.0))
        else:
            overflowed = np.isinf(g) & (np.sign(g) == np.sign(r))
            error[odd] = np.where(equal(g, r), 0.0, np.where(overflowed, short, np.inf))
    return error


def magnitude(values: Array) -> Array:
    """|values|, with 0 for NaN and infinities, which must give no room."""
    size = np.abs(values)
    size[~np.isfinite(size)] = 0.0
    return size


def basic_bound(ref: Array, precision: Precision) -> Array:
    """The first two terms of the bound."""
    return precision.rtol * magnitude(ref) + precision.floor


def close(got: Array, ref: Array, precision: Precision) -> Array:
    return distance(got, ref, precision) <= basic_bound(ref, precision)


def ulp(size: Array, precision: Precision) -> Array:
    """The dtype's spacing at these float64 magnitudes."""
    return binade(size, precision) * precision.eps


def binade(values: Array, precision: Precision) -> Array:
    """The power of two at or below each float64 magnitude; at least the smallest normal number."""
    return np.maximum((values.view(np.int64) & _EXPONENT).view(np.float64), precision.tiny)


def element(value: Any) -> Element:
    """One element as strict JSON can hold it."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value


def figure(value: float) -> float | None:
    """An error figure, to the four digits that mean something."""
    return float(f"{min(value, 1e308):.4g}") if math.isfinite(value) else None

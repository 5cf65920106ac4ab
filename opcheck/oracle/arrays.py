"""Element-by-element arithmetic on flat numpy arrays, which costs a tenth of torch's on small ones.

Callers silence numpy's floating-point warnings: NaN and infinities are everyday values here.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opcheck.cases.data.tensors import as_array, as_bytes
from opcheck.core.formats import is_narrow
from opcheck.oracle.precision import Precision

Array = np.ndarray[Any, Any]

_EXPONENT = np.int64(0x7FF << 52)
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def wide_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else torch.complex128 if dtype.is_complex else dtype


def flat(tensor: Tensor) -> Array:
    """The elements in row-major order; floats as float64, integers as they are. May share memory."""
    wide = wide_dtype(tensor.dtype)
    return as_array(tensor if tensor.dtype is wide else tensor.to(wide)).ravel()


def take(tensor: Tensor, index: Array) -> Tensor:
    """The elements at these row-major positions, without a copy of the whole tensor."""
    return as_bytes(tensor).take(torch.from_numpy(index)).view(tensor.dtype)


def same_bits(a: Tensor, b: Tensor) -> bool:
    if a is b or a.dtype is not b.dtype or a.shape != b.shape:
        return a is b
    if a.is_complex():
        a, b = torch.view_as_real(a.resolve_conj()), torch.view_as_real(b.resolve_conj())
    bits = _BITS[a.element_size()]
    return torch.equal(a.resolve_neg().view(bits), b.resolve_neg().view(bits))


def all_finite(tensor: Tensor) -> bool:
    if not tensor.is_floating_point() or not tensor.numel():
        return not tensor.is_complex() or bool(tensor.isfinite().all())
    # One pass and no temporary, where `isfinite` takes four. NaN spreads to both ends.
    return all(
        math.isfinite(end.item())
        for end in torch.aminmax(tensor.float() if is_narrow(tensor.dtype) else tensor)
    )


def equal(a: Array, b: Array) -> Array:
    """Equality under which NaN is itself, and zero has no sign."""
    return (a == b) | ((a != a) & (b != b))


def distance(got: Array, ref: Array, precision: Precision) -> Array:
    """|got - ref|; 0 where NaN or infinities agree, and infinite where they do not.

    An infinity in place of a finite number is only as far off as that number is below the dtype's
    limit: it is the right rounding of anything beyond.
    """
    error = np.abs(got - ref)
    if not error.max(initial=0.0) < np.inf:
        odd = np.flatnonzero(~np.isfinite(error))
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
    size = np.abs(values, dtype=None if values.dtype.kind == "c" else np.float64)
    if not size.max(initial=0.0) < np.inf:
        size[~np.isfinite(size)] = 0.0
    return size


def ulp(scale: Array, precision: Precision) -> Array:
    """The dtype's spacing at these magnitudes."""
    binade = (scale.view(np.int64) & _EXPONENT).view(np.float64)
    binade[binade < precision.tiny] = precision.tiny
    return np.multiply(binade, precision.eps, out=binade)

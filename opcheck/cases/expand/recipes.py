"""What each name under a spec's `data` draws, for a given tensor and dtype."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opcheck.core import dtypes
from opcheck.core.case import Data
from opcheck.spec.model import Bounds, Tensor, Values

_FEW = {"few_nan": (math.nan,), "few_inf": (math.inf, -math.inf), "few_neginf": (-math.inf,)}
#: Mean and deviation. "tiny" makes an `eps` matter; the squares of "large" overflow float16.
_NORMAL = {"normal": (0, 1), "shifted": (1000, 1), "tiny": (0, 0.001), "wide": (0, 30), "large": (0, 400)}
#: A sum of positive terms is kept under this, which float16 holds.
_SUM_LIMIT = 30_000
_BITS = {"int64": 63, "int32": 31, "int16": 15, "int8": 7, "uint8": 8}


def draw(
    recipe: str | Values,
    tensor: Tensor,
    dtype: str,
    domain: Bounds | None = None,
    points: Sequence[float] = (),
    crossed: bool = False,
) -> Data:
    """The tensor's own data if it has any. `crossed` says that the call has a divisor among its tensors."""
    chosen = tensor.values or recipe
    if isinstance(chosen, Values):
        return Data(chosen.kind, chosen.params)
    if dtype == "bool":
        fills = {"positive": True, "constant": True, "negative": False}
        return Data("fill", (fills[chosen],)) if chosen in fills else Data("integers", (0, 2))
    low, high = tensor.within or tensor.domain or domain or (None, None)
    if dtype in dtypes.INTEGERS:
        return _integers(chosen, tensor, dtype, low, high, crossed)
    if chosen in ("ladder", "moderate"):
        return Data(chosen, (low, high))
    if chosen == "special":
        # What an operator gives outside its domain is checked too, unless it would refuse the call.
        return Data(chosen, (low, high, True) if tensor.within else (None, None, False))
    if tensor.within is None:
        if chosen in _FEW:
            return Data("sparse", _FEW[chosen])
        if chosen == "points":
            return Data(chosen, tuple(points))
        if chosen in ("halves", "ties"):
            return Data(chosen)
        if chosen == "whole":
            return Data("integers", (-6, 7))
    if low is not None or high is not None:
        return Data("uniform", _span(low, high))
    if chosen == "positive":
        scale = 2.0 ** min(0, math.floor(math.log2(_SUM_LIMIT / max(math.prod(tensor.shape), 1))))
        return Data("uniform", (0.5 * scale, 1.5 * scale) if dtype == "float16" else (0.5, 1.5))
    simple = {
        "negative": ("uniform", (-9, -1)),
        "constant": ("fill", (0.7,)),
        "distinct": ("distinct", (-4, 4)),
    }
    return Data(*simple.get(chosen, ("normal", _NORMAL.get(chosen, (0, 1)))))


def _span(low: float | None, high: float | None) -> tuple[float, float]:
    if low is None:
        assert high is not None
        return high - 8, high
    return low, low + 8 if high is None else high


def _integers(
    recipe: str, tensor: Tensor, dtype: str, low: float | None, high: float | None, crossed: bool
) -> Data:
    top = 2 ** _BITS[dtype] - 1
    bottom = 0 if dtype == "uint8" else -top - 1
    if tensor.divisor or (crossed and recipe == "special"):
        # Integer division by zero is an error, so the values are listed. Only "special" holds the
        # pair (minimum, -1): it kills some backends, and would hide what the other cases show.
        values = [1, 2, 3, 5, 7, 10, -2, -3, -7]
        if recipe == "special":
            values = [bottom, bottom + 1, top, top - 1, -1, 0, 1, 2, -2, 7, -7]
        elif recipe == "ladder":
            values += [sign * (2**bit + 1) for bit in range(4, _BITS[dtype], 5) for sign in (1, -1)]
        return Data("choice", tuple(v for v in values if v >= bottom and (v or not tensor.divisor)))
    if recipe == "ladder":
        return Data(recipe, (low, high))
    if recipe == "special":
        return Data(recipe, (low, high, True) if tensor.within else (None, None, False))
    ranges = {"positive": (1, 100), "negative": (-100, 0), "constant": (3, 4), "ties": (-2, 3)}
    first, last = ranges.get(recipe, (-100, 101) if recipe in ("moderate", "wide", "large") else (-9, 10))
    first = max(first, bottom, bottom if low is None else math.ceil(low))
    last = min(last, top + 1 if high is None else math.floor(high) + 1)
    return Data("integers", (first, max(last, first + 1)))

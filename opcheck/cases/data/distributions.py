"""Kinds of data whose elements are drawn one by one. Each returns the flat tensor in its format.

`lo` and `hi` are the operator's domain, both included, and None where it is open.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opcheck.cases.data.draw import Draw
from opcheck.core.dtypes import NARROW
from opcheck.core.formats import Array, Format, bounds


def literal(form: Format, values: Sequence[Any]) -> Array:
    """Numbers as a user wrote them. An integer format takes the nearest that it has, and 0 for NaN."""
    if form.name == "bool":
        return form.store([bool(value) for value in values])
    if form.whole:
        return form.store([int(min(max(v, form.lowest), form.highest)) if v == v else 0 for v in values])
    with np.errstate(over="ignore"):
        # The sign and payload of a NaN would reach the digest.
        return form.store([float(value) if value == value else math.nan for value in values])


def values(draw: Draw, *flat: Any) -> Array:
    return literal(draw.form, [value.imag if draw.imaginary else value.real for value in flat])


def fill(draw: Draw, value: Any) -> Array:
    return values(draw, value).repeat(draw.size)


def choice(draw: Draw, *choices: Any) -> Array:
    if draw.imaginary:
        return fill(draw, 0)
    return draw.pick(draw.size, values(draw, *choices))


def window(form: Format, lo: Any, hi: Any, width: int = 8) -> tuple[Any, Any]:
    """The domain with its open ends closed, `width` apart and around zero where it allows."""
    if lo is None:
        lo = -width / 2 if hi is None or hi > 0 else hi - width
    if hi is None:
        hi = width / 2 if lo < 0 else lo + width
    return bounds(form, lo, hi)


def uniform(draw: Draw, lo: Any = None, hi: Any = None) -> Array:
    low, high = window(draw.form, lo, hi)
    source = draw.whole if draw.form.whole else draw.between
    return draw.chunked(lambda count: source(count, low, high))


def nonzero(draw: Draw, lo: Any = None, hi: Any = None) -> Array:
    stored = uniform(draw, lo, hi)
    low, high = window(draw.form, lo, hi)
    stored[draw.form.ordinals(stored) == 0] = draw.form.store([high or low or 1])[0]
    return stored


def integers(draw: Draw, lo: int, hi: int) -> Array:
    # Rounding to a float format must not reach `hi`, which would be an index out of range.
    low, high = bounds(draw.form, math.ceil(lo), max(math.ceil(hi) - 1, math.ceil(lo)))
    low, high = max(math.ceil(low), -(2**63)), min(math.floor(high), 2**63 - 1)
    return draw.chunked(lambda count: draw.whole(count, low, high))


def normal(draw: Draw, mean: float = 0.0, std: float = 1.0) -> Array:
    form = draw.form
    if form.name == "bool":
        return uniform(draw)
    if form.whole:
        # A deviation of 1 would give little but -1, 0 and 1.
        std = max(std, 4.0) if std else 0.0
        reach = min(form.highest, 2**62)
        if abs(mean) + 3 * std > reach:
            mean, std = math.copysign(min(abs(mean), reach / 2), mean), min(std, reach / 6)

        def rounded(count: int) -> Array:
            drawn = np.rint(draw.gauss(count) * std + mean)
            return np.clip(drawn if form.lowest else np.abs(drawn), -reach, reach).astype(np.int64)

        return draw.chunked(rounded)
    if std:
        # Keep a deviation at least eight steps wide, or all elements would round to the mean.
        mean = math.copysign(min(abs(mean), std * 2.0 ** (form.digits - 4)), mean)
    if abs(mean) + 6 * std < form.highest:
        return draw.chunked(lambda count: draw.gauss(count) * std + mean)
    with np.errstate(over="ignore"):
        return draw.chunked(lambda count: np.clip(draw.gauss(count) * std + mean, form.lowest, form.highest))


def ordinary(draw: Draw, lo: Any = None, hi: Any = None) -> Array:
    """Unremarkable data inside a domain: the ground for the kinds that plant hard values."""
    if lo is None and hi is None:
        return normal(draw)
    if draw.form.whole:
        low, high = bounds(draw.form, lo, hi)
        return uniform(draw, max(low, min(high, 8) - 16), min(high, max(low, -8) + 16))
    return draw.chunked(lambda count: _inside(draw, draw.gauss(count), lo, hi))


def ladder(draw: Draw, lo: Any = None, hi: Any = None) -> Array:
    form = draw.form
    if form.whole:
        return draw.chunked(lambda count: _every_width(draw, count, lo, hi))
    if form.name in NARROW:
        # Every number that there is, in turn.
        low, high = form.ordinals(form.store(bounds(form, lo, hi)))
        return form.from_ordinals(low + np.resize(draw.order(high - low + 1), draw.size))
    bottom, top = max(-100, form.min_exponent - form.digits + 1), 2 - form.min_exponent
    knots = ((0, bottom), (0.22, -14), (0.78, 10), (1, top))

    def rungs(count: int) -> Array:
        strata = draw.strata(count)
        exponent = np.minimum(np.floor(_piecewise(np.abs(strata), knots)), top - 1).astype(np.int32)
        size = np.minimum(np.ldexp(1 + draw.unit(count), exponent), form.highest)
        return _inside(draw, np.copysign(size, strata), lo, hi, edges=True)

    return draw.chunked(rungs)


def moderate(draw: Draw, lo: Any = None, hi: Any = None) -> Array:
    if draw.form.whole:
        low, high = bounds(draw.form, lo, hi)
        return uniform(draw, max(low, min(high, 120) - 240), min(high, max(low, -120) + 240))

    def even(count: int) -> Array:
        strata = draw.strata(count)
        size = _piecewise(np.abs(strata), ((0, 0), (0.4, 24), (0.88, 120), (1, 1000)))
        return _inside(draw, np.copysign(size, strata), lo, hi)

    return draw.chunked(even)


def halves(draw: Draw) -> Array:
    if draw.form.whole:
        return normal(draw)
    # From `last` on there are no fractions, and floor(x + 0.5) goes wrong on odd numbers.
    last = 2.0 ** (draw.form.digits - 1)
    sizes = [0.5, 2.5, 1.5, last - 0.5, last + 1, 0, 1, last - 1.5, 3.5, 4.5, 2, 3, last, last - 1, 6.5, 7.5]
    stored = draw.form.store([sign * float(size) for size in sizes for sign in (1, -1)])
    return np.resize(stored, draw.size)[draw.order(draw.size)]


def ties(draw: Draw) -> Array:
    few = (0, 1, 3, -1, -2) if draw.form.whole else (0.0, -0.0, 1.0, 2.5, -0.5, -1.5)
    return draw.pick(draw.size, literal(draw.form, few))


def cotangent(draw: Draw) -> Array:
    def off_zero(count: int) -> Array:
        drawn = draw.between(count, -1, 1)
        return drawn + np.copysign(0.25, drawn)

    return uniform(draw, 1, 1) if draw.form.whole else draw.chunked(off_zero)


def _piecewise(x: Array, knots: Sequence[tuple[float, float]]) -> Array:
    """Linear interpolation. np.interp may fuse the multiply and the add, on some processors only."""
    xs, ys = np.array(knots, dtype=np.float64).T
    piece = np.searchsorted(xs[1:-1], x)
    return (x - xs[piece]) * ((ys[1:] - ys[:-1]) / (xs[1:] - xs[:-1]))[piece] + ys[piece]


def _every_width(draw: Draw, count: int, lo: Any, hi: Any) -> Array:
    low, high = bounds(draw.form, lo, hi)
    widest = max(high, -low - 1, 1).bit_length()
    strata = draw.strata(count)
    width = np.minimum(np.abs(strata) * (widest + 1), widest).astype(np.int64)
    size = ((draw.words(count) >> np.uint64(1)).view(np.int64) | np.int64(2**62)) >> (63 - width)
    drawn = np.where(strata < 0, ~size, size)
    drawn = np.where((drawn < low) | (drawn > high), ~drawn, drawn)
    return np.where((drawn < low) | (drawn > high), draw.whole(count, low, high), drawn)


def _inside(draw: Draw, drawn: Array, lo: Any, hi: Any, edges: bool = False) -> Array:
    """Bring floats into the domain, keeping their magnitude where it has room for that."""
    if lo is None and hi is None:
        return drawn
    low, high = bounds(draw.form, lo, hi)
    count = len(drawn)
    with np.errstate(over="ignore"):
        if hi is None:
            other = low + np.abs(drawn)
        elif lo is None:
            other = high - np.abs(drawn)
        elif edges:
            # Close to the ends, where functions such as atanh and logit are hardest.
            depth = draw.whole(count, -draw.form.digits, 0).astype(np.int32)
            gap = np.ldexp(draw.unit(count), depth) * (high / 2 - low / 2)
            other = np.where(drawn < 0, low + gap, high - gap)
        else:
            other = draw.between(count, low, high)
    other = np.where((-drawn >= low) & (-drawn <= high), -drawn, other)
    drawn = np.where((drawn >= low) & (drawn <= high), drawn, other)
    return np.where(drawn < low, low, np.where(drawn > high, high, drawn))

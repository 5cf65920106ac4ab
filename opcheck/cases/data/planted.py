"""Kinds of data that plant hard values at chosen places among ordinary ones."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from opcheck.cases.data.distributions import literal, normal, ordinary
from opcheck.cases.data.draw import Draw
from opcheck.core.formats import Array, Format, bounds

#: Thirteen special values and one ordinary one.
_CYCLE = 14


def special(draw: Draw, lo: Any = None, hi: Any = None, finite: bool = False) -> Array:
    """The first 196 elements of up to three operands hold every pair of special values.

    The last elements hold them again, counted from the end, since kernels treat the tail apart.
    """
    stored = ordinary(draw, lo, hi)
    places, slots = _crossing(draw.size, draw.turn + 3 * draw.imaginary)
    stored[places] = _specials(draw.form, lo, hi, bool(finite))[slots]
    return stored


@lru_cache(maxsize=256)
def _crossing(size: int, turn: int) -> tuple[Array, Array]:
    pairs = _CYCLE * _CYCLE
    tail = min(size - pairs, 4 * _CYCLE) if size >= pairs else min(size // 2, _CYCLE)
    head = min(size - tail, pairs)
    places = np.concatenate((np.arange(head), size - 1 - np.arange(tail)))
    slow, fast = np.divmod(np.concatenate((np.arange(head), np.arange(tail) - _CYCLE)), _CYCLE)
    # Any two of the first three are orthogonal Latin squares.
    slots = (fast, fast + slow, slow, fast + 3 * slow + 5, 3 * fast + slow + 2, fast + 5 * slow + 9)
    slot = (slots[turn % 6] + turn // 6) % _CYCLE
    planted = slot < _CYCLE - 1
    return places[planted], slot[planted]


@lru_cache(maxsize=256)
def _specials(form: Format, lo: Any, hi: Any, finite: bool) -> Array:
    low, high = bounds(form, lo, hi)
    if form.whole:
        wide = [value if value <= high else 3 + turn for turn, value in enumerate((2**24 + 1, 2**53 + 1))]
        whole = [low, high, -1, 0, 1, low + 1, high - 1, 2, -2, *wide, -wide[0], high // 2 + 1]
        return literal(form, [min(max(value, low), high) for value in whole])
    tiny = 2.0**form.min_exponent
    least = math.ldexp(tiny, 1 - form.digits)
    first = [math.nan, math.inf, -math.inf] if not finite else [0.5, 2.0, -2.0]
    floats = [*first, -0.0, 0.0, form.highest, form.lowest, least, -tiny / 2, 1.0, -1.0, tiny, -tiny]
    low, high = -math.inf if lo is None else low, math.inf if hi is None else high
    return literal(form, [low if value < low else high if value > high else value for value in floats])


def sparse(draw: Draw, *marks: Any) -> Array:
    """At most one mark in a row, so that a kernel that sees only the first or the last is found out."""
    stored = normal(draw)
    if draw.imaginary:
        return stored
    planted = literal(draw.form, marks or (math.nan,))
    grid = stored.reshape(-1, draw.shape[-1] if draw.shape else 1)
    height, width = grid.shape
    columns = (width // 2, width - 1, 0)
    if height == 1:
        first = int(draw.whole(1, 0, 1)[0])
        for turn, mark in enumerate(planted[:3]):
            grid[0, columns[(first + turn) % 3]] = mark
        return stored
    rows = list(dict.fromkeys((height // 2, height - 1, 0, *range(2, min(height, 6 * len(planted)), 2))))
    count = min(3 * len(planted), height - 1 if height < 5 else max(3, height // 2 - 1))
    for turn, row in enumerate(rows[:count]):
        grid[row, columns[turn % 3]] = planted[(turn % 3 + turn // 3) % len(planted)]
    if height >= 5:
        grid[1] = planted[0]
    return stored


def points(draw: Draw, *marks: Any) -> Array:
    stored = normal(draw)
    if not marks:
        return stored
    planted = _around(draw.form, marks)
    head = min(len(planted), draw.size)
    tail = min(len(planted), (draw.size - head + 1) // 2)
    stored[:head] = planted[:head]
    stored[draw.size - tail :] = planted[:tail][::-1]
    return stored


@lru_cache(maxsize=256)
def _around(form: Format, marks: tuple[Any, ...]) -> Array:
    """The marks come first, so that a short tensor has room for those."""

    def near(centres: list[Any]) -> list[Any]:
        finite = [min(max(c, form.lowest), form.highest) for c in centres if math.isfinite(c)]
        return [*centres, *(form.step(centre, by) for centre in finite for by in (1, -1))]

    exact = [mark if form.whole else float(mark) for mark in marks]
    return literal(form, [*near(exact), *near([-mark for mark in exact])])

"""Kinds of data that must agree with other inputs: splits, paged caches, and quantised tensors.

Invariant: no tensor looks at another. Those that belong together are given one random source, and draw
what they have in common from it first, so each can be made alone and at any size.
"""

from __future__ import annotations

import numpy as np

from opcheck.cases.data.draw import Draw
from opcheck.core.dependent import SPLITS
from opcheck.core.formats import Array

#: The name of the random source that all of a call's tensors of these kinds share.
SOURCES = {**dict.fromkeys(SPLITS, "split"), "lengths": "pages", "block_table": "pages"}


def counts(draw: Draw, total: int, least: int | None = None) -> Array:
    return _stored(draw, _split(draw, draw.shape[-1], total, least or 0))


def ends(draw: Draw, total: int, least: int | None = None) -> Array:
    return _stored(draw, _split(draw, draw.shape[-1], total, least or 0).cumsum(-1))


def offsets(draw: Draw, total: int, least: int | None = None) -> Array:
    sizes = _split(draw, draw.shape[-1] - 1, total, least or 0)
    return _stored(draw, np.pad(sizes.cumsum(-1), ((0, 0), (1, 0))))


def _split(draw: Draw, groups: int, total: int, least: int) -> Array:
    """Uneven sizes. Elements are dealt one by one, so that no group of a larger total is smaller."""
    rows = draw.size // draw.shape[-1]
    weights = draw.whole(rows * groups, 1, 8).reshape(rows, groups) ** 2
    if groups > 2:
        for row in weights:
            row[draw.order(groups)[: -(-groups // 5)]] = 0
    dealt = draw.unit(rows * (total - groups * least)).reshape(-1, rows).T
    picks = (row.searchsorted(turns * row[-1]) for row, turns in zip(weights.cumsum(-1), dealt, strict=True))
    return np.stack([np.bincount(pick, minlength=groups) for pick in picks]) + least


def lengths(draw: Draw, blocks: int, block_size: int | None = None) -> Array:
    """The longest fills every block, and the next ends on the first element of one."""
    used, size = _blocks_used(draw, draw.size, blocks), block_size or 1
    last = draw.whole(draw.size, 1, size)
    if draw.size > 2:
        last[used.argsort(kind="stable")[-2:]] = 1, size
    return _stored(draw, (used - 1) * size + last)


def block_table(draw: Draw, blocks: int, padding: int | None = None) -> Array:
    rows, width = draw.shape
    used = _blocks_used(draw, rows, width)
    table = np.resize(draw.order(blocks), (rows, width))
    return _stored(
        draw, table if padding is None else np.where(np.arange(width) < used[:, None], table, padding)
    )


def _blocks_used(draw: Draw, rows: int, most: int) -> Array:
    used = draw.whole(rows, 1, most)
    used[draw.order(rows)[:2]] = (most, 1)[:rows]
    return used


def slots(draw: Draw, blocks: int, block_size: int | None = None, padding: int | None = None) -> Array:
    chosen = draw.order(blocks * (block_size or 1))[: draw.size]
    if padding is not None:
        chosen[draw.order(draw.size)[: (draw.size + 6) // 8]] = padding
    return _stored(draw, chosen)


def _stored(draw: Draw, values: Array) -> Array:
    stored = draw.form.store(values.reshape(-1))
    if draw.imaginary or (draw.form.load(stored) != values.reshape(-1)).any():
        raise ValueError("the dtype cannot hold these whole numbers")
    return stored


def quantised(draw: Draw, *block: int) -> Array:
    """What a quantiser leaves of normal values: each block reaches an end of the dtype's range."""
    values, form = draw.gauss(draw.size).reshape(draw.shape), draw.form
    peaks = np.abs(values)
    for axis, extent in enumerate(block, -len(block)):
        length = draw.shape[axis]
        step = length if extent < 0 else extent
        largest = np.maximum.reduceat(peaks, np.arange(0, length, step), axis)
        peaks = largest.take(np.arange(length) // step, axis)
    shares = (values / peaks).reshape(-1)
    levels = (shares if form.lowest else (shares + 1) / 2) * form.highest
    return form.store(np.rint(levels) if form.whole else levels)


def scales(draw: Draw, top: float) -> Array:
    """They take the level `top` to between 1/4 and 4. An integer dtype holds MX's biased exponents."""
    values = np.ldexp(draw.between(draw.size, 1, 2), draw.whole(draw.size, -2, 1)) / top
    return _stored(draw, np.frexp(values)[1] + 126) if draw.form.whole else draw.form.store(values)

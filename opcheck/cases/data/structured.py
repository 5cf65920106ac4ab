"""Kinds of data whose elements depend on each other: orders, distributions, masks and matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opcheck.cases.data.distributions import fill, uniform, window
from opcheck.cases.data.draw import Draw
from opcheck.core.formats import Array, bounds


def permutation(draw: Draw, n: int) -> Array:
    """A shuffled Latin hypercube: moving along any one axis never gives the same index twice."""
    if draw.imaginary or n < 1:
        return fill(draw, 0)
    total = np.zeros((), np.int64)
    for size in draw.shape:
        total = np.add.outer(total, np.resize(draw.order(n), size))
    return draw.form.store(draw.order(n)[total.reshape(-1) % n])


def distinct(draw: Draw, lo: Any = None, hi: Any = None) -> Array:
    form, size = draw.form, draw.size
    low, high = window(form, lo, hi, max(8, 2 * size) if form.whole else 8)
    rank = np.arange(size)
    if form.whole:
        gap = min(max((high - low + 1) // size, 1), 2**62 // size)
        ordinals = rank * gap + draw.whole(size, 0, gap - 1) + low
        bottom, top = low, high
    else:
        share = (rank + draw.unit(size)) / size
        ordinals = form.ordinals(form.store(low * (1 - share) + high * share))
        # An open end gives way when the window holds too few numbers, as it soon does in 16 bits.
        ends = bounds(form, min(low, -1024) if lo is None else lo, max(high, 1024) if hi is None else hi)
        bottom, top = form.ordinals(form.store(ends)).tolist()
    if top - bottom + 1 < size:
        ordinals = rank % (top - bottom + 1) + bottom
    else:
        ordinals = np.minimum(np.maximum.accumulate(ordinals - rank), top - size + 1) + rank
    return form.from_ordinals(ordinals)[draw.order(size)]


def ascending(draw: Draw, lo: Any = None, hi: Any = None) -> Array:
    ordinals = draw.form.ordinals(uniform(draw, lo, hi)).reshape(-1, draw.shape[-1] if draw.shape else 1)
    ordinals[:, 2::4] = ordinals[:, 1:-1:4]
    return draw.form.from_ordinals(np.sort(ordinals).reshape(-1))


def probabilities(draw: Draw, dim: int = -1) -> Array:
    if draw.imaginary:
        return fill(draw, 0)
    shares = _shares(draw, dim)
    return draw.form.store(np.rint(shares) if draw.form.whole else shares)


def log_probabilities(draw: Draw, dim: int = -1) -> Array:
    if draw.imaginary:
        return fill(draw, 0)
    fraction, exponent = np.frexp(_shares(draw, dim))
    # log(f) = 2 atanh((f - 1) / (f + 1)), by its series; frexp gives 1 as 0.5 * 2.
    ratio = (fraction - 1) / (fraction + 1)
    series = np.zeros_like(ratio)
    for odd in range(33, 0, -2):
        series = series * (ratio * ratio) + 1 / odd
    logs = 2 * ratio * series + exponent * 0.6931471805599453
    logs[exponent > 0] = 0.0
    if draw.form.whole:
        logs = np.maximum(np.rint(logs), draw.form.lowest)
    return draw.form.store(logs)


def _shares(draw: Draw, dim: int) -> Array:
    weights = 1 + draw.gauss(draw.size) / 64
    for _ in range(6):
        weights *= weights
    weights = weights.reshape(draw.shape or (1,))
    # Unlike sum, cumsum adds in a fixed order.
    return (weights / weights.cumsum(dim).take([-1], dim)).reshape(-1)


def mask(draw: Draw, p: float = 0.5) -> Array:
    if draw.imaginary:
        return fill(draw, 0)
    stored = draw.chunked(lambda count: draw.unit(count) < p)
    width = draw.shape[-1] if draw.shape else 1
    if width > 1:
        grid = stored.reshape(-1, width)
        trues = (grid != 0).sum(axis=1)
        for value, rows in enumerate((np.flatnonzero(trues == width), np.flatnonzero(trues == 0))):
            grid[rows, draw.whole(len(rows), 0, width - 1)] = draw.form.store([value])[0]
    return stored


def causal(draw: Draw) -> Array:
    """True above the diagonal of the last two dimensions."""
    rows, columns = (1, 1, *draw.shape)[-2:]
    above = ~np.tri(rows, columns, dtype=bool) & (not draw.imaginary)
    return draw.form.store(np.tile(above.reshape(-1), draw.size // above.size))


def well_conditioned(draw: Draw) -> Array:
    """A heavy diagonal with its rows shuffled, so that elimination without pivoting fails."""
    noise, weight = _noise(draw)
    if not draw.imaginary:
        diagonal = np.arange(min(noise.shape[1:]))
        signs = 2 * draw.whole(len(diagonal), 0, 1) - 1 if draw.form.lowest else 1
        noise[:, diagonal, diagonal] += weight * signs
    return draw.form.store(noise[:, draw.order(noise.shape[1])].reshape(-1))


def positive_definite(draw: Draw) -> Array:
    noise, weight = _noise(draw)
    if noise.shape[1] != noise.shape[2]:
        raise ValueError(f"a positive definite matrix is square, not {list(draw.shape)}")
    below = np.tril(noise, -1)
    if draw.imaginary:
        return draw.form.store((below - below.swapaxes(1, 2)).reshape(-1))
    matrices = np.tril(noise) + below.swapaxes(1, 2) + weight * np.eye(noise.shape[1], dtype=noise.dtype)
    return draw.form.store(matrices.reshape(-1))


def triangles(draw: Draw) -> Array:
    """Either triangle, mirrored, is a positive definite matrix, and not the same one."""
    noise, weight = _noise(draw)
    diagonal = np.eye(*noise.shape[1:], dtype=noise.dtype)
    return draw.form.store(
        (noise * (1 - diagonal) if draw.imaginary else noise + weight * diagonal).reshape(-1)
    )


def diagonal(draw: Draw) -> Array:
    """Matrices that are zero but for a diagonal from 1 to 2, so that a product shows each of its terms."""
    height, width = (1, 1, *draw.shape)[-2:]
    matrices = draw.between(draw.size, 1, 2).reshape(-1, height, width) * np.eye(height, width)
    return draw.form.store(matrices.reshape(-1))


def _noise(draw: Draw) -> tuple[Array, int]:
    """A batch of matrices, and a diagonal weight about twice their norm."""
    height, width = (1, 1, *draw.shape)[-2:]
    longest = max(height, width)
    if not draw.form.whole:
        noise = draw.between(draw.size, -1, 1) / (3 * math.sqrt(longest) + 1)
        return noise.reshape(-1, height, width), 1
    reach = int(longest + 3 <= draw.form.highest)
    noise = draw.whole(draw.size, max(-reach, draw.form.lowest), reach)
    return noise.reshape(-1, height, width), longest + 2 if reach else 1

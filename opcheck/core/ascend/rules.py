"""The one-benchmark rule and msprobe's `acc_check`, on a floating tensor that comes in parts.

docs/standards.md states each, quirks included.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opcheck.core.ascend.limits import THRESHOLDS

Ruling = tuple[Literal["pass", "imprecise", "mismatch"], str | None]
#: What msprobe adds to a reference before it divides by it, and takes for zero.
_EPS, _ZERO = {"bfloat16": 2.0**-8, "float16": 2.0**-23}, 2.0**-52


class Stretch(NamedTuple):
    """Some elements, in float64."""

    actual: NDArray[Any]
    golden: NDArray[Any]
    #: Their distance, which is 0 where NaN or infinities agree, and the dtype's spacing at `golden`.
    error: NDArray[Any]
    ulp: NDArray[Any]


def one_benchmark(parts: Iterable[Stretch], dtype: str, rtol: float | None, atol: float | None) -> Ruling:
    usual, total, outside, beyond = THRESHOLDS[dtype], 0, 0, 0
    rtol, atol = usual.rtol if rtol is None else rtol, usual.atol if atol is None else atol
    for _, golden, error, ulp in parts:
        total += error.size
        outside += int(np.count_nonzero(error > atol + rtol * np.nan_to_num(np.abs(golden), posinf=0.0)))
        beyond += int(np.count_nonzero(error > np.maximum(usual.cap, 32 * ulp)))
    if beyond or 100 * outside > total:
        return "mismatch", f"of {total} elements, {outside} are outside the tolerance and {beyond} the cap"
    return "pass", None


def acc_check(parts: Iterable[Stretch], dtype: str, rtol: float | None, atol: float | None) -> Ruling:
    one_in = 1000 if dtype in _EPS else 10_000
    rtol, atol = 1 / one_in if rtol is None else rtol, 1e-3 if atol is None else atol
    counts, products = np.zeros(6, dtype=np.int64), np.zeros(3)
    for actual, golden, _, _ in parts:
        error = np.abs(actual - golden)
        relative = error / (np.abs(golden) + _EPS.get(dtype, _ZERO))
        zeros = (np.abs(side) <= _ZERO for side in (actual, golden))
        masks = (*zeros, error < atol, relative < rtol, relative < 10 * rtol)
        counts += (error.size, *map(np.count_nonzero, masks))
        products += ((actual * golden).sum(), (actual * actual).sum(), (golden * golden).sum())
    total, actual_zeros, golden_zeros, near, close, fairly_close = counts
    if total > 1 and (actual_zeros == total) != (golden_zeros == total):
        return "mismatch", "only one side is all zero"
    # A cosine that is NaN is no error.
    if total > 1 and actual_zeros < total and products[0] / np.sqrt(products[1:]).prod() <= 0.99:
        return "mismatch", "the cosine similarity is at most 0.99"
    if near == total or (total - close) * one_in < total:
        return "pass", None
    reason = f"{total - close} of {total} elements have a relative error of {rtol:g} or more"
    return "imprecise" if (total - fairly_close) * one_in < 10 * total else "mismatch", reason

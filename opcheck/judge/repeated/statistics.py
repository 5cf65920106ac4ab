"""Tests whether numbers are independent and uniform on (0, 1).

Invariant: if each number, given those before it, has a distribution function within `slack` of the uniform
one, a fault is found with a probability below `FALSE_ALARM`. Each bound holds at every sample size, and the
union bound joins them, so nothing is approximated.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch

from opcheck.oracle.arrays import Array
from opcheck.oracle.chance.laws import Law

#: For one result.
FALSE_ALARM = 1e-13
#: Shares, positions and lags get a third of it each.
_ENOUGH = math.log(3 / FALSE_ALARM)
#: Of more numbers than this, the start of each call is searched for dependence.
_MOST_LAGS = 1 << 21


class Fault(NamedTuple):
    #: Right draws give one as strong with a probability below exp(-evidence).
    evidence: float
    cause: str
    reason: str


def find_fault(sample: Array, shape: tuple[int, ...], law: Law) -> Fault | None:
    """`sample` has a row for each call, and NaN for a number that does not count."""
    counts, low = ~np.isnan(sample), sample <= law.cut
    if not counts.any():
        return None
    worst = max(_shares(sample, counts, law), _positions(low, counts, shape, law), _lags(low, counts, law))
    return worst if worst.evidence > _ENOUGH else None


def is_enough(count: int, law: Law) -> bool:
    """Whether so many numbers would show that a kernel always gives the likelier side of the cut."""
    likelier = max(law.cut, 1 - law.cut) + law.slack
    return -count * math.log(likelier) > _ENOUGH + math.log(2 * len(law.quantiles))


def _chernoff(hits: Array, counts: Array | int, share: Array | float, slack: float) -> Array:
    """The evidence of each count: n times the divergence from the nearest share that is allowed."""
    seen = hits / np.maximum(counts, 1)
    allowed = np.clip(seen, share - slack, share + slack)
    parts = (np.where(a > 0, a * np.log(a / b), 0.0) for a, b in ((seen, allowed), (1 - seen, 1 - allowed)))
    return counts * np.add(*parts)


def _shares(sample: Array, counts: Array, law: Law) -> Fault:
    hits = np.array([np.count_nonzero(sample <= quantile) for quantile in law.quantiles])
    evidence = _chernoff(hits, count := int(counts.sum()), law.quantiles, law.slack)
    at = int(evidence.argmax())
    reason = _share(hits[at], count, "", law.quantiles[at], law)
    return Fault(evidence[at] - math.log(2 * len(hits)), "distribution", reason)


def _positions(low: Array, counts: Array, shape: tuple[int, ...], law: Law) -> Fault:
    """Each index of each axis by itself: a tail or a row that a kernel treats in another way."""
    faults, totals = [Fault(0.0, "", "")], [each.sum(0).reshape(shape) for each in (low, counts)]
    for axis in range(len(shape)):
        hits, count = (np.moveaxis(each, axis, 0).reshape(shape[axis], -1).sum(1) for each in totals)
        evidence = _chernoff(hits, count, law.cut, law.slack)
        at = int(evidence.argmax())
        reason = _share(hits[at], count[at], f" at index {at} of axis {axis}", law.cut, law)
        faults.append(Fault(evidence[at] - math.log(2 * sum(shape)), "distribution", reason))
    return max(faults)


def _share(hits: int, count: int, where: str, quantile: float, law: Law) -> str:
    seen = f"{hits / max(count, 1):.2%} of {count:,} draws{where} {law.below(quantile)}"
    return f"{seen}, where {law.name} gives {quantile:.2%}"


def _lags(low: Array, counts: Array, law: Law) -> Fault:
    """Every distance at once, with the calls end to end: neighbours, rows, blocks, calls and shifted calls.

    At one distance the products of centred bits sum to a martingale but for `slack`, and each step lies in a
    range no wider than the larger side of the cut. Azuma and Hoeffding's inequality bounds that sum.
    """
    width = min(low.shape[1], _MOST_LAGS // len(low))
    centred = torch.from_numpy(((low[:, :width] - law.cut) * counts[:, :width]).ravel())
    size = len(centred)
    spectrum = torch.fft.rfft(centred, padded := 1 << (2 * size - 1).bit_length())
    sums = torch.fft.irfft(spectrum * spectrum.conj(), padded)[1:size].numpy()
    pairs = np.minimum(np.arange(size - 1, 0, -1), counts[:, :width].sum())
    excess = np.abs(sums) / max(law.cut, 1 - law.cut) - pairs * law.slack
    evidence = 2 * np.maximum(excess, 0.0) ** 2 / np.maximum(pairs, 1)
    at = int(evidence.argmax())
    calls = round((at + 1) / width)
    places = abs(at + 1 - calls * width)
    apart = [f"{n:,} {unit}{'s' * (n != 1)}" for n, unit in ((calls, "call"), (places, "element")) if n]
    correlation = sums[at] / max(pairs[at], 1) / (law.cut * (1 - law.cut))
    reason = f"draws that are {' and '.join(apart)} apart have a correlation of {correlation:.2f}"
    return Fault(evidence[at] - math.log(2 * size), "dependence", reason)

"""The distributions that ATen's random primitives draw from.

Invariant: for right draws, a point taken uniformly from each `span` is uniform on (0, 1), whatever the draws
before it were. So one set of tests serves every law.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from opcheck.oracle.arrays import Array, flat
from opcheck.oracle.precision import Precision

#: Kernels compare 16 random bits with a threshold; in 16-bit dtypes, 8 bits, as flash attention does.
_SLACK, _SLACK_OF_HALVES = 2.0**-16, 1.5 * 2.0**-8
#: A draw whose rounding moves more probability than this says nothing of its distribution.
_COARSEST = 0.1
#: A normal draw lies further out with a probability of 4e-33.
_DEVIATIONS = 12
_QUANTILES = np.array([1e-4, 1e-3, 0.01, *np.arange(1, 20) / 20, 0.99, 0.999, 0.9999])


class Law(ABC):
    """Its methods take the values of several calls: a row for each, in the draw's row-major order."""

    #: Whether a draw is 0 or 1, and whether a reference may scale it, as it does not an index.
    is_mask, is_scaled = False, True
    #: The least and the greatest value.
    ends: tuple[Any, Any]
    #: The quantiles at which shares are tested, and the one that parts low draws from high ones.
    quantiles, cut = _QUANTILES, 0.5

    def __init__(self, name: str, precision: Precision) -> None:
        self.name, self._precision = name, precision
        #: How far an honest kernel's distribution function may be from the law's.
        self.slack = _SLACK_OF_HALVES if precision.eps > 2.0**-16 else _SLACK

    @abstractmethod
    def impossible(self, values: Array, is_plain: bool) -> Array:
        """Which are outside the support. `is_plain` says that they were not scaled or cast on their way."""

    @abstractmethod
    def span(self, values: Array) -> tuple[Array, Array]:
        """The probability of a smaller value, and of one that is no greater. NaN for a draw not to count."""

    def below(self, quantile: float) -> str:
        return f"lie below the {quantile:g} quantile"

    def _rounding(self, size: Any) -> Any:
        """Of a value of this size that was scaled and shifted in the dtype."""
        return 2 * self._precision.eps * (size + self._precision.tiny)


class Bernoulli(Law):
    is_mask, ends = True, (0.0, 1.0)

    def __init__(self, p: Array, precision: Precision) -> None:
        self._p, self._is_one = p, bool(0 < p.min() == p.max() < 1)
        super().__init__(f"bernoulli({p[0]:g})" if self._is_one else "bernoulli(p)", precision)
        if self._is_one:
            self.quantiles, self.cut = p[:1], float(p[0])

    def impossible(self, values: Array, is_plain: bool) -> Array:
        return ~(((values == 1) & (self._p > 0)) | ((values == 0) & (self._p < 1)))

    def span(self, values: Array) -> tuple[Array, Array]:
        return (1 - values) * self._p, np.where(values == 1, self._p, 1.0)

    def below(self, quantile: float) -> str:
        return "are 1 (kept)" if self._is_one else super().below(quantile)


class Uniform(Law):
    def __init__(self, low: float, high: float, precision: Precision) -> None:
        super().__init__(f"uniform({low:g}, {high:g})", precision)
        self.ends = self._low, self._high = low, high
        self._error = self._rounding(max(abs(low), abs(high)))
        self._width = high - low if self._error < _COARSEST * (high - low) else np.nan
        self.slack += float(np.nan_to_num(self._error / self._width))

    def impossible(self, values: Array, is_plain: bool) -> Array:
        if is_plain and self.ends == (0, 1):
            return ~((values >= 0) & (values < 1))
        return ~((values >= self._low - self._error) & (values <= self._high + self._error))

    def span(self, values: Array) -> tuple[Array, Array]:
        share = (values - self._low) / self._width
        return share, share


class Normal(Law):
    def __init__(self, mean: Array, std: Array, precision: Precision) -> None:
        is_one = not np.ptp(mean) and not np.ptp(std)
        super().__init__(f"normal({mean[0]:g}, {std[0]:g})" if is_one else "normal(mean, std)", precision)
        error = self._rounding(np.abs(mean) + std)
        self.ends = mean - _DEVIATIONS * std - error, mean + _DEVIATIONS * std + error
        # 0.4 is the peak of the density.
        moved = 0.4 * error / std
        fine = moved < _COARSEST
        # The coarsest that counts sets the slack for all, so the coarser half is left out.
        most = float(np.median(moved[fine])) if fine.any() else 0.0
        self._mean, self._std = mean, np.where(moved <= most, std, np.nan)
        self.slack += most

    def impossible(self, values: Array, is_plain: bool) -> Array:
        return ~((values >= self.ends[0]) & (values <= self.ends[1]))

    def span(self, values: Array) -> tuple[Array, Array]:
        share = torch.special.ndtr(torch.from_numpy((values - self._mean) / self._std)).numpy()
        return share, share


class Categorical(Law):
    """Each row of `weights` gives some picks. A permutation is all picks from equal weights."""

    is_scaled = False

    def __init__(self, name: str, weights: Array, replacement: bool, precision: Precision) -> None:
        super().__init__(name, precision)
        self.ends = 0, weights.shape[-1] - 1
        self._shares, self._replacement = (weights / weights.sum(-1, keepdims=True))[None], replacement

    def impossible(self, values: Array, is_plain: bool) -> Array:
        picks = self._picks(values)
        # Once the categories with weight have run out, torch goes on among the others.
        any_left = self._replacement | (np.arange(picks.shape[-1]) < (self._shares > 0).sum(-1)[..., None])
        wrong = (picks != values.reshape(picks.shape)) | (any_left & (_at(self._shares, picks) == 0))
        if not self._replacement:
            order, repeats = picks.argsort(-1, kind="stable"), np.zeros_like(wrong)
            np.put_along_axis(repeats, order[..., 1:], np.diff(_at(picks, order)) == 0, -1)
            wrong |= repeats
        return wrong.reshape(values.shape)

    def span(self, values: Array) -> tuple[Array, Array]:
        picks = self._picks(values)
        own = _at(self._shares, picks)
        low = _at(self._shares.cumsum(-1), picks) - own
        if not self._replacement:
            left = 1 - (own.cumsum(-1) - own)
            # What is left may be lost in rounding. The whole interval then stands in, and tests nothing.
            low = np.where(left > 1e-7, (low - _earlier_and_smaller(picks, own)) / left, 0.0)
            own = np.where(left > 1e-7, own / left, 1.0)
        return low.reshape(values.shape), (low + own).reshape(values.shape)

    def _picks(self, values: Array) -> Array:
        _, rows, categories = self._shares.shape
        return np.nan_to_num(values).clip(0, categories - 1).astype(np.int64).reshape(len(values), rows, -1)


def _at(rows: Array, index: Array) -> Array:
    return np.take_along_axis(rows, index, -1)


def _earlier_and_smaller(picks: Array, weights: Array) -> Array:
    """For each pick, the weight of the smaller ones before it, summed by the first bit that differs."""
    total = np.zeros_like(weights)
    for bit in range(int(picks.max()).bit_length()):
        order = (picks >> bit + 1).argsort(-1, kind="stable")
        heads = _at(picks, order) >> bit
        lower = _at(weights, order) * (1 - heads % 2)
        before = lower.cumsum(-1) - lower
        starts = np.diff(heads >> 1, prepend=-1) != 0
        before -= np.maximum.accumulate(before * starts, -1)
        np.put_along_axis(total, order, _at(total, order) + before * (heads % 2), -1)
    return total


#: From a primitive's arguments by name, and the shape of its result.
_Maker = Callable[[Mapping[str, Any], tuple[int, ...], Precision], Law]


def _each(parameter: Any, shape: tuple[int, ...]) -> Array:
    tensor = torch.as_tensor(parameter, dtype=torch.float64).detach()
    return flat(tensor if tensor.numel() == 1 else tensor.broadcast_to(shape))


def _bernoulli(given: Mapping[str, Any], shape: tuple[int, ...], precision: Precision) -> Law:
    return Bernoulli(_each(given.get("p", given["self"]), shape), precision)


def _uniform(given: Mapping[str, Any], shape: tuple[int, ...], precision: Precision) -> Law:
    return Uniform(given.get("from", 0.0), given.get("to", 1.0), precision)


def _slopes(given: Mapping[str, Any], shape: tuple[int, ...], precision: Precision) -> Law:
    return Uniform(given["lower"], given["upper"], precision)


def _normal(given: Mapping[str, Any], shape: tuple[int, ...], precision: Precision) -> Law:
    return Normal(_each(given.get("mean", 0.0), shape), _each(given.get("std", 1.0), shape), precision)


def _multinomial(given: Mapping[str, Any], shape: tuple[int, ...], precision: Precision) -> Law:
    weights, replacement = flat(given["self"].detach()), given["replacement"] or shape[-1] == 1
    name = "multinomial" if replacement else "multinomial without replacement"
    return Categorical(name, weights.reshape(-1, given["self"].shape[-1]), replacement, precision)


def _randperm(given: Mapping[str, Any], shape: tuple[int, ...], precision: Precision) -> Law:
    return Categorical(f"randperm({shape[0]})", np.ones((1, *shape)), False, precision)


#: By the name of the primitive, without the underscore of its in-place form.
LAWS: dict[str, _Maker] = {
    "bernoulli": _bernoulli,
    **dict.fromkeys(("uniform", "rand", "rand_like"), _uniform),
    **dict.fromkeys(("normal", "randn", "randn_like"), _normal),
    "rrelu_with_noise": _slopes,
    "multinomial": _multinomial,
    "randperm": _randperm,
}

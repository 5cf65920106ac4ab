"""Holds one tensor to its acceptance.

Invariant: no share of outliers is allowed. The costly rules are worked out only for elements that are still
outside, and only until none is, which gives the verdict that working them all out would.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from opcheck.cases.data.tensors import digest
from opcheck.judge.figures import figure, worst_at
from opcheck.judge.metrics import Meter
from opcheck.judge.regions.extents import extent_of, regions_of_failures, relative_errors
from opcheck.judge.sweep import SweepErrors
from opcheck.oracle.acceptance import WRONG_SIGN, Acceptance, Rule
from opcheck.oracle.arrays import Array, equal, flat, magnitude, take, ulp
from opcheck.oracle.definitions.evaluate import SAMPLE, by_definition
from opcheck.oracle.evaluate import is_composite
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.reference import Pointwise
from opcheck.report.model import REGIONS, Check, Extent, Region, Worst

#: Elements compared at a time: few enough to stay in the processor's cache.
_CHUNK = 1 << 15


class Comparison:
    """Is given the acceptance part by part, so that memory stays flat at any size."""

    def __init__(
        self,
        oracle: Oracle,
        name: str,
        got: Tensor,
        rules: Sequence[Rule],
        locates: bool = True,
        copies: Array | None = None,
    ) -> None:
        """Without `locates` no regions are worked out, for a caller that wants only the errors.

        `copies` says for each element how many of a large tensor it stands for, and so how it is counted.
        """
        self._copies = copies
        self._oracle, self._name, self._got, self._rules = oracle, name, got.reshape(-1), rules
        bins = oracle.settings.sweep_bins
        self._sweep = SweepErrors(oracle.reference.tensors[0], bins) if bins else None
        self._meter = None if bins else Meter()
        self._max_abs = self._max_ulp = 0.0
        self._failed = self._open = 0
        self._excused = Counter[str]()
        #: Whether any element was outside `rtol` and `floor`.
        self._needed_rules = False
        #: (is a mismatch, error over radius), the element, and its cause.
        self._worst: tuple[tuple[bool, float], Worst, str] | None = None
        self._locates, self._regions = locates, dict[Region, Extent]()

    def add(self, acceptance: Acceptance) -> None:
        first, size = acceptance.positions[0] if acceptance.expected.size else 0, acceptance.expected.size
        is_open, outside = self._opened(acceptance), []
        for start in range(0, size, _CHUNK):
            expected = acceptance.expected[start : start + _CHUNK]
            got = flat(self._got[first + start : first + start + expected.size])
            error, scale = acceptance.error(got, expected), magnitude(expected)
            if (unjudged := None if is_open is None else is_open[start : start + _CHUNK]) is not None:
                error[unjudged] = 0.0
            if self._meter:
                self._meter.add(acceptance, got, scale, error, unjudged)
            if not (largest := error.max()) and not self._sweep:
                continue
            units = _in_ulps(acceptance, error, scale)
            if acceptance.is_exact or units.max() > acceptance.precision.safe_ulps:
                (where,) = (error > acceptance.radius(scale)).nonzero()
                # Those are measured once it is known which value they are to be held to.
                error[where] = units[where] = 0.0
                largest = error.max()
                outside += [where + start] if where.size else []
            self._measure(slice(first + start, first + start + got.size), largest, units)
        if outside:
            self._needed_rules = True
            index = np.concatenate(outside)
            self._settle(acceptance, index, index + first)

    def verdict(self) -> Check:
        total = self._got.numel() if self._copies is None else int(self._copies.sum())
        check = Check(self._name, "pass", total=total, open=self._open or None)
        check.excused = dict(+self._excused)
        if check.open == check.total:
            check.status, check.reason = "skipped", f"every element is open ({', '.join(check.excused)})"
            return check
        check.max_abs, check.max_ulp = figure(self._max_abs), figure(self._max_ulp)
        check.metrics = self._meter.result() if self._meter else None
        check.sweep = self._sweep.summary() if self._sweep else None
        check.got_digest = digest([self._got]) if self._needed_rules else None
        if self._worst is not None:
            (severe, _), check.worst, check.cause = self._worst
            check.status, check.failed = "mismatch" if severe else "imprecise", self._failed
            check.set_regions(self._regions)
        return check

    def _count(self, chosen: Array, positions: Array | range) -> int:
        return int(
            np.count_nonzero(chosen) if self._copies is None else self._copies[positions][chosen].sum()
        )

    def _opened(self, acceptance: Acceptance) -> Array | None:
        is_open, count = None, 0
        for rule in self._rules:
            for mask in rule.apply(acceptance) if rule.effect == "open" else ():
                is_open = mask if is_open is None else is_open | mask
                before, count = count, self._count(is_open, acceptance.positions)
                self._excused[rule.name] += count - before
        self._open += count
        return is_open

    def _settle(self, acceptance: Acceptance, index: Array, positions: Array) -> None:
        """Try the rules on the elements that are outside the first two terms of the bound."""
        got, expected = flat(take(self._got, positions)), acceptance.expected[index]
        error, base = acceptance.error(got, expected), acceptance.radius(magnitude(expected))
        radius, left, heard = base.copy(), np.ones(index.size, dtype=bool), index[:0]
        for rule in self._rules:
            if rule.effect == "open" or (rule.effect == "radius" and acceptance.is_exact):
                continue
            (wanted,) = (left & (error < np.inf) if rule.effect == "radius" else left).nonzero()
            if not wanted.size:
                continue
            if not np.array_equal(wanted, heard):
                heard, (part, within) = wanted, acceptance.narrowed(index[wanted])
            for change in rule.apply(part):
                if rule.effect == "radius":
                    radius[heard] = np.maximum(radius[heard], base[heard] + change[within])
                    near = left & (error <= radius)
                    left &= ~near
                    # A radius that lets an element through with no digit right is an excuse, and is counted.
                    self._excused[rule.name] += self._count(near & (2 * error > np.abs(expected)), positions)
                else:
                    scale = _largest_other(change, part.expected)[within] if rule.gives_sums else 0.0
                    near = heard[left[heard] & acceptance.is_near(got[heard], change[within], scale)]
                    left[near], error[near] = False, 0.0
                    self._excused[rule.name] += self._count(np.ones(near.size, dtype=bool), positions[near])
                if not left[heard].any():
                    break
        if left.any() and not acceptance.is_exact:
            self._confirm(acceptance, index, got, expected, radius - base, error, radius, left)
        # An overflow's distance from the dtype's limit decides its verdict, but is no finite error.
        size = np.where(np.isfinite(got) | (error == 0), error, np.where(left, np.inf, 0.0))
        largest = magnitude(size[size != WRONG_SIGN]).max(initial=0.0)
        self._measure(positions, largest, _in_ulps(acceptance, size, magnitude(expected)))
        if left.any():
            columns = index, positions, got, expected, error, radius
            self._record(acceptance, *(column[left] for column in columns))

    def _confirm(self, acceptance: Acceptance, index: Array, *columns: Array) -> None:
        """A finding must not rest on float64 alone. Ask the definition, worst first, until it agrees."""
        got, expected, added, error, radius, left = columns
        order = np.flatnonzero(left)[np.argsort(-(error / radius)[left], kind="stable")]
        for start in range(0, order.size, SAMPLE):
            at = order[start : start + SAMPLE]
            points = acceptance.narrowed(index[at])[0].reference
            if not isinstance(points, Pointwise):
                return
            expected[at] = by_definition(points, self._name, expected[at])
            error[at] = acceptance.error(got[at], expected[at])
            radius[at] = acceptance.radius(magnitude(expected[at])) + added[at]
            left[at] = error[at] > radius[at]
            if left[at].all():
                return

    def _measure(self, positions: Array | slice, largest: float, units: Array) -> None:
        if self._sweep:
            self._sweep.ulps[positions] = units
        self._max_abs = max(self._max_abs, float(largest))
        most = units.max()
        self._max_ulp = max(self._max_ulp, float(most if most < np.inf else magnitude(units).max()))

    def _record(self, acceptance: Acceptance, index: Array, *columns: Array) -> None:
        positions, got, expected, error, radius = columns
        self._failed += self._count(np.ones(positions.size, dtype=bool), positions)
        if self._sweep:
            self._sweep.failed[positions] = True
        if acceptance.is_exact:
            severe, excess = np.ones(error.size, dtype=bool), error
        else:
            rtol, atol = acceptance.precision.lenient
            case = acceptance.reference.case
            if case.traits.scaled or (is_composite(case) and not acceptance.is_separate):
                # Or zeros would be merely imprecise for a wide softmax, and for the gradients of a mean.
                atol *= min(magnitude(acceptance.expected).max(), 1.0) or 1.0
            severe, excess = error > atol + rtol * magnitude(expected), error / radius

        def worst_among(chosen: Array) -> tuple[tuple[bool, float], Worst, str]:
            counted = chosen & severe if (chosen & severe).any() else chosen
            at = int(np.argmax(np.where(counted, excess, -1)))
            one = slice(at, at + 1)
            right = acceptance.rounded(expected[one])[0] if acceptance.is_exact else expected[at]
            worst = worst_at(self._oracle, self._name, int(positions[at]), right, got[at])
            cause = "value" if np.isfinite(got[at]) and np.isfinite(right) else "non-finite"
            if cause == "value":
                units = _in_ulps(acceptance, error[one], magnitude(expected[one]))
                worst.ulp = figure(min(float(units[0]), 1e308))
            worst.bound = figure(float(radius[at]))
            return (bool(severe[at]), float(excess[at])), worst, "zero-sign" if got[at] == right else cause

        found = worst_among(np.ones(error.size, dtype=bool))
        if self._worst is None or found[0] > self._worst[0]:
            self._worst = found
        if self._locates:
            regions = regions_of_failures(acceptance, index, got, error)
            relative = relative_errors(acceptance, got, expected, error)
            for region in np.unique(regions):
                chosen, name = regions == region, REGIONS[int(region)]
                extent = extent_of(chosen, relative, severe, lambda mask: self._count(mask, positions))
                extent.worst = worst_among(chosen)[1]
                self._regions[name] = self._regions[name].joined(extent) if name in self._regions else extent


def _largest_other(values: Array, expected: Array) -> Array:
    """The size of the largest value that is not the expected one, at each of those; elsewhere 0."""
    other = ~equal(values, expected)
    return other * magnitude(values)[other].max(initial=0.0)


def _in_ulps(acceptance: Acceptance, error: Array, scale: Array) -> Array:
    if not acceptance.precision.eps:
        return error.copy()
    if acceptance.is_exact:
        error = np.where(error == WRONG_SIGN, 0.0, error)
    return error / ulp(scale, acceptance.precision)

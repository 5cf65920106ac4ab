"""Folds the results of a sweep's blocks into one Result, in memory that does not grow with the sweep."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from itertools import compress

from opcheck.report.elements import Elements
from opcheck.report.model import (
    REGIONS,
    STATUSES,
    Check,
    Element,
    Extent,
    Region,
    Result,
    Sweep,
    worst_status,
)
from opcheck.sweep.blocks import CURVE

MOST_RANGES = 32
#: The bins on each side of a failing range that its close-up takes in.
_MARGIN = 16
_Point = tuple[float, float | None]


class Total:
    def __init__(self, case_id: str) -> None:
        self._id = case_id
        self._worst: Result | None = None
        self._checks: dict[str, Check] = {}
        self._notes: dict[str, None] = {}
        self._digest = 0

    def add(self, block: Result) -> None:
        if self._worst is None or STATUSES.index(block.status) < STATUSES.index(self._worst.status):
            self._worst = block
        self._notes |= dict.fromkeys(block.notes)
        self._digest = (self._digest * 31 + int(block.digest or "0", 16)) % 2**32
        for check in block.checks:
            before = self._checks.get(check.name)
            self._checks[check.name] = check if before is None else _joined(before, check)

    def result(self) -> Result:
        """The worst block's result, with the checks of all. Its `call` stays that block's, for `explain`."""
        result = self._worst
        assert result is not None
        result.case, result.digest, result.notes = self._id, f"{self._digest:08x}", list(self._notes)
        # One block's data says nothing of a sweep, which gives its failing ranges instead.
        result.checks, result.scale = list(self._checks.values()), {}
        for check in result.checks:
            if check.sweep is not None:
                check.sweep.close_up = _close_up(check.sweep)
                check.sweep.curve = _thinned(list(check.sweep.curve))
                if len(check.sweep.failing) > MOST_RANGES:
                    result.notes.append(f"{check.name}: near ranges are joined, so some inputs in them pass")
                    check.sweep.failing = _fewer(check.sweep.failing)
        return result


def _joined(a: Check, b: Check) -> Check:
    def gravity(check: Check) -> tuple[bool, float]:
        ulp = check.worst.ulp if check.worst else None
        return check.status == worst_status((a.status, b.status)), float("inf") if ulp is None else ulp

    failed = (a.failed or 0) + (b.failed or 0)
    largest = [max((v for v in pair if v is not None), default=None) for pair in _errors(a, b)]
    sweep = _joined_sweeps(a.sweep, b.sweep) if a.sweep and b.sweep else a.sweep or b.sweep
    elements = Elements.of((a, b))
    regions, places = _joined_regions(a, b), [each.region for each in (a, b) if each.region]
    check = max(a, b, key=gravity)
    # A check that counts no elements, as after a crash, has the region of its own block.
    if check.regions:
        check.set_regions(regions)
    elif a.status == b.status:
        check.region = min(places, key=REGIONS.index, default=None)
    check.total, check.open = elements.total or None, elements.open or None
    check.excused = dict(elements.by_rule)
    check.max_abs, check.max_ulp = largest
    check.failed, check.sweep, check.got_digest = failed or None, sweep, None
    return check


def _joined_regions(a: Check, b: Check) -> dict[Region, Extent]:
    regions: dict[Region, Extent] = {}
    for check in (a, b):
        for name, extent in check.regions.items():
            extent.worst = extent.worst or (check.worst if name == check.region else None)
            regions[name] = regions[name].joined(extent) if name in regions else extent
    return regions


def _errors(a: Check, b: Check) -> list[tuple[float | None, float | None]]:
    return [(a.max_abs, b.max_abs), (a.max_ulp, b.max_ulp)]


def _joined_sweeps(a: Sweep, b: Sweep) -> Sweep:
    inputs = a.inputs + b.inputs
    right = (a.correctly_rounded * a.inputs + b.correctly_rounded * b.inputs) / inputs
    worst = max(a, b, key=lambda sweep: sweep.worst_ulp or 0.0)
    failing = _fewer(a.failing + b.failing, 8 * MOST_RANGES)
    return Sweep(inputs, right, worst.worst_ulp, worst.worst_input, failing, [*a.curve, *b.curve])


def _fewer(ranges: list[tuple[Element, Element]], most: int = MOST_RANGES) -> list[tuple[Element, Element]]:
    """Close all but the widest gaps between ranges, measured as a share of the inputs' size."""
    if len(ranges) <= most:
        return ranges

    def gap(after: int) -> float:
        low, high = float(ranges[after][1]), float(ranges[after + 1][0])
        share = (high - low) / (max(abs(low), abs(high)) or 1.0)
        return share if share == share else 2.0

    ends = sorted(sorted(range(len(ranges) - 1), key=gap, reverse=True)[: most - 1])
    starts = [0, *(end + 1 for end in ends)]
    return [(ranges[start][0], ranges[end][1]) for start, end in zip(starts, [*ends, -1], strict=True)]


def _close_up(sweep: Sweep) -> list[_Point]:
    """What thinning the curve would lose where a reader zooms in: at its peak, and in and beside failures."""
    curve = list(sweep.curve)
    if len(curve) <= CURVE:
        return []
    inputs, near_failure = [x for x, _ in curve], [False] * len(curve)
    for first, last in sweep.failing:
        # NaN inputs come before and after all others, and bisect puts them there.
        start, stop = bisect_left(inputs, float(first)), bisect_right(inputs, float(last))
        if not (math.isnan(float(first)) and math.isnan(float(last))):
            start, stop = max(start - _MARGIN, 0), min(stop + _MARGIN, len(curve))
            near_failure[start:stop] = [True] * (stop - start)
    peak, reach = curve.index(max(curve, key=_height)), CURVE // 8
    points = {
        *curve[max(peak - reach, 0) : peak + reach],
        *_thinned(list(compress(curve, near_failure)), CURVE - 2 * reach),
    }
    return sorted(points, key=lambda point: point[0])


def _thinned(curve: list[_Point], most: int = CURVE) -> list[_Point]:
    step = -(-len(curve) // most) or 1
    return [max(curve[start : start + step], key=_height) for start in range(0, len(curve), step)]


def _height(point: _Point) -> float:
    return math.inf if point[1] is None else point[1]

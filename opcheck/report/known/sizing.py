"""Sizes for drafted entries. Findings share an entry only where that leaves none of them too much room."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from opcheck.report.findings import extents_of, region_rank
from opcheck.report.findings.size import VARYING_ERROR, VARYING_SPREAD, varies
from opcheck.report.known.size import Size
from opcheck.report.model import REGIONS, Check, Region, Result

Found = tuple[Result, Check]
#: A cap is so many times what was seen, rounded up to one digit.
_HEADROOM = 2
#: In one entry, the largest error and the largest share are at most so many times the smallest.
_ERRORS_APART, _SHARES_APART = 100, 20


@dataclass
class _Cluster:
    found: list[Found] = field(default_factory=list)
    #: By region and measure, the least and the most among them.
    ranges: dict[tuple[Region, str], tuple[float, float]] = field(default_factory=dict)

    def takes(self, unit: Sequence[Found]) -> bool:
        """Adds `unit`, unless it is too unlike those that are here."""
        ranges = dict(self.ranges)
        for key, value in (measure for _, check in unit for measure in _measures(check)):
            low, high = ranges.get(key, (value, value))
            ranges[key] = min(low, value), max(high, value)
        for key, (low, high) in ranges.items() if self.found else ():
            apart = _ERRORS_APART if key[1] == "error" else _SHARES_APART
            if high > apart * low and self.ranges.get(key, (low, high)) != (low, high):
                return False
        self.found += unit
        self.ranges = ranges
        return True


def _measures(check: Check) -> Iterable[tuple[tuple[Region, str], float]]:
    """Of its most serious region. One answer with no digit right is as bad as another."""
    for region, extent in list(extents_of(check).items())[:1]:
        yield (region, "error"), 1.0 if extent.non_finite else min(extent.error, 1.0)
        yield (region, "share"), extent.failed / (check.total or extent.failed)


def alike_in_size(units: Iterable[Sequence[Found]]) -> list[list[Found]]:
    """A unit is what an entry's selectors cannot tell apart, and so stays together."""
    clusters: dict[tuple[int, bool], list[_Cluster]] = {}
    for unit in units:
        # A call that raises has the region of its inputs, and raises alike in each.
        region = min(region_rank(check.region) if check.failed else 0 for _, check in unit)
        kind = region, any(check.failed and varies(result) for result, check in unit)
        those = clusters.setdefault(kind, [])
        if not any(cluster.takes(unit) for cluster in those):
            those.append(_Cluster())
            those[-1].takes(unit)
    return [cluster.found for kind in sorted(clusters) for cluster in clusters[kind]]


def size_of(found: Sequence[Found]) -> Size:
    """Nothing for findings without regions."""
    if any(check.region is None for _, check in found):
        return Size()
    errors: dict[Region, float] = {}
    shares: dict[Region, float] = {}
    odd: dict[Region, float] = {}
    for _, check in found:
        for region, extent in extents_of(check).items():
            errors[region] = max(errors.get(region, 0.0), extent.error)
            shares[region] = max(shares.get(region, 0.0), extent.failed / (check.total or extent.failed))
            if extent.non_finite:
                odd[region] = max(odd.get(region, 0.0), extent.non_finite / (check.total or extent.failed))
    if errors and any(varies(result) for result, _ in found):
        # A race fails elsewhere each time, and stale memory holds anything at all.
        error = VARYING_ERROR * max(errors.values())
        is_garbage = not 0 < error < VARYING_ERROR or bool(odd)
        errors = {} if is_garbage else dict.fromkeys(REGIONS, _rounded_up(error))
        return Size((), errors, _below_all(dict.fromkeys(REGIONS, VARYING_SPREAD * sum(shares.values()))))
    regions = {check.region for _, check in found} | set(errors)
    return Size(
        tuple(region for region in REGIONS if region in regions),
        {region: _rounded_up(_HEADROOM * error) for region, error in errors.items()},
        _below_all({region: _HEADROOM * share for region, share in shares.items()}),
        {region: min(_rounded_up(_HEADROOM * share), 1.0) for region, share in odd.items()},
    )


def _below_all(shares: dict[Region, float]) -> dict[Region, float]:
    return {region: cap for region, share in shares.items() if (cap := _rounded_up(share)) < 1}


def _rounded_up(value: float) -> float:
    digits, _, power = f"{min(value, 1e307):.6e}".partition("e")
    return float(f"{math.ceil(float(digits))}e{power}")

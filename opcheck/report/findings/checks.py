"""Which checks of a result fail, where, and by how much."""

from __future__ import annotations

from opcheck.report.findings.faults import fault_of
from opcheck.report.model import FINDINGS, REGIONS, SECOND_ORDER, STATUSES, Check, Region, Result, Status

#: Statuses that fail any run, and those that fail only a strict one.
FAILING: tuple[Status, ...] = ("crash", "timeout", "error", "mismatch")
FAILING_IF_STRICT: tuple[Status, ...] = ("imprecise", "fallback", "unsupported")
RANK = {status: rank for rank, status in enumerate(STATUSES)}

_TIERS = (FAILING, ("imprecise",), ("fallback", "unsupported"))


def checks_of(result: Result) -> list[Check]:
    """The result's checks, with one for its own status where none carries that, as after a crash."""
    for check in result.checks:
        if check.status == result.status:
            return result.checks
    named = any(check.name == "output" for check in result.checks)
    return [Check("call" if named else "output", result.status, reason=result.reason), *result.checks]


def required_checks(result: Result) -> list[Check]:
    """No run, however strict, asks for second-order gradients of a kernel that has none."""
    return [c for c in checks_of(result) if c.status != "unsupported" or not c.name.startswith(SECOND_ORDER)]


def problems(result: Result) -> list[Check]:
    """The checks that fail a run; if there are none, those that fail a strict run. Most serious first."""
    checks = required_checks(result)
    for tier in _TIERS:
        if found := [check for check in checks if check.status in tier]:
            return sorted(found, key=lambda check: (region_rank(check.region), RANK[check.status]))
    return []


def region_rank(region: Region | None) -> int:
    """A failure of unknown region, as in an older report, is taken for the most serious."""
    return REGIONS.index(region) if region else 0


def region_of(result: Result) -> Region | None:
    """The most serious region in which a finding fails. None for any other result, and in older reports."""
    return problems(result)[0].region if result.status in FINDINGS else None


def side_of(result: Result, side: str) -> tuple[Status | None, float | None, float | None]:
    """The worst status, absolute error and ULP error among the "output" or the "grad" checks.

    There are no errors if one of them fails in a way that has no size.
    """
    status: Status | None = None
    absolute = ulp = None
    sized = True
    for check in result.checks:
        if check.name.startswith(side):
            if status is None or RANK[check.status] < RANK[status]:
                status = check.status
            if check.max_abs is not None:
                absolute = max(check.max_abs, absolute or 0.0)
            if check.max_ulp is not None:
                ulp = max(check.max_ulp, ulp or 0.0)
            sized = sized and not fault_of(check)
    return (status, absolute, ulp) if sized else (status, None, None)

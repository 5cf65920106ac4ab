"""How large a failure is: the one measure by which it is ranked, capped as a known issue, and compared."""

from __future__ import annotations

import math

from opcheck.report.findings.ids import has_empty_input
from opcheck.report.model import Check, Extent, Region, Result, Worst

#: A kernel whose numbers vary from run to run is held to its size only within these factors.
VARYING_ERROR, VARYING_SPREAD = 10_000, 100
#: A call that raises misleads nobody, and ranks below numbers that are silently 1% off. Below it come the
#: faults that leave a valid call's numbers alone, and those of a call that has no numbers.
_RAISES, _HARMLESS = -2.3, -2.6
_HARMLESS_CAUSES = ("dtype", "view", "accepted")


def varies(result: Result) -> bool:
    """Whether another run may well give other numbers, as it may if they depend on what ran before."""
    return bool(result.varies) or result.history is not None


def extents_of(check: Check) -> dict[Region, Extent]:
    """By region, most serious first. Empty for a check of an older report, and one that counts no elements.

    A property or a peer's rule has no extents of its own, and its worst element stands for them.
    """
    if check.regions or check.region is None or not check.failed:
        return check.extents()
    return {check.region: whole_extent(check)}


def whole_extent(check: Check) -> Extent:
    """What `failed` and `worst` say, which is all that an older report has."""
    error = _relative(check.worst) if check.worst else 0.0
    return Extent(check.failed or 0, error or 0.0, non_finite=int(error is None))


def _relative(worst: Worst) -> float | None:
    expected, got = (complex(value) for value in (worst.expected, worst.got))
    try:
        error = abs(got - expected) / (abs(expected) or abs(got) or 1.0)
    except OverflowError:
        return 1e300
    return None if error != error or "inf" in f"{expected}{got}" else min(error, 1e300)


def worst_of(check: Check) -> Worst | None:
    """The worst element in the check's most serious region."""
    return (check.regions[check.region].worst if check.region in check.regions else None) or check.worst


def cause_of(check: Check) -> str | None:
    """The cause that `worst_of` shows."""
    worst = worst_of(check)
    if worst is None or worst is check.worst:
        return check.cause
    return "zero-sign" if worst.got == worst.expected else "non-finite" if worst.ulp is None else "value"


def error_of(check: Check) -> float:
    """How wrong a failing check is in its most serious region, from 0 to 1: no digit right, or no answer."""
    if check.worst is None:
        return 1.0 if check.status != "imprecise" else 0.0
    extent = next(iter(extents_of(check).values()), None) or whole_extent(check)
    return 1.0 if extent.non_finite else min(extent.error, 1.0)


def share_of(check: Check) -> float:
    """The share of a failing check's elements that fail in its most serious region. 1 if it counts none."""
    failed = check.regions[check.region].failed if check.region in check.regions else check.failed
    return failed / check.total if failed and check.total else 1.0


def wrongness(check: Check, case: str) -> float:
    """The power of ten of its relative error, so that near ones sort by how widespread they are."""
    if check.status != "imprecise" and has_empty_input(case):
        return _HARMLESS
    if check.status in ("crash", "timeout"):
        return 0
    if check.status == "error":
        return _RAISES
    if check.cause in _HARMLESS_CAUSES:
        return _HARMLESS
    return min(math.floor(math.log10(max(error_of(check), 1e-20))), -1)

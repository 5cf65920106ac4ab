"""Failures that no error in ULP describes. Every view names these in place of a size."""

from __future__ import annotations

import cmath

from opcheck.report.findings.size import cause_of, worst_of
from opcheck.report.model import FINDINGS, Check, Element

_SIZED = (None, "value", "bias")
_PHRASES = {
    "non-finite": "NaN or infinite",
    "zero-sign": "wrong sign of zero",
    "position": "depends on position",
    "shape": "wrong shape",
    "dtype": "wrong dtype",
    "strides": "wrong strides",
    "overwritten": "input overwritten",
    "aliasing": "a copy",
    "view": "shares memory",
    "reused": "overwritten later",
    "accepted": "not refused",
}


def fault_of(check: Check) -> str | None:
    """What is wrong in a few words, such as "NaN" or "wrong shape". None if it passes or is off by an amount.

    Where this has an answer, `max_ulp` is that of the other elements, which may all be right. In an older
    report it may instead be an infinity's distance from the dtype's limit.
    """
    if check.status not in FINDINGS:
        return None
    if check.status not in ("mismatch", "imprecise"):
        return check.status
    worst, cause = worst_of(check), cause_of(check)
    if worst and cause in (*_SIZED, "non-finite"):
        got, expected = _oddity(worst.got), _oddity(worst.expected)
        if got or expected:
            return got or f"should be {expected}"
    return None if cause in _SIZED else _PHRASES.get(cause or "", cause)


def _oddity(value: Element) -> str | None:
    try:
        number = complex(value)
    except (ValueError, OverflowError):
        return None
    return "infinite" if cmath.isinf(number) else "NaN" if cmath.isnan(number) else None

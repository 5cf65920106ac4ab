"""Verdicts by other people's rules, for `--tolerance`. docs/standards.md states each, quirks included."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from opcheck.core.standards import THRESHOLDS
from opcheck.judge import assertions
from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array, flat, magnitude, ulp
from opcheck.oracle.evaluate import Slots
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.precision import HALVES, name_of, overrides
from opcheck.report.model import Check, Status


def by_peer(oracle: Oracle, got: Slots, measured: dict[str, Check]) -> dict[str, Check]:
    """`measured` holds the errors against float64. Its verdicts are opcheck's, and are dropped."""
    rule = oracle.settings.rule
    if rule in ("torch", "torch_npu"):
        checks = assertions.compare(oracle, got)
        return {name: replace(check, metrics=measured[name].metrics) for name, check in checks.items()}
    checks, (tally, decide) = {}, _RULES[rule]
    for name, tensor in got.items():
        own, dtype, elements = measured[name], tensor.dtype, tensor.reshape(-1)
        check = checks[name] = Check(name, "pass", own.max_abs, own.max_ulp, total=own.total)
        check.metrics, limits = own.metrics, overrides(dtype, oracle.settings, oracle.case.tolerance)
        parts = oracle.acceptances([name]) if own.total else ()
        pairs = ((a, flat(elements[a.positions[0] :][: a.expected.size])) for a in parts)
        if dtype.is_complex or (rule == "ascend" and name_of(dtype) == "float64"):
            checks[name] = Check(
                name, "skipped", reason=f"--tolerance {rule} has no rule for {name_of(dtype)}"
            )
        elif not dtype.is_floating_point and any(a.error(values, a.expected).any() for a, values in pairs):
            check.status, check.reason = "mismatch", "integers must be equal"
        elif dtype.is_floating_point and own.total:
            sums = np.sum([tally(a, values, *limits) for a, values in pairs], axis=0)
            check.status, check.reason = decide(own.total, *sums)
        if check.status != "pass":
            check.cause, check.worst = own.cause or "value", own.worst and replace(own.worst, bound=None)
    return checks


def _ascend_tally(owed: Acceptance, got: Array, rtol: float | None, atol: float | None) -> list[float]:
    usual, error = THRESHOLDS[name_of(owed.slot.dtype)], owed.error(got, owed.expected)
    rtol, atol = usual.rtol if rtol is None else rtol, usual.atol if atol is None else atol
    cap = np.maximum(usual.cap, 32 * ulp(owed.expected, owed.precision))
    return [(error > atol + rtol * magnitude(owed.expected)).sum(), (error > cap).sum()]


def _ascend(total: int, outside: float, beyond_cap: float) -> tuple[Status, str | None]:
    reason = f"of {total} elements, {outside} are outside the tolerance and {beyond_cap} beyond the cap"
    return ("mismatch", reason) if beyond_cap or 100 * outside > total else ("pass", None)


def _msprobe_tally(owed: Acceptance, got: Array, rtol: float | None, atol: float | None) -> list[float]:
    ref, dtype = owed.expected, owed.slot.dtype
    error, eps = np.abs(got - ref), {"bfloat16": 2.0**-8, "float16": 2.0**-23}.get(name_of(dtype), 2.0**-52)
    share = 1e-3 if dtype in HALVES else 1e-4
    relative, rtol = error / (np.abs(ref) + eps), share if rtol is None else rtol
    zeros = [(np.abs(side) <= 2.0**-52).sum() for side in (got, ref)]
    # How far the count of close elements is above the share that is asked for.
    margins = [(relative < k * rtol).sum() - (1 - k * share) * ref.size for k in (1, 10)]
    near = (error < (1e-3 if atol is None else atol)).sum()
    return [*zeros, (got * ref).sum(), (got * got).sum(), (ref * ref).sum(), near, *margins]


def _msprobe(total: int, *sums: float) -> tuple[Status, str | None]:
    zeros, ref_zeros, product, square, ref_square, near, passing, warning = sums
    if total > 1 and (zeros == total) != (ref_zeros == total):
        return "mismatch", "only one side is all zero"
    if total > 1 and zeros < total and product / np.sqrt(square) / np.sqrt(ref_square) <= 0.99:
        return "mismatch", "the cosine similarity is at most 0.99"
    if near == total or passing > 1e-6:
        return "pass", None
    return "imprecise" if warning > 1e-6 else "mismatch", "too many elements have a large relative error"


_RULES = {"ascend": (_ascend_tally, _ascend), "msprobe": (_msprobe_tally, _msprobe)}

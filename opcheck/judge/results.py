"""Puts checks together as a Result. Needs no torch, so the parent can record a crash."""

from __future__ import annotations

from collections.abc import Iterable

from opcheck.backends.base import Refusal
from opcheck.cases.codec import encode
from opcheck.cases.ids import uncut_sketch
from opcheck.core.case import Case
from opcheck.report.model import FINDINGS, Check, Earlier, History, Result, Status, worst_status

_CAUSES = {"crash": "signal", "timeout": "hang", "error": "raised"}


def assemble(case: Case, backend: str, checks: list[Check], notes: Iterable[str] = ()) -> Result:
    status = worst_status(check.status for check in checks)
    result = Result(case.id, case.op, backend, case.dtype, status, checks, notes=list(dict.fromkeys(notes)))
    if case.spec and case.spec != case.op:
        result.spec = case.spec
    if case.tolerance is not None:
        own = {"rtol": case.tolerance.rtol, "atol": case.tolerance.atol, "reason": case.tolerance.reason}
        result.tolerance = {key: value for key, value in own.items() if value is not None}
    if case.contract is not None:
        result.contract = str(case.contract) or None
    if status not in ("pass", "imprecise", "mismatch"):
        result.reason = next((check.reason for check in checks if check.status == status), None)
    if status in FINDINGS:
        result.call, result.sketch = encode(case), uncut_sketch(case)
        if case.after:
            result.history = History("untested", [Earlier(each.id, each.op, True) for each in case.after])
    return result


def not_compared(name: str, status: Status, reason: str) -> Check:
    return Check(name, status, cause=_CAUSES.get(status), reason=reason)


def of_refusal(name: str, refusal: Refusal) -> Check:
    check = not_compared(name, refusal.status, refusal.reason)
    check.traceback = refusal.detached().traceback or None
    return check


def unjudged(
    case: Case,
    backend_name: str,
    status: Status,
    reason: str,
    log: str | None = None,
    seed: int | None = None,
) -> Result:
    """The result of a case that gave nothing to compare. With the `seed`, a finding shows its data."""
    check = not_compared("refusal" if case.raises else "output", status, reason)
    result = assemble(case, backend_name, [check])
    result.log = log
    if status in FINDINGS:
        # It needs numpy, which a run without a crash does not load here.
        from opcheck.judge.regions.inputs import drawn_again, note_inputs

        note_inputs(result, case, drawn_again(case, seed or 0), scaled=seed is not None)
    return result

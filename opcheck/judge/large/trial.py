"""A large case on one backend: its calls, each made once, until one is wrong."""

from __future__ import annotations

from collections.abc import Sequence

from opcheck.backends.base import Backend, Call, Refusal
from opcheck.cases.data.tensors import make_inputs
from opcheck.core.case import Case
from opcheck.core.growth import GrownCase
from opcheck.core.settings import Settings
from opcheck.errors import describe
from opcheck.judge.large.checks import check_large, worst_of
from opcheck.judge.large.ways import shifted
from opcheck.judge.results import assemble, not_compared, of_refusal
from opcheck.judge.tensors import TensorJudge
from opcheck.oracle.acceptance import Rule
from opcheck.oracle.oracle import Oracle
from opcheck.report.model import FINDINGS, Check, Result

NOT_BUILT = "this backend does not build large tensors; torch's devices and files of kernels do"
NO_AXIS = "no axis of this call can grow so far and leave the answer known from a small call"


def judge_large(
    case: Case,
    calls: Sequence[GrownCase],
    backend: Backend,
    settings: Settings,
    rules: Sequence[Rule],
    has_precedent: bool,
) -> Result:
    """A finding holds the checks of its call alone. A call that was not made stays in sight as a check."""
    name, notes, found = backend.info.name, list[str](), list[Check]()
    if not calls:
        check = not_compared("output", "skipped", NO_AXIS if backend.grows_cases else NOT_BUILT)
        check.cause = "inapplicable" if case.derived and backend.grows_cases else None
        return assemble(case, name, [check])
    for call in calls:
        oracle = Oracle(call, make_inputs(call, settings.seed), settings)
        judge, own = TensorJudge(oracle, rules, oracle.torch_cpu if has_precedent else None), list[str]()
        checks = _checks(call, judge, backend, own)
        if any(check.status in FINDINGS and check.status != "imprecise" for check in checks):
            return assemble(case, name, checks, [f"called with {call.growth}", *own])
        missed = next(
            (check for check in checks if check.status not in (*FINDINGS, "pass") and not check.open), None
        )
        notes += [
            f"called with {call.growth}"
            if missed is None
            else f"{missed.status} for {call.growth}: {missed.reason}",
            *own,
        ]
        found += checks
        if backend.spent:
            break
    checks = [worst_of(c for c in found if c.name == each) for each in dict.fromkeys(c.name for c in found)]
    hidden = [check for check in found if check.status not in (*FINDINGS, "pass") and check not in checks]
    return assemble(
        case, name, checks + [not_compared("large", c.status, c.reason or "") for c in hidden[:1]], notes
    )


def _checks(call: GrownCase, judge: TensorJudge, backend: Backend, notes: list[str]) -> list[Check]:
    growth, reference = call.growth, judge.oracle.reference
    tensors = [
        shifted(tensor, growth.pivot, growth.repeats - 1) if part.is_index else tensor
        for tensor, part in zip(reference.tensors, growth.inputs, strict=True)
    ]
    try:
        outcome = backend.run(Call(call, tensors, reference.cotangents))
    except Refusal as refusal:
        return [judge.refused("output", refusal)]
    except Exception as error:
        return [of_refusal("output", Refusal("error", describe(error)).detached(error))]
    if outcome.variants is None:
        return [not_compared("output", "skipped", NOT_BUILT)]
    if outcome.is_own_reference:
        return [
            not_compared("output", "skipped", "its only reference is itself; name another with `reference`")
        ]
    notes += outcome.notes
    return check_large(judge, growth, outcome, notes)

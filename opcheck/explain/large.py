"""Narrows a finding in a large case to one of its calls. That is not shrunk: its size is the point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from opcheck.core.case import Case
from opcheck.core.growth import GrownCase
from opcheck.core.settings import Settings
from opcheck.errors import CannotJudge, OperatorMissing
from opcheck.explain.facts import Facts
from opcheck.explain.finding import Failure
from opcheck.report.model import FINDINGS, Result
from opcheck.runner.workers.own_references import Modules, import_references


def calls_of(case: Case, settings: Settings, modules: Modules) -> list[GrownCase]:
    """Is called in a worker."""
    from opcheck.judge.trial import Trial

    import_references(modules)
    try:
        return Trial(case, settings).large_calls
    except (CannotJudge, OperatorMissing):
        return []


def failing_call(
    case: Case, recorded: Result, calls: Sequence[GrownCase], judge: Callable[[Case], Result]
) -> tuple[Case, Result]:
    """The first call that fails as the report says, or else in any way. It is a small one if that will do."""
    failure, others = Failure.of(recorded), []
    for call in (*map(GrownCase.small, calls), *calls):
        result = judge(call)
        if failure.among(result):
            return call, result
        others += [(call, result)] if result.status in FINDINGS else []
    return others[0] if others else (case, recorded)


def grown_facts(facts: Facts, case: GrownCase) -> Facts:
    """Of what the small call tells, that which holds for the large one."""
    inputs = {label: part for (label, _), part in zip(case.inputs, case.growth.inputs, strict=True)}
    outputs, slots = iter(case.growth.outputs), {}
    for name, (_, dtype) in facts.slots.items():
        part = next(outputs) if name.startswith("output") else inputs[name.partition("[")[2][:-1]]
        slots[name] = part.grown(case.growth.repeats), dtype
    return replace(facts, slots=slots, expected=None, in_float64=None)

"""The cases that came before a finding. A report holds only the ids of those that passed."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from opcheck.core.case import Case
from opcheck.report.model import Result, Run
from opcheck.runner.history.search import REACH, PastCall, can_be_replayed, past_calls
from opcheck.runner.plan.selection import Selection
from opcheck.runner.session import Session


def results_before(finding: Result, results: Sequence[Result]) -> list[Result]:
    """In the report's order, which is that of a run with one worker."""
    own = [result for result in results if result.backend == finding.backend]
    position = next(at for at, result in enumerate(own) if result is finding)
    return list(filter(can_be_replayed, own[:position]))[-REACH:]


def calls_before(
    before: Sequence[Result], run: Run, session: Session, modules: Sequence[str]
) -> list[PastCall]:
    """Made again from the run's specs. Raises `OpcheckError` if those are not to be had."""
    if not before or run.command != "run":
        return []
    ops = sorted({result.op for result in before})
    run = msgspec.structs.replace(run, ops=ops, cases=[], shard=None, modules=list(modules))
    infos, wanted = session.backends.infos, {result.case for result in before}
    cases: dict[str, Case] = {}
    for batch in Selection(run, session.ask, [info.name for info in infos]).plan(infos).batches:
        cases |= {case.id: case for case in batch.task().cases() if case.id in wanted}
    return past_calls([cases[result.case] for result in before if result.case in cases], infos[0].compiles)

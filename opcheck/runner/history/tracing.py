"""A lane that asks of its findings whether they need the calls that came before them.

A second process of the backend, the witness, runs nothing but findings, each without its earlier calls. A
fault that gives the very same wrong answer after two different pasts does not depend on them, which settles
nearly every finding without a new process. Only where the answers differ does a search start any.
"""

from __future__ import annotations

import contextlib
import time
from collections import Counter, defaultdict, deque
from collections.abc import Generator
from dataclasses import dataclass, field
from functools import lru_cache, partial

from opcheck.core.case import Case
from opcheck.judge.results import unjudged
from opcheck.report.findings import checks_of
from opcheck.report.io import encode
from opcheck.report.model import FINDINGS, History, Result
from opcheck.runner.history.search import (
    MOST_ELEMENTS,
    REACH,
    HistorySearch,
    PastCall,
    Traced,
    can_be_replayed,
    past_calls,
    worst_check,
)
from opcheck.runner.workers.lane import LocalLane, TargetLost
from opcheck.runner.workers.protocol import Death, Job, Setup, Task, Verdict, decode_result, unpack
from opcheck.spec.names import is_users_own

#: After so many equal answers in one dtype, the witness is no longer asked about a defect. A case with more
#: input elements than the second counts for all of them.
_ENOUGH_ALIKE, _LARGE = 3, 100_000
#: Seconds of search after which no new one starts: for one defect, and for a lane, which also gets a share
#: of the time that it has run.
_DEFECT_SECONDS, _LANE_SECONDS, _LANE_SHARE = 3.0, 60.0, 0.1


@dataclass
class _Defect:
    """The findings of one operator on one backend that fail one kind of check for one cause."""

    alike: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    needs_history: bool = False


@dataclass
class _Past:
    """What one process of a backend has run: each case as its batch and its position there."""

    process: int = 0
    cases: deque[tuple[bytes, int]] = field(default_factory=lambda: deque(maxlen=REACH))


class TracingLane:
    """`witness` has processes of its own, and starts them at the first finding."""

    def __init__(self, lane: LocalLane, witness: LocalLane, setup: Setup) -> None:
        self._lane, self._witness, self._targets = lane, witness, setup.targets
        self._pasts: defaultdict[int, _Past] = defaultdict(_Past)
        self._defects: defaultdict[tuple[object, ...], _Defect] = defaultdict(_Defect)
        #: Targets of which no second process opens.
        self._exclusive: set[int] = set()
        self._unpack = lru_cache(1)(unpack)
        self._began, self._seconds = time.monotonic(), 0.0

    def run(self, task: Task) -> Generator[list[Verdict], None, None]:
        with contextlib.closing(self._lane.run(task)) as stream:
            for verdicts in stream:
                yield [self._reviewed(task, verdict) for verdict in verdicts]

    def close(self) -> None:
        self._lane.close()
        self._witness.close()

    def _reviewed(self, task: Task, verdict: Verdict) -> Verdict:
        job, death = verdict.job, verdict.death
        past = before = self._pasts[job.target]
        if past.process != verdict.process:
            past = self._pasts[job.target] = _Past(verdict.process)
        result = None if verdict.status == "pass" and death is None else decode_result(verdict.line)
        is_suspect = death is not None or verdict.status in FINDINGS
        if result and is_suspect and job.numel <= MOST_ELEMENTS and job.target not in self._exclusive:
            case = self._unpack(task.packed)[job.position]
            try:
                if death is not None:
                    verdict = self._after_death(verdict, case, result, death, before)
                elif case.after or past.cases:
                    verdict = _with(verdict, self._of_finding(job, case, result, past))
            except TargetLost:
                self._exclusive.add(job.target)
        if result is None or can_be_replayed(result):
            past.cases.append((task.packed, job.position))
        return verdict._replace(death=None)

    def _of_finding(self, job: Job, case: Case, finding: Result, past: _Past) -> Result:
        defect = self._defect(job, finding)
        # A death is a verdict only in a new process.
        if not case.after and (finding.status in ("crash", "timeout") or self._is_settled(defect, case)):
            return finding
        # Most of the cost is the reference's, and torch's own findings are many, costly and long known.
        is_torch = self._targets[job.target].name == "cpu" and not is_users_own(case.function)
        if is_torch and not (case.after or finding.varies):
            return finding
        alone = self._witness.judge(case.alone(), job.target)
        search = self._search(job, case, finding)
        if _answer(alone) == _answer(finding) and not defect.needs_history:
            defect.alike[case.dtype] += _ENOUGH_ALIKE if case.weight > _LARGE else 1
            traced = Traced(alone if case.after else finding, None)
        elif self._has_time(defect):
            traced = self._timed(search, job, defect, past)
        elif not search.is_like(alone):
            traced = Traced(None, History("not-searched", finding.history.earlier if finding.history else []))
        elif defect.needs_history:
            return finding  # What it ran for other findings may have spoilt the witness too.
        else:
            traced = Traced(alone, None)
        result = traced.result or finding
        result.history = traced.history
        return result

    def _after_death(
        self, verdict: Verdict, case: Case, retried: Result, death: Death, past: _Past
    ) -> Verdict:
        """`retried` is what the case gave in a new process, after it had died in one that had run `past`."""
        crash = unjudged(case, retried.backend, death.status, death.reason)
        defect = self._defect(verdict.job, crash)
        traced = Traced(None, retried.history)
        if self._has_time(defect):
            traced = self._timed(self._search(verdict.job, case, crash), verdict.job, defect, past)
        if traced.result is None:
            if retried.history and retried.history.crash and traced.history:
                retried.history.search = traced.history.search
            return _with(verdict, retried)
        result = traced.result
        result.history = traced.history
        result.checks = [*result.checks, *(check for check in retried.checks if check.status in FINDINGS)]
        return _with(verdict, result)._replace(warning=None)

    def _defect(self, job: Job, finding: Result) -> _Defect:
        check = worst_check(finding)
        return self._defects[job.target, finding.op, check.name.partition("[")[0], check.status, check.cause]

    def _is_settled(self, defect: _Defect, case: Case) -> bool:
        if defect.needs_history:
            return False
        return defect.alike[case.dtype] >= _ENOUGH_ALIKE or defect.seconds > _DEFECT_SECONDS

    def _has_time(self, defect: _Defect) -> bool:
        allowed = _LANE_SECONDS + _LANE_SHARE * (time.monotonic() - self._began)
        return defect.seconds <= _DEFECT_SECONDS and self._seconds <= allowed

    def _search(self, job: Job, case: Case, finding: Result) -> HistorySearch:
        return HistorySearch(case, finding, partial(self._witness.judge, target=job.target, afresh=True))

    def _timed(self, search: HistorySearch, job: Job, defect: _Defect, past: _Past) -> Traced:
        def calls() -> list[PastCall]:
            cases = [self._unpack(packed)[position] for packed, position in past.cases]
            return past_calls(cases, self._targets[job.target].compiles)

        began = time.monotonic()
        traced = search.run(calls, may_be_chance=not defect.needs_history)
        if traced.history is not None:
            self._witness.dismiss(job.target)
            defect.needs_history |= traced.history.search == "found"
        defect.seconds += (seconds := time.monotonic() - began)
        self._seconds += seconds
        return traced


def _answer(result: Result) -> list[object]:
    """What the backend gave, as far as a result shows it."""
    return [
        (check.name, check.status, check.cause, check.reason, check.failed, check.got_digest, check.worst)
        for check in checks_of(result)
    ]


def _with(verdict: Verdict, result: Result) -> Verdict:
    return verdict._replace(status=result.status, line=encode(result))

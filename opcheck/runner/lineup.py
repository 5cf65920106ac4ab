"""A worker's trials for one task: each case's is shared by its backends, and small ones are readied early."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opcheck.backends.base import Backend
from opcheck.cases.model import Case
from opcheck.cases.unfit import Unfit
from opcheck.judge import ahead
from opcheck.judge.results import unjudged
from opcheck.judge.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.report.model import FINDINGS, Result
from opcheck.runner.protocol import Job


class Lineup:
    """`enter` is as for `Trial`. `enter_ahead` is told the place of a job that is being readied."""

    def __init__(
        self,
        jobs: Sequence[Job],
        cases: Sequence[Case],
        settings: Settings,
        enter: Callable[[str], None],
        enter_ahead: Callable[[int], None],
    ) -> None:
        self._jobs, self._cases, self._settings = jobs, cases, settings
        self._enter, self._enter_ahead = enter, enter_ahead
        self._trial: Trial | None = None
        #: Under the place of each one's first job.
        self._waiting: dict[int, Trial] = {}

    def judge(self, place: int, backend: Backend, alone: bool) -> Result:
        """Call it for one place after another. If `alone`, no other case is touched."""
        case = self._cases[self._jobs[place].position]
        if isinstance(case, Unfit):
            return unjudged(case, backend.info.name, "skipped", case.reason)
        # A trial's tensors must be freed before the next are made, and one that raised is not used again.
        trial, self._trial = self._trial, None
        if trial is None or trial.case is not case:
            trial = None
            if not self._waiting and not alone:
                self._ready_from(place)
            trial = self._waiting.pop(place, None)
            if trial is None or not trial.has_waited:
                trial = self._new(case)
        result = trial.judge(backend)
        if result.status in FINDINGS and trial.has_waited and not backend.spent:
            trial.has_waited = False
            if not ahead.is_intact(trial):
                trial = self._new(case)
                result = trial.judge(backend)
        self._trial = trial
        return result

    def _ready_from(self, first: int) -> None:
        position = -1
        for place in range(first, len(self._jobs)):
            if self._jobs[place].position != position:
                position = self._jobs[place].position
                case = self._cases[position]
                if len(self._waiting) == ahead.CASES or isinstance(case, Unfit) or not ahead.is_small(case):
                    break
                self._waiting[place] = self._new(case)
        ahead.work_ahead(self._waiting, self._enter_ahead)

    def _new(self, case: Case) -> Trial:
        return Trial(case, self._settings, self._enter)

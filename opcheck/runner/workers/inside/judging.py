"""What a judge's process does with a task. It marks each step, so that a death finds its owner."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from opcheck.core.case import Case
from opcheck.errors import UsageError, describe
from opcheck.judge.results import unjudged
from opcheck.judge.trial import Trial
from opcheck.report.io import encode
from opcheck.report.model import FINDINGS, Result
from opcheck.runner.workers.inside.remote import BackendLost, RemoteBackend
from opcheck.runner.workers.own_references import import_references
from opcheck.runner.workers.protocol import OWN_FAULT, Job, Judge, Lost, Mark, Phase, Spent


def judge_task(
    request: Judge, channels: Mapping[int, int], results: BinaryIO, mark: Mark
) -> Lost | Spent | None:
    """`channels` holds, by target, the socket at whose other end that backend is served."""
    with contextlib.closing(_Judging(request, channels, results, mark)) as judging:
        try:
            spent = judging.run()
        except BackendLost as lost:
            return Lost(lost.reason)
    mark.write(Phase.IDLE)
    return spent


class _Judging:
    def __init__(self, request: Judge, channels: Mapping[int, int], results: BinaryIO, mark: Mark) -> None:
        self._request, self._results, self._mark = request, results, mark
        self._backends = {target: RemoteBackend(end, self._waiting) for target, end in channels.items()}
        self._trial: Trial | None = None

    def run(self) -> Spent | None:
        setup, jobs, cases = self._request.setup, self._request.task.jobs, self._request.task.cases()
        for target, backend in self._backends.items():
            self._mark.write(Phase.OPEN, target)
            backend.open(cases, self._request.task.packed)
        for target, backend in self._backends.items():
            if self._request.prepare and setup.targets[target].compiles:
                self._mark.write(Phase.PREPARE, target)
                own = [cases[job.position] for job in jobs if job.target == target]
                backend.prepare([call for case in own for call in (*case.after, case)], setup.settings.seed)
                if backend.spent:
                    raise BackendLost("the backend asked for a new process")
        for place, job in enumerate(jobs):
            backend = self._backends[job.target]
            self._where = job.target, place, backend.is_yardstick
            self._waiting(False)
            self._results.write(self._line(job, cases) + b"\n")
            self._results.flush()
            if backend.spent:
                return Spent(job.target)
        return None

    def close(self) -> None:
        self._trial = None
        for backend in self._backends.values():
            backend.close()

    def _line(self, job: Job, cases: Sequence[Case]) -> bytes:
        case, name = cases[job.position], self._request.setup.targets[job.target].name
        try:
            return encode(self._result(job, case))
        except UsageError as error:
            return encode(unjudged(case, name, "skipped", str(error)))
        except Exception as error:
            self._trial, log = None, traceback.format_exc()[-4000:]
            return encode(unjudged(case, name, "skipped", OWN_FAULT + describe(error), log))

    def _result(self, job: Job, case: Case) -> Result:
        setup, backend = self._request.setup, self._backends[job.target]
        if self._trial is None or self._trial.case is not case:
            import_references(self._request.modules)
            self._trial = Trial(case, setup.settings)
        result, target = self._trial.judge(backend), setup.targets[job.target]
        result.backend = target.name
        if len(target.devices) > 1 and result.status in FINDINGS:
            result.notes = [*result.notes, f"ran on {backend.info.name}"]
        return result

    def _waiting(self, for_backend: bool) -> None:
        self._mark.write(Phase.BACKEND if for_backend else Phase.REFERENCE, *self._where)

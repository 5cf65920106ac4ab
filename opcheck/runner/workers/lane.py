"""A lane: one case at a time, in processes that are replaced until every job has its true verdict.

A death in a backend's process is that backend's, and one in the judge's is the reference's. It is a job's
verdict only if that job was the first thing that the process ran. Otherwise an earlier case may have damaged
the process, so the job is tried again in a new one. Memory that one call took is that call's own doing, and
needs no second try.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Protocol

from opcheck.core.case import Case
from opcheck.errors import BackendUnavailable
from opcheck.judge.footprint import ran_out
from opcheck.judge.results import unjudged
from opcheck.report.io import encode
from opcheck.report.model import History, Result, Status
from opcheck.runner.workers.crew import Crew
from opcheck.runner.workers.own_references import Modules, ReferenceModules
from opcheck.runner.workers.process import Died, Limits, ask
from opcheck.runner.workers.protocol import (
    OWN_FAULT,
    Death,
    Job,
    Judge,
    Phase,
    Setup,
    Step,
    Task,
    Verdict,
    decode_result,
    pack,
)

DEFAULT_TIMEOUT = 60.0
#: A call gets the timeout once more for each so many input elements.
_ELEMENTS_PER_TIMEOUT = 10_000_000
#: Seconds added for a backend that compiles: to any step, and to `prepare` for each of its cases.
_COMPILE, _COMPILE_EACH = 120.0, 10.0
_OPEN = 600.0
#: Bytes by which a backend may grow in one call, and more for each input element. A runaway kernel has to be
#: stopped long before memory ends, since the machine thrashes for minutes first.
_GROWTH, _GROWTH_EACH = 4 << 30, 200
#: Preparing is done again after a death, so it starts with this many jobs and doubles.
_FEW = 16
_STRAY_CRASH = "crashed after other cases, but not alone in a new process: "


class Lane(Protocol):
    def run(self, task: Task) -> Generator[list[Verdict], None, None]:
        """Yield a verdict for every job, in order, or raise `TargetLost`. The caller may stop early."""

    def close(self) -> None: ...


class TargetLost(BackendUnavailable):
    """A backend that was available no longer opens."""

    def __init__(self, target: int, reason: str) -> None:
        super().__init__(reason, "check the device, and run again")
        self.args, self.target = (target, reason), target


@dataclass(frozen=True)
class _Attempt:
    jobs: Sequence[Job]
    #: What their judge imports.
    modules: Modules = ()
    prepare: bool = True
    #: How the first try of its one job ended, if this is the second.
    after: Died | None = None


class LocalLane:
    def __init__(self, crew: Crew, setup: Setup, device: int = 0) -> None:
        self._crew, self._setup, self._device = crew, setup, device
        self._references = ReferenceModules(
            setup.modules, partial(ask, crew.server), (target.name for target in setup.targets)
        )

    def run(self, task: Task) -> Generator[list[Verdict], None, None]:
        attempts = deque(self._by_judge(task))
        failed_opens = 0
        while attempts:
            attempt, done = attempts.popleft(), 0
            try:
                with contextlib.closing(self._try(task, attempt)) as stream:
                    for verdicts in stream:
                        done += len(verdicts)
                        yield verdicts
            except Died as died:
                rest, phase = attempt.jobs[done:], died.step.phase
                if died.fresh and phase in (Phase.OPEN, Phase.IDLE):
                    failed_opens += 1
                    self._next_device(died, rest, failed_opens)
                    attempts.appendleft(attempt)
                    continue
                failed_opens = 0
                if phase == Phase.PREPARE:
                    attempts.extendleft(reversed(_after_prepare(attempt, died)))
                elif phase == Phase.OPEN:
                    # It died between two tasks, which is told with the next job that it would have run.
                    at = next(at for at, job in enumerate(rest) if job.target == died.step.target)
                    attempts.extendleft(reversed(self._again(attempt, 0, at, died)))
                elif rest and self._is_to_blame(attempt, done, died):
                    attempts.extendleft(reversed(self._in_parts(attempt, done + 1)))
                    yield [self._blame(task, rest[0], died)]
                elif rest:
                    attempts.extendleft(reversed(self._again(attempt, done, done, died)))
            else:
                failed_opens = 0
                # Jobs are left if the backend asked for a new process.
                attempts.extendleft(reversed(self._in_parts(attempt, done)))

    def judge(self, case: Case, target: int, afresh: bool = False) -> Result:
        """One case on one backend; with `afresh`, as the first thing that a new process of it runs."""
        if afresh:
            self.dismiss(target)
        job = Job(0, 0, target, max(call.weight for call in (case, *case.after)))
        (verdict,) = (verdict for verdicts in self.run(Task(pack([case]), [job])) for verdict in verdicts)
        return decode_result(verdict.line)

    def dismiss(self, target: int) -> None:
        self._crew.dismiss(target)

    def close(self) -> None:
        self._crew.close()

    def _by_judge(self, task: Task) -> list[_Attempt]:
        if not self._setup.modules and not self._references.files:
            return [_Attempt(task.jobs)]
        needs = self._references.of(task.cases())
        runs = groupby(task.jobs, lambda job: needs[job.position])
        return [_Attempt(list(jobs), modules) for modules, jobs in runs]

    def _try(self, task: Task, attempt: _Attempt) -> Generator[list[Verdict], None, None]:
        request = Judge(
            self._setup, Task(task.packed, attempt.jobs), self._prepares(attempt), attempt.modules
        )
        waiting = iter(attempt.jobs)
        stream = self._crew.judge(request, self._device, partial(self._limit, attempt.jobs))
        with contextlib.closing(stream):
            for lines in stream:
                first, *others = (
                    _verdict(job, line, self._crew.starts[job.target], attempt.after)
                    for line, job in zip(lines, waiting, strict=False)
                )
                yield [first._replace(code=self._crew.code()), *others]

    def _prepares(self, attempt: _Attempt) -> bool:
        targets = self._setup.targets
        return (
            attempt.prepare
            and len(attempt.jobs) > 1
            and any(targets[j.target].compiles for j in attempt.jobs)
        )

    def _is_to_blame(self, attempt: _Attempt, place: int, died: Died) -> bool:
        if died.kind == "greed":
            return died.step.job == place  # The call may have returned just before it was to be ended.
        return died.fresh and not self._prepares(attempt)

    def _again(self, attempt: _Attempt, start: int, place: int, died: Died) -> list[_Attempt]:
        """The jobs from `start`, with a second try of its own for the one at `place`."""
        before = self._in_parts(replace(attempt, jobs=attempt.jobs[:place]), start)
        alone = _Attempt([attempt.jobs[place]], attempt.modules, prepare=False, after=died)
        return [*before, alone, *self._in_parts(attempt, place + 1)]

    def _in_parts(self, attempt: _Attempt, start: int) -> list[_Attempt]:
        jobs = attempt.jobs[start:]
        parts, size = [], _FEW if self._prepares(replace(attempt, jobs=jobs)) else len(jobs)
        while jobs:
            parts.append(replace(attempt, jobs=jobs[:size], after=None))
            jobs, size = jobs[size:], 2 * size
        return parts

    def _next_device(self, died: Died, jobs: Sequence[Job], failures: int) -> None:
        target = died.step.target if died.step.phase == Phase.OPEN else jobs[0].target
        if failures > 2 * len(self._setup.targets[target].devices):
            raise TargetLost(target, f"it no longer starts: {died}") from None
        self._device += 1
        self._crew.close()

    def _limit(self, jobs: Sequence[Job], step: Step) -> Limits:
        if step.phase == Phase.PREPARE:
            return Limits(
                _COMPILE + _COMPILE_EACH * len(jobs), _GROWTH + _GROWTH_EACH * max(job.numel for job in jobs)
            )
        if step.phase not in (Phase.REFERENCE, Phase.BACKEND) or not 0 <= step.job < len(jobs):
            return Limits(_OPEN)
        job, seconds = jobs[step.job], self._setup.timeout or DEFAULT_TIMEOUT
        scale = 1 + job.numel / _ELEMENTS_PER_TIMEOUT
        if step.phase == Phase.REFERENCE:
            # A short --timeout is meant for the kernel, and must not cut off opcheck's own work.
            return Limits(max(seconds, 2 * DEFAULT_TIMEOUT) * scale)
        compiles = self._setup.targets[job.target].compiles
        return Limits(seconds * scale + _COMPILE * compiles, _GROWTH + _GROWTH_EACH * job.numel)

    def _blame(self, task: Task, job: Job, died: Died) -> Verdict:
        target = self._setup.targets[job.target]
        status: Status = "timeout" if died.kind == "timeout" else "crash"
        reason = died.reason
        if not died.in_backend:
            reason = f"while computing the reference on the CPU, {reason}"
            # On `cpu` the reference's kernel is the one under test; its appetite in float64 is not.
            if not died.step.baseline or died.kind == "killed":
                status = "skipped"
        case, seed = task.cases()[job.position], self._setup.settings.seed
        if died.kind in ("killed", "greed") and (too_large := ran_out(case)):
            status, reason = "skipped", too_large
        result = unjudged(case, target.name, status, reason, died.log or None, seed)
        if len(target.devices) > 1:
            result.notes = [*result.notes, f"ran on {target.devices[self._device % len(target.devices)]}"]
        return Verdict(
            job, status, encode(result), code=self._crew.code(), process=self._crew.starts[job.target]
        )


def _after_prepare(attempt: _Attempt, died: Died) -> list[_Attempt]:
    """Nobody is blamed: halve until the culprit is among few, then let each job compile for itself."""
    jobs = attempt.jobs
    if died.kind == "timeout" or len(jobs) <= _FEW:
        return [replace(attempt, prepare=False)]
    half = len(jobs) // 2
    return [replace(attempt, jobs=jobs[:half]), replace(attempt, jobs=jobs[half:])]


def _verdict(job: Job, line: bytes, process: int, after: Died | None) -> Verdict:
    result, warning = decode_result(line), None
    if result.reason is not None and result.reason.startswith(OWN_FAULT):
        warning = f"{result.case} on {result.backend}: {result.reason}"
    elif after is not None and after.kind == "crash":
        result.notes, result.log = [*result.notes, _STRAY_CRASH + after.reason], after.log or None
        result.history = result.history or History("not-searched")
        result.history.crash = after.reason
        line, warning = encode(result), f"{result.case} on {result.backend} {_STRAY_CRASH}{after}"
    elif after is not None:
        warning = f"{result.case} on {result.backend} needed a second try, in a new process: {after}"
    death = None
    if after is not None and after.in_backend and (after.kind == "crash" or after.kind == "timeout"):
        death = Death(after.kind, after.reason)
    return Verdict(job, result.status, line, warning, process=process, death=death)

"""A lane: one worker at a time, replaced as often as it takes for every job to get its true verdict.

A death is a job's verdict only if that job was the first thing its worker ran. Otherwise an earlier case
may have damaged the process, so the job is tried again, alone, in a new one. Memory that one call took is
that call's own doing, and needs no second try.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import msgspec

from opcheck.errors import BackendUnavailable
from opcheck.judge.results import unjudged
from opcheck.report.io import encode
from opcheck.report.model import Status
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.process import Died, Limits, Process
from opcheck.runner.workers.protocol import (
    OWN_FAULT,
    STRAY_CRASH,
    Job,
    Phase,
    Setup,
    Step,
    Target,
    Task,
    Verdict,
    decode_result,
)
from opcheck.runner.workers.worker import Judge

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
_CPU = Target("cpu", ("cpu",))
_OWN_WORK = (Phase.REFERENCE, Phase.COMPARISON)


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
    prepare: bool = True
    #: How the first try of its one job ended, if this is the second.
    after: Died | None = None


class LocalLane:
    def __init__(
        self, server: ForkServer, setup: Setup, device: int = 0, cancel: threading.Event | None = None
    ) -> None:
        self._server, self._setup, self._device, self._cancel = server, setup, device, cancel
        self._process: Process | None = None

    def run(self, task: Task) -> Generator[list[Verdict], None, None]:
        attempts = deque([_Attempt(task.jobs)])
        failed_opens = 0
        while attempts:
            attempt = attempts.popleft()
            if attempt.after is not None:
                self.close()
            fresh, done = self._process is None, []
            try:
                for verdicts in self._try(task, attempt):
                    done += verdicts
                    yield verdicts
            except Died as died:
                rest, phase = attempt.jobs[len(done) :], died.step.phase
                if phase == Phase.OPEN or (fresh and not done and phase == Phase.IDLE):
                    failed_opens += 1
                    self._next_device(died, rest, failed_opens)
                    attempts.appendleft(attempt)
                    continue
                failed_opens = 0
                if phase == Phase.PREPARE:
                    attempts.extendleft(reversed(_after_prepare(rest, died)))
                elif rest:
                    attempts.extendleft(reversed(self._in_parts(rest[1:], attempt.prepare)))
                    if died.kind == "greed" or (fresh and not done and not self._prepares(attempt)):
                        yield [self._blame(task, rest[0], died)]
                    else:
                        attempts.appendleft(_Attempt([rest[0]], prepare=False, after=died))
            else:
                failed_opens = 0
                # Jobs are left if the backend asked for a new process.
                attempts.extendleft(reversed(self._in_parts(attempt.jobs[len(done) :], attempt.prepare)))

    def close(self) -> None:
        if self._process is not None:
            self._process.close()
            self._process = None

    def _try(self, task: Task, attempt: _Attempt) -> Generator[list[Verdict], None, None]:
        process = self._process = self._process or Process(self._server, self._cancel)
        request = Judge(self._setup, Task(task.packed, attempt.jobs), self._device, self._prepares(attempt))
        exchange = process.exchange(request, partial(self._limit, attempt.jobs))
        waiting = iter(attempt.jobs)
        reusable = False
        try:
            while True:
                try:
                    lines = next(exchange)
                except StopIteration as end:
                    if end.value is not None and process.step.phase != Phase.IDLE:
                        raise process.died(reason=end.value.reason) from None
                    reusable = end.value is None
                    return
                try:
                    verdicts = [_verdict(next(waiting), line, attempt.after) for line in lines]
                except (msgspec.DecodeError, UnicodeDecodeError, StopIteration):
                    raise process.died(reason="the process sent a damaged result") from None
                yield verdicts
        finally:
            if not reusable:
                self.close()

    def _prepares(self, attempt: _Attempt) -> bool:
        targets = self._setup.targets
        return (
            attempt.prepare
            and len(attempt.jobs) > 1
            and any(targets[j.target].compiles for j in attempt.jobs)
        )

    def _in_parts(self, jobs: Sequence[Job], prepare: bool) -> list[_Attempt]:
        parts, size = [], _FEW if self._prepares(_Attempt(jobs, prepare)) else len(jobs)
        while jobs:
            parts.append(_Attempt(jobs[:size], prepare))
            jobs, size = jobs[size:], 2 * size
        return parts

    def _next_device(self, died: Died, jobs: Sequence[Job], failures: int) -> None:
        target = died.step.subject if died.step.phase == Phase.OPEN else jobs[0].target
        if failures > 2 * len(self._setup.targets[target].devices):
            raise TargetLost(target, f"it no longer starts: {died}") from None
        self._device += 1

    def _limit(self, jobs: Sequence[Job], step: Step) -> Limits:
        if step.phase == Phase.PREPARE:
            return Limits(
                _COMPILE + _COMPILE_EACH * len(jobs), _GROWTH + _GROWTH_EACH * max(job.numel for job in jobs)
            )
        if step.phase not in (*_OWN_WORK, Phase.BACKEND) or not 0 <= step.subject < len(jobs):
            return Limits(_OPEN)
        job, seconds = jobs[step.subject], self._setup.timeout or DEFAULT_TIMEOUT
        if step.phase in _OWN_WORK:
            # A short --timeout is meant for the kernel, and must not cut off opcheck's own work.
            seconds = max(seconds, 2 * DEFAULT_TIMEOUT)
        compiles = step.phase == Phase.BACKEND and self._setup.targets[job.target].compiles
        seconds = seconds * (1 + job.numel / _ELEMENTS_PER_TIMEOUT) + _COMPILE * compiles
        return (
            Limits(seconds)
            if step.phase in _OWN_WORK
            else Limits(seconds, _GROWTH + _GROWTH_EACH * job.numel)
        )

    def _blame(self, task: Task, job: Job, died: Died) -> Verdict:
        target = self._setup.targets[job.target]
        status: Status = "timeout" if died.kind == "timeout" else "crash"
        reason = died.reason
        if died.step.phase == Phase.COMPARISON and died.kind == "crash" and self._cpu_survives(task, job):
            reason = f"after the kernel had returned, {reason}; it seems to have damaged memory"
        elif died.step.phase in _OWN_WORK:
            reason = f"while computing the reference on the CPU, {reason}"
            # On `cpu` the reference's kernel is the one under test; its appetite in float64 is not.
            if not died.step.baseline or died.kind == "killed":
                status = "skipped"
        result = unjudged(task.cases()[job.position], target.name, status, reason, died.log or None)
        if len(target.devices) > 1:
            result.notes = [*result.notes, f"ran on {target.devices[self._device % len(target.devices)]}"]
        return Verdict(job, status, encode(result))

    def _cpu_survives(self, task: Task, job: Job) -> bool:
        """Comparing runs torch's own kernels too, so they are the other suspect."""
        if self._setup.targets[job.target].name == _CPU.name:
            return False
        control = LocalLane(self._server, replace(self._setup, targets=(_CPU,)), cancel=self._cancel)
        with contextlib.closing(control):
            ((verdict,),) = control.run(Task(task.packed, [job._replace(target=0)]))
        return verdict.status != "crash"


def _after_prepare(jobs: Sequence[Job], died: Died) -> list[_Attempt]:
    """Nobody is blamed: halve until the culprit is among few, then let each job compile for itself."""
    if died.kind == "timeout" or len(jobs) <= _FEW:
        return [_Attempt(jobs, prepare=False)]
    half = len(jobs) // 2
    return [_Attempt(jobs[:half]), _Attempt(jobs[half:])]


def _verdict(job: Job, line: bytes, after: Died | None) -> Verdict:
    result, warning = decode_result(line), None
    if result.reason is not None and result.reason.startswith(OWN_FAULT):
        warning = f"{result.case} on {result.backend}: {result.reason}"
    elif after is not None and after.kind == "crash":
        result.notes, result.log = [*result.notes, STRAY_CRASH + after.reason], after.log or None
        line, warning = encode(result), f"{result.case} on {result.backend} {STRAY_CRASH}{after}"
    elif after is not None:
        warning = f"{result.case} on {result.backend} needed a second try, in a new process: {after}"
    return Verdict(job, result.status, line, warning)

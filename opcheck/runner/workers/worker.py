"""The inside of a worker process: opens backends, judges jobs, and says at each step where it is."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import os
import resource
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from opcheck.backends import registry
from opcheck.backends.base import Backend
from opcheck.backends.stderr import use_spool
from opcheck.core.case import Case
from opcheck.errors import OpcheckError, describe
from opcheck.judge.results import unjudged
from opcheck.report.io import encode
from opcheck.report.model import FINDINGS, Result
from opcheck.runner.workers.protocol import OWN_FAULT, Mark, Phase, Setup, Task

_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Judge:
    """A request to judge a task. The reply is None, or `Stopped`."""

    setup: Setup
    task: Task
    #: Which of a target's devices to open, counted round and round.
    device: int
    prepare: bool


@dataclass(frozen=True)
class Stopped:
    """The worker can do no more; its mark says where it stopped."""

    reason: str


@dataclass(frozen=True)
class Ask:
    """A request to call a module-level function that needs torch. The reply is its value, or `Raised`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(frozen=True)
class Raised:
    #: Any other exception comes as text, since unpickling it could import torch in the parent.
    error: OpcheckError | str


def main(server: int, requests: int, results: int, log: int, mark: int, spool: int) -> NoReturn:
    code = 1
    try:
        _isolate(server, log)
        for descriptor in (requests, results, mark, spool):
            os.set_inheritable(descriptor, False)
        use_spool(spool)
        connection = Connection(requests)
        bench = _Bench(results, Mark(mark))
        while True:
            request = connection.recv()
            connection.send(bench.judge(request) if isinstance(request, Judge) else _answer(request))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            code = stop.code or 0
        else:
            print(stop.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code & 0xFF)


def _isolate(server: int, log: int) -> None:
    os.setsid()
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.set_inheritable(log, False)
    faulthandler.enable(log, all_threads=False)
    # A core file of a process with torch in it takes seconds and hundreds of megabytes, for every crash.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getppid() != server:
        os._exit(1)


def _answer(request: Ask) -> Any:
    try:
        return request.function(*request.args)
    except OpcheckError as error:
        return Raised(error)
    except Exception:
        return Raised(traceback.format_exc())


class _Bench:
    def __init__(self, results: int, mark: Mark) -> None:
        self._results = open(results, "wb")  # noqa: SIM115
        self._mark = mark
        self._backends: dict[int, Backend] = {}
        self._job, self._baseline, self._own_phase = 0, False, Phase.REFERENCE

    def judge(self, request: Judge) -> Stopped | None:
        setup, jobs, cases = request.setup, request.task.jobs, request.task.cases()
        targets = sorted({job.target for job in jobs})
        for target in targets:
            if target not in self._backends:
                self._mark.write(Phase.OPEN, target)
                try:
                    self._backends[target] = _open(setup, target, request.device)
                except Exception as error:
                    return Stopped(str(error) if isinstance(error, OpcheckError) else describe(error))
        for target in targets:
            if request.prepare and setup.targets[target].compiles:
                self._mark.write(Phase.PREPARE, target)
                if not self._prepare(target, [cases[j.position] for j in jobs if j.target == target], setup):
                    return Stopped("the backend asked for a new process")
        stopped = self._run(request, cases)
        self._mark.write(Phase.IDLE, 0)
        return stopped

    def _prepare(self, target: int, cases: Sequence[Case], setup: Setup) -> bool:
        backend = self._backends[target]
        try:
            backend.prepare(cases, setup.settings.seed)
        except Exception:
            traceback.print_exc()  # Only a speed-up: the case that is at fault will raise again by itself.
        return not backend.spent

    def _run(self, request: Judge, cases: Sequence[Case]) -> Stopped | None:
        from opcheck.judge.trial import Trial

        setup, jobs = request.setup, request.task.jobs
        trial: Trial | None = None
        for self._job, job in enumerate(jobs):
            case, backend, target = cases[job.position], self._backends[job.target], setup.targets[job.target]
            self._baseline, self._own_phase = backend.is_yardstick, Phase.REFERENCE
            self._enter("reference")
            try:
                if trial is None or trial.case is not case:
                    trial = Trial(case, setup.settings, self._enter)
                result = trial.judge(backend)
                result.backend = target.name
                if len(target.devices) > 1 and result.status in FINDINGS:
                    result.notes = [*result.notes, f"ran on {backend.info.name}"]
                line = encode(result)
            except Exception as error:
                line, trial = encode(_own_fault(case, target.name, error)), None
            self._results.write(line + b"\n")
            self._results.flush()
            if backend.spent:
                self._mark.write(Phase.IDLE, 0)
                return Stopped("the backend asked for a new process")
        return None

    def _enter(self, phase: str) -> None:
        if phase == "backend":
            self._own_phase = Phase.COMPARISON
            self._mark.write(Phase.BACKEND, self._job, self._baseline)
        # While a kernel's `sys.exit` unwinds the stack, the mark must go on pointing at the kernel.
        elif (raised := sys.exc_info()[1]) is None or isinstance(raised, Exception):
            self._mark.write(self._own_phase, self._job, self._baseline)


def _open(setup: Setup, target: int, device: int) -> Backend:
    import torch

    from opcheck.cases.operators.resolve import allow_modules

    torch.set_num_threads(1)
    allow_modules(setup.modules)
    devices = setup.targets[target].devices
    return registry.open_backend(devices[device % len(devices)], setup.options)


def _own_fault(case: Case, backend: str, error: Exception) -> Result:
    return unjudged(case, backend, "skipped", OWN_FAULT + describe(error), traceback.format_exc()[-4000:])

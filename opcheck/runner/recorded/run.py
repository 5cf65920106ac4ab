"""Has recorded calls judged in workers, and writes their report."""

from __future__ import annotations

import contextlib
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial
from typing import Protocol, TypeVar

import msgspec

from opcheck.errors import CannotJudge, OpcheckError, describe
from opcheck.judge.results import not_compared
from opcheck.report.io import check_writable, write_report
from opcheck.report.model import Environment, Result, Status
from opcheck.report.summary import Summary
from opcheck.runner.execute import Ending, Request, new_report, stopping_on_signals
from opcheck.runner.progress import Progress
from opcheck.runner.recorded.workers import Workers
from opcheck.runner.workers import machine
from opcheck.runner.workers.process import Died
from opcheck.runner.workers.protocol import OWN_FAULT
from opcheck.spec.parse import short_name

DEFAULT_TIMEOUT = 300.0
#: A model's tensors are larger than the catalog's, and the judge holds several float64 copies of them.
_BYTES_PER_JOB = 4 << 30


@dataclass(frozen=True)
class CallSite:
    """What a result says of a call, whether or not it could be judged."""

    id: str
    op: str
    backend: str
    dtype: str
    module: str | None = None
    step: int | None = None

    def unjudged(self, reason: str, status: Status = "skipped", log: str | None = None) -> Result:
        checks = [not_compared("output", status, reason)]
        return self.stamped(Result("", "", self.backend, self.dtype, status, checks, reason=reason, log=log))

    def stamped(self, result: Result) -> Result:
        """The id says where the call is and not what it was given, so that `diff` pairs two runs."""
        named = {"case": self.id, "op": self.op, "module": self.module, "step": self.step}
        return msgspec.structs.replace(result, **named, spec=short_name(self.op), sketch=None)


class Placed(Protocol):
    @property
    def place(self) -> CallSite: ...


P = TypeVar("P", bound=Placed)


class RecordedRun:
    def __init__(self, request: Request, workers: Workers, progress: Progress) -> None:
        self.workers, self.progress, self._request = workers, progress, request
        self.report = request.report or new_report(request.run)
        check_writable(self.report)
        self._began, self._started = time.monotonic(), datetime.now(timezone.utc)
        self._planned = 0

    def judge(self, opener: Callable[[], Callable[[P], Result]], calls: Sequence[P]) -> list[Result]:
        """`opener` is called once in each worker, and gives the function that judges a call there."""

        def seen(value: Result | Died) -> None:
            self.progress.count(["skipped" if isinstance(value, Died) else value.status])

        self._planned += len(calls)
        self.progress.start(len(calls), 0)
        try:
            judged = self.workers.spread(partial(_judged, opener), calls, seen)
        finally:
            self.progress.stop()
        return [
            call.place.unjudged(f"while computing the reference on the CPU, {value.reason}", log=value.log)
            if isinstance(value, Died)
            else call.place.stamped(value)
            for call, value in judged
        ]

    def write(self, environment: Environment, results: list[Result]) -> Ending:
        """Findings that are known are marked so in `results`."""
        run = msgspec.structs.replace(
            self._request.run,
            started=self._started.isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self._began, 2),
            finished=not self.workers.cancel.is_set(),
            planned=self._planned,
        )
        ending = Ending(Summary(run, environment), self.report)
        if self._request.known is not None:
            results[:] = [self._request.known.mark(result, environment) for result in results]
        for result in results:
            ending.summary.add(result)
            ending.own_faults += (result.reason or "").startswith(OWN_FAULT)
        write_report(self.report, run, environment, results)
        return ending


@contextlib.contextmanager
def recorded_run(request: Request, progress: Progress) -> Iterator[RecordedRun]:
    jobs = request.jobs or max(min(machine.cores(), machine.free_memory() // _BYTES_PER_JOB), 1)
    workers = Workers(jobs, request.timeout or DEFAULT_TIMEOUT)
    with contextlib.closing(workers), stopping_on_signals() as workers.cancel:
        yield RecordedRun(request, workers, progress)


def _judged(opener: Callable[[], Callable[[P], Result]], calls: Sequence[P]) -> Iterator[Result]:
    judge = opener()
    for call in calls:
        try:
            yield judge(call)
        except (CannotJudge, OpcheckError) as reason:
            yield call.place.unjudged(str(reason))
        except MemoryError:
            yield call.place.unjudged("the reference ran out of memory")
        except Exception as error:
            yield call.place.unjudged(OWN_FAULT + describe(error), log=traceback.format_exc()[-4000:])

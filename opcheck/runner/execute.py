"""A whole run: plan it, work through it, and write its report."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from opcheck.cases.expand.specs import expand
from opcheck.core.settings import PROBES, Settings
from opcheck.errors import ExitCode, OpcheckError
from opcheck.report import text
from opcheck.report.io import check_writable, write_report
from opcheck.report.model import FINDINGS, Result, Run
from opcheck.report.summary import Summary
from opcheck.runner.plan.batches import Plan
from opcheck.runner.plan.selection import Selection
from opcheck.runner.plan.targets import Backends, check_options, find_backends
from opcheck.runner.pool import Pool
from opcheck.runner.progress import Progress
from opcheck.runner.raising import Raising, find_raising, raised_in, try_in_worker
from opcheck.runner.sites.local import Site
from opcheck.runner.workers.imports import changed_files
from opcheck.runner.workers.journal import Journal, journal_of, unfinished_report
from opcheck.runner.workers.protocol import OWN_FAULT, Setup

if TYPE_CHECKING:
    from opcheck.report.known import KnownIssues

REPORTS = Path("reports")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Request:
    #: What to check. The fields that say how the run went are filled in later.
    run: Run
    backends: Sequence[str] = ()
    #: None for a new file in `REPORTS`.
    report: Path | None = None
    known: KnownIssues | None = None
    jobs: int | None = None
    timeout: float | None = None
    resume: bool = False


@dataclass
class Ending:
    summary: Summary
    report: Path
    #: Why, for each backend that was given up.
    abandoned: dict[str, str] = field(default_factory=dict)
    own_faults: int = 0
    #: Crashes that neither their case nor the calls before it bring back, and that so are no case's verdict.
    stray_crashes: int = 0
    #: The user's specs in which the reference raised.
    raising: list[Raising] = field(default_factory=list)

    def exit_code(self, exit_zero: bool) -> ExitCode:
        """`--exit-zero` forgives findings, and never a run that did not do its job."""
        summary = self.summary
        if not summary.run.finished:
            return ExitCode.INTERRUPTED
        if self.own_faults:
            return ExitCode.INTERNAL
        if any(found.is_most for found in self.raising):
            return ExitCode.USAGE
        failed = summary.failed or (summary.run.strict and (self.stray_crashes or self.raising))
        if summary.compared and failed and not exit_zero:
            return ExitCode.FINDINGS
        # More shards than cases leave one empty, which is no fault of that shard's.
        if self.abandoned or (
            not summary.compared and (summary.total or summary.run.search or summary.run.watch)
        ):
            return ExitCode.NOTHING_CHECKED
        if summary.untried() and not summary.run.shard:
            return ExitCode.NOTHING_CHECKED
        return ExitCode.CLEAN


def execute(request: Request, site: Site, progress: Progress) -> Ending:
    began, run = time.monotonic(), request.run
    check_writable(request.report or REPORTS / "report.json")
    selection = Selection(run, site.ask, request.backends)
    selection.expand_while(site.is_starting)
    backends = find_backends(site.ask, request.backends, run.backend_options, run.modules)
    check_options(site.ask, request.backends, run.backend_options)
    plan = selection.plan(backends.infos)
    started = datetime.now(timezone.utc).isoformat(timespec="seconds")
    run = msgspec.structs.replace(run, started=started, planned=plan.size, plan_digest=plan.digest)
    report = request.report or (request.resume and unfinished_report(REPORTS, run)) or new_report(run)
    changed = partial(site.ask, changed_files)
    journal = Journal(_journal_path(report), run, backends.environment, request.resume, changed)
    with contextlib.closing(journal), stopping_on_signals() as cancel:
        abandoned = _work(request, plan, backends, site, journal, progress, cancel)
        finished, seconds = journal.count == plan.size, round(time.monotonic() - began, 2)
        run = msgspec.structs.replace(run, started=journal.started, finished=finished, seconds=seconds)
        ending = Ending(Summary(run, backends.environment), report, abandoned)
        try:
            write_report(
                report, run, backends.environment, _summed(journal, selection, request.known, ending)
            )
        except OpcheckError as error:
            raise OpcheckError(f"{error}. The results are kept; mend that, then add --resume") from None
        if finished:
            ending.raising = _raising(run, selection, journal, site)
        if finished or _is_stream(report):
            journal.path.unlink(missing_ok=True)
    return ending


def _work(
    request: Request,
    plan: Plan,
    backends: Backends,
    site: Site,
    journal: Journal,
    progress: Progress,
    cancel: threading.Event,
) -> dict[str, str]:
    run = request.run
    setup = Setup(backends.targets, run.backend_options, _settings(run), tuple(run.modules), request.timeout)
    lanes = min(request.jobs or site.default_lanes(setup), len(plan.batches))
    names = ", ".join(target.name for target in setup.targets)
    absent = (
        f" (not available: {', '.join(info.name for info in backends.absent)})" if backends.absent else ""
    )
    progress.say(f"Running {text.counted(plan.size, 'case')} on {names}{absent}, {lanes} at a time")
    if journal.count:
        progress.say(f"Resuming: {journal.count:,} of them are done")
    elif request.resume:
        progress.say("Found nothing to resume, so starting from the beginning")
    pool = Pool(plan, setup.targets, journal, cancel)
    progress.start(plan.size, journal.count)
    try:
        with contextlib.closing(pool.verdicts(lambda n: site.lane(setup, n, cancel), lanes)) as stream:
            for verdicts in stream:
                journal.add(verdicts)
                progress.add(verdicts)
    finally:
        progress.stop()
    return {setup.targets[target].name: reason for target, reason in pool.health.abandoned.items()}


def _summed(
    journal: Journal, selection: Selection, known: KnownIssues | None, ending: Ending
) -> Iterator[Result]:
    sources = selection.sources()
    for result in journal.results():
        if result.status in FINDINGS:
            result.source = sources.get((result.spec or result.op, result.op))
        if known is not None:
            result = known.mark(result, ending.summary.environment)
        ending.summary.add(result)
        ending.own_faults += result.reason is not None and result.reason.startswith(OWN_FAULT)
        ending.stray_crashes += result.history is not None and result.history.crash is not None
        yield result


def _raising(run: Run, selection: Selection, journal: Journal, site: Site) -> list[Raising]:
    specs = selection.own_specs()
    ops = {result.op for result in journal.results() if raised_in(result)} if specs else set()
    seen: dict[str, str | None] = {}
    for result in journal.results() if ops else ():
        if result.op in ops:
            seen[result.case] = seen.get(result.case) or raised_in(result)
    try_others = partial(try_in_worker, site.ask, run.modules, _settings(run))
    found = (
        find_raising(spec, expand(spec, run.level), seen, try_others) for spec in specs if spec.op in ops
    )
    return list(filter(None, found))


def _settings(run: Run) -> Settings:
    return Settings(
        run.seed,
        run.tolerance,
        run.rtol,
        run.atol,
        probes=PROBES[run.level],
        deterministic=run.deterministic,
        batch_invariant=run.batch_invariant,
    )


def new_report(run: Run) -> Path:
    stem = time.strftime("run-%Y%m%d-%H%M%S") + ("-shard-{}-of-{}".format(*run.shard) if run.shard else "")
    paths = (REPORTS / f"{stem}{f'-{n}' if n > 1 else ''}.json" for n in count(1))
    return next(path for path in paths if not path.exists() and not journal_of(path).exists())


def _is_stream(report: Path) -> bool:
    return report.exists() and not report.is_file()


def _journal_path(report: Path) -> Path:
    """Nothing can be put beside /dev/null or a pipe."""
    if not _is_stream(report):
        return journal_of(report)
    descriptor, name = tempfile.mkstemp(prefix="opcheck-")
    os.close(descriptor)
    return Path(name)


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[threading.Event]:
    """The first signal stops the work and lets the report be written. A second Ctrl-C stops that too."""
    cancel, received = threading.Event(), []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            cancel.set()
        elif received.count(signal.SIGINT) > 1:
            raise KeyboardInterrupt

    # `nohup` sets SIGHUP to be ignored, and means it.
    heeded = [n for n in STOP_SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield cancel
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

"""A whole search: choose the operators, spend the budget, and write the report."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import msgspec
from rich.console import Console

from opcheck.backends.onnx.levels import LEVELS, OPTION, has_levels
from opcheck.core.settings import Settings
from opcheck.errors import UsageError
from opcheck.fuzz.draw.stream import Stream
from opcheck.fuzz.ledger import Defect, Ledger
from opcheck.fuzz.programs.search import ProgramSearcher
from opcheck.fuzz.programs.stream import ProgramStream
from opcheck.fuzz.progress import SearchProgress
from opcheck.fuzz.schedule import Source
from opcheck.fuzz.search import Searcher, Terms
from opcheck.report import text
from opcheck.report.io import check_writable, findings_folder, write_report
from opcheck.report.model import Run, Search
from opcheck.report.summary import Summary
from opcheck.runner.execute import REPORTS, Ending, Request, stopping_on_signals
from opcheck.runner.plan.selection import NothingToRun, Selection
from opcheck.runner.plan.targets import check_options, find_backends
from opcheck.runner.progress import Progress
from opcheck.runner.sites.local import LocalSite
from opcheck.runner.workers.lane import DEFAULT_TIMEOUT
from opcheck.runner.workers.protocol import Setup
from opcheck.spec.model import Spec

#: A hang costs up to three time limits before it is saved, so a short search gets a short limit.
_LEAST_TIMEOUT, _TIMEOUTS_IN_A_BUDGET = 5.0, 10


@dataclass(frozen=True)
class SearchEnding:
    ending: Ending
    defects: Sequence[Defect]


def execute(
    request: Request,
    budget: float,
    folder: Path | None,
    site: LocalSite,
    console: Console,
    programs: bool = False,
) -> SearchEnding:
    """`folder` is where findings are saved; by default beside the report."""
    began, run = time.monotonic(), request.run
    report = request.report or REPORTS / time.strftime(f"fuzz-%Y%m%d-%H%M%S-seed-{run.seed}.json")
    check_writable(report)
    folder = folder or findings_folder(report) or REPORTS / time.strftime("fuzz-%Y%m%d-%H%M%S-findings")
    folder = _writable(folder)
    selection = None if programs else Selection(run, site.ask)
    streams = _program_streams(request, site, console) if programs else []
    backends = find_backends(site.ask, request.backends, run.backend_options, run.modules)
    check_options(site.ask, request.backends, run.backend_options)
    if selection:
        streams = _streams(selection.checked_specs(backends.infos), run)
    elif files := [info.name for info in backends.infos if info.operators is not None]:
        raise UsageError(
            f"--programs needs a backend that runs any operator, and {files[0]} has only its own"
        )
    timeout = request.timeout or min(max(budget / _TIMEOUTS_IN_A_BUDGET, _LEAST_TIMEOUT), DEFAULT_TIMEOUT)
    setup = Setup(backends.targets, run.backend_options, Settings(run.seed), tuple(run.modules), timeout)
    started = datetime.now(timezone.utc).isoformat(timespec="seconds")
    run = msgspec.structs.replace(
        run, command="fuzz", started=started, search=Search(budget, timeout, programs=programs)
    )
    terms = Terms(run, backends, setup, request.jobs or site.default_lanes(setup), budget, folder)
    ledger = Ledger(request.known, backends.environment)
    with stopping_on_signals() as interrupted:
        with contextlib.closing(SearchProgress(console, budget, ledger)) as progress:
            operators = (
                "programs" if programs else text.counted(len({stream.op for stream in streams}), "operator")
            )
            names = ", ".join(target.name for target in setup.targets)
            progress.say(
                f"Searching {operators} on {names} for {budget:g} s with seed {run.seed}, "
                f"{terms.lanes} at a time"
            )
            searcher = (ProgramSearcher if programs else Searcher)(
                terms, streams, site, ledger, interrupted, progress.say
            )
            searcher.run(progress.tick)
        results = ledger.results()
        run.search = Search(budget, timeout, ledger.judged, ledger.refused, ledger.left_out(), programs)
        run.finished, run.seconds = not interrupted.is_set(), round(time.monotonic() - began, 2)
        run.planned = len(results) if run.finished else 0
        write_report(report, run, backends.environment, results)
    summary = Summary(run, backends.environment)
    for result in results:
        summary.add(result)
    abandoned = {setup.targets[target].name: reason for target, reason in searcher.abandoned.items()}
    ending = Ending(summary, report, abandoned, ledger.own_faults, ledger.stray_crashes)
    return SearchEnding(ending, list(ledger.defects.values()))


def _program_streams(request: Request, site: LocalSite, console: Console) -> Sequence[Source]:
    run, exporting = request.run, list(map(has_levels, request.backends))
    if any(exporting):
        # What goes wrong between operators is mostly the optimiser's doing.
        run.backend_options = {OPTION: LEVELS[-1], **run.backend_options}
    return [ProgramStream(run, bool(exporting) and all(exporting), site.ask, Progress(console).say)]


def _streams(specs: Sequence[Spec], run: Run) -> list[Stream]:
    streams = [Stream(spec, run.seed, run.dtypes) for spec in specs]
    if usable := [stream for stream in streams if not stream.is_empty]:
        return usable
    if any(not Stream(spec, run.seed).is_empty for spec in specs):
        raise UsageError(f"--dtype {', '.join(run.dtypes)} matches none of the selected specs")
    raise NothingToRun("nothing to search: the selected specs have no valid call that a backend takes")


def _writable(folder: Path) -> Path:
    """Refuses it now, and not at the first finding. Without one, no folder is left behind."""
    is_new = not folder.exists()
    check_writable(folder / "finding.yaml")
    if is_new:
        folder.rmdir()
    return folder

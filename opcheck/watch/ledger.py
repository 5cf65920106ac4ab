"""Joins the news of all judges as one report. Its size does not grow with the number of steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from opcheck.errors import FileError
from opcheck.report.findings import time_of
from opcheck.report.model import (
    FINDINGS,
    SCHEMA_VERSION,
    Cell,
    Environment,
    LeftOut,
    ModuleErrors,
    Origin,
    Report,
    Result,
    Run,
    Status,
    Unjudged,
    Watch,
)
from opcheck.watch.news import News

if TYPE_CHECKING:
    from opcheck.report.known import KnownIssues

#: Past so many cells for a module, each covers twice as many steps.
MOST_CELLS = 128
_MOST_REASONS = 1000


class Ledger:
    def __init__(self, run: Run, known: KnownIssues | None = None) -> None:
        assert run.watch is not None
        self._run, self._known, self.watch = run, known, structs.replace(run.watch, troubles=[])
        self._environment, self._results = Environment(), dict[tuple[object, ...], Result]()
        self._left_out = Counter[tuple[str, str, str, Status]]()
        self._unjudged = Counter[tuple[str, str, Status, str]]()
        self._excused, self._origins = Counter[str](), dict[str, Origin]()
        self._cells: dict[tuple[str | None, str | None], dict[int, Cell]] = {}
        self._columns: set[int] = set()

    def add(self, news: News) -> list[Result]:
        """Gives the new findings in it."""
        watch = self.watch
        if news.environment is not None:
            infos = {info.name: info for info in (*news.environment.backends, *self._environment.backends)}
            self._environment = structs.replace(news.environment, backends=list(infos.values()))
        watch.ranks = sorted({*watch.ranks, *news.ranks})
        watch.elements, watch.open = watch.elements + news.elements, watch.open + news.open
        self._excused.update(news.excused)
        for each in news.left_out:
            self._left_out[each.op, each.backend, each.dtype, each.status] += each.count
        for gap in news.unjudged:
            key = gap.op, gap.backend, gap.status, gap.reason
            is_room = key in self._unjudged or len(self._unjudged) < _MOST_REASONS
            self._unjudged[key if is_room else (*key[:3], "other reasons")] += gap.count
        for origin in news.origins:
            self._origins[origin.value] = min(self._origins.get(origin.value, origin), origin, key=time_of)
        for module in news.modules:
            self._add_cells((module.model, module.module), module.cells)
        while len(self._columns) > MOST_CELLS:
            watch.steps_per_cell *= 2
            cells, self._cells, self._columns = self._cells, {}, set()
            for owner, own in cells.items():
                self._add_cells(owner, list(own.values()))
        added = [self._add_result(result) for result in news.results]
        return [result for result in added if result.status in FINDINGS and result.known is None]

    def report(self, seconds: float, finished: bool) -> Report:
        watch = structs.replace(
            self.watch,
            left_out=[LeftOut(*key, count) for key, count in sorted(self._left_out.items())],
            unjudged=[Unjudged(*key, count) for key, count in self._unjudged.most_common()],
            excused=dict(self._excused),
            origins=sorted(self._origins.values(), key=time_of),
            modules=[
                ModuleErrors(*owner, [cells[step] for step in sorted(cells)])
                for owner, cells in self._cells.items()
            ],
        )
        results = sorted(
            self._results.values(), key=lambda result: (result.status not in FINDINGS, time_of(result))
        )
        planned = len(results) if finished else 0
        run = structs.replace(
            self._run, seconds=round(seconds, 2), finished=finished, planned=planned, watch=watch
        )
        return Report(SCHEMA_VERSION, run, self._environment, results)

    def _add_result(self, result: Result) -> Result:
        """Processes that have no rank make calls that cannot be told apart."""
        if self._known is not None:
            result = self._known.mark(result, self._environment)
        earlier = self._results.setdefault((result.case, result.backend), result)
        if earlier is not result:
            self._left_out[result.op, result.backend, result.dtype, result.status] += 1
        return result

    def _add_cells(self, owner: tuple[str | None, str | None], cells: list[Cell]) -> None:
        own = self._cells.setdefault(owner, {})
        for cell in cells:
            step = cell.step - cell.step % self.watch.steps_per_cell
            self._columns.add(step)
            earlier = own.get(step, Cell(step, 0, 0, 0.0, cell.op))
            worse = max(earlier, cell, key=lambda each: (each.error is None, each.error))
            own[step] = Cell(
                step, earlier.calls + cell.calls, earlier.wrong + cell.wrong, worse.error, worse.op
            )


def joined(parts: Sequence[tuple[str, Report]]) -> Report:
    """One report of those that watched different ranks of one program. Each comes with its file's name."""
    owners: dict[int, str] = {}
    for path, report in parts:
        if report.run.watch is None or not report.run.watch.ranks:
            raise FileError(path, None, "is not a watch of ranks, so it cannot be joined with one")
        for rank in report.run.watch.ranks:
            if rank in owners:
                raise FileError(path, None, f"rank {rank} is also in {owners[rank]}")
            owners[rank] = path
    runs = [report.run for _, report in parts]
    watches = [run.watch for run in runs if run.watch]
    ledger = Ledger(structs.replace(runs[0], watch=Watch(watches[0].program, choice=watches[0].choice)))
    ledger.watch.replayed = watches[0].replayed
    ledger.watch.steps_per_cell = max(watch.steps_per_cell for watch in watches)
    ledger.watch.exit_status = next(
        (watch.exit_status for watch in watches if watch.exit_status), watches[0].exit_status
    )
    for (_, report), watch in zip(parts, watches, strict=True):
        shared = {name: getattr(watch, name) for name in News.__struct_fields__ if hasattr(watch, name)}
        ledger.add(News(report.results, environment=report.environment, **shared))
        ledger.watch.troubles += watch.troubles
    return ledger.report(max(run.seconds for run in runs), all(run.finished for run in runs))

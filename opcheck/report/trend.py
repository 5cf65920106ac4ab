"""How findings and accuracy moved over several reports."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

from opcheck.report import text
from opcheck.report.diff.settings import flattened
from opcheck.report.findings import fault_of, problems
from opcheck.report.model import FINDINGS, RAN, Region, Report, Result
from opcheck.report.summary import has_gap

#: What can become of a case from one report to the next. The first two are gains.
MOVES = ("fixed", "newly run", "newly failing", "no longer run")


class ResultKind(NamedTuple):
    """All that a trend tells apart about a result."""

    op: str
    backend: str
    dtype: str
    state: str
    region: Region | None
    fault: str | None
    checks_run: int

    @property
    def fails(self) -> bool:
        """A known issue does: accepting a bug is not a fix."""
        return self.state == "known" or self.state in FINDINGS


class Move(NamedTuple):
    name: str
    before: ResultKind | None
    after: ResultKind | None


@dataclass
class Point:
    """The little that a trend needs of one report: a pointer for each result, and sums."""

    name: str
    started: str
    finished: bool
    environment: dict[str, str]
    #: The keys of `environment` that are versions of backends.
    backend_versions: list[str]
    counts: Counter[ResultKind] = field(default_factory=Counter)
    #: The largest error among the results that pass.
    passing_ulp: dict[ResultKind, float] = field(default_factory=dict)
    #: By the number that `PointMaker` gave each case. None where this report lacks it.
    cases: list[ResultKind | None] = field(default_factory=list)


class PointMaker:
    """Makes points that share their names, and number their cases alike."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str, str], int] = {}
        self._kinds: dict[ResultKind, ResultKind] = {}

    def point(self, path: str, report: Report) -> Point:
        run, flat = report.run, flattened(report.environment)
        versions = [
            key
            for info in report.environment.backends
            for name in info.versions
            for key in (name, f"{info.name} {name}")
            if key in flat
        ]
        point = Point(Path(path).name, run.started, run.finished, flat, versions)
        point.cases = [None] * len(self._numbers)
        for result in report.results:
            kind = _kind_of(result)
            kind = self._kinds.setdefault(kind, kind)
            point.counts[kind] += 1
            number = self._numbers.setdefault((kind.op, kind.backend, result.case), len(self._numbers))
            point.cases[number : number + 1] = [kind]
            for check in result.checks if result.status == "pass" else ():
                if check.max_ulp is not None:
                    point.passing_ulp[kind] = max(check.max_ulp, point.passing_ulp.get(kind, 0.0))
        for each in run.left_out():
            if each.status not in FINDINGS:
                point.counts[ResultKind(each.op, each.backend, each.dtype, each.status, None, None, 0)] += (
                    each.count
                )
        return point


def state_of(result: Result) -> str:
    """Its status, or "known", or "partial" for a pass with a check that did not run."""
    if result.known is not None and result.status in FINDINGS:
        return "known"
    return "partial" if has_gap(result) else result.status


def _kind_of(result: Result) -> ResultKind:
    check = problems(result)[0] if result.status in FINDINGS else None
    region, fault = (check.region, fault_of(check)) if check else (None, None)
    ran = max(sum(each.status in RAN for each in result.checks), 1) if result.status in RAN else 0
    return ResultKind(result.op, result.backend, result.dtype, state_of(result), region, fault, ran)


def moves(history: Sequence[Point]) -> list[Counter[Move]]:
    """For each report, what became of its cases since their backend last ran.

    A case that is missing has not moved if the run is unfinished, or left out its whole backend.
    """
    last: list[ResultKind | None] = []
    seen: set[str] = set()
    found = []
    for point in history:
        present = {kind.backend for kind in point.counts}
        moved: Counter[Move] = Counter()
        pairs, last = zip_longest(last, point.cases), []
        for before, after in pairs:
            if before and not after and not (point.finished and before.backend in present):
                after = before
            last.append(after)
            is_comparable = before or (after and after.backend in seen)
            if before is not after and is_comparable and (name := _move(before, after)):
                moved[Move(name, before, after)] += 1
        seen |= present
        found.append(moved)
    return found


def _move(before: ResultKind | None, after: ResultKind | None) -> str | None:
    failed = before is not None and before.fails
    if after and after.fails:
        return None if failed else "newly failing"
    ran, runs = (kind.checks_run if kind else 0 for kind in (before, after))
    if runs < ran:
        return "no longer run"
    return "fixed" if failed else "newly run" if runs > ran else None


def backends(history: Sequence[Point]) -> list[str]:
    return sorted({kind.backend for point in history for kind in point.counts})


def what_changed(history: Sequence[Point]) -> list[str]:
    """For each report, what is new in its environment."""
    notes = [""]
    for before, after in pairwise(history):
        fresh = [f"{k} {v}" for k, v in after.environment.items() if before.environment.get(k) != v]
        notes.append(text.listed(fresh, 3))
    return [
        note if p.finished else f"unfinished; {note}".rstrip("; ")
        for p, note in zip(history, notes, strict=True)
    ]


def table(history: Sequence[Point]) -> list[list[str]]:
    """A head and a row for each report. Not yet safe to print."""
    names = backends(history)
    rows = [["report", *(f"{name} findings" for name in names), "what changed"]]
    for point, moved, note in zip(history, moves(history), what_changed(history), strict=True):
        rows.append([point.name, *(_cell(name, point, moved) for name in names), note])
    return rows


def _cell(backend: str, point: Point, moved: Counter[Move]) -> str:
    """As "3 of 100 [2 mismatch, 1 error; 4 known; 5 fixed]". Known issues stand apart, as in the report."""
    counts: Counter[str] = Counter()
    for kind, count in point.counts.items():
        counts[kind.state] += count * (kind.backend == backend)
    total = counts.total()
    for move, count in moved.items():
        counts[move.name] += count * any(kind and kind.backend == backend for kind in move[1:])
    lists = [
        ", ".join(f"{counts[n]:,} {n}" for n in names if counts[n]) for names in (FINDINGS, ["known"], MOVES)
    ]
    more = f" [{'; '.join(filter(None, lists))}]" if any(lists) else ""
    return f"{sum(counts[status] for status in FINDINGS):,} of {total:,}{more}" if total else "-"

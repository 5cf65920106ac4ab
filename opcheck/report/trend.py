"""How findings and accuracy moved over several reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from opcheck.report import text
from opcheck.report.diff.compare import DRIFT_FACTOR
from opcheck.report.diff.settings import flattened
from opcheck.report.model import FINDINGS, Report
from opcheck.report.summary import Tally, has_gap


@dataclass(frozen=True)
class Point:
    """The little that a trend needs of one report, so that a year of them fits in memory."""

    name: str
    started: str
    finished: bool
    environment: dict[str, str]
    by_backend: dict[str, Tally]
    #: By (operator, backend): the results, and the largest error among the checks that pass.
    by_operator: dict[tuple[str, str], Tally]
    passing_ulp: dict[tuple[str, str], float]

    @classmethod
    def of(cls, path: str, report: Report) -> Point:
        run = report.run
        point = cls(Path(path).name, run.started, run.finished, flattened(report.environment), {}, {}, {})
        for result in report.results:
            key, partial = (result.op, result.backend), has_gap(result)
            if key not in point.by_operator:
                point.by_operator[key] = Tally()
                point.by_backend.setdefault(result.backend, Tally())
            point.by_operator[key].add(result, partial)
            point.by_backend[result.backend].add(result, partial)
            for check in result.checks:
                if check.status == "pass" and check.max_ulp is not None:
                    point.passing_ulp[key] = max(check.max_ulp, point.passing_ulp.get(key, 0.0))
        return point


def findings(tally: Tally) -> int:
    """Known issues count: accepting a bug is not a fix."""
    return tally.known + sum(tally.counts[status] for status in FINDINGS)


def backends(history: Sequence[Point]) -> list[str]:
    return sorted({backend for point in history for backend in point.by_backend})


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
    for point, note in zip(history, what_changed(history), strict=True):
        tallies = [point.by_backend.get(name) for name in names]
        rows.append([point.name, *(f"{findings(t):,} of {t.total:,}" if t else "-" for t in tallies), note])
    return rows


def movers(history: Sequence[Point]) -> list[tuple[str, str]]:
    """Each (operator, backend) whose verdicts or accuracy moved, the largest swing in findings first."""
    moved = []
    for key in {key for point in history for key in point.by_operator}:
        tallies = [point.by_operator.get(key) for point in history]
        states = {(tally.state, findings(tally)) if tally else None for tally in tallies}
        errors = [point.passing_ulp[key] for point in history if key in point.passing_ulp] or [0.0]
        if len(states) > 1 or max(errors) >= max(DRIFT_FACTOR * min(errors), min(errors) + 1):
            counts = [findings(tally) if tally else 0 for tally in tallies]
            moved.append((min(counts) - max(counts), -counts[-1], key))
    return [key for *_, key in sorted(moved)]

"""A report as CSV, one row a result, findings first."""

from __future__ import annotations

import csv
import io

from opcheck.report import text
from opcheck.report.elements import Elements
from opcheck.report.findings import checks_of, error_of, problems, scale_line, share_of, side_of, worst_of
from opcheck.report.model import FINDINGS, Report, Result
from opcheck.report.summary import in_order

COLUMNS = (
    *("op", "backend", "dtype", "case", "status", "known", "ticket"),
    *(f"{side}_{column}" for side in ("output", "grad") for column in ("status", "max_abs", "max_ulp")),
    *("check", "cause", "failed", "total", "expected", "got", "bound", "reason"),
    *("elements", "open", "excused", "rules"),
    *("region", "relative_error", "failing_share", "data", "outgrew"),
    *("module", "step", "phase", "rank", "source"),
)


def to_csv(report: Report) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(COLUMNS)
    writer.writerows(
        map(_cell, [*_row(result), *_elements(result), *_size(result), *_place(result)])
        for result in in_order(report.results)
    )
    return out.getvalue()


def _row(result: Result) -> list[object]:
    cells: list[object] = [result.op, result.backend, result.dtype, result.case, result.status]
    cells += [result.known, result.ticket, *side_of(result, "output"), *side_of(result, "grad")]
    found = problems(result) or [check for check in checks_of(result) if check.status != "pass"]
    if not found:
        return [*cells, *[None] * 7, result.reason]
    check, worst = found[0], worst_of(found[0])
    cells += [check.name, check.cause, check.failed, check.total if check.failed else None]
    cells += [worst.expected, worst.got, worst.bound] if worst else [None] * 3
    return [*cells, check.reason or result.reason]


def _elements(result: Result) -> list[object]:
    counted = Elements.of(result.checks)
    rules = " ".join(f"{name}={count}" for name, count in counted.rules())
    return [counted.total or None, counted.open or None, counted.excused or None, rules]


def _size(result: Result) -> list[object]:
    if result.status not in FINDINGS:
        return [None] * 5
    check = problems(result)[0]
    figures = [float(f"{size(check):.4g}") if check.failed else None for size in (error_of, share_of)]
    return [check.region, *figures, scale_line(result), result.outgrew]


def _place(result: Result) -> list[object]:
    place = result.place
    return [result.module, result.step, *([place.phase, place.rank, place.source] if place else [None] * 3)]


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless a quote comes first."""
    if not isinstance(value, str):
        return value
    value = text.plain(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value

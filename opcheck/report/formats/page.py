"""Reports and diffs as one self-contained HTML file each.

A report's page carries its results as JSON and draws only what is in view, so it stays quick.
Its script writes text with `textContent` alone, and the page's policy lets no other script run.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

import jinja2
import msgspec
from markupsafe import Markup

from opcheck.report import elements, findings, text, trend
from opcheck.report.diff import outline
from opcheck.report.diff.model import Diff
from opcheck.report.diff.settings import flattened
from opcheck.report.diff.standard import Grading
from opcheck.report.formats import standard
from opcheck.report.formats.diff import tolerance_title
from opcheck.report.model import FINDINGS, Report, Result
from opcheck.report.summary import Summary, has_gap

if TYPE_CHECKING:
    from opcheck.report.known import Leftover


class _Strings(dict[str, int]):
    """Gives each distinct string a number, so that the page holds it once."""

    def __missing__(self, key: str) -> int:
        self[key] = len(self)
        return self[key]


def report_page(
    report: Report, summary: Summary, history: Sequence[trend.Point] = (), leftovers: Sequence[Leftover] = ()
) -> str:
    groups = summary.groups.worst_first()
    group_numbers = {id(group): number for number, group in enumerate(groups)}
    names, phrases = _Strings(), _Strings()
    rows, details = [], []
    for result in report.results:
        group = summary.groups.of(result)
        sides = [findings.side_of(result, side) for side in ("output", "grad")]
        counted = elements.Elements.of(result.checks)
        rows.append(
            [
                *(names[name] for name in (result.op, result.backend, result.dtype, _state(result))),
                text.plain(result.case),
                *(None if error is None else float(f"{error:.3g}") for _, _, error in sides),
                sum((status in FINDINGS) << bit for bit, (status, _, _) in enumerate(sides)),
                group_numbers[id(group)] if group else -1,
                names[" ".join(filter(None, (result.spec, result.known, result.ticket, _reason(result))))],
                counted.total,
                counted.open,
                [[names[rule], count] for rule, count in counted.rules()],
            ]
        )
        details.append([phrases[words] for fact in _facts(result, report) for words in fact])
    data = {
        "names": list(map(text.plain, names)),
        "backends": list(map(text.plain, summary.backends)),
        "dtypes": [
            [text.plain(name), text.short_dtype(name)]
            for name in text.in_dtype_order(dtype for _, _, dtype in summary.cells)
        ],
        "rows": rows,
        "waivedMeaning": elements.MEANING,
        "groups": [_group(group, summary) for group in groups],
        "sweeps": _sweeps(report),
        "trend": _trend(history) if len(history) > 1 else None,
    }
    return _render(
        "report",
        ("dom.js", "charts.js", "elements.js", "report.js"),
        summary=summary,
        run=report.run,
        totals=[(text.plain(name), summary.by_backend[name]) for name in summary.backends],
        environment=flattened(report.environment),
        gaps=summary.gaps.most_common(),
        leftovers=leftovers,
        data=_script_json(data),
        details=_script_json({"phrases": list(phrases), "rows": details}),
    )


def _state(result: Result) -> str:
    if result.known is not None and result.status in FINDINGS:
        return "known"
    return "partial" if has_gap(result) else result.status


def _reason(result: Result) -> str:
    reason = result.reason or next((check.reason for check in result.checks if check.reason), "")
    return text.clipped(reason, 200)


def _facts(result: Result, report: Report) -> list[tuple[str, str]]:
    """The page shows the id and the errors from the row itself, so a plain pass needs nothing here."""
    if result.status in FINDINGS:
        return [
            *findings.facts(result)[1:],
            ("rerun", findings.rerun_command(result, report.run, report.environment)),
        ]
    rows = [
        (check.name, f"{check.status}: {check.reason or result.reason or ''}".rstrip(": "))
        for check in findings.checks_of(result)
        if check.status != "pass"
    ]
    rows += findings.waived_facts(result) + findings.history_facts(result)
    rows += [("note", note) for note in result.notes]
    return [(text.plain(label), text.plain(value)) for label, value in rows]


def _group(group: findings.Group, summary: Summary) -> dict[str, Any]:
    first = group.ranked[0]
    return {
        "op": text.plain(group.op),
        "backend": text.plain(group.backend),
        "kind": text.plain(group.kind),
        "state": group.status if group.known is None else "known",
        "symptom": text.plain(findings.symptom(first.check, first.example)),
        "facts": group.facts(summary.run, summary.environment),
    }


def _sweeps(report: Report) -> list[dict[str, Any]]:
    return [
        {
            "row": number,
            "check": text.plain(check.name),
            "state": check.status,
            "line": findings.sweep_line(check.sweep, result.dtype),
            "failingText": findings.failing_ranges(check.sweep, result.dtype),
            "failing": check.sweep.failing,
            "curve": check.sweep.curve,
        }
        for number, result in enumerate(report.results)
        for check in result.checks
        if check.sweep
    ]


def _trend(history: Sequence[trend.Point]) -> dict[str, Any]:
    def cell(point: trend.Point, key: tuple[str, str]) -> list[object] | None:
        tally = point.by_operator.get(key)
        return [tally.state, trend.findings(tally), point.passing_ulp.get(key)] if tally else None

    return {
        "reports": [[text.plain(point.name), text.plain(point.started)] for point in history],
        "table": [list(map(text.plain, row)) for row in trend.table(history)],
        "findings": {
            text.plain(name): [
                trend.findings(point.by_backend[name]) if name in point.by_backend else None
                for point in history
            ]
            for name in trend.backends(history)
        },
        "movers": [
            [*map(text.plain, key), [cell(point, key) for point in history]] for key in trend.movers(history)
        ],
    }


def diff_page(diff: Diff) -> str:
    return _render(
        "diff",
        ("search.js",),
        diff=diff,
        sides=[("old", outline.side_line(diff.old)), ("new", outline.side_line(diff.new))],
        verdict=outline.verdict(diff),
        sections=outline.sections(diff),
        settings=[
            (title, [outline.setting_row(setting) for setting in settings])
            for title, settings in (
                ("Environment", diff.environment),
                (tolerance_title(diff), diff.tolerances),
            )
            if settings
        ],
    )


def standard_page(grading: Grading) -> str:
    return _render(
        "standard",
        ("search.js",),
        headline=standard.headline(grading),
        legend=standard.legend(grading),
        sides=[("benchmark", outline.side_line(grading.benchmark)), ("new", outline.side_line(grading.new))],
        notes=grading.notes,
        head=standard.HEAD,
        rows=standard.rows(grading),
    )


def _script_json(data: object) -> Markup:
    """With no `<`, nothing in it can end its script element or open a comment."""
    return Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))


def _render(name: str, scripts: Sequence[str], **values: object) -> str:
    assets = resources.files("opcheck.report.formats") / "assets"

    def read(file: str) -> str:
        return (assets / file).read_text(encoding="utf-8")

    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(read), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"plain": text.plain, "number": "{:,}".format, "counted": text.counted}
    script = '"use strict";\n' + "".join(map(read, scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template(f"{name}.html").render(
        values, style=Markup(read("style.css")), script=Markup(script), script_digest=digest
    )

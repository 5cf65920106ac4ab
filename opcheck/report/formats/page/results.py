"""A report's results, findings and sweeps as the page's script reads them, in assets/report/data.js."""

from __future__ import annotations

from typing import Any

from opcheck.report import elements, findings, text, trend, watched
from opcheck.report.findings.size import worst_of
from opcheck.report.model import FINDINGS, REGIONS, Report, Result, Watch
from opcheck.report.summary import Summary


class Strings(dict[str, int]):
    """Gives each distinct string a number, so that the page holds it once."""

    def __missing__(self, key: str) -> int:
        self[key] = len(self)
        return self[key]


def results_data(report: Report, summary: Summary) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the first screen needs, and each result's labelled lines, which are parsed only when wanted."""
    groups = summary.groups.worst_first()
    numbers = {id(group): number for number, group in enumerate(groups)}
    found = sorted((r for r in report.results if r.status in FINDINGS), key=findings.example_order)
    places = {id(result): place for place, result in enumerate(found)}
    names, phrases = Strings(), Strings()
    rows, details = [], []
    for result in report.results:
        counted = elements.Elements.of(result.checks)
        row: list[object] = [
            names[n] for n in (result.op, result.backend, result.dtype, trend.state_of(result))
        ]
        row += [text.plain(result.case), _error(result, "output"), _error(result, "grad")]
        row += [counted.total, counted.open, [[names[rule], count] for rule, count in counted.rules()]]
        if group := summary.groups.of(result):
            row.append(_finding(result) | {"group": numbers[id(group)], "place": places[id(result)]})
        rows.append(row)
        details.append([phrases[words] for fact in _facts(result, report) for words in fact])
    data = {
        "names": list(map(text.plain, names)),
        "backends": list(map(text.plain, summary.backends)),
        "dtypes": [
            [text.plain(name), text.short_dtype(name)]
            for name in text.in_dtype_order(dtype for _, _, dtype in summary.cells)
        ],
        "regions": [[region, findings.REGION_MEANINGS[region]] for region in REGIONS],
        "rows": rows,
        "waivedMeaning": elements.MEANING,
        "groups": [_group(group, summary) for group in groups],
        "sweeps": _sweeps(report),
        "watch": report.run.watch and _watch(report.run.watch, summary),
    }
    return data, {"phrases": list(phrases), "rows": details}


def _error(result: Result, side: str) -> float | str | None:
    """The largest error in ULP of the outputs or the gradients, or the fault that has no such size."""
    status, _, ulp = findings.side_of(result, side)
    if ulp is not None:
        return float(f"{ulp:.3g}")
    if status not in FINDINGS:
        return None
    faults = (findings.fault_of(check) for check in result.checks if check.name.startswith(side))
    return text.plain(next(filter(None, faults), status))


def _finding(result: Result) -> dict[str, object]:
    check = findings.problems(result)[0]
    worst = worst_of(check)
    ulp = worst.ulp if worst else check.max_ulp
    return {
        "region": check.region,
        "symptom": text.plain(findings.symptom(check, result)),
        "brief": text.plain(
            findings.fault_of(check) or (f"{text.amount(ulp)} ULP" if ulp else "wrong values")
        ),
        "wrong": [side for side in ("output", "grad") if findings.side_of(result, side)[0] in FINDINGS],
    }


def _facts(result: Result, report: Report) -> list[tuple[str, str]]:
    """The page shows the id and the errors from the row itself, so a plain pass needs nothing here."""
    named = [("spec", text.plain(result.spec))] if result.spec else []
    if result.status in FINDINGS:
        rerun = findings.rerun_command(result, report.run, report.environment)
        return [*findings.facts(result), *named, ("rerun", rerun)]
    rows = findings.place_facts(result) + [
        (check.name, f"{check.status}: {check.reason or result.reason or ''}".rstrip(": "))
        for check in findings.checks_of(result)
        if check.status != "pass"
    ]
    rows += findings.waived_facts(result) + findings.history_facts(result)
    rows += [("note", note) for note in result.notes]
    return [(text.plain(label), text.plain(value)) for label, value in rows] + named


def _group(group: findings.Group, summary: Summary) -> dict[str, Any]:
    return {
        "op": text.plain(group.op),
        "title": group.title,
        "known": None if group.known is None else text.plain(group.known),
        "count": group.count,
        "facts": group.facts(summary.run, summary.environment),
    }


def _sweeps(report: Report) -> list[dict[str, Any]]:
    return [
        {
            "row": number,
            "check": text.plain(check.name),
            "state": check.status,
            "line": findings.sweep_line(check.sweep, result.dtype),
            "mostlyFails": 2 * (check.failed or 0) > check.sweep.inputs,
            "failing": [[text.element(end, result.dtype) for end in ends] for ends in check.sweep.failing],
            "points": sorted({*check.sweep.curve, *check.sweep.close_up}, key=lambda point: point[0]),
        }
        for number, result in enumerate(report.results)
        for check in result.checks
        if check.sweep
    ]


def _watch(watch: Watch, summary: Summary) -> dict[str, Any]:
    """As assets/views/modules.js reads it."""
    columns = {step: at for at, step in enumerate(sorted({c.step for m in watch.modules for c in m.cells}))}
    return {
        "defects": watched.defects(summary),
        "origins": watched.origins(watch),
        "meaning": watched.MEANING,
        "steps": [watched.steps_of(step, watch) for step in columns],
        "modules": [
            [
                text.plain(name),
                [[columns[c.step], c.calls, c.wrong, c.error, text.plain(c.op)] for c in module.cells],
            ]
            for module, name in zip(watch.modules, watched.names_of(watch), strict=True)
        ],
    }

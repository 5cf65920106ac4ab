"""Fills each page's template, and puts its style and scripts inside it."""

from __future__ import annotations

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from typing import TYPE_CHECKING

import jinja2
import msgspec
from markupsafe import Markup

from opcheck.core import dtypes
from opcheck.report import text, trend, watched
from opcheck.report.diff import outline
from opcheck.report.diff.model import Change, Diff
from opcheck.report.diff.settings import flattened
from opcheck.report.diff.standard import Grading
from opcheck.report.formats import standard
from opcheck.report.formats.diff import tolerance_title
from opcheck.report.formats.page.nights import nights_data
from opcheck.report.formats.page.results import results_data
from opcheck.report.model import REGIONS, Report
from opcheck.report.summary import Summary

if TYPE_CHECKING:
    from opcheck.report.known import Leftover

_SHARED = ("shared/dom", "shared/address", "shared/search", "shared/controls")
_REPORT = (
    *("report/data", "report/lists", "report/cases", "report/panel", "plots/frame", "plots/sweep"),
    *("views/findings", "views/matrix", "views/elements", "views/accuracy", "views/sweeps", "views/trend"),
    *("views/modules", "report/main"),
)


def report_page(
    report: Report, summary: Summary, history: Sequence[trend.Point] = (), leftovers: Sequence[Leftover] = ()
) -> str:
    data, details = results_data(report, summary)
    data["trend"] = nights_data(history) if len(history) > 1 else None
    return _render(
        "report",
        _REPORT,
        summary=summary,
        run=report.run,
        headline=watched.headline(summary) if report.run.watch else "",
        environment=flattened(report.environment),
        gaps=summary.gaps.most_common(),
        leftovers=leftovers,
        data=_script_json(data),
        details=_script_json(details),
    )


def diff_page(diff: Diff) -> str:
    changes = [change for some in diff.changes.values() for change in some]
    regions = set(map(outline.region_in, changes))
    sections = outline.sections(diff)
    # Each line has an example, so the filters need lines of their own, made of just the cases that they keep.
    parts: dict[tuple[str, str], dict[str, list[Change]]] = defaultdict(lambda: defaultdict(list))
    for change in changes:
        parts[change.result.dtype, outline.region_in(change) or ""][change.category].append(change)
    narrowed = defaultdict(list)
    for (dtype, region), own in sorted(parts.items(), key=lambda part: (*REGIONS, "").index(part[0][1])):
        for section in outline.sections(replace(diff, changes=own)):
            narrowed[section.category].append((text.plain(dtype), region, section.operators))
    return _render(
        "diff",
        ("tables",),
        diff=diff,
        sides=[("old", outline.side_line(diff.old)), ("new", outline.side_line(diff.new))],
        verdict=outline.verdict(diff),
        sections=sections,
        narrowed=narrowed,
        filters={
            "backend": sorted({line.backend for s in sections for _, lines in s.operators for line in lines}),
            "dtype": text.in_dtype_order(change.result.dtype for change in changes),
            "region": [region for region in REGIONS if region in regions],
        },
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
    names = text.in_dtype_order(standing.dtype for standing in grading.standings)
    return _render(
        "standard",
        ("tables",),
        headline=standard.headline(grading),
        legend=standard.legend(grading),
        sides=[("benchmark", outline.side_line(grading.benchmark)), ("new", outline.side_line(grading.new))],
        notes=grading.notes,
        head=standard.HEAD,
        rows=standard.rows(grading),
        long_names={text.short_dtype(name): text.plain(name) for name in names},
        filters={"dtype": names, "verdict": sorted({standing.verdict for standing in grading.standings})},
    )


def _script_json(data: object) -> Markup:
    """With no `<`, nothing in it can end its script element or open a comment."""
    return Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))


def _render(name: str, scripts: Sequence[str], **values: object) -> str:
    def read(file: str) -> str:
        path = resources.files(__package__) / "assets"
        for part in file.split("/"):
            path /= part
        return path.read_text(encoding="utf-8")

    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(read), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"plain": text.plain, "number": "{:,}".format, "counted": text.counted}
    script = '"use strict";\n' + "".join(read(f"{file}.js") for file in (*_SHARED, *scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    spellings = dtypes.ALIASES | {
        word: each for each in dtypes.ALL for word in (each, text.short_dtype(each))
    }
    return templates.get_template(f"{name}.html").render(
        values,
        style=Markup(read("style.css")),
        script=Markup(script),
        script_digest=digest,
        spellings=_script_json(spellings),
    )

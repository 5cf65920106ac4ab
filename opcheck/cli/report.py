"""`opcheck report`: a report for people or for a CI system."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

from opcheck.cli import output as out
from opcheck.errors import UsageError
from opcheck.report import trend
from opcheck.report.formats import terminal
from opcheck.report.formats.junit import to_junit
from opcheck.report.formats.markdown import to_markdown
from opcheck.report.formats.spreadsheet import to_csv
from opcheck.report.io import read_report
from opcheck.report.model import Report
from opcheck.report.summary import Summary

if TYPE_CHECKING:
    from opcheck.report.known import Leftover

_FORMATS = ("table", "markdown", "html", "junit", "csv")


@click.command("report")
@click.argument("reports", metavar="REPORT...", nargs=-1, required=True)
@click.option("--format", "form", type=click.Choice(_FORMATS), help="Default: by the suffix of -o, or table.")
@click.option("-o", "--output", metavar="PATH", help="Write to this file.")
@click.option("--known", metavar="FILE", help="Mark findings by this known-issues file, not as the run did.")
@click.option("--all", "everything", is_flag=True, help="Leave no operator or finding out of the table.")
def command(
    reports: tuple[str, ...], form: str | None, output: str | None, known: str | None, everything: bool
) -> None:
    """Render a report. Given several, render the latest, with the trend over all of them.

    Exits 0 whatever the report found.
    """
    form = out.chosen_format(form, output, _FORMATS)
    if len(reports) > 1 and form in ("junit", "csv"):
        raise UsageError(f"--format {form} takes one report; `opcheck merge` joins the shards of a run")
    out.check_output(output, [*reports, *([known] if known else [])])
    report, leftovers, history = _read(reports, known)
    if form in ("junit", "csv"):
        for leftover in leftovers:
            click.echo(str(leftover), err=True)
        out.write(to_junit(report) if form == "junit" else to_csv(report), output)
        return
    summary = Summary.of(report)
    if form == "table":
        out.write_table(
            lambda console: terminal.show(summary, console, leftovers, everything, history), output
        )
    elif form == "markdown":
        out.write(to_markdown(summary, history, leftovers), output)
    else:
        from opcheck.report.formats.page import report_page

        out.write(report_page(report, summary, history, leftovers), output)


def _read(paths: Sequence[str], known: str | None) -> tuple[Report, list[Leftover], list[trend.Point]]:
    """The latest report, marked, and a point for each, oldest first. At most two are in memory at once."""
    maker, points = trend.PointMaker(), []
    latest_path, latest = paths[0], read_report(paths[0])
    for path in paths[1:]:
        report = read_report(path)
        if _time(report.run.started) >= _time(latest.run.started):
            (latest_path, latest), (path, report) = (path, report), (latest_path, latest)
        points.append(maker.point(path, report))
    leftovers = _mark(latest, known) if known else []
    if points:
        points.append(maker.point(latest_path, latest))
    return latest, leftovers, sorted(points, key=lambda point: _time(point.started))


def _time(started: str) -> float:
    try:
        return datetime.fromisoformat(started.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def _mark(report: Report, path: str) -> list[Leftover]:
    from opcheck.report.known import KnownIssues

    issues = KnownIssues.load(path)
    report.results = [issues.mark(result, report.environment) for result in report.results]
    return issues.leftovers()

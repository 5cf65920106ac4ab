"""`opcheck diff`: what changed between two reports."""

from __future__ import annotations

import click

from opcheck.cli import output as out
from opcheck.core.ascend.limits import GRADES
from opcheck.errors import UsageError, did_you_mean
from opcheck.report.diff.compare import Source, compare
from opcheck.report.diff.model import CATEGORIES, DEFAULT_FAIL_ON
from opcheck.report.diff.standard import Grading, grade
from opcheck.report.formats import standard as graded
from opcheck.report.formats.diff import show, to_json, to_markdown
from opcheck.report.formats.junit import diff_to_junit, grading_to_junit
from opcheck.report.io import read_report

_FORMATS = ("table", "json", "markdown", "html", "junit")


@click.command("diff")
@click.argument("old")
@click.argument("new", required=False)
@click.option("--format", "form", type=click.Choice(_FORMATS), help="Default: by the suffix of -o, or table.")
@click.option("-o", "--output", metavar="PATH", help="Write to this file.")
@click.option(
    "--fail-on",
    multiple=True,
    metavar="CATEGORY,...",
    help=f"What fails the comparison: any, none, or some of {', '.join(CATEGORIES)}. "
    f"Default: {','.join(DEFAULT_FAIL_ON)}.",
)
@click.option(
    "--standard",
    type=click.Choice(list(GRADES), case_sensitive=False),
    metavar="|".join(GRADES),
    help="Hold NEW to this level of Ascend's ratio standard, with OLD as the benchmark.",
)
@click.option("--every-case", is_flag=True, help="With --standard: put no case down to chance.")
@click.option("--old-backend", metavar="B", help="Take only this backend's results from OLD.")
@click.option("--new-backend", metavar="B", help="Set this backend's results from NEW beside them.")
@click.option("--all", "everything", is_flag=True, help="Leave no operator out of the table.")
def command(
    old: str,
    new: str | None,
    form: str | None,
    output: str | None,
    fail_on: tuple[str, ...],
    standard: str | None,
    every_case: bool,
    old_backend: str | None,
    new_backend: str | None,
    everything: bool,
) -> int:
    """Show what changed from the report OLD to the report NEW.

    Exits 1 on regressions, on failures that grew and on lost or vanished coverage, and 2 if the reports
    cannot be compared.
    To compare two backends of one report, leave NEW out and name them both.
    With --standard, exits 1 unless every operator meets the level in every dtype.
    """
    categories = _categories(fail_on)
    if standard and fail_on:
        raise UsageError("--fail-on does not go with --standard, where the level decides what fails")
    if every_case and not standard:
        raise UsageError("--every-case needs --standard")
    if new is None and not (old_backend and new_backend):
        raise UsageError("diff needs two reports, or one with both --old-backend and --new-backend")
    out.check_output(output, [old, new or old])
    before = read_report(old)
    after = before if new is None else read_report(new)
    form = out.chosen_format(form, output, _FORMATS)
    if standard:
        benchmark, subject = Source(old, before, old_backend), Source(new or old, after, new_backend)
        return _write_grading(grade(benchmark, subject, standard, every_case), form, output, everything)
    diff = compare(
        Source(old, before, old_backend or new_backend),
        Source(new or old, after, new_backend or old_backend),
        categories,
    )
    if form == "table":
        out.write_table(lambda console: show(diff, console, everything), output)
    elif form == "html":
        from opcheck.report.formats.page import diff_page

        out.write(diff_page(diff), output)
    elif form == "junit":
        out.write(diff_to_junit(diff), output)
    else:
        out.write(to_json(diff) if form == "json" else to_markdown(diff), output)
    return diff.exit_code


def _write_grading(grading: Grading, form: str, output: str | None, everything: bool) -> int:
    if form == "table":
        out.write_table(lambda console: graded.show(grading, console, everything), output)
    elif form == "html":
        from opcheck.report.formats.page import standard_page

        out.write(standard_page(grading), output)
    elif form == "junit":
        out.write(grading_to_junit(grading), output)
    else:
        out.write(graded.to_json(grading) if form == "json" else graded.to_markdown(grading), output)
    return grading.exit_code


def _categories(flags: tuple[str, ...]) -> set[str]:
    if not flags:
        return set(DEFAULT_FAIL_ON)
    words = {word.strip() for flag in flags for word in flag.split(",")}
    for word in sorted(words.difference(CATEGORIES, ("any", "none"))):
        hint = did_you_mean(word, CATEGORIES) or f"; choose any, none, or from {', '.join(CATEGORIES)}"
        raise UsageError(f"--fail-on: no category {word!r}{hint}")
    return set(CATEGORIES) if "any" in words else words - {"none"}

"""`opcheck diff`: what changed between two reports."""

from __future__ import annotations

import click

from opcheck.cli import output as out
from opcheck.errors import UsageError, did_you_mean
from opcheck.report.diff.compare import Source, compare
from opcheck.report.diff.model import CATEGORIES, DEFAULT_FAIL_ON
from opcheck.report.formats.diff import show, to_json, to_markdown
from opcheck.report.io import read_report

_FORMATS = ("table", "json", "markdown", "html")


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
@click.option("--old-backend", metavar="B", help="Take only this backend's results from OLD.")
@click.option("--new-backend", metavar="B", help="Set this backend's results from NEW beside them.")
@click.option("--all", "everything", is_flag=True, help="Leave no operator out of the table.")
def command(
    old: str,
    new: str | None,
    form: str | None,
    output: str | None,
    fail_on: tuple[str, ...],
    old_backend: str | None,
    new_backend: str | None,
    everything: bool,
) -> int:
    """Show what changed from the report OLD to the report NEW.

    Exits 1 on regressions and on lost or vanished coverage, and 2 if the reports cannot be compared.
    To compare two backends of one report, leave NEW out and name them both.
    """
    categories = _categories(fail_on)
    if new is None and not (old_backend and new_backend):
        raise UsageError("diff needs two reports, or one with both --old-backend and --new-backend")
    out.check_output(output, [old, new or old])
    before = read_report(old)
    after = before if new is None else read_report(new)
    diff = compare(
        Source(old, before, old_backend or new_backend),
        Source(new or old, after, new_backend or old_backend),
        categories,
    )
    form = out.chosen_format(form, output, _FORMATS)
    if form == "table":
        out.write_table(lambda console: show(diff, console, everything), output)
    elif form == "html":
        from opcheck.report.formats.page import diff_page

        out.write(diff_page(diff), output)
    else:
        out.write(to_json(diff) if form == "json" else to_markdown(diff), output)
    return diff.exit_code


def _categories(flags: tuple[str, ...]) -> set[str]:
    if not flags:
        return set(DEFAULT_FAIL_ON)
    words = {word.strip() for flag in flags for word in flag.split(",")}
    for word in sorted(words.difference(CATEGORIES, ("any", "none"))):
        hint = did_you_mean(word, CATEGORIES) or f"; choose any, none, or from {', '.join(CATEGORIES)}"
        raise UsageError(f"--fail-on: no category {word!r}{hint}")
    return set(CATEGORIES) if "any" in words else words - {"none"}

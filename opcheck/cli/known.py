"""`opcheck known`: draft a known-issues file from a report."""

from __future__ import annotations

import os

import click

from opcheck.cli import output as out
from opcheck.errors import UsageError
from opcheck.report import text
from opcheck.report.io import read_report
from opcheck.report.known import shipped
from opcheck.report.known.draft import draft


@click.command("known")
@click.argument("report")
@click.option("-o", "--output", metavar="PATH", help="Write to this new file.")
@click.option("--strict", is_flag=True, help="Also enter what fails only a strict run.")
@click.option(
    "--broad", is_flag=True, help="Name no cases: shorter, but hides new failures of the same kind."
)
def command(report: str, output: str | None, strict: bool, broad: bool) -> None:
    """Draft a known-issues file with which the run in REPORT passes.

    Findings that REPORT marks as known are left out, so the draft can be appended to the file in use.
    With `torch_npu` for REPORT, it prints the documented departures of torch_npu from torch.
    """
    if output and os.path.isfile(output) and os.path.getsize(output):
        append = f"opcheck known {text.shell_word(report)} >> {text.shell_word(output)}"
        raise UsageError(f"{output} exists, and its reasons would be lost; to add to it, run: {append}")
    out.check_output(output, [report])
    # The file that this is appended to may lack its final newline.
    lead = "\n" if output in (None, "-") else ""
    if shipped.is_meant_by(report):
        out.write(lead + shipped.PATH.read_text(encoding="utf-8"), output)
        return
    loaded = read_report(report)
    drafted = draft(loaded, strict or loaded.run.strict, broad)
    out.write(lead + drafted.text, output)
    entries = f"{drafted.entries:,} {'entry' if drafted.entries == 1 else 'entries'}"
    note = f"Drafted {entries} for {text.counted(drafted.covered, 'failing result')}."
    if drafted.already_known:
        note += f" Left out {drafted.already_known:,} that the report marks as known."
    if not loaded.run.finished:
        note += " The run is unfinished, so a whole one may find more."
    click.echo(note, err=True)

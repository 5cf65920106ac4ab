"""`opcheck merge`."""

from __future__ import annotations

from pathlib import Path

import click
from rich.console import Console

from opcheck.report import text
from opcheck.report.formats import terminal
from opcheck.report.io import check_writable, read_report, write_report
from opcheck.report.merge import merge
from opcheck.report.summary import Summary
from opcheck.watch.ledger import joined


@click.command("merge")
@click.argument("shards", nargs=-1, required=True, metavar="SHARD...")
@click.option(
    "-o",
    "--output",
    "--json",
    type=click.Path(path_type=Path),
    default=Path("reports/merged.json"),
    show_default=True,
    help="Where the joined report goes.",
)
def command(shards: tuple[str, ...], output: Path) -> None:
    """Join the reports of `opcheck run --shard I/N` into the report of the whole run.

    Refuses a missing, repeated or unfinished shard, and shards whose specs, settings or environment differ.
    Reports of `opcheck watch` are joined if they hold different ranks.
    Exits 0 when it has joined them, whatever they found.
    """
    check_writable(output)
    parts = [(path, read_report(path)) for path in shards]
    report = joined(parts) if parts[0][1].run.watch else merge(parts)
    write_report(output, report.run, report.environment, report.results)
    console = Console()
    terminal.show(Summary.of(report), console)
    console.out(text.plain(f"Report: {output}"), highlight=False)

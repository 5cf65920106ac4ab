"""`--fail-on`, for each command that writes a report. Its value goes into `Run.fail_on`."""

from __future__ import annotations

import click

from opcheck.report.gate import parse_regions
from opcheck.report.model import REGIONS

fail_on_option = click.option(
    "--fail-on",
    multiple=True,
    metavar="REGION,...",
    callback=lambda _context, _option, words: parse_regions(words),
    help=f"Fail only on findings in these regions: {', '.join(REGIONS)}.  [default: all]",
)

"""`opcheck msprobe`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click
from rich.console import Console

from opcheck.cli.recorded import first_finding, not_judged, recorded_options, request_for, show
from opcheck.errors import ExitCode
from opcheck.msprobe.dump import read_dump
from opcheck.msprobe.run import judge_dump
from opcheck.runner.progress import Progress
from opcheck.runner.recorded.run import recorded_run


@click.command("msprobe")
@click.argument("dump", type=click.Path(path_type=Path))
@recorded_options
def command(dump: Path, **flags: Any) -> ExitCode:
    """Judge each call in an msprobe dump on its own inputs. It needs no device.

    DUMP is the dump's folder, or that of one step or rank. The report and the exit codes are those of
    `opcheck run`. To run the calls again on a backend, make specs of them with `opcheck import`.
    """
    parts = read_dump(dump)
    request = request_for("msprobe", [str(dump)], [str(part.path) for part in parts], flags)
    progress = Progress(Console(stderr=True))
    with recorded_run(request, progress) as run:
        ending, results = judge_dump(run, parts)
    show(ending, [*not_judged(results, "call"), *first_finding(results, "call")], flags["known"], progress)
    return ending.exit_code(flags["exit_zero"])

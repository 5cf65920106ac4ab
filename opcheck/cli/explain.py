"""`opcheck explain`."""

from __future__ import annotations

from pathlib import Path

import click

from opcheck.cli.output import check_output, write
from opcheck.errors import ExitCode, UsageError
from opcheck.explain.finding import choose
from opcheck.report import text
from opcheck.report.io import read_report


@click.command()
@click.argument("report_path", metavar="REPORT")
@click.argument("case")
@click.option("-o", "--output", metavar="PATH", help="Write the script here, not to standard output.")
@click.option("--backend", help="Which backend's finding. A file of kernels runs only if it is named here.")
@click.option(
    "--module", "modules", multiple=True, metavar="NAME", help="A module of yours that the case calls."
)
@click.option(
    "--budget",
    type=click.FloatRange(min=0),
    default=120.0,
    show_default=True,
    metavar="SECONDS",
    help="Time for shrinking; 0 keeps the case as it is.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Time limit for one call.",
)
def command(
    report_path: str,
    case: str,
    output: str | None,
    backend: str | None,
    modules: tuple[str, ...],
    budget: float,
    timeout: float | None,
) -> ExitCode:
    """Rerun a finding, shrink it, and write a script that shows it without opcheck.

    CASE is a case's id, the digest at its end, an operator, or a glob. Of several, the worst is taken.
    """
    from opcheck.explain.past import results_before
    from opcheck.explain.reproduce import reproduce

    def say(line: str) -> None:
        click.echo(text.plain(line), err=True)

    check_output(output, [report_path, *filter(None, [backend])])
    report = read_report(report_path)
    result, matches = choose(report, case, backend)
    say(f"{result.case} on {result.backend}" + (f", the worst of {matches} findings" if matches > 1 else ""))
    if report.run.command == "onnx" and result.call is None:
        cause = "only the first finding of an operator, in a node that is one torch call, gets a script"
        raise UsageError(text.plain("; ".join([cause, *result.notes[-1:]])))
    found = reproduce(
        result,
        report.run,
        before=results_before(result, report.results),
        backend=backend,
        modules=modules,
        budget=budget,
        timeout=timeout,
        folder=Path(report_path).parent,
        say=say,
    )
    write(found.script, output)
    name = output if output not in (None, "-") else "the script"
    say(f"{name} shows it:" if found.confirmed else f"{name} did NOT show it when it was run alone:")
    for line in found.printed:
        say(f"  {line}")
    return ExitCode.CLEAN if found.confirmed else ExitCode.NOTHING_CHECKED

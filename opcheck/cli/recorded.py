"""What the commands that judge recorded answers have in common."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from opcheck.cli.defaults.command import applied_defaults
from opcheck.cli.gate import fail_on_option
from opcheck.cli.run import check_report, load_known, show_ending
from opcheck.errors import UsageError
from opcheck.report import text
from opcheck.report.findings import problems, region_of, symptom
from opcheck.report.model import FINDINGS, NOT_RUN, Result, Run
from opcheck.runner.execute import Ending, Request
from opcheck.runner.progress import Progress
from opcheck.runner.recorded.run import DEFAULT_TIMEOUT

_PATH = click.Path(path_type=Path)
_OPTIONS = (
    click.option(
        "--json", "report", type=_PATH, help="Where the report goes.  [default: a new file in reports/]"
    ),
    click.option("--strict", is_flag=True, help="Also fail on imprecise, unsupported and fallback."),
    fail_on_option,
    click.option("--exit-zero", is_flag=True, help="Exit 0 even if there are findings."),
    click.option("--known", type=_PATH, metavar="FILE", help="Known issues, which do not fail the run."),
    click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Workers.  [default: one a core]"),
    click.option(
        "--timeout", type=float, metavar="SECONDS", help=f"For one call.  [default: {DEFAULT_TIMEOUT:g}]"
    ),
)
_MOST_LISTED = 12


def recorded_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def request_for(command: str, words: Sequence[str], reads: Sequence[str], flags: dict[str, Any]) -> Request:
    """`words` follow the command's name in the line that runs it again. `flags` are `recorded_options`."""
    report, known, timeout = flags["report"], flags["known"], flags["timeout"]
    if timeout is not None and not 0 < timeout < math.inf:
        raise UsageError(f"--timeout {timeout:g}: expected a finite number of seconds above 0")
    check_report(report, [*reads, *([str(known)] if known else [])])
    run = Run(command=command, arguments=list(words), strict=flags["strict"], fail_on=flags["fail_on"])
    run.defaults = applied_defaults()
    return Request(run, (), report, load_known(known) if known else None, flags["jobs"], timeout)


def show(ending: Ending, lines: Sequence[str], known: Path | None, progress: Progress) -> None:
    """The run's table, and `lines` below it, where the eye lands."""
    # One model meets few of the known issues, so none is listed as unseen.
    show_ending(ending, known, None, progress)
    console = Console(stderr=str(ending.report) in ("/dev/stdout", "/dev/fd/1"))
    for line in lines:
        console.out(text.plain(line), highlight=False)


def not_judged(results: Sequence[Result], noun: str) -> list[str]:
    left = Counter(result.op for result in results if result.status in NOT_RUN)
    named = text.listed([f"{op} ({count:,})" for op, count in left.most_common()], _MOST_LISTED)
    return [f"Not judged: {left.total():,} of {text.counted(len(results), noun)}: {named}"] if left else []


def first_finding(results: Sequence[Result], noun: str) -> list[str]:
    """Known issues are passed over, and so is what is only imprecise while anything is wrong."""
    new = [result for result in results if result.status in FINDINGS and result.known is None]
    wrong = [result for result in new if result.status != "imprecise"]
    if not new:
        return []
    first = (wrong or new)[0]
    symptoms = [f"{check.name}: {symptom(check, first)}" for check in problems(first)[:1]]
    heading = f"First {'wrong' if wrong else 'imprecise'} {noun}: {_where(first)}"
    return [heading, *(f"  {line}" for line in (first.case, *symptoms, *first.notes))]


def _where(result: Result) -> str:
    step = None if result.step is None else f"step {result.step}"
    about = ", ".join(filter(None, (step, result.status, region_of(result))))
    return f"{result.op}{f' at {result.module}' if result.module else ''} ({about})"

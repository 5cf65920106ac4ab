"""`opcheck kernelbench`."""

from __future__ import annotations

import contextlib
import math
import re
import signal
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console

from opcheck.cli.defaults.command import applied_defaults
from opcheck.cli.gate import fail_on_option
from opcheck.cli.run import check_report, dtype_named, load_known, show_ending
from opcheck.core import dtypes
from opcheck.errors import ExitCode, UsageError
from opcheck.kernelbench.prepare import ELEMENTS, Task, prepare
from opcheck.report.model import Region, Run
from opcheck.runner.execute import REPORTS, Request, execute
from opcheck.runner.progress import Progress
from opcheck.runner.sites.local import LocalSite, Site
from opcheck.runner.workers.process import Died
from opcheck.spec.model import LEVELS

_PATH = click.Path(path_type=Path)


@click.command("kernelbench")
@click.argument("problem")
@click.argument("solution")
@click.option("--size", "sizes", multiple=True, metavar="NAME=N[,N]", help="Set one of the problem's sizes.")
@click.option(
    "--elements",
    type=click.IntRange(1),
    default=ELEMENTS,
    show_default=True,
    metavar="N",
    help="Halve the other sizes until a forward pass has at most so many.",
)
@click.option("--full-size", is_flag=True, help="Halve none.")
@click.option("--fixed-shapes", is_flag=True, help="Try the solution on no other shapes.")
@click.option("--contiguous", is_flag=True, help="Try the solution on no other layouts.")
@click.option("--grad", is_flag=True, help="Check the backward pass too.")
@click.option("--eval", "is_eval", is_flag=True, help="Put both models in evaluation mode.")
@click.option("--device", metavar="D", help="A torch device.  [default: cuda if there is one, or cpu]")
@click.option("--dtype", metavar="D", help="Cast weights and floating inputs to it.")
@click.option("--level", type=click.Choice(LEVELS), default="standard", show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", help="For the variations.")
@click.option(
    "--json", "report", type=_PATH, help="Where the report goes.  [default: a new file in reports/]"
)
@click.option("--strict", is_flag=True, help="Also fail on imprecise, unsupported and fallback.")
@fail_on_option
@click.option("--exit-zero", is_flag=True, help="Exit 0 even if there are findings.")
@click.option("--known", type=_PATH, metavar="FILE", help="Known issues, which do not fail the run.")
@click.option("-j", "--jobs", type=click.IntRange(1), default=1, metavar="N", help="Workers.  [default: 1]")
@click.option("--timeout", type=float, metavar="SECONDS", help="For one call, as in `opcheck run`.")
def command(
    problem: str,
    solution: str,
    sizes: tuple[str, ...],
    elements: int,
    full_size: bool,
    fixed_shapes: bool,
    contiguous: bool,
    grad: bool,
    is_eval: bool,
    device: str | None,
    dtype: str | None,
    level: str,
    seed: int,
    report: Path | None,
    strict: bool,
    fail_on: list[Region],
    exit_zero: bool,
    known: Path | None,
    jobs: int,
    timeout: float | None,
) -> ExitCode:
    """Check a KernelBench solution against its problem.

    PROBLEM defines Model, get_inputs and get_init_inputs, and SOLUTION defines ModelNew. Both files are
    executed. The solution is judged on the problem's inputs, and on other values, layouts and sizes. The
    report and the exit codes are those of `opcheck run`.
    """
    if timeout is not None and not timeout > 0:
        raise UsageError(f"--timeout {timeout:g}: expected a number of seconds above 0")
    if dtype is not None and not dtypes.differentiable(dtype := dtype_named("--dtype", dtype)):
        raise UsageError(f"--dtype {dtype}: expected a floating dtype such as float16")
    contract = ({"shapes": "given"} if fixed_shapes else {}) | (
        {"layouts": "contiguous"} if contiguous else {}
    )
    most = math.inf if full_size else elements
    task = Task(problem, solution, _sizes(sizes), most, device, dtype, grad, not is_eval, contract)
    run = Run(level=level, seed=seed, strict=strict, fail_on=fail_on, defaults=applied_defaults())
    check_report(report, [problem, solution, *([str(known)] if known else [])])
    issues = load_known(known) if known else None
    progress = Progress(Console(stderr=True))
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.closing(LocalSite()) as site:
            kernels = _file_of_kernels(task, report, site, progress)
            ending = execute(Request(run, [str(kernels)], report, issues, jobs, timeout), site, progress)
    finally:
        signal.signal(signal.SIGTERM, previous)
    show_ending(ending, known, issues, progress)
    return ending.exit_code(exit_zero)


def _file_of_kernels(task: Task, report: Path | None, site: Site, progress: Progress) -> Path:
    """It lies beside the report."""
    try:
        prepared = site.ask(prepare, task)
    except Died as died:
        raise UsageError(f"while {task.problem} and {task.solution} were loading, {died}") from died
    for note in prepared.notes:
        progress.say(note)
    path = (
        REPORTS if report is None or report.is_relative_to("/dev") else report.parent
    ) / prepared.file_name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Another run of the same task may be reading it.
        if not path.exists() or path.read_bytes() != prepared.source.encode():
            path.write_bytes(prepared.source.encode())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    return path


def _sizes(words: Sequence[str]) -> dict[str, list[int]]:
    found = {}
    for word in words:
        parts = re.fullmatch(r"(\w+)=[(\[]?(\d{1,12}(?:,\d{1,12})*),?[)\]]?", word.replace(" ", ""))
        if parts is None:
            raise UsageError(f"--size {word}: expected NAME=N, as in batch_size=4 or input_shape=3,32,32")
        found[parts[1]] = [int(number) for number in parts[2].split(",")]
    return found

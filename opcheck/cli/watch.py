"""`opcheck watch`."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
from rich.console import Console

from opcheck import capture
from opcheck.cli.defaults.command import applied_defaults
from opcheck.cli.gate import fail_on_option
from opcheck.cli.run import check_report, load_known
from opcheck.errors import UsageError
from opcheck.report import text
from opcheck.report.findings import defect_of, place_line
from opcheck.report.formats import terminal
from opcheck.report.model import Region, Report, Result, Run
from opcheck.report.summary import Summary
from opcheck.runner.execute import REPORTS, Ending
from opcheck.runner.plan.targets import check_options, find_backends, parse_options
from opcheck.runner.progress import Progress
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.process import ask
from opcheck.watch import wire
from opcheck.watch.request import BUFFER, KEEP, choice_of, make_request
from opcheck.watch.supervisor import Supervisor

_PATH = click.Path(path_type=Path)


@click.command("watch", context_settings={"allow_interspersed_args": False})
@click.option(
    "--json", "report", type=_PATH, help="Where the report goes.  [default: a new file in reports/]"
)
@click.option("--backend", metavar="B", help="Make each call again there, and judge that answer instead.")
@click.option("--steps", metavar="N,N-M,N-", help="Only these optimiser steps, counted from 0.")
@click.option("--every", type=int, default=1, metavar="N", help="Only every Nth step.")
@click.option("--op", "ops", multiple=True, metavar="GLOB", help="Only these operators.")
@click.option("--within", multiple=True, metavar="GLOB", help="Only these modules, as in named_modules.")
@click.option("--sample", type=float, default=1.0, metavar="SHARE", help="Only this share of the calls.")
@click.option(
    "--keep",
    type=float,
    default=KEEP,
    show_default=True,
    metavar="MIB",
    help="Disk for failing calls' tensors.",
)
@click.option(
    "--buffer",
    type=int,
    default=BUFFER,
    show_default=True,
    metavar="MIB",
    help="The most that one call may take.",
)
@click.option("--spec", "specs", multiple=True, metavar="FILE", help="References for custom operators.")
@click.option("--module", "modules", multiple=True, metavar="NAME", help="A Python module that those call.")
@click.option(
    "--backend-option", "options", multiple=True, metavar="KEY=VALUE", help="See `opcheck backends`."
)
@click.option("--known", type=_PATH, metavar="FILE", help="Known issues, which do not fail the watch.")
@click.option("--strict", is_flag=True, help="Also fail on imprecise, unsupported and fallback.")
@fail_on_option
@click.option("--exit-zero", is_flag=True, help="Exit 0 even if there are findings.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Threads of each judge.  [default: the spare cores]",
)
@click.argument("program", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    report: Path | None,
    backend: str | None,
    steps: str | None,
    every: int,
    ops: tuple[str, ...],
    within: tuple[str, ...],
    sample: float,
    keep: float,
    buffer: int,
    specs: tuple[str, ...],
    modules: tuple[str, ...],
    options: tuple[str, ...],
    known: Path | None,
    strict: bool,
    fail_on: list[Region],
    exit_zero: bool,
    jobs: int | None,
    program: tuple[str, ...],
) -> int:
    """Run PROGRAM, and judge each of its operator calls on that call's own inputs.

    \b
        opcheck watch -- python train.py

    It names the earliest wrong call with its module, step and line, on standard error. If PROGRAM fails, its
    exit status is passed on; otherwise the exit codes are those of `opcheck run`.
    """
    if options and backend is None:
        raise UsageError("--backend-option needs --backend; the program sets its own device's options")
    run = Run(specs=list(specs), modules=list(modules), strict=strict, fail_on=fail_on)
    run.backend_options, run.defaults = parse_options(options), applied_defaults()
    check_report(report, [*specs, *program, *(str(name) for name in (backend, known) if name)])
    report = report or REPORTS / time.strftime(f"watch-%Y%m%d-%H%M%S-{os.getpid()}.json")
    choice, issues = choice_of(steps, every, ops, within, sample), load_known(known) if known else None
    request = make_request(
        run,
        choice,
        report,
        program=program,
        backend=backend,
        keep=keep,
        buffer=buffer,
        threads=jobs,
        known=issues,
    )
    console = Console(stderr=True)
    progress = Progress(console)
    with contextlib.closing(ForkServer()) as server:
        if backend is not None:
            find_backends(partial(ask, server), [backend], run.backend_options, modules)
            check_options(partial(ask, server), [backend], run.backend_options)
        with contextlib.closing(
            Supervisor(request, server, partial(_announce, progress, set()))
        ) as supervisor:
            status = _run(program, supervisor.folder)
            try:
                done = supervisor.finish(status)
            except UsageError as error:
                progress.say(f"opcheck: {error}")
                return _as_a_shell_gives(status) or error.exit_code
    code = _show(done, report, supervisor.was_called, console).exit_code(exit_zero)
    return _as_a_shell_gives(status) or code


def _announce(progress: Progress, seen: set[object], result: Result) -> None:
    """A long run must not keep its first finding to itself until it ends."""
    if (defect := (defect_of(result), result.status)) not in seen:
        seen.add(defect)
        progress.say(f"opcheck: {result.status}: {result.op} {place_line(result)}")


def _run(program: Sequence[str], folder: str) -> int:
    paths = str(Path(capture.__file__).with_name("boot")), os.environ.get("PYTHONPATH")
    environment = {**os.environ, wire.VARIABLE: folder, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    try:
        # A launcher may have given it descriptors.
        process = subprocess.Popen(program, env=environment, close_fds=False)
    except OSError as error:
        hint = "; put `python` before a script" if program[0].endswith(".py") else ""
        raise UsageError(f"cannot run {program[0]!r}: {error.strerror}{hint}") from error

    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT or not _is_in_the_foreground():
            process.send_signal(number)

    # A scheduler warns a job with the last two, so that it can save its state.
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
    previous = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        return process.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.default_int_handler if number == signal.SIGTERM else handler)


def _is_in_the_foreground() -> bool:
    """A terminal sends Ctrl-C to the program too."""
    with contextlib.suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _as_a_shell_gives(status: int) -> int:
    return status if status >= 0 else 128 - status


def _show(report: Report, path: Path, was_called: bool, console: Console) -> Ending:
    summary, say, own = Summary.of(report), Progress(console).say, report.run.watch
    assert own is not None
    terminal.show(summary, console)
    if not was_called:
        why = "the program did not import torch, or ran Python with -I, -E or -S"
        why = f"none is in {text.shell_words(own.choice)}, or {why}" if own.choice else why
        say(f"opcheck: no call was seen: {why}")
    say(f"Report: {path}")
    if kept := next((group.example for group in summary.groups.earliest_first() if group.example.call), None):
        modules = [word for module in report.run.modules for word in ("--module", module)]
        words = [str(path), kept.case.rpartition("/")[2], *modules]
        words += ["--backend", kept.backend] if kept.backend.endswith(".py") else []
        say(f"For a script that reproduces it: opcheck explain {text.shell_words(words)}")
    faults = sum(gap.count for gap in own.unjudged if gap.reason.startswith(wire.OWN_FAULT))
    if faults:
        say(f"opcheck: {text.counted(faults, 'call')} met a fault in opcheck itself; see the report")
    return Ending(summary, path, dict.fromkeys(own.troubles, "unwatched"), faults)

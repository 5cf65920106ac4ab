"""`opcheck capture`: a program's operator calls as specs."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from opcheck import capture
from opcheck.capture import journal
from opcheck.capture.calls import collect
from opcheck.capture.conversion import Isolate, convert
from opcheck.capture.writing import check_destination, write_losses, write_specs
from opcheck.errors import ExitCode, UsageError
from opcheck.report.text import counted, plain, shell_word
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.process import Cancelled, Died, ask

_SHOWN = 30


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    help="A folder for the specs, or the name of a .yaml file.",
)
@click.argument("program", nargs=-1, required=True, type=click.UNPROCESSED)
def command(output: Path, program: tuple[str, ...]) -> ExitCode:
    """Run PROGRAM and write its torch operator calls as specs.

    \b
        opcheck capture -o specs/ -- python train.py --steps 1

    Each distinct call is kept once, with its shapes, strides, dtypes, arguments and value ranges, and with
    gradients if a backward pass went through it. It exits 1 if PROGRAM fails, and 3 if it made no call.
    """
    path = output if output.suffix.lower() in (".yaml", ".yml") else output / f"{_stem(program)}.yaml"
    listing = path.with_suffix(".not-converted.txt")
    check_destination(path)
    check_destination(listing)
    with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
        status = _run(program, folder)
        recording = collect(journal.read(Path(folder)))
    if status:
        click.echo(
            f"opcheck: the program ended with status {status}; its calls until then are kept", err=True
        )
    with isolation() as isolate:
        conversion = convert(recording, isolate)
    report_losses(listing, [str(loss) for loss in conversion.losses])
    if not conversion.entries:
        never = "the program did not import torch, or ran Python with -I, -E or -S"
        click.echo(
            f"opcheck: no specs: {never if recording.last is None else 'no call could be kept'}", err=True
        )
        return ExitCode.NOTHING_CHECKED
    write_specs(path, shlex.join(program), conversion)
    click.echo(f"Wrote {counted(conversion.size, 'case')} of {counted(len(conversion.entries), 'operator')}.")
    click.echo(f"Check them with: opcheck run {plain(shell_word(str(path)))}")
    return ExitCode.FINDINGS if status else ExitCode.CLEAN


@contextmanager
def isolation() -> Iterator[Isolate]:
    """Workers that are forked from one process in which torch is loaded already."""
    with closing(ForkServer()) as server:
        over = False

        def isolate(seconds: float, function: Callable[..., None], args: tuple[Any, ...]) -> str | None:
            # After Ctrl-C, a thread that is still at work would bring the server back to life.
            if over:
                raise Cancelled
            try:
                ask(server, function, *args, seconds=seconds)
            except Died as died:
                return died.reason
            return None

        try:
            yield isolate
        finally:
            over = True


def report_losses(listing: Path, lines: Sequence[str], summary: Sequence[str] = ()) -> None:
    """`summary` is shown whole."""
    write_losses(listing, [*lines, *summary])
    if lines:
        more = f"the first {_SHOWN} of {len(lines)}; all are" if len(lines) > _SHOWN else "also"
        click.echo(f"Not converted ({more} in {plain(str(listing))}):")
        click.echo("\n".join(f"  {plain(line)}" for line in lines[:_SHOWN]))
    for line in summary:
        click.echo(plain(line))


def _stem(program: Sequence[str]) -> str:
    scripts = [Path(word).stem for word in program if re.fullmatch(r"\S+\.py", Path(word).name)]
    return scripts[0] if scripts else "captured"


def _run(program: Sequence[str], folder: str) -> int:
    boot = Path(capture.__file__).with_name("boot")
    environment = {
        **os.environ,
        "OPCHECK_CAPTURE": folder,
        "PYTHONPATH": os.pathsep.join(filter(None, (str(boot), os.environ.get("PYTHONPATH")))),
        # Compiled code calls no operators that could be seen.
        "TORCHDYNAMO_DISABLE": "1",
    }
    try:
        process = subprocess.Popen(program, env=environment)
    except OSError as error:
        hint = "; put `python` before a script" if program[0].endswith(".py") else ""
        raise UsageError(f"cannot run {program[0]!r}: {error.strerror}{hint}") from error
    # Ctrl-C reaches the program too. It is the usual way to end a training run, and loses nothing.
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return process.wait()
    finally:
        signal.signal(signal.SIGINT, previous)

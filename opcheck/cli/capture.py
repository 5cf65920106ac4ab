"""`opcheck capture`: a program's operator calls as specs."""

from __future__ import annotations

import math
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
from opcheck.capture.kept import TensorFolder
from opcheck.capture.writing import check_destination, check_ours, write_losses, write_skeletons, write_specs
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
@click.option("--values", is_flag=True, help="Keep the real values, in a folder beside the specs.")
@click.option(
    "--max-disk",
    type=click.IntRange(1),
    default=1024,
    show_default=True,
    metavar="MIB",
    help="The most that each process keeps with --values.",
)
@click.option(
    "--module", "modules", multiple=True, metavar="NAME", help="A module that registers your own operators."
)
@click.argument("program", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    output: Path, values: bool, max_disk: int, modules: tuple[str, ...], program: tuple[str, ...]
) -> ExitCode:
    """Run PROGRAM and write its torch operator calls as specs.

    \b
        opcheck capture -o specs/ -- python train.py --steps 1

    Each distinct call is kept once, with its shapes, strides, dtypes, arguments and value ranges, and with
    gradients if a backward pass went through it. With --values it keeps its tensors, which are your data.
    It exits 1 if PROGRAM fails, and 3 if it made no call.
    """
    path = output if output.suffix.lower() in (".yaml", ".yml") else output / f"{_stem(program)}.yaml"
    listing, skeletons = path.with_suffix(".not-converted.txt"), path.with_suffix(".todo")
    check_destination(path)
    check_destination(listing)
    check_ours(skeletons)
    tensors = TensorFolder(path.with_suffix(".tensors")) if values else None
    with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
        status = _run(program, folder, f"{max_disk << 20} {tensors.path}" if tensors else "")
        recording = collect(journal.read(Path(folder)))
    if status:
        click.echo(
            f"opcheck: the program ended with status {status}; its calls until then are kept", err=True
        )
    with isolation() as isolate:
        conversion = convert(recording, isolate, modules=modules)
    kept = tensors.keep_only(conversion) if tensors else []
    write_skeletons(skeletons, shlex.join(program), conversion, math.inf)
    if conversion.unfinished:
        click.echo(plain(f"The calls in {skeletons} wait for a reference."))
    report_losses(listing, [str(loss) for loss in conversion.losses])
    if not conversion.entries:
        never = "the program did not import torch, or ran Python with -I, -E or -S"
        click.echo(
            f"opcheck: no specs: {never if recording.last is None else 'no call could be kept'}", err=True
        )
        return ExitCode.NOTHING_CHECKED
    write_specs(path, shlex.join(program), conversion)
    click.echo(f"Wrote {counted(conversion.size, 'case')} of {counted(len(conversion.entries), 'operator')}.")
    if kept:
        size = f"{counted(len(kept), 'file')}, {sum(file.stat().st_size for file in kept) / 2**20:,.1f} MiB"
        click.echo(plain(f"Their values are your data, and are in {path.with_suffix('.tensors')} ({size})."))
    homes = {op: home for op, home in recording.libraries.items() if op in conversion.entries}
    if unknown := [op for op, home in homes.items() if home is None and not modules]:
        click.echo(plain(f"Add --module with the module that loads {', '.join(unknown)}."))
    needed = dict.fromkeys(modules or filter(None, homes.values()))
    flags = "".join(f" --module {shell_word(name)}" for name in needed)
    click.echo(plain(f"Check them with: opcheck run {shell_word(str(path))}{flags}"))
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


def _run(program: Sequence[str], folder: str, keep_values: str) -> int:
    boot = Path(capture.__file__).with_name("boot")
    environment = {
        **os.environ,
        "OPCHECK_CAPTURE": folder,
        journal.KEEP_VALUES: keep_values,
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

"""`opcheck sweep`."""

from __future__ import annotations

import contextlib
import time
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import click
import yaml
from rich.console import Console

from opcheck.cli.defaults.command import applied_defaults
from opcheck.cli.gate import fail_on_option
from opcheck.core import dtypes
from opcheck.core.settings import Settings
from opcheck.errors import ExitCode, UsageError
from opcheck.report import text
from opcheck.report.formats import terminal
from opcheck.report.io import check_writable, write_report
from opcheck.report.model import Region, Run
from opcheck.report.summary import Summary
from opcheck.runner.execute import REPORTS, Ending
from opcheck.runner.plan.targets import parse_options
from opcheck.runner.progress import Progress
from opcheck.runner.session import Session
from opcheck.sweep.blocks import BITS, USUAL, bins_of_block, blocks_of, operator_named
from opcheck.sweep.total import Total


@click.command("sweep")
@click.argument("op")
@click.option("--backend", "backends", multiple=True, metavar="B", help="As for `opcheck run`.")
@click.option("--dtype", "dtype_names", multiple=True, metavar="D", help=f"Any of {', '.join(BITS)}.")
@click.option("--arg", "arguments", multiple=True, metavar="KEY=VALUE", help="A keyword argument for OP.")
@click.option("--exhaustive", is_flag=True, help="Try all 2^32 float32 values, not one in 4,096.")
@click.option("--saturate/--no-saturate", default=None, help="Whether a cast must give the nearest limit.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="Chooses the float32 sample.")
@click.option("--json", "report", type=click.Path(path_type=Path), help="Where the report goes.")
@click.option("--strict", is_flag=True, help="Also fail on imprecise, unsupported and fallback.")
@fail_on_option
@click.option("--exit-zero", is_flag=True, help="Exit 0 even if there are findings.")
@click.option("--backend-option", "options", multiple=True, metavar="KEY=VALUE", help="As for `opcheck run`.")
@click.option("--module", "modules", multiple=True, metavar="NAME", help="Let OP be in this module.")
def command(
    op: str,
    backends: tuple[str, ...],
    dtype_names: tuple[str, ...],
    arguments: tuple[str, ...],
    exhaustive: bool,
    saturate: bool | None,
    seed: int,
    report: Path | None,
    strict: bool,
    fail_on: list[Region],
    exit_zero: bool,
    options: tuple[str, ...],
    modules: tuple[str, ...],
) -> ExitCode:
    """Try every float16 and bfloat16 input of the unary operator OP, and a sample of float32.

    OP is a dotted name, or the last part of a built-in one, such as `silu`. Value and gradient are judged
    as in `opcheck run`, and the report has the same format.
    """
    began, op = time.monotonic(), operator_named(op)
    names = list(dict.fromkeys(dtypes.canonical(name) or name for name in dtype_names)) or list(USUAL)
    if unknown := [name for name in names if name not in BITS]:
        raise UsageError(f"--dtype {unknown[0]}: a sweep takes {', '.join(BITS)}")
    kwargs = dict(map(_argument, arguments))
    sweeps = [blocks_of(op, name, kwargs, exhaustive, list(modules), saturate) for name in names]
    report = report or REPORTS / time.strftime("sweep-%Y%m%d-%H%M%S.json")
    check_writable(report)
    run = Run(
        started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        modules=list(modules),
        ops=[op],
        dtypes=names,
        seed=seed,
        strict=strict,
        fail_on=fail_on,
        level="full" if exhaustive else "standard",
        backend_options=parse_options(options),
        command="sweep",
        arguments=list(arguments),
        defaults=applied_defaults(),
    )
    progress, results = Progress(Console(stderr=True)), []
    settings = Settings(seed, sweep_bins=bins_of_block(exhaustive))
    with Session(backends, run.backend_options, settings, modules) as session:
        environment, infos = session.backends.environment, session.backends.infos
        run.planned = len(sweeps) * len(infos)
        progress.say(f"Sweeping {sum(blocks.inputs for blocks in sweeps):,} inputs of {op}")
        progress.start(sum(blocks.count for blocks in sweeps) * len(infos), 0)
        try:
            for blocks in sweeps:
                totals = [Total(blocks.whole.id) for _ in infos]
                for case in blocks:
                    judged = session.judge(case)
                    progress.count([result.status for result in judged])
                    for total, result in zip(totals, judged, strict=True):
                        total.add(result)
                results += [total.result() for total in totals]
        except KeyboardInterrupt:
            run.finished = False
        finally:
            progress.stop()
    run.seconds = round(time.monotonic() - began, 2)
    summary, console = Summary(run, environment), Console()
    for result in results:
        summary.add(result)
    write_report(report, run, environment, results)
    terminal.show(summary, console)
    console.out(text.plain(f"Report: {report}"), highlight=False)
    return Ending(summary, report).exit_code(exit_zero)


def _argument(word: str) -> tuple[str, Any]:
    key, _, value = (part.strip() for part in word.partition("="))
    with contextlib.suppress(yaml.YAMLError):
        if key and value:
            return key, yaml.safe_load(value)
    raise UsageError(f"--arg {word}: expected KEY=VALUE, with a number, a word, true or false")

"""`opcheck fuzz`."""

from __future__ import annotations

import contextlib
import math
import secrets
import signal
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console

from opcheck.cli.defaults.command import applied_defaults
from opcheck.cli.gate import fail_on_option
from opcheck.cli.run import check_report, dtype_named, load_known, show_ending
from opcheck.errors import ExitCode, UsageError
from opcheck.fuzz.execute import execute
from opcheck.fuzz.ledger import Defect
from opcheck.report.model import Region, Run
from opcheck.runner.execute import Request
from opcheck.runner.plan.targets import parse_options
from opcheck.runner.progress import Progress
from opcheck.runner.sites.local import LocalSite

_PATH = click.Path(path_type=Path)
_MOST_LISTED = 20


@click.command("fuzz")
@click.argument("specs", nargs=-1, metavar="[SPEC_OR_DIR]...")
@click.option("--budget", type=float, required=True, metavar="SECONDS", help="How long to search.")
@click.option("--programs", is_flag=True, help="Draw programs of several operators, for compilers.")
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="A built-in suite.")
@click.option("--backend", "backends", multiple=True, metavar="B", help="As for `opcheck run`.")
@click.option("--op", "ops", multiple=True, metavar="GLOB", help="Only these operators or spec names.")
@click.option("--dtype", "dtype_names", multiple=True, metavar="D", help="Only these dtypes.")
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Chooses the cases.  [default: a new one]"
)
@click.option(
    "--json", "report", type=_PATH, help="Where the report goes.  [default: a new file in reports/]"
)
@click.option(
    "--save", type=_PATH, metavar="DIR", help="Where findings go, as specs.  [default: beside the report]"
)
@click.option("--strict", is_flag=True, help="Also fail on imprecise, unsupported and fallback.")
@fail_on_option
@click.option("--exit-zero", is_flag=True, help="Exit 0 even if there are findings.")
@click.option(
    "--backend-option", "options", multiple=True, metavar="KEY=VALUE", help="See `opcheck backends`."
)
@click.option("--known", type=_PATH, metavar="FILE", help="Known issues, which do not fail the search.")
@click.option("--module", "modules", multiple=True, metavar="NAME", help="Let specs call into this module.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Workers.  [default: one a core]")
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="For one call; compiled cases get more.  [default: a tenth of the budget, from 5 to 60]",
)
def command(
    specs: tuple[str, ...],
    budget: float,
    programs: bool,
    suites: tuple[str, ...],
    backends: tuple[str, ...],
    ops: tuple[str, ...],
    dtype_names: tuple[str, ...],
    seed: int | None,
    report: Path | None,
    save: Path | None,
    strict: bool,
    fail_on: list[Region],
    exit_zero: bool,
    options: tuple[str, ...],
    known: Path | None,
    modules: tuple[str, ...],
    jobs: int | None,
    timeout: float | None,
) -> ExitCode:
    """Search for faults with random shapes, layouts, arguments and values, drawn from the specs.

    Each new finding is shrunk and saved as a spec that `opcheck run` replays. The report and the exit codes
    are those of `opcheck run`.
    """
    for flag, seconds in (("--budget", budget), ("--timeout", timeout)):
        if seconds is not None and not 0 < seconds < math.inf:
            raise UsageError(f"{flag} {seconds:g}: expected a finite number of seconds above 0")
    run = Run(
        specs=list(specs),
        suites=list(suites),
        modules=list(modules),
        ops=list(ops),
        dtypes=list(dict.fromkeys(dtype_named("--dtype", name) for name in dtype_names)),
        seed=secrets.randbelow(10**9) if seed is None else seed,
        strict=strict,
        fail_on=fail_on,
        backend_options=parse_options(options),
        defaults=applied_defaults(),
    )
    check_report(report, [*specs, *backends, *([str(known)] if known else [])])
    request = Request(run, backends, report, load_known(known) if known else None, jobs, timeout)
    console = Console(stderr=True)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.closing(LocalSite()) as site:
            searched = execute(request, budget, save, site, console, programs)
    finally:
        signal.signal(signal.SIGTERM, previous)
    progress = Progress(console)
    # A search that does not meet a known issue says nothing about it, so none is listed as unseen.
    show_ending(searched.ending, known, None, progress)
    _show_saved(searched.defects, progress)
    return searched.ending.exit_code(exit_zero)


def _show_saved(defects: Sequence[Defect], progress: Progress) -> None:
    paths = list(dict.fromkeys(defect.path for defect in defects if defect.path))
    for path in paths[:_MOST_LISTED]:
        progress.say(f"Saved and replayed: {path}")
    if paths[_MOST_LISTED:]:
        progress.say(f"and {len(paths) - _MOST_LISTED:,} more in {paths[0].parent}")
    for defect in defects:
        if defect.path is None:
            progress.say(f"Not saved: {defect.first.case} on {defect.first.backend}: {defect.why_not}")

"""`opcheck run`."""

from __future__ import annotations

import contextlib
import math
import re
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.console import Console

from opcheck.cli.defaults.command import applied_defaults
from opcheck.cli.gate import fail_on_option
from opcheck.core import dtypes
from opcheck.core.settings import RULES
from opcheck.errors import ExitCode, UsageError
from opcheck.report import text
from opcheck.report.formats import terminal
from opcheck.report.model import Region, Run
from opcheck.runner.execute import Ending, Request, execute
from opcheck.runner.plan.targets import parse_options
from opcheck.runner.progress import Progress
from opcheck.runner.sites.local import LocalSite, Site
from opcheck.runner.workers.lane import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from opcheck.report.known import KnownIssues
    from opcheck.report.summary import Summary

_FILE = click.Path(path_type=Path)


@click.command("run")
@click.argument("specs", nargs=-1, metavar="[SPEC_OR_DIR]...")
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="A built-in suite, or `opinfo`.")
@click.option(
    "--backend",
    "backends",
    multiple=True,
    metavar="B",
    help="cpu, npu[:N,...], cuda[:N,...], another torch device, onnxruntime[:PROVIDER], inductor, "
    "a plug-in, or a Python file with KERNELS.",
)
@click.option("--op", "ops", multiple=True, metavar="GLOB", help="Only these operators or spec names.")
@click.option("--dtype", "dtype_names", multiple=True, metavar="D", help="Only these dtypes.")
@click.option("--case", "cases", multiple=True, metavar="GLOB", help="Only the cases with these ids.")
@click.option(
    "--level", type=click.Choice(["smoke", "standard", "full"]), default="standard", show_default=True
)
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", help="Chooses the inputs.")
@click.option(
    "--json", "report", type=_FILE, help="Where the report goes.  [default: a new file in reports/]"
)
@click.option("--strict", is_flag=True, help="Also fail on imprecise, unsupported and fallback.")
@click.option("--deterministic", is_flag=True, help="Also ask for the same bits on another call.")
@click.option("--batch-invariant", is_flag=True, help="Also ask for the same bits for a row in any batch.")
@fail_on_option
@click.option("--exit-zero", is_flag=True, help="Exit 0 even if there are findings.")
@click.option(
    "--tolerance", type=click.Choice(RULES), default=RULES[0], help="Whose rule gives the verdicts."
)
@click.option("--rtol", multiple=True, metavar="[DTYPE=]X", help="Override the relative tolerance.")
@click.option("--atol", multiple=True, metavar="[DTYPE=]X", help="Override the absolute tolerance.")
@click.option(
    "--backend-option", "options", multiple=True, metavar="KEY=VALUE", help="See `opcheck backends`."
)
@click.option("--known", type=_FILE, metavar="FILE", help="Known issues, which do not fail the run.")
@click.option("--module", "modules", multiple=True, metavar="NAME", help="Let specs call into this module.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Workers.  [default: one a core]")
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help=f"For one call; large and compiled cases get more.  [default: {DEFAULT_TIMEOUT:g}]",
)
@click.option("--resume", is_flag=True, help="Finish the same command's interrupted run.")
@click.option("--shard", metavar="I/N", help="Run the Ith of N parts, counted from 1; see `opcheck merge`.")
@click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")
def command(
    specs: tuple[str, ...],
    suites: tuple[str, ...],
    backends: tuple[str, ...],
    ops: tuple[str, ...],
    dtype_names: tuple[str, ...],
    cases: tuple[str, ...],
    level: str,
    seed: int,
    report: Path | None,
    strict: bool,
    deterministic: bool,
    batch_invariant: bool,
    fail_on: list[Region],
    exit_zero: bool,
    tolerance: str,
    rtol: tuple[str, ...],
    atol: tuple[str, ...],
    options: tuple[str, ...],
    known: Path | None,
    modules: tuple[str, ...],
    jobs: int | None,
    timeout: float | None,
    resume: bool,
    shard: str | None,
    ray: str | None,
) -> ExitCode:
    """Check operators on backends and write a report.

    With no spec and no suite, every built-in spec runs; with no backend, each available one of cpu, npu,
    cuda and onnxruntime. --suite, --backend and the filters can be given several times.

    Exits 0 if clean, 1 on findings, 2 on wrong usage or a wrong spec, 3 if a backend is missing or nothing
    was compared.
    """
    if timeout is not None and not timeout > 0:
        raise UsageError(f"--timeout {timeout:g}: expected a number of seconds above 0")
    run = Run(
        specs=list(specs),
        suites=list(suites),
        modules=list(modules),
        ops=list(ops),
        dtypes=list(dict.fromkeys(dtype_named("--dtype", name) for name in dtype_names)),
        cases=list(cases),
        level=level,
        seed=seed,
        strict=strict,
        deterministic=deterministic,
        batch_invariant=batch_invariant,
        fail_on=fail_on,
        tolerance=tolerance,
        rtol=_tolerances("--rtol", rtol),
        atol=_tolerances("--atol", atol),
        backend_options=parse_options(options),
        shard=None if shard is None else _shard(shard),
        defaults=applied_defaults(),
    )
    check_report(report, [*specs, *backends, *([str(known)] if known else [])])
    issues = load_known(known) if known else None
    request = Request(run, backends, report, issues, jobs, timeout, resume)
    progress = Progress(Console(stderr=True))
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.closing(_site(ray, request)) as site:
            ending = execute(request, site, progress)
    finally:
        signal.signal(signal.SIGTERM, previous)
    show_ending(ending, known, issues, progress)
    return ending.exit_code(exit_zero)


def load_known(path: Path) -> KnownIssues:
    from opcheck.report.known import KnownIssues

    return KnownIssues.load(path)


def _site(address: str | None, request: Request) -> Site:
    if address is None:
        return LocalSite()
    from opcheck.runner.sites.ray import RaySite

    return RaySite(address, request.backends)


def show_ending(ending: Ending, known: Path | None, issues: KnownIssues | None, progress: Progress) -> None:
    run = ending.summary.run
    # With the report itself on standard output, the table must keep out of it.
    piped = str(ending.report) in ("/dev/stdout", "/dev/fd/1")
    console = Console(stderr=piped)
    terminal.show(ending.summary, console, issues.leftovers() if issues and run.finished else ())
    console.out(text.plain(f"Report: {ending.report}"), highlight=False)
    if any(group.known is None for group in ending.summary.groups.worst_first()):
        report = "REPORT" if piped else text.shell_word(str(ending.report))
        hint = f"For a script that reproduces a finding: opcheck explain {report} CASE"
        console.out(text.plain(hint), highlight=False)
    if _has_departures_of_torch_npu(ending.summary):
        hint = "Some findings are documented departures of torch_npu from torch. To accept those: "
        copied = f"opcheck known torch_npu >> {text.shell_word(str(known))}"
        console.out(text.plain(hint + (copied if known else "--known torch_npu")), highlight=False)
    for name, reason in ending.abandoned.items():
        progress.say(f"opcheck: gave up on backend {name}: {reason}. Its other cases were skipped.")
    if ending.own_faults:
        cases = text.counted(ending.own_faults, "case")
        progress.say(f"opcheck: {cases} met a fault in opcheck itself; the report has the tracebacks")
    if ending.stray_crashes:
        progress.say(
            f"opcheck: {text.counted(ending.stray_crashes, 'worker')} crashed on a case that runs alone. "
            "An earlier case may have damaged memory; this fails a run with --strict."
        )
    for found in ending.raising:
        if found.is_most or run.strict:
            progress.say(
                f"opcheck: {found.error}" + ("" if found.is_most else ". This fails a run with --strict.")
            )
    if not run.finished:
        resumes = run.command == "run" and not run.search
        resume = "; add --resume to the same command to finish the run" if resumes else ""
        progress.say(f"opcheck: interrupted{resume}")


def _has_departures_of_torch_npu(summary: Summary) -> bool:
    if "torch_npu" not in summary.environment.versions:
        return False
    from opcheck.report.known import KnownIssues, shipped

    departures = KnownIssues.load(shipped.PATH)
    groups = (group for group in summary.groups.worst_first() if group.known is None)
    return any(departures.mark(s.example, summary.environment).known for g in groups for s in g.ranked)


def dtype_named(flag: str, name: str) -> str:
    found = dtypes.canonical(name)
    if found is None:
        raise UsageError(f"{flag}: {dtypes.why_unknown(name)}")
    return found


def _tolerances(flag: str, words: Sequence[str]) -> dict[str, float]:
    found = {}
    for word in words:
        dtype, named, number = word.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise UsageError(
                f"{flag} {word}: expected a finite number, 0 or more, as in 1e-3 or float16=1e-3"
            )
        found[dtype_named(flag, dtype) if named and dtype != "*" else "*"] = value
    return found


def _shard(word: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", word.strip())
    if parts is None or not 1 <= int(parts[1]) <= int(parts[2]):
        raise UsageError(f"--shard {word}: expected I/N with I from 1 to N, as in 1/4")
    return int(parts[1]), int(parts[2])


def check_report(report: Path | None, inputs: Sequence[str]) -> None:
    for name in inputs:
        with contextlib.suppress(OSError, ValueError):
            if report is not None and report.is_file() and report.samefile(name):
                raise UsageError(f"--json {report}: the report would overwrite a file that this run reads")

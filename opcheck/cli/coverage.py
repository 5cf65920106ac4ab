"""`opcheck coverage`."""

from __future__ import annotations

import contextlib
import dataclasses

import click
import msgspec

from opcheck.cli.output import check_output, chosen_format, write
from opcheck.coverage import table
from opcheck.coverage.measure import Survey, measure
from opcheck.errors import ExitCode, FileError, UsageError
from opcheck.report import text
from opcheck.report.io import read_report
from opcheck.report.model import Run
from opcheck.runner.plan.targets import parse_options, parse_target
from opcheck.runner.sites.local import LocalSite
from opcheck.runner.workers.lane import DEFAULT_TIMEOUT
from opcheck.spec.fields import Field
from opcheck.spec.model import LEVELS

_FORMATS = ("table", "json")


@click.command("coverage")
@click.argument("paths", nargs=-1, metavar="[SPEC_OR_DIR]... [REPORT.json]")
@click.option("--backend", metavar="B", help="A torch device.  [default: npu, else cuda, else cpu]")
@click.option("--report", metavar="REPORT", help="Count only what this run compared.")
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="A built-in suite, or `opinfo`.")
@click.option("--op", "ops", multiple=True, metavar="GLOB", help="Only these operators or spec names.")
@click.option("--dtype", "dtypes", multiple=True, metavar="D", help="Only these dtypes.")
@click.option("--case", "cases", multiple=True, metavar="GLOB", help="Only the cases with these ids.")
@click.option("--level", type=click.Choice(LEVELS), help="[default: standard]")
@click.option("--module", "modules", multiple=True, metavar="NAME", help="Let specs call into this module.")
@click.option(
    "--backend-option", "options", multiple=True, metavar="KEY=VALUE", help="See `opcheck backends`."
)
@click.option("--format", "format_name", type=click.Choice(_FORMATS), help="[default: table]")
@click.option("-o", "--output", metavar="FILE", help="Write here; a .json suffix implies the format.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Workers.  [default: one a core]")
@click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    metavar="SECONDS",
    help=f"For one call.  [default: {DEFAULT_TIMEOUT:g}]",
)
def command(
    paths: tuple[str, ...],
    backend: str | None,
    report: str | None,
    suites: tuple[str, ...],
    ops: tuple[str, ...],
    dtypes: tuple[str, ...],
    cases: tuple[str, ...],
    level: str | None,
    modules: tuple[str, ...],
    options: tuple[str, ...],
    format_name: str | None,
    output: str | None,
    jobs: int | None,
    timeout: float,
) -> ExitCode:
    """Say which of a backend's native operators the specs reach, and which they do not.

    Specs, suites and filters are chosen as for `opcheck run`; with a report, those of its run are the
    default. The backend has to be available, since the calls are traced on it.

    Exits 0, or 2 on wrong usage, or 3 if the backend is missing.
    """
    if not 0 < timeout < 1e9:
        raise UsageError(f"--timeout {timeout:g}: expected a finite number of seconds above 0")
    named = [path for path in paths if path.lower().endswith((".json", ".json.gz"))]
    reports = [*named, *([report] if report else [])]
    if len(reports) > 1:
        raise UsageError("give one report; `opcheck merge` joins those of a sharded run")
    check_output(output, [*paths, *reports])
    survey = _of_report(reports[0], backend) if reports else Survey(Run(), backend)
    run, specs = survey.run, [path for path in paths if path not in named]
    if specs or suites:
        run.specs, run.suites = specs, list(suites)
    run.ops, run.cases, run.level = list(ops) or run.ops, list(cases) or run.cases, level or run.level
    run.dtypes = [Field(name, "--dtype").dtype() for name in dtypes] or run.dtypes
    run.modules, run.shard = list(modules), None
    run.backend_options |= parse_options(options)
    with contextlib.closing(LocalSite()) as site:
        coverage = measure(dataclasses.replace(survey, jobs=jobs, timeout=timeout), site)
    if chosen_format(format_name, output, _FORMATS) == "json":
        write(msgspec.json.format(msgspec.json.encode(coverage)).decode() + "\n", output)
    else:
        write("".join(f"{text.plain(line)}\n" for line in table.lines(coverage)), output)
    return ExitCode.CLEAN


def _of_report(path: str, backend: str | None) -> Survey:
    report = read_report(path)
    if report.run.command != "run":
        raise FileError(path, None, f"is a report of `opcheck {report.run.command}`, not of `opcheck run`")
    infos = {info.name: info for info in report.environment.backends}
    if backend is None and len(infos) == 1:
        (backend,) = infos
    if backend is None or (name := parse_target(backend).name) not in infos:
        raise UsageError(f"{path} has results of {', '.join(infos)}; choose one of them with --backend")
    # The run may have had options that only its other backends take.
    given = report.run.backend_options
    report.run.backend_options = {key: given[key] for key in given if key in infos[name].options}
    return Survey(report.run, backend, path, [result for result in report.results if result.backend == name])

"""`opcheck list`."""

from __future__ import annotations

from pathlib import Path

import click

from opcheck.cases.expand.specs import expand
from opcheck.cli.streams import is_unread
from opcheck.errors import UsageError, did_you_mean
from opcheck.report import text
from opcheck.report.selector import Selector
from opcheck.spec.fields import Field
from opcheck.spec.load import builtin_root, load_specs
from opcheck.spec.model import LEVELS, Spec


@click.command("list")
@click.argument("paths", nargs=-1, metavar="[SPEC_OR_DIR]...", type=click.Path(path_type=Path))
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="A built-in suite.")
@click.option("--op", "ops", multiple=True, metavar="GLOB", help="Only these operators or spec names.")
@click.option("--dtype", "dtype_names", multiple=True, metavar="D", help="Only these dtypes.")
@click.option("--cases", is_flag=True, help="Print the id of each case, one a line.")
@click.option(
    "--level", type=click.Choice(LEVELS), default="standard", help="For --cases.  [default: standard]"
)
@click.option("--module", "modules", multiple=True, metavar="NAME", help="Let specs call into this module.")
def command(
    paths: tuple[Path, ...],
    suites: tuple[str, ...],
    ops: tuple[str, ...],
    dtype_names: tuple[str, ...],
    cases: bool,
    level: str,
    modules: tuple[str, ...],
) -> None:
    """List specs or their cases. With no spec and no suite, every built-in spec."""
    if "opinfo" in suites:
        raise UsageError("the opinfo suite has no specs to list: its cases come from torch as it runs")
    dtypes = [Field(name, "--dtype").dtype() for name in dtype_names]
    loaded = load_specs(paths, suites, modules)
    selector = Selector(ops)
    specs = [
        spec
        for spec in loaded
        if selector.matches(spec.op, spec.name) and (not dtypes or set(dtypes) & _dtypes(spec))
    ]
    if not specs:
        names = [name for spec in loaded for name in (spec.op, spec.name)]
        raise UsageError(f"no spec matches{did_you_mean(ops[0], names) if ops and not dtypes else ''}")
    if cases:
        seen: set[str] = set()
        for spec in specs:
            if is_unread():
                break
            for case in expand(spec, level, dtypes):
                if case.id not in seen:
                    seen.add(case.id)
                    click.echo(case.id)
        return
    rows = [("OPERATOR", "NAME", "FROM", "DTYPES"), *map(_row, specs)]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for row in rows:
        click.echo("  ".join((*map(str.ljust, row, widths), row[-1])))
    click.echo(f"{text.counted(len(specs), 'spec')}, {text.counted(len({s.op for s in specs}), 'operator')}")


def _dtypes(spec: Spec) -> set[str]:
    return {case.dtype for case in spec.cases}.union(spec.dtypes if spec.template else ())


def _row(spec: Spec) -> tuple[str, str, str, str]:
    path = Path(spec.path)
    source = path.parent.name if path.parent.parent == builtin_root() else f"{path}:{spec.line}"
    dtypes = " ".join(map(text.short_dtype, text.in_dtype_order(_dtypes(spec))))
    return text.plain(spec.op), text.plain(spec.name), text.plain(source), dtypes

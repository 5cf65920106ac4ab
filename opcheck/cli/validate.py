"""`opcheck validate`."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from opcheck.cases.expand.specs import expand
from opcheck.errors import ExitCode, FileError, NotAnOperator, OperatorMissing
from opcheck.report import text
from opcheck.spec.load import builtin_root, load_file, load_specs, spec_files
from opcheck.spec.model import Spec


@click.command("validate")
@click.argument("paths", nargs=-1, metavar="[SPEC_OR_DIR]...", type=click.Path(path_type=Path))
@click.option("--module", "modules", multiple=True, metavar="NAME", help="Let specs call into this module.")
def command(paths: tuple[Path, ...], modules: tuple[str, ...]) -> ExitCode:
    """Check spec files without running them. With no path, the built-in specs.

    Prints the first mistake in each file, and exits 2 if there is any.
    """
    files = spec_files(paths or [builtin_root()])
    errors: list[FileError] = []
    users: dict[str, Spec] = {}
    specs = cases = 0
    for file in files:
        try:
            for spec in load_file(file, modules):
                specs += 1
                for case in expand(spec, "standard"):
                    cases += 1
                    for name in (case.function, case.reference or case.function):
                        users.setdefault(name, spec)
        except FileError as error:
            errors.append(error)
    # Loading torch takes seconds, so the names that built-in specs use are taken on trust.
    if unknown := sorted(users.keys() - {spec.op for spec in load_specs()}):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            causes = pool.submit(_unresolved, unknown, modules).result()
        errors += [FileError(users[name].path, users[name].line, cause) for name, cause in causes.items()]
    for error_ in errors:
        click.echo(f"opcheck: {text.plain(str(error_))}", err=True)
    if errors:
        return ExitCode.USAGE
    counts = text.counted(len(files), "file"), text.counted(specs, "spec"), text.counted(cases, "case")
    click.echo(f"valid: {', '.join(counts)} at level standard")
    return ExitCode.CLEAN


def _unresolved(names: Sequence[str], modules: Sequence[str]) -> dict[str, str]:
    """Runs in a process of its own, since it imports torch and the user's modules."""
    from opcheck.backends.registry import prepare_process

    prepare_process()
    from opcheck.cases.operators.resolve import allow_modules, resolve

    allow_modules(modules)
    causes = {}
    for name in names:
        try:
            resolve(name)
        except NotAnOperator as error:
            causes[name] = str(error)
        except OperatorMissing:
            continue  # Only its own backend can tell, as with torch_npu's operators.
    return causes

"""`opcheck validate`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click

from opcheck.backends.process import prepare_process
from opcheck.cases.expand.keywords import check_keywords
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
    built_in = {spec.op for spec in load_specs()}
    errors: list[FileError] = []
    specs = cases = 0
    # The process starts only once it is asked something, since loading torch takes seconds.
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=prepare_process) as pool:

        def ask(function: Callable[..., Any], *args: Any) -> Any:
            return pool.submit(function, *args).result()

        for file in files:
            try:
                loaded, users = load_file(file, modules), dict[str, Spec]()
                specs += len(loaded)
                for spec in loaded:
                    for case in expand(spec, "standard"):
                        cases += 1
                        for name in (case.function, case.reference or case.function):
                            users.setdefault(name, spec)
                unknown = sorted(users.keys() - built_in)
                for name, cause in (ask(_unresolved, unknown, modules) if unknown else {}).items():
                    errors.append(FileError(users[name].path, users[name].line, cause))
                check_keywords(loaded, ask, modules)
            except FileError as error:
                errors.append(error)
    for error_ in errors:
        click.echo(f"opcheck: {text.plain(str(error_))}", err=True)
    if errors:
        return ExitCode.USAGE
    counts = text.counted(len(files), "file"), text.counted(specs, "spec"), text.counted(cases, "case")
    click.echo(f"valid: {', '.join(counts)} at level standard")
    return ExitCode.CLEAN


def _unresolved(names: Sequence[str], modules: Sequence[str]) -> dict[str, str]:
    """Runs in a process of its own, since it imports torch and the user's modules."""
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

"""`opcheck import`: torch_npu test files as specs."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from opcheck.capture.conversion import import_file
from opcheck.capture.writing import check_destination, write_specs
from opcheck.cli.capture import isolation, report_losses
from opcheck.errors import ExitCode, FileError
from opcheck.report.text import counted, plain, shell_word
from opcheck.runner.workers import machine

#: Cases with more elements than this are left to `--level full`.
_LARGE = 5_000_000
#: Tests with 150 million elements exist, and hold several copies.
_BYTES_PER_JOB = 4 << 30


@click.command()
@click.argument(
    "paths", metavar="TEST_FILE_OR_DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="A folder for the specs.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=300.0,
    show_default=True,
    metavar="SECONDS",
    help="The time limit for each file.",
)
@click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Files at a time. [default: one a core]"
)
def command(paths: tuple[Path, ...], output: Path, timeout: float, jobs: int | None) -> ExitCode:
    """Turn torch_npu test files into specs. It needs neither an NPU nor torch_npu.

    This EXECUTES the files, each in a process of its own: import only code that you trust. A folder stands
    for the test_*.py files under it. Whatever is not converted is listed, with the reason.
    """
    targets = _targets(paths, output)
    listing = output / "not-converted.txt"
    for destination in (*targets.values(), listing):
        check_destination(destination)
    jobs = jobs or max(min(machine.cores(), machine.free_memory() // _BYTES_PER_JOB), 1)
    losses, converted, cases = [], 0, 0
    pool = ThreadPoolExecutor(jobs)
    try:
        with isolation() as isolate:
            results = pool.map(lambda file: import_file(file, timeout, isolate), targets)
            for (file, target), conversion in zip(targets.items(), results, strict=True):
                losses += [f"{file}: {loss}" for loss in conversion.losses]
                if conversion.entries:
                    write_specs(target, file.name, conversion, full_above=_LARGE)
                    converted, cases = converted + 1, cases + conversion.size
                rest = f", {len(conversion.losses)} not converted" if conversion.losses else ""
                click.echo(plain(f"{file}: {counted(conversion.size, 'case')}{rest}"))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        report_losses(listing, losses)
    click.echo(f"Wrote {counted(cases, 'case')} from {converted} of {counted(len(targets), 'file')}.")
    if not converted:
        return ExitCode.NOTHING_CHECKED
    click.echo(f"Check them with: opcheck run {plain(shell_word(str(output)))}")
    return ExitCode.CLEAN


def _targets(paths: Sequence[Path], output: Path) -> dict[Path, Path]:
    """Each test file, once, with the spec file that it becomes."""
    targets: dict[Path, Path] = {}
    seen, taken = set(), set()
    for path in paths:
        if not path.exists():
            raise FileError(path, None, "no such file or folder")
        if not path.is_dir() and path.suffix != ".py":
            raise FileError(path, None, "is not a Python file")
        files = sorted(path.rglob("test_*.py")) if path.is_dir() else [path]
        if not files:
            raise FileError(path, None, "holds no test_*.py file")
        for file in files:
            if file.resolve() in seen:
                continue
            folder = output / file.parent.relative_to(path) if path.is_dir() else output
            stem, count = file.stem.removeprefix("test_") or file.stem, 1
            # In lower case, since some file systems tell no difference.
            while str(target := folder / f"{stem}{f'-{count}' if count > 1 else ''}.yaml").lower() in taken:
                count += 1
            seen.add(file.resolve())
            taken.add(str(target).lower())
            targets[file] = target
    return targets

"""`opcheck import`: torch_npu test files, or an msprobe dump, as specs."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

from opcheck.capture.conversion import Conversion, import_file
from opcheck.capture.goldens.package import PACKAGE
from opcheck.capture.subjects import lost_subject
from opcheck.capture.writing import (
    check_destination,
    check_ours,
    write_references,
    write_skeletons,
    write_specs,
)
from opcheck.cli.capture import isolation, report_losses
from opcheck.errors import ExitCode, FileError, UsageError
from opcheck.msprobe.dump import DumpPart, is_dump, read_dump
from opcheck.msprobe.run import import_part
from opcheck.report.text import counted, plain, shell_word
from opcheck.runner.workers import machine

#: Cases with more elements than this are left to `--level full`.
_LARGE = 5_000_000
#: Tests with 150 million elements exist, and hold several copies.
_BYTES_PER_JOB = 4 << 30


class _Destinations(NamedTuple):
    spec: Path
    skeleton: Path
    references: Path


@click.command()
@click.argument("paths", metavar="TESTS_OR_DUMP...", nargs=-1, required=True, type=click.Path(path_type=Path))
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
@click.option(
    "--module",
    "modules",
    multiple=True,
    metavar="NAME",
    help="A module of yours whose operators, or CPU functions, the tests call.",
)
def command(
    paths: tuple[Path, ...], output: Path, timeout: float, jobs: int | None, modules: tuple[str, ...]
) -> ExitCode:
    """Turn torch_npu test files, or an msprobe dump, into specs. It needs neither an NPU nor torch_npu.

    This EXECUTES test files, each in a process of its own: import only code that you trust. A folder stands
    for the test_*.py files under it, unless it is a dump. What is not converted is listed, with the reason.
    """
    parts = _parts(paths)
    targets = _part_targets(parts.values(), output) if parts else _targets(paths, output)
    listing = output / "not-converted.txt"
    for destination in (*(target.spec for target in targets.values()), listing):
        check_destination(destination)
    for target in targets.values():
        check_ours(target.skeleton)
        check_ours(target.references)
    jobs = jobs or max(min(machine.cores(), machine.free_memory() // _BYTES_PER_JOB), 1)
    done: dict[Path, Conversion] = {}
    pool = ThreadPoolExecutor(jobs)
    try:
        with isolation() as isolate:

            def converted_from(file: Path) -> Conversion:
                if file in parts:
                    return import_part(parts[file], modules, timeout, isolate)
                return import_file(file, targets[file].references.stem, modules, timeout, isolate)

            results = pool.map(converted_from, targets)
            for (file, target), conversion in zip(targets.items(), results, strict=True):
                done[file] = conversion
                # A dump's calls are all real ones, so no level leaves any out.
                _write(file, target, conversion, math.inf if parts else _LARGE)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if done:
            _report(listing, done, targets)
    converted = [conversion for conversion in done.values() if conversion.entries]
    cases = sum(conversion.size for conversion in converted)
    click.echo(f"Wrote {counted(cases, 'case')} from {len(converted)} of {counted(len(targets), 'file')}.")
    if not converted:
        return ExitCode.NOTHING_CHECKED
    folder, has_references = shell_word(str(output)), any(conversion.references for conversion in converted)
    flags = "".join(f" --module {shell_word(name)}" for name in (*modules, *[PACKAGE] * has_references))
    # CANN keeps its own Python packages on PYTHONPATH.
    path = f'PYTHONPATH={folder}"${{PYTHONPATH:+:$PYTHONPATH}}" ' if has_references else ""
    click.echo(plain(f"Check them with: {path}opcheck run {folder}{flags}"))
    return ExitCode.CLEAN


def _write(file: Path, target: _Destinations, conversion: Conversion, full_above: float) -> None:
    write_references(target.references, file.name, conversion)
    write_skeletons(target.skeleton, file.name, conversion, full_above)
    if conversion.entries:
        write_specs(target.spec, file.name, conversion, full_above)
    else:
        target.spec.unlink(missing_ok=True)
    rest = f", {len(conversion.losses)} not converted" if conversion.losses else ""
    click.echo(plain(f"{file}: {counted(conversion.size, 'case')}{rest}"))


def _report(listing: Path, done: dict[Path, Conversion], targets: dict[Path, _Destinations]) -> None:
    losses, headless = [], []
    for file, conversion in done.items():
        losses += [f"{file}: {loss}" for loss in conversion.losses]
        subjects = [loss.subject for loss in conversion.losses if loss.subject]
        kept = [op for op, cases in conversion.entries.items() if any("raises" not in case for case in cases)]
        if file.suffix == ".py" and (lost := lost_subject(file, kept, subjects)) is not None:
            has_skeleton = any(op == lost for op, _ in conversion.unfinished)
            skeleton = f" (skeleton: {targets[file].skeleton})" if has_skeleton else ""
            headless.append(f"{file}: {lost or 'no call of it was seen'}{skeleton}")
    title = f"The main operator was lost in {len(headless)} of {counted(len(done), 'file')}:"
    report_losses(listing, losses, [title, *(f"  {line}" for line in headless)] if headless else [])


def _parts(paths: Sequence[Path]) -> dict[Path, DumpPart]:
    dumps = list(filter(is_dump, paths))
    if dumps and len(paths) > 1:
        raise UsageError(f"{dumps[0]} is an msprobe dump; import it alone, into a folder of its own")
    return {part.path: part for dump in dumps for part in read_dump(dump)}


def _part_targets(parts: Iterable[DumpPart], output: Path) -> dict[Path, _Destinations]:
    return {
        part.path: _Destinations(
            output / f"{part.label}.yaml",
            output / f"{part.label}.todo",
            output / PACKAGE / f"{part.label}.py",
        )
        for part in parts
    }


def _targets(paths: Sequence[Path], output: Path) -> dict[Path, _Destinations]:
    """Each test file, once, with the files that it becomes."""
    targets: dict[Path, _Destinations] = {}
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
            module = re.sub(r"\W|^(?=\d)", "_", "_".join(target.relative_to(output).with_suffix("").parts))
            while module.lower() in taken:
                module += "_"
            taken.add(module.lower())
            targets[file] = _Destinations(
                target, target.with_suffix(".todo"), output / PACKAGE / f"{module}.py"
            )
    return targets

"""Checks what the user asked of a watch, in the same words for the command and for Python."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from opcheck.errors import FileError, UsageError
from opcheck.report.io import check_writable, findings_folder
from opcheck.report.model import Run, Watch
from opcheck.spec.load import load_specs
from opcheck.watch import wire
from opcheck.watch.news import Known, Terms
from opcheck.watch.supervisor import Request

if TYPE_CHECKING:
    from opcheck.report.known import KnownIssues

#: In MiB: for the tensors of failing calls, and for the calls that wait for their verdicts.
KEEP, BUFFER = 1024, 4096
_MOST_BUFFER = 1 << 20


def choice_of(
    steps: str | None, every: int, ops: Sequence[str], within: Sequence[str], sample: float
) -> wire.Choice:
    if every < 1:
        raise UsageError(f"--every {every}: expected a number of steps, from 1")
    if not 0 < sample <= 1:
        raise UsageError(f"--sample {sample:g}: expected a share above 0 and at most 1, such as 0.05")
    # Calls are ATen's, which a public name such as `torch.nn.functional.gelu` ends in.
    names = (
        re.sub(r"^(torch(?!\.ops\.)|torch_npu|F)\.(\w+\.)*", "", op.strip()).replace("::", ".") for op in ops
    )
    ranges = () if steps is None else tuple(_range(word, steps) for word in steps.split(","))
    return wire.Choice(ranges, every, tuple(names), tuple(each.strip() for each in within), sample)


def _range(word: str, steps: str) -> tuple[int, int | None]:
    found = re.fullmatch(r"\s*(\d{1,18})\s*(-\s*(\d{1,18})?\s*)?", word)
    if found is None:
        raise UsageError(f"--steps {steps}: expected steps and ranges of them, from 0, as in 0,10-20,500-")
    first = int(found[1])
    last = int(found[3]) if found[3] else None if found[2] else first
    if last is not None and last < first:
        raise UsageError(f"--steps {steps}: {word.strip()} ends before it starts")
    return first, last


def make_request(
    run: Run,
    choice: wire.Choice,
    report: Path | None,
    *,
    program: Sequence[str] = (),
    backend: str | None = None,
    keep: float = KEEP,
    buffer: int = BUFFER,
    threads: int | None = None,
    known: KnownIssues | None = None,
) -> Request:
    if not 0 <= keep < 1 << 40:
        raise UsageError(f"--keep {keep:g}: expected a number of MiB, from 0")
    if not 1 <= buffer <= _MOST_BUFFER:
        raise UsageError(f"--buffer {buffer}: expected a number of MiB, from 1 to {_MOST_BUFFER:,}")
    if report is not None:
        check_writable(report)
    run.command, run.watch = (
        "watch",
        Watch(list(program), choice=_flags(choice), replayed=backend is not None),
    )
    terms = Terms(
        folder=report and findings_folder(report),
        cap=int(keep * 2**20),
        known=_references(run),
        modules=tuple(run.modules),
        backend=backend,
        options=run.backend_options,
        threads=threads or 0,
    )
    return Request(run, choice, terms, buffer << 20, report, known)


def _references(run: Run) -> dict[str, Known]:
    found = {}
    for spec in load_specs([Path(name) for name in run.specs], modules=run.modules) if run.specs else ():
        name = re.sub(r"^torch_npu\.", "torch.ops.npu.", spec.op).split(".")
        if name[:2] != ["torch", "ops"] or spec.reference is None:
            cause = "a watch takes specs that give a `reference` for an operator named torch.ops.LIBRARY.NAME"
            raise FileError(spec.path, spec.line, cause)
        found[".".join(name[2:4])] = Known(spec.reference, spec.traits, dict(spec.tolerances))
    return found


def _flags(choice: wire.Choice) -> list[str]:
    steps = (str(first) if first == last else f"{first}-{last or ''}" for first, last in choice.steps)
    return [
        *(["--steps", ",".join(steps)] if choice.steps else []),
        *(["--every", str(choice.every)] if choice.every > 1 else []),
        *(word for op in choice.ops for word in ("--op", op)),
        *(word for module in choice.within for word in ("--within", module)),
        *(["--sample", f"{choice.sample:g}"] if choice.sample < 1 else []),
    ]

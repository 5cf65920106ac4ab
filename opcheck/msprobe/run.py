"""A dump, from the side of the parent process, which has no torch."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opcheck.backends.registry import describe_environment
from opcheck.capture import journal
from opcheck.capture.calls import collect
from opcheck.capture.conversion import Conversion, Isolate, convert
from opcheck.cases.ids import id_by_place
from opcheck.core import dtypes
from opcheck.core.settings import IN_DUMP, Settings
from opcheck.errors import FileError
from opcheck.msprobe.dump import ApiCall, DumpPart, dtype_of, tensors_in
from opcheck.report.model import BackendInfo, Result
from opcheck.report.text import counted
from opcheck.runner.execute import Ending
from opcheck.runner.recorded.run import CallSite, RecordedRun


@dataclass(frozen=True)
class PlacedCall:
    place: CallSite
    call: ApiCall


def judge_dump(run: RecordedRun, parts: Sequence[DumpPart]) -> tuple[Ending, list[Result]]:
    """The results are in the order of the program: by step, and ranks side by side."""
    for part in parts:
        if not part.has_values:
            cause = (
                'has no values to judge; dump with task "tensor", or make specs of it with `opcheck import`'
            )
            raise FileError(part.path, None, cause)
    order = sorted((part.step or 0, at, n) for n, part in enumerate(parts) for at in range(len(part.calls)))
    operators = run.workers.ask(_operators, {call.api for part in parts for call in part.calls})
    calls = [(parts[n], parts[n].calls[at]) for _, at, n in order]
    placed = [_placed(part, call, operators[call.api]) for part, call in calls if call.api in operators]
    idle, modules = len(calls) - len(placed), sum(part.modules for part in parts)
    left = [f"{idle:,} that compute nothing"] * bool(idle) + [f"{modules:,} entries of modules"] * bool(
        modules
    )
    without = f", leaving out {' and '.join(left)}" if left else ""
    run.progress.say(f"Judging {counted(len(placed), 'call')} from {counted(len(parts), 'dump')}{without}")
    environment = run.workers.ask(describe_environment, [BackendInfo(IN_DUMP, device="as dumped")])
    results = run.judge(_open_judge, placed)
    return run.write(environment, results), results


def import_part(part: DumpPart, modules: Sequence[str], seconds: float, isolate: Isolate) -> Conversion:
    with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
        if death := isolate(seconds, _journal, (part, folder)):
            raise FileError(part.path, None, f"while it was being read, {death}")
        recording = collect(journal.read(Path(folder)))
    return convert(recording, isolate, modules=modules)


def _journal(part: DumpPart, folder: str) -> None:
    from opcheck.msprobe import calls

    for event in calls.events_of(part):
        journal.append(folder, *event)


def _placed(part: DumpPart, call: ApiCall, op: str) -> PlacedCall:
    dumped = tensors_in([call.forward.output, call.forward.input_args] if call.forward else [])
    found = [dtype for dtype in map(dtype_of, dumped) if dtype in dtypes.ALL]
    dtype = next(filter(dtypes.differentiable, found), found[0] if found else "float32")
    name = id_by_place(op, dtype, f"{part.label},{call.name}")
    return PlacedCall(CallSite(name, op, IN_DUMP, dtype, call.module, part.step), call)


def _operators(apis: set[str]) -> dict[str, str]:
    from opcheck.msprobe import calls

    return {api: [*calls.operators(api), api][0] for api in apis if calls.computes(api)}


def _open_judge() -> Callable[[PlacedCall], Result]:
    from opcheck.msprobe.judging import judge_call

    return lambda placed: judge_call(placed.call, Settings())

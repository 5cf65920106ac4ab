"""From a recording to specs, and the list of what could not become one. No torch."""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opcheck.capture import journal
from opcheck.capture.calls import Loss, Recorded, Recording, collect

#: Calls a function in a process of its own, with a limit in seconds. Returns how it died, if it did.
Isolate = Callable[[float, Callable[..., None], tuple[Any, ...]], str | None]

_DRY_RUN_SECONDS = 1800.0


@dataclass(frozen=True)
class Conversion:
    #: The items of each operator's `cases`, in the order of first use.
    entries: dict[str, list[dict[str, Any]]]
    losses: list[Loss]

    @property
    def size(self) -> int:
        return sum(map(len, self.entries.values()))


def import_file(path: Path, seconds: float, isolate: Isolate) -> Conversion:
    with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
        death = isolate(
            seconds, _in_worker, ("npu_tests.running", "run_test_file", str(path.resolve()), folder)
        )
        recording = collect(journal.read(Path(folder)))
    if death:
        recording.losses.append(Loss(recording.last or "", "", f"{death}; the tests after it did not run"))
    return convert(recording, isolate)


def convert(recording: Recording, isolate: Isolate) -> Conversion:
    losses = list(recording.losses)
    entries: dict[str, dict[str, dict[str, Any]]] = {}
    for call, (problem, entry) in zip(recording.calls, _tried(recording.calls, isolate), strict=True):
        if problem:
            losses.append(Loss(call.case["where"], call.op, problem))
        else:
            entries.setdefault(call.op, {})[repr(entry)] = entry
    kept = {op: _without_forward_only_copies(list(found.values())) for op, found in entries.items()}
    return Conversion(kept, list(dict.fromkeys(losses)))


def _tried(calls: Sequence[Recorded], isolate: Isolate) -> list[tuple[Any, ...]]:
    """A call that kills its process costs only itself."""
    verdicts: list[tuple[Any, ...]] = []
    while len(verdicts) < len(calls):
        with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
            death = isolate(
                _DRY_RUN_SECONDS, _in_worker, ("dry_run", "try_calls", calls[len(verdicts) :], folder)
            )
            verdicts += journal.read(Path(folder))
        if len(verdicts) < len(calls):
            verdicts.append((f"on generated inputs {death}", None))
    return verdicts


def _without_forward_only_copies(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A case with gradients checks the outputs too."""
    covered = {repr({k: v for k, v in entry.items() if k != "grad"}) for entry in entries if "grad" in entry}
    return [entry for entry in entries if repr(entry) not in covered]


def _in_worker(module: str, function: str, *args: Any) -> None:
    """By name, since those modules import torch."""
    getattr(importlib.import_module(f"opcheck.capture.{module}"), function)(*args)

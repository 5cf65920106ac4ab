"""From a recording to specs, and the list of what could not become one. No torch."""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opcheck.capture import journal
from opcheck.capture.calls import Loss, RecordedCall, Recording, collect
from opcheck.capture.goldens.package import INIT, PACKAGE, Golden, module_source
from opcheck.errors import UsageError

#: Calls a function in a process of its own, with a limit in seconds. Returns how it died, if it did.
Isolate = Callable[[float, Callable[..., None], tuple[Any, ...]], str | None]

_DRY_RUN_SECONDS = 1800.0


@dataclass(frozen=True)
class Conversion:
    #: The items of each operator's `cases`, in the order of first use.
    entries: dict[str, list[dict[str, Any]]]
    losses: list[Loss]
    #: The same for calls that lack only a reference, by operator and by why they have none.
    unfinished: dict[tuple[str, str], list[dict[str, Any]]] = field(default_factory=dict)
    #: The module that holds the references which came from the test, if any did.
    references: str | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.entries.values()))


def import_file(
    path: Path, name: str, modules: Sequence[str], seconds: float, isolate: Isolate
) -> Conversion:
    """`name` is that of the module, in `PACKAGE`, that the file's references will be written to."""
    with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
        arguments = ("npu_tests.running", "run_test_file", str(path.resolve()), folder, modules)
        death = isolate(seconds, _in_worker, arguments)
        recording = collect(journal.read(Path(folder)))
    if recording.refusal:
        raise UsageError(recording.refusal)
    if death:
        recording.losses.append(Loss(recording.last or "", "", f"{death}; the tests after it did not run"))
    return convert(recording, isolate, name, modules)


def convert(
    recording: Recording, isolate: Isolate, name: str = "", modules: Sequence[str] = ()
) -> Conversion:
    losses, goldens = list(recording.losses), _name_references(recording.calls, name)
    entries: dict[str, dict[str, dict[str, Any]]] = {}
    unfinished: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
    used: dict[str, Golden] = {}
    verdicts = _tried(recording, isolate, name, goldens, modules)
    for call, (problem, entry) in zip(recording.calls, verdicts, strict=True):
        if not problem:
            entries.setdefault(call.op, {})[repr(entry)] = entry
            used |= {call.reference: goldens[call.reference]} if call.reference else {}
            continue
        if call.missing:
            why = f"with the test's function as its reference, {problem}" if call.golden else call.missing
            unfinished.setdefault((call.op, why), {})[repr(call.entry())] = call.entry()
            problem = f"it has no reference: {why}"
        losses.append(Loss(call.case["where"], call.op, problem))
    return Conversion(
        {op: _without_forward_only_copies(list(found.values())) for op, found in entries.items()},
        list(dict.fromkeys(losses)),
        {key: list(found.values()) for key, found in unfinished.items()},
        _source(used) if used else None,
    )


def _name_references(calls: Sequence[RecordedCall], module: str) -> dict[str, Golden]:
    """Calls that reach the test's function in the same way share a reference."""
    names: dict[str, str] = {}
    for call in calls:
        if call.golden:
            word = call.op.rpartition(".")[2].strip("_")
            fresh = f"{PACKAGE}.{module}.{word}_reference_{len(names) + 1}"
            call.reference = names.setdefault(call.golden.body, fresh)
    return {call.reference: call.golden for call in calls if call.reference and call.golden}


def _source(goldens: dict[str, Golden]) -> str:
    return module_source((name.rpartition(".")[2], golden) for name, golden in goldens.items())


def _tried(
    recording: Recording, isolate: Isolate, name: str, goldens: dict[str, Golden], modules: Sequence[str]
) -> list[tuple[Any, ...]]:
    """A call that kills its process costs only itself."""
    calls, verdicts = recording.calls, list[tuple[Any, ...]]()
    while len(verdicts) < len(calls):
        with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
            if goldens:
                Path(folder, PACKAGE).mkdir()
                Path(folder, PACKAGE, "__init__.py").write_text(INIT)
                Path(folder, PACKAGE, f"{name}.py").write_text(_source(goldens), encoding="utf-8")
            arguments = (
                "dry_run",
                "try_calls",
                calls[len(verdicts) :],
                folder,
                modules,
                [*recording.libraries],
            )
            death = isolate(_DRY_RUN_SECONDS, _in_worker, arguments)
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

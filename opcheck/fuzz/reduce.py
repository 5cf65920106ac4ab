"""From a finding to the smallest spec that `run` replays to the same verdict.

Invariant: whatever `replays` yields was read back from a file, and failed as the finding does in a new
process of the backend.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opcheck.capture.saving import save
from opcheck.cases.codec import decode
from opcheck.cases.expand.specs import expand
from opcheck.core.case import Case
from opcheck.core.formats import Array
from opcheck.explain import facts
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.finding import Failure
from opcheck.explain.sequence import SequenceShrinker
from opcheck.explain.shrink import Shrinker
from opcheck.report.model import Result
from opcheck.runner.workers.lane import LocalLane
from opcheck.runner.workers.protocol import Setup
from opcheck.spec.load import load_file

#: Of more values than this, a file gives the recipe if that shows the fault too.
_MOST_WRITTEN = 256
#: A smaller case has another id, and so other cotangents and drawn values. So many seeds are tried for them.
_SEEDS = 4


@dataclass(frozen=True)
class Replay:
    case: Case
    result: Result


class Reduction:
    def __init__(
        self, finding: Result, target: int, lane: LocalLane, setup: Setup, ask: Callable[..., Any]
    ) -> None:
        assert finding.call is not None
        self._finding, self._case, self._failure = finding, decode(finding.call), Failure.of(finding)
        self._target, self._lane, self._setup, self._ask = target, lane, setup, ask

    def replays(self, seconds: float) -> Iterator[Replay]:
        """The case as it was found, and then, after shrinking for up to `seconds`, a smaller one."""
        tries = (self._replay(self._case) for _ in range(_SEEDS if self._finding.varies else 1))
        if (found := next(filter(None, tries), None)) is None:
            return
        yield found
        if seconds > 0:
            calls = self._shrunk(time.monotonic() + seconds)
            tries = (self._replay(case) for case in self._spellings(calls))
            if smaller := next(filter(None, tries), None):
                yield smaller

    def _shrunk(self, deadline: float) -> list[ConcreteCase]:
        case, check, seconds = self._case, self._failure.check, deadline - time.monotonic()
        if case.after:
            sequence = SequenceShrinker(case, check, self._afresh, seconds)
            sequence.shrink(self._freeze)
            return sequence.calls
        # A death counts only in a new process, so one that is used would only have to die twice.
        judge = self._afresh if check.status == "timeout" else lambda c: self._lane.judge(c, self._target)
        shrinker = Shrinker(case, check, judge, seconds)
        shrinker.shrink(self._freeze)
        self._failure = shrinker.failure
        return [shrinker.sample]

    def _spellings(self, calls: list[ConcreteCase]) -> Iterator[Case]:
        written = [call.runnable() for call in calls]
        tensors = (tensor for call in written for _, tensor in call.inputs)
        is_long = sum(tensor.numel for tensor in tensors if tensor.data.kind == "values") > _MOST_WRITTEN
        for *after, case in ([call.case for call in calls], written) if is_long else (written,):
            for seed in range(1 if self._finding.status == "timeout" else _SEEDS):
                yield replace(case, seed=seed, after=tuple(replace(call, seed=seed) for call in after))

    def _replay(self, case: Case) -> Replay | None:
        with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
            save(path := Path(folder, "finding.yaml"), case)
            (spec,) = load_file(path, self._setup.modules)
        (read,) = expand(spec)
        result = self._afresh(read)
        is_same = result.status == self._finding.status and self._failure.among(result) is not None
        return Replay(case, result) if is_same else None

    def _afresh(self, case: Case) -> Result:
        return self._lane.judge(case, self._target, afresh=True)

    def _freeze(self, case: Case) -> dict[str, Array]:
        return self._ask(facts.input_values, case, self._setup.settings.seed)

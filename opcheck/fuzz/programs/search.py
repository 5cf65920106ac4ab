"""A search among programs. No two fail alike, so a finding is shrunk first, and then named and grouped."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from opcheck.backends.onnx.levels import OPTION, has_levels
from opcheck.cases.codec import decode
from opcheck.core.case import Case
from opcheck.errors import OpcheckError
from opcheck.explain.finding import Failure
from opcheck.explain.programs.levels import level_note, lowest_level
from opcheck.explain.programs.shrink import StatementShrinker, Subject, TensorShrinker, opening
from opcheck.fuzz.reduce import Reduction, Replay
from opcheck.fuzz.search import Found, Searcher
from opcheck.report.model import FINDINGS, Result
from opcheck.runner.workers.lane import Lane, LocalLane
from opcheck.runner.workers.process import Cancelled, Died

#: Seconds to cut one program's statements. On a compiler each try takes a few.
_MOST_CUTTING = 90.0
#: A shorter message, such as a bare AssertionError, may come from anywhere.
_TELLING = 30


@dataclass
class _Met:
    """The bugs that one backend has shown."""

    #: By the name of a shrunk program: its operators, and what is to be said of them.
    operators: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    #: By the opening of an error: the name of the program that raised it.
    errors: dict[str, str] = field(default_factory=dict)


class ProgramSearcher(Searcher):
    def run(self, tick: Callable[[], None]) -> None:
        self._met = [_Met() for _ in self._terms.setup.targets]
        super().run(tick)

    def _lane(self, number: int, cancel: threading.Event) -> Lane:
        # Each program is compiled anew, so to look for an earlier one that it needs would only cost time.
        return self._site.plain_lane(self._terms.setup, number, cancel)

    def _is_held_back(self, result: Result) -> bool:
        return result.status in FINDINGS

    def _named(self, lane: Lane, finding: Result, target: int) -> Result:
        """The result of the shrunk program, or the finding itself if there was no time."""
        assert isinstance(lane, LocalLane) and finding.call is not None
        met, error = self._met[target], opening(finding) if finding.status == "error" else ""
        if error in met.errors:
            finding.op = finding.spec = met.errors[error]
            return finding
        seconds = min(_MOST_CUTTING, self._deadline - time.monotonic())
        shrinker = StatementShrinker(decode(finding.call), finding, self._subject(lane, target), seconds)
        with contextlib.suppress(Cancelled, OpcheckError, Died):
            shrinker.shrink(dict(met.operators))
        result = shrinker.result
        if shrinker.same_as:
            result.op = result.spec = shrinker.same_as
        if shrinker.finished:
            met.operators[result.op] = shrinker.program.operators
            met.errors |= {error: result.op} if len(error) >= _TELLING else {}
        if note := shrinker.note():
            met.notes[result.op] = note
            result.notes.append(note)
        return result

    def _replays(self, lane: Lane, bench: LocalLane, found: Found, seconds: float) -> Iterator[Replay]:
        assert isinstance(lane, LocalLane)
        finding, target, setup = found.result, found.target, self._terms.setup
        # The search's own process has the compiler loaded, and the program compiled.
        reduction = _ProgramReduction(finding, target, bench, setup, self._site.ask)
        if replay := reduction.replay(self._subject(lane, target), seconds):
            notes = [self._met[target].notes.get(finding.op), self._level(replay, target)]
            replay.result.notes += filter(None, notes)
            yield replay

    def _subject(self, lane: LocalLane, target: int) -> Subject:
        return Subject(lambda case: lane.judge(case, target), self._site.ask, self._terms.run.seed)

    def _level(self, replay: Replay, target: int) -> str | None:
        setup, backend = self._terms.setup, self._terms.backends.infos[target]

        def fails_at(level: str) -> bool:
            other = replace(setup, options={**setup.options, OPTION: level})
            with contextlib.closing(self._site.plain_lane(other, 0, self._stop_saving)) as lane:
                return Failure.of(replay.result).among(lane.judge(replay.case, target)) is not None

        return level_note(lowest_level(backend, fails_at)) if has_levels(backend.name) else None


class _ProgramReduction(Reduction):
    def replay(self, subject: Subject, seconds: float) -> Replay | None:
        """Only the smallest that fails again, since a new process has to load the compiler."""
        tries: list[Case] = []
        if seconds > 0:
            shrinker = TensorShrinker(self._case, self._failure.check, subject, seconds)
            with contextlib.suppress(Cancelled):
                shrinker.shrink(self._freeze)
            tries.append(shrinker.sample.runnable())
        return next(filter(None, map(self._replay, [*tries, self._case])), None)

"""Keeps every lane busy with drawn cases until the time is up, and saves what they find."""

from __future__ import annotations

import contextlib
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from opcheck.capture.saving import save
from opcheck.errors import OpcheckError
from opcheck.fuzz.ledger import Defect, Ledger
from opcheck.fuzz.reduce import Reduction, Replay
from opcheck.fuzz.schedule import Schedule, Share, Source
from opcheck.report import text
from opcheck.report.findings import defect_of, problems, rerun_command, symptom
from opcheck.report.model import FINDINGS, RAN, Result, Run
from opcheck.report.selector import Selector
from opcheck.runner.plan.batches import make_plan
from opcheck.runner.plan.targets import Backends
from opcheck.runner.sites.local import LocalSite
from opcheck.runner.workers import machine
from opcheck.runner.workers.lane import Lane, LocalLane, TargetLost
from opcheck.runner.workers.process import Cancelled, Died
from opcheck.runner.workers.protocol import Setup, Task, Verdict, decode_result
from opcheck.spec.parse import short_name

#: Seconds past the budget for a finding that is in hand: the first half to shrink it, the rest to replay it.
SLACK = 10.0
#: Seconds of shrinking for one finding, and the share of the budget after which each gets only the least.
_LEAST_SHRINKING, _MOST_SHRINKING, _SHRINKING_SHARE = 1.0, 30.0, 0.3
#: The most cases in a turn. A backend that compiles pays for each batch.
_TURN, _COMPILED_TURN = 16, 64
_LONG_SILENCE = 3.0


class Found(NamedTuple):
    """A finding to shrink and save."""

    defect: Defect
    result: Result
    target: int


@dataclass(frozen=True)
class Terms:
    run: Run
    backends: Backends
    setup: Setup
    lanes: int
    budget: float
    #: Where findings are saved.
    folder: Path


class Searcher:
    """Setting `interrupted` ends the search at once. `say` may be called from any thread."""

    def __init__(
        self,
        terms: Terms,
        streams: Sequence[Source],
        site: LocalSite,
        ledger: Ledger,
        interrupted: threading.Event,
        say: Callable[[str], None],
    ) -> None:
        self._terms, self._site, self._ledger, self._say = terms, site, ledger, say
        most = _COMPILED_TURN if any(target.compiles for target in terms.setup.targets) else _TURN
        self._schedule = Schedule(streams, terms.run.seed, most, min(terms.budget / 10, 30))
        self._interrupted, self._lock = interrupted, threading.Lock()
        self._stop_drawing, self._stop_saving = threading.Event(), threading.Event()
        self._deadline, self._shrinking = time.monotonic() + terms.budget, 0.0
        #: Why, for each target that no longer opens.
        self.abandoned: dict[int, str] = {}

    def run(self, tick: Callable[[], None]) -> None:
        """`tick` is called a few times a second."""
        machine.allow_many_files()
        with ThreadPoolExecutor(self._terms.lanes) as threads:
            try:
                running = {threads.submit(self._drive, number) for number in range(self._terms.lanes)}
                while running:
                    done, running = wait(running, 0.1, FIRST_EXCEPTION)
                    for thread in done:
                        thread.result()
                    late = time.monotonic() - self._deadline
                    if late >= 0 or self._interrupted.is_set():
                        self._stop_drawing.set()
                    if late >= SLACK or self._interrupted.is_set():
                        self._stop_saving.set()
                    tick()
            finally:
                self._stop_drawing.set()
                self._stop_saving.set()

    def _drive(self, number: int) -> None:
        setup = self._terms.setup
        with (
            contextlib.suppress(Cancelled),
            contextlib.closing(self._lane(number, self._stop_drawing)) as lane,
            contextlib.closing(self._site.plain_lane(setup, number, self._stop_saving)) as bench,
        ):
            while not self._stop_drawing.is_set() and len(self.abandoned) < len(setup.targets):
                with self._lock:
                    turn = self._schedule.take()
                if turn is None:
                    return
                began = time.monotonic()
                found, held_back = self._judge(lane, *turn)
                with self._lock:
                    self._schedule.give_back(turn[0], time.monotonic() - began)
                for each in found:
                    self._reduce(lane, bench, each)
                self._take_up(lane, bench, turn[0], held_back)

    def _lane(self, number: int, cancel: threading.Event) -> Lane:
        return self._site.lane(self._terms.setup, number, cancel)

    def _is_held_back(self, result: Result) -> bool:
        """Whether it goes into the ledger only after the turn, and as `_named` gives it."""
        return False

    def _named(self, lane: Lane, finding: Result, target: int) -> Result:
        return finding

    def _take_up(
        self, lane: Lane, bench: LocalLane, share: Share, findings: list[tuple[Result, int]]
    ) -> None:
        for finding, target in findings:
            result = finding if self._stop_drawing.is_set() else self._named(lane, finding, target)
            if defect := self._record(share, result):
                # The findings after it must still be recorded.
                with contextlib.suppress(Cancelled):
                    self._reduce(lane, bench, Found(defect, result, target))

    def _judge(
        self, lane: Lane, share: Share, numbers: range
    ) -> tuple[list[Found], list[tuple[Result, int]]]:
        """Gives the findings to save, and those that are held back, each with its target."""
        found: dict[int, Found] = {}
        held_back, answered = [], time.monotonic()
        try:
            with contextlib.closing(self._verdicts(lane, share, numbers)) as verdicts:
                for verdict in verdicts:
                    result, answered = decode_result(verdict.line), time.monotonic()
                    if self._is_held_back(result):
                        held_back.append((result, verdict.job.target))
                    elif defect := self._record(share, result):
                        found[id(defect)] = Found(defect, result, verdict.job.target)
                    if result.status == "timeout":
                        break  # The rest of the turn may hang as well.
        except TargetLost as lost:
            self.abandoned.setdefault(lost.target, lost.reason)
        except Cancelled:
            # A hang is a verdict only after a second try, which there may have been no time for.
            if (silence := time.monotonic() - answered) > _LONG_SILENCE:
                op = share.stream.op
                self._say(f"warning: {op} had given no answer for {silence:.0f} s when the search ended")
        return list(found.values()), held_back

    def _verdicts(self, lane: Lane, share: Share, numbers: range) -> Generator[Verdict, None, None]:
        plan = make_plan([share.stream.cases(numbers)], self._terms.backends.infos, Selector())
        used = False
        for packed, jobs in (batch.task() for batch in plan.batches):
            if open_jobs := [job for job in jobs if job.target not in self.abandoned]:
                used = True
                with contextlib.closing(lane.run(Task(packed, open_jobs))) as stream:
                    for verdicts in stream:
                        yield from verdicts
        share.unused = 0 if used else share.unused + len(numbers)

    def _record(self, share: Share, result: Result) -> Defect | None:
        share.was_compared |= result.status in RAN
        with self._lock:
            result = self._ledger.marked(result)
            defect = self._ledger.add(result)
        # A known issue may be one corner of an operator, but a death is dear even then.
        share.has_finding |= result.status in (FINDINGS if result.known is None else ("crash", "timeout"))
        if defect and defect.first.case == result.case:
            self._say(f"found: {_title(result)}")
        return defect

    def _replays(self, lane: Lane, bench: LocalLane, found: Found, seconds: float) -> Iterator[Replay]:
        return Reduction(found.result, found.target, bench, self._terms.setup, self._site.ask).replays(
            seconds
        )

    def _reduce(self, lane: Lane, bench: LocalLane, found: Found) -> None:
        defect, target = found.defect, found.target
        terms, began, gravity = self._terms, time.monotonic(), defect.gravity
        left = _SHRINKING_SHARE * terms.budget * terms.lanes - self._shrinking
        seconds = min(max(left, _LEAST_SHRINKING), _MOST_SHRINKING, self._deadline + SLACK / 2 - began)
        try:
            for replay in self._replays(lane, bench, found, seconds):
                with self._lock:
                    # Another lane may have met a graver finding meanwhile.
                    if defect.gravity == gravity or defect.path is None:
                        self._save(defect, replay)
            defect.why_not = "it did not fail again in a new process"
        except (OpcheckError, Died) as error:
            defect.why_not = str(error)
        finally:
            self._shrinking += time.monotonic() - began
            defect.end_attempt()
            bench.dismiss(target)

    def _save(self, defect: Defect, replay: Replay) -> None:
        run, result = self._terms.run, self._ledger.marked(replay.result)
        if result.known is not None:
            return  # Shrinking has turned it into something else.
        words = (short_name(result.op), defect_of(result)[2], result.case.rpartition("/")[2])
        path = self._terms.folder / (re.sub(r"[^A-Za-z0-9_]+", "-", " ".join(words))[-200:] + ".yaml")
        result.source = str(path)
        comments = [
            f"{_title(result)}: {symptom(problems(result)[0], result)}",
            *result.notes,
            f"Found by `opcheck fuzz --seed {run.seed}`. To replay it:",
            rerun_command(result, run, self._terms.backends.environment),
        ]
        save(path, replay.case, comments)
        # Defects on two backends may have shrunk to one file.
        paths = [other.path for other in self._ledger.defects.values()]
        if defect.path and defect.path != path and paths.count(defect.path) == 1:
            defect.path.unlink(missing_ok=True)
        defect.path, defect.replayed = path, result


def _title(result: Result) -> str:
    backend, op, kind, _ = defect_of(result)
    return text.plain(f"{op} on {backend}: {kind}")

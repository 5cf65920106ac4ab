"""Deals a plan's batches to lanes, one thread for each, and hands their verdicts to the caller's thread."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Container, Generator, Sequence

from opcheck.judge.results import unjudged
from opcheck.report.io import encode
from opcheck.runner.health import Health
from opcheck.runner.plan.batches import Batch, Plan
from opcheck.runner.workers import machine
from opcheck.runner.workers.lane import Lane, TargetLost
from opcheck.runner.workers.process import Cancelled
from opcheck.runner.workers.protocol import Target, Task, Verdict

#: A generous guess at a worker's peak memory for each input element of its case.
_ELEMENT_BYTES = 64
#: What the cases that run at one time may take together, by that guess. One case may take more, alone.
_MOST_BYTES = 6 << 30


class Pool:
    """`done` holds the slots that need not run. Setting `cancel` ends `verdicts` early."""

    def __init__(
        self, plan: Plan, targets: Sequence[Target], done: Container[int], cancel: threading.Event
    ) -> None:
        self._targets, self._done, self._cancel = targets, done, cancel
        self.health = Health(plan, targets)
        self._budget = min(_MOST_BYTES, machine.free_memory() // 2) // _ELEMENT_BYTES
        # Huge cases go first: they run one at a time, and the small ones fill the other lanes meanwhile.
        self._huge = deque(batch for batch in plan.batches if self._is_huge(batch))
        self._small = deque(batch for batch in plan.batches if not self._is_huge(batch))
        self._load, self._unfinished = 0, len(plan.batches)
        self._turn = threading.Condition()
        self._out: queue.SimpleQueue[list[Verdict] | BaseException | None] = queue.SimpleQueue()

    def verdicts(self, open_lane: Callable[[int], Lane], lanes: int) -> Generator[list[Verdict], None, None]:
        """Yields at least a few times a second, if need be with nothing, so that progress can be shown."""
        count = min(lanes, len(self._huge) + len(self._small))
        machine.allow_many_files()
        threads = [
            threading.Thread(target=self._drive, args=(open_lane, n), daemon=True) for n in range(count)
        ]
        for thread in threads:
            thread.start()
        try:
            while count:
                try:
                    item = self._out.get(timeout=0.25)
                except queue.Empty:
                    item = []
                if item is None:
                    count -= 1
                elif isinstance(item, BaseException):
                    raise item
                else:
                    yield item
        finally:
            if count:
                self._cancel.set()
            for thread in threads:
                thread.join()

    def _is_huge(self, batch: Batch) -> bool:
        return batch.largest > self._budget // 32

    def _drive(self, open_lane: Callable[[int], Lane], number: int) -> None:
        try:
            with contextlib.closing(open_lane(number)) as lane:
                while (taken := self._take()) is not None:
                    batch, load = taken
                    try:
                        task = batch.task()
                        self._finish(
                            lane, Task(task.packed, [j for j in task.jobs if j.slot not in self._done])
                        )
                    finally:
                        with self._turn:
                            self._load -= load
                            self._unfinished -= 1
                            if not self._unfinished:
                                self._cancel.set()  # For lanes that still wait for a place on a cluster.
                            self._turn.notify_all()
        except Cancelled:
            pass
        except BaseException as error:
            self._out.put(error)
        finally:
            self._out.put(None)

    def _take(self) -> tuple[Batch, int] | None:
        with self._turn:
            while not self._cancel.is_set():
                if self._huge and (not self._load or self._load + self._huge[0].largest <= self._budget):
                    batch = self._huge.popleft()
                    self._load += batch.largest
                    return batch, batch.largest
                if self._small:
                    return self._small.popleft(), 0
                if not self._huge:
                    break
                self._turn.wait(0.25)
        return None

    def _finish(self, lane: Lane, task: Task) -> None:
        while (task := self._without_abandoned(task)).jobs:
            done, doubted = 0, None
            try:
                with contextlib.closing(lane.run(task)) as stream:
                    for verdicts in stream:
                        self._out.put(verdicts)
                        done += len(verdicts)
                        doubted = self.health.record(verdicts)
                        if doubted is not None or self.health.abandoned_any(task.jobs, done):
                            break
                if doubted is not None:
                    self.health.examine(doubted, lane)
            except TargetLost as lost:
                self.health.abandon(lost.target, lost.reason)
            task = Task(task.packed, task.jobs[done:])

    def _without_abandoned(self, task: Task) -> Task:
        reasons = dict(self.health.abandoned)
        dropped = [job for job in task.jobs if job.target in reasons] if reasons else []
        if not dropped:
            return task
        cases, verdicts = task.cases(), []
        for job in dropped:
            reason = f"not run, since the backend was given up: {reasons[job.target]}"
            result = unjudged(cases[job.position], self._targets[job.target].name, "skipped", reason)
            verdicts.append(Verdict(job, "skipped", encode(result)))
        self._out.put(verdicts)
        return Task(task.packed, [job for job in task.jobs if job.target not in reasons])

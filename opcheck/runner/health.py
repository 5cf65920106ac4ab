"""Notices a backend that dies on everything, without giving up on one that dies on a single operator.

Cases come operator by operator, so a streak of deaths proves little. It only prompts a trial of cases from
all over the plan, and the backend is given up if every one of those dies too.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TypeVar

from opcheck.runner.plan.batches import Batch, Plan
from opcheck.runner.workers.lane import Lane
from opcheck.runner.workers.protocol import Job, Target, Task, Verdict, decode_result

T = TypeVar("T")

_STREAK = 8
_SAMPLE = 24
_DEATHS = ("crash", "timeout")


class Health:
    def __init__(self, plan: Plan, targets: Sequence[Target]) -> None:
        self._plan = plan
        self._lock = threading.Lock()
        self._streaks = [0] * len(targets)
        self._patience = [_STREAK] * len(targets)
        #: Why, for each target that was given up.
        self.abandoned: dict[int, str] = {}

    def record(self, verdicts: Sequence[Verdict]) -> int | None:
        """Returns a target that should now be examined, if there is one."""
        doubted = None
        with self._lock:
            for verdict in verdicts:
                target = verdict.job.target
                if verdict.status in _DEATHS:
                    self._streaks[target] += 1
                    if self._streaks[target] == self._patience[target]:
                        doubted = target
                elif verdict.status != "skipped":
                    self._streaks[target] = 0
        return doubted

    def abandoned_any(self, jobs: Sequence[Job], done: int) -> bool:
        return bool(self.abandoned) and any(job.target in self.abandoned for job in jobs[done:])

    def abandon(self, target: int, reason: str) -> None:
        self.abandoned.setdefault(target, reason)

    def examine(self, target: int, lane: Lane) -> None:
        deaths = []
        for task in self._sample(target):
            (verdict,) = (verdict for verdicts in lane.run(task) for verdict in verdicts)
            if verdict.status in _DEATHS:
                deaths.append(verdict)
            elif verdict.status != "skipped":
                deaths = []
                break
        if len(deaths) >= _STREAK:
            last = decode_result(deaths[-1].line).reason
            self.abandon(target, f"it died on each of {len(deaths)} cases from all over the run ({last})")
        else:
            with self._lock:
                self._patience[target] = 4 * max(self._patience[target], self._streaks[target])

    def _sample(self, target: int) -> list[Task]:
        """Cases spread evenly over operators, and over each operator's own. Nothing if the run is small."""
        by_op: dict[str, list[tuple[Batch, int]]] = {}
        for batch in self._plan.batches:
            for position, (op, targets) in enumerate(zip(batch.ops, batch.targets, strict=True)):
                if target in targets:
                    by_op.setdefault(op, []).append((batch, position))
        if sum(map(len, by_op.values())) <= 2 * (_STREAK + _SAMPLE):
            return []
        ops = _spread(list(by_op), _SAMPLE)
        tasks = []
        for op in reversed(ops):
            small = [(b, p) for b, p in by_op[op] if b.sizes[p] < 1 << 20]
            for batch, position in _spread(small, -(-_SAMPLE // len(ops))):
                tasks.append(Task(batch.packed, [Job(-1, position, target, batch.sizes[position])]))
        return tasks


def _spread(items: list[T], count: int) -> list[T]:
    if len(items) <= count:
        return items
    return [items[(2 * k + 1) * len(items) // (2 * count)] for k in range(count)]

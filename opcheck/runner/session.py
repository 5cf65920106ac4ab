"""Single cases in a crash-proof worker, for callers that decide the next case from the last result."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.report.model import Result
from opcheck.report.selector import Selector
from opcheck.runner.history.tracing import TracingLane
from opcheck.runner.plan.batches import make_plan
from opcheck.runner.plan.targets import find_backends
from opcheck.runner.sites.local import LocalSite
from opcheck.runner.workers.lane import Lane
from opcheck.runner.workers.own_references import Modules, ReferenceModules
from opcheck.runner.workers.protocol import Job, Setup, Task, decode_result, pack


class Session:
    """Raises `BackendUnavailable` if a backend is missing. With no name, it takes the default backends."""

    def __init__(
        self,
        backend_names: Sequence[str],
        options: Mapping[str, str],
        settings: Settings,
        modules: Sequence[str] = (),
        timeout: float | None = None,
    ) -> None:
        self._site = LocalSite()
        #: Calls a module-level function in a worker of its own, and returns its value.
        self.ask = self._site.ask
        try:
            self.backends = find_backends(self.ask, backend_names, options, modules)
        except BaseException:
            self._site.close()
            raise
        setup = Setup(self.backends.targets, dict(options), settings, tuple(modules), timeout)
        self._setup, self._lane = setup, self._site.plain_lane(setup)
        self._tracing = TracingLane(self._lane, self._site.plain_lane(setup), setup)
        self._references = ReferenceModules(modules, self.ask, backend_names)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def judge(self, case: Case, afresh: bool = False) -> list[Result]:
        """One result for each backend, in the order of their names. `afresh` gives each a new process."""
        for target in range(len(self.backends.targets)) if afresh else ():
            self._lane.dismiss(target)
        jobs = [Job(target, 0, target, case.weight) for target in range(len(self.backends.targets))]
        return _run(self._lane, Task(pack([case]), jobs))

    def judge_with(self, case: Case, options: Mapping[str, str]) -> Result:
        """On the first backend, in a new process that has these options too."""
        setup = replace(self._setup, options={**self._setup.options, **options})
        with contextlib.closing(self._site.plain_lane(setup)) as lane:
            return lane.judge(case, 0)

    def judge_all(self, cases: Iterable[Case], target: int, level: str = "standard") -> Iterator[Result]:
        """Many cases on the backend at this position, selected, batched and traced as a run would."""
        for batch in make_plan([cases], [self.backends.infos[target]], Selector(), level=level).batches:
            jobs = [job._replace(target=target) for job in batch.task().jobs]
            yield from _run(self._tracing, Task(batch.packed, jobs))

    def reference_modules(self, case: Case) -> Modules:
        """The only modules of the user's that a process may import if it computes this case's reference."""
        return self._references.of([case])[0]

    def close(self) -> None:
        self._tracing.close()
        self._site.close()


def _run(lane: Lane, task: Task) -> list[Result]:
    return [decode_result(verdict.line) for verdicts in lane.run(task) for verdict in verdicts]

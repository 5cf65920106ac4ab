"""The processes of one lane: a judge, and one for each backend. Each starts when it is first needed."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Generator

from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.imports import CodeFile
from opcheck.runner.workers.own_references import Modules
from opcheck.runner.workers.process import Died, Limits, Process
from opcheck.runner.workers.protocol import Judge, Lost, Serve, Spent, Step


class Crew:
    def __init__(self, server: ForkServer, cancel: threading.Event | None = None) -> None:
        self.server, self.cancel = server, cancel or threading.Event()
        #: One for torch's references, and one for each of the user's modules that holds a reference.
        self._judges: dict[Modules, Process] = {}
        self._backends: dict[int, Process] = {}
        self._code: set[CodeFile] = set()
        #: How many processes each target has had.
        self.starts = Counter[int]()

    def judge(
        self, request: Judge, device: int, limit: Callable[[Step], Limits]
    ) -> Generator[list[bytes], None, None]:
        """Yield results as lines, or raise `Died`. They end early if a backend asks for a new process.

        `device` says which of a target's devices a new process opens, counted round and round.
        """
        if request.modules not in self._judges:
            self._judges[request.modules] = Process(self.server, self.cancel, self._code)
        judge, jobs = self._judges[request.modules], iter(request.task.jobs)
        try:
            judge.send(request, self._channels(request, device))
            exchange = judge.watch(limit, self._backends)
            while True:
                try:
                    lines = next(exchange)
                except StopIteration as end:
                    reply = end.value
                    break
                judge.is_fresh = False
                for _, job in zip(lines, jobs, strict=False):
                    if job.target in self._backends:
                        self._backends[job.target].is_fresh = False
                yield lines
        except Died as died:
            # Any of them may hold the memory that ran out.
            for target in list(self._backends) if died.kind == "killed" else [died.step.target]:
                self.dismiss(target)
            self._judges.pop(request.modules).close()
            raise
        except BaseException:
            self.close()
            raise
        if isinstance(reply, Spent):
            self.dismiss(reply.target)
        elif isinstance(reply, Lost):
            step = judge.step
            lost = self._backends.get(step.target, judge).died(step, reason=reply.reason)
            self.dismiss(step.target)
            raise lost

    def code(self) -> tuple[CodeFile, ...]:
        """The files that its processes have loaded so far."""
        return tuple(self._code)

    def dismiss(self, target: int) -> None:
        if target in self._backends:
            self._backends.pop(target).close()

    def close(self) -> None:
        while self._judges:
            self._judges.popitem()[1].close()
        for target in list(self._backends):
            self.dismiss(target)

    def _channels(self, request: Judge, device: int) -> list[int]:
        """For each of the task's targets, a socket at whose other end that backend is served."""
        setup, targets = request.setup, request.task.targets()
        for target in targets:
            if target not in self._backends:
                self.starts[target] += 1
                devices = setup.targets[target].devices
                process = self._backends[target] = Process(self.server, self.cancel, self._code)
                process.send(Serve(devices[device % len(devices)], setup.options, setup.modules))
        return [self._backends[target].descriptor for target in targets]

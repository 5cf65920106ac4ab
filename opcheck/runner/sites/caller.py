"""For `opcheck.check`: a backend that stays in the calling thread, while a clean worker judges it."""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import queue
import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from opcheck.backends.base import Backend
from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.report.model import Result
from opcheck.runner.workers.crew import Crew
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.lane import LocalLane
from opcheck.runner.workers.process import Cancelled, Limits, ask
from opcheck.runner.workers.protocol import (
    Job,
    Judge,
    Setup,
    Step,
    Target,
    Task,
    decode_result,
    pack,
    socket_pair,
)


class CallerSite(Crew):
    """A crew without backends. Each request gets a new socket, whose far end the caller is handed."""

    def __init__(self) -> None:
        super().__init__(ForkServer())
        #: None says that no more will come.
        self._far_ends: queue.SimpleQueue[socket.socket | None] = queue.SimpleQueue()

    def ask(self, function: Callable[..., Any], *args: Any) -> Any:
        return ask(self.server, function, *args)

    def judge_all(self, cases: Sequence[Case], backend: Backend, settings: Settings) -> list[Result]:
        """The results end early if the backend is spent."""
        from opcheck.runner.workers.inside.remote import serve

        name = backend.info.name
        lane = LocalLane(self, Setup((Target(name, (name,)),), settings=settings))
        task = Task(pack(cases), [Job(at, at, 0, case.weight) for at, case in enumerate(cases)])
        results: list[Result] = []
        failures: list[BaseException] = []

        def watch() -> None:
            try:
                for verdicts in lane.run(task):
                    results.extend(decode_result(verdict.line) for verdict in verdicts)
            except Cancelled:
                pass
            except BaseException as error:
                failures.append(error)
            finally:
                self._far_ends.put(None)

        self._backend, self._far_ends = backend, queue.SimpleQueue()
        self.cancel.clear()
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        with contextlib.ExitStack() as ends:
            try:
                while (end := self._far_ends.get()) is not None:
                    serve(ends.enter_context(end).fileno(), backend)
            finally:
                self.cancel.set()
                watcher.join()
                del self._backend
        if failures:
            raise failures[0]
        return results

    def judge(
        self, request: Judge, device: int, limit: Callable[[Step], Limits]
    ) -> Generator[list[bytes], None, None]:
        if self._backend.spent:
            raise Cancelled
        self._near_end, far_end = socket_pair()
        self._far_ends.put(far_end)
        with self._near_end:
            try:
                # The kernel may be standing in a debugger.
                yield from super().judge(
                    request, device, lambda step: Limits(math.inf) if step.awaits_backend else limit(step)
                )
            finally:
                # A process that the kernel has forked may hold it too.
                self._near_end.shutdown(socket.SHUT_RDWR)

    def _channels(self, request: Judge, device: int) -> list[int]:
        return [self._near_end.fileno()]


#: By process, since a forked child must not talk to its parent's workers.
_idle: defaultdict[int, list[CallerSite]] = defaultdict(list)


@contextlib.contextmanager
def borrowed_site() -> Iterator[CallerSite]:
    """Its worker has had to import torch, so it is kept for the next call. Each thread gets its own."""
    idle = _idle[os.getpid()]
    try:
        site = idle.pop()
    except IndexError:
        site = CallerSite()
    try:
        yield site
    finally:
        idle.append(site)


@atexit.register
def _close() -> None:
    for site in _idle.pop(os.getpid(), ()):
        site.close()
        site.server.close()

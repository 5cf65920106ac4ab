"""Works through a list in workers, so that an item which kills or hangs its process costs only itself."""

from __future__ import annotations

import contextlib
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from opcheck.capture import journal
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.process import Cancelled, Died, ask

T = TypeVar("T")
R = TypeVar("R")
#: Is given some of the items, in a worker, and yields one value for each. It has to be picklable.
Work = Callable[[Sequence[T]], Iterator[R]]

#: A worker hands back what it has after so many seconds, so that progress shows and Ctrl-C is heard.
_TURN = 20.0
_MOST_ITEMS = 5000


class Workers:
    """`timeout` is for one item."""

    def __init__(self, jobs: int, timeout: float) -> None:
        self.jobs, self._timeout, self._server = jobs, timeout, ForkServer()
        #: Once it is set, no further worker starts.
        self.cancel = threading.Event()

    def ask(self, function: Callable[..., R], *args: Any) -> R:
        return ask(self._server, function, *args, seconds=_TURN + self._timeout)

    def in_order(self, work: Work[T, R], items: Sequence[T]) -> Iterator[R | Died]:
        """A death is an item's only if that was the first in its process. Stops early if cancelled."""
        done = 0
        while done < len(items) and not self.cancel.is_set():
            with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
                death = None
                try:
                    self.ask(_take_turn, work, items[done : done + _MOST_ITEMS], folder)
                except Died as died:
                    death = died
                values = [value for (value,) in journal.read(Path(folder))]
            if death and not values and not self.cancel.is_set():
                values = [death]
            done += len(values)
            yield from values

    def spread(
        self, work: Work[T, R], items: Sequence[T], seen: Callable[[R | Died], None]
    ) -> list[tuple[T, R | Died]]:
        """For items that do not depend on each other. Those that were not reached are left out."""
        found: dict[int, R | Died] = {}
        lock, lanes = threading.Lock(), max(min(self.jobs, len(items)), 1)

        def lane(first: int) -> None:
            for count, value in enumerate(self.in_order(work, items[first::lanes])):
                with lock:
                    found[first + count * lanes] = value
                    seen(value)

        pool = ThreadPoolExecutor(lanes)
        try:
            with contextlib.suppress(Cancelled):
                list(pool.map(lane, range(lanes)))
        finally:
            pool.shutdown(wait=False)
        return [(items[at], found[at]) for at in sorted(found)]

    def close(self) -> None:
        self.cancel.set()
        self._server.close()


def _take_turn(work: Work[Any, Any], items: Sequence[Any], folder: str) -> None:
    end = time.monotonic() + _TURN
    for value in work(items):
        journal.append(folder, value)
        if time.monotonic() > end:
            return

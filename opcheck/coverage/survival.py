"""Applies a function to many items in a worker, and goes on in a new one after a crash or a hang."""

from __future__ import annotations

import contextlib
import pickle
import signal
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from opcheck.errors import BackendUnavailable
from opcheck.runner.plan.targets import Asker
from opcheck.runner.workers.process import Died


class Casualty(NamedTuple):
    """Stands for the answer to an item that ended its process."""

    reason: str


def apply_each(ask: Asker, start: Callable[[], Any], items: Sequence[Any], seconds: float) -> list[Any]:
    """`start()` runs in the worker. What it returns is called with each item, until it is `spent`.

    An item is blamed only if it was its process's first: an earlier one may have damaged memory.
    """
    answers: list[Any] = []
    while len(answers) < len(items):
        with tempfile.NamedTemporaryFile(prefix="opcheck-") as file:
            death = None
            try:
                ask(_work, start, items[len(answers) :], seconds, file.name)
            except Died as died:
                death = died
            written = []
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    written.append(pickle.load(file))
        if not written:
            raise BackendUnavailable(f"a worker does not start: {death}", "check the device, and run again")
        answers += written[1:]
        if death and len(written) == 1:
            rang = signal.SIGALRM.name in death.reason
            answers.append(Casualty(f"no answer within {seconds:g} s" if rang else death.reason))
    return answers


def _work(start: Callable[[], Any], items: Sequence[Any], seconds: float, path: str) -> None:
    function = start()
    # The signal's default action ends even a process that is stuck outside Python.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    with open(path, "wb", buffering=0) as file:
        file.write(pickle.dumps("started"))
        for item in items:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            file.write(pickle.dumps(function(item)))
            if function.spent:
                break
    signal.setitimer(signal.ITIMER_REAL, 0)

"""A search's progress on standard error: a bar on a terminal, a plain line now and then in a log."""

from __future__ import annotations

import time

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from opcheck.fuzz.ledger import Ledger
from opcheck.report import text
from opcheck.runner.progress import Progress

_FIRST_LINE, _LONGEST_SILENCE = 5.0, 60.0


class SearchProgress:
    def __init__(self, console: Console, budget: float, ledger: Ledger) -> None:
        self._budget, self._ledger, self.say = budget, ledger, Progress(console).say
        self._began, self._due = time.monotonic(), _FIRST_LINE
        self._bar = None
        if console.file.isatty() and not console.is_dumb_terminal:
            columns = BarColumn(), TextColumn("{task.description}")
            self._bar = Bar(*columns, console=console, transient=True, auto_refresh=False)
            self._bar.add_task("", total=budget)
            self._bar.start()

    def tick(self) -> None:
        elapsed, ledger = time.monotonic() - self._began, self._ledger
        counts = text.counted(ledger.judged, "case"), text.counted(len(ledger.defects), "new finding")
        line = f"{elapsed:.0f} of {self._budget:g} s, {', '.join(counts)}"
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=elapsed, description=line, refresh=True)
        elif elapsed >= self._due:
            self.say(line)
            self._due = elapsed + min(max(elapsed / 3, _FIRST_LINE), _LONGEST_SILENCE)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

"""Progress on standard error: a bar on a terminal, a plain line now and then in a log."""

from __future__ import annotations

import time
from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

from opcheck.report import text
from opcheck.report.model import FINDINGS, Status
from opcheck.runner.workers.protocol import Verdict

_REDRAW = 0.2
#: Seconds between lines in a log. CI systems end a job that is silent for some minutes.
_FIRST_LINE, _LONGEST_SILENCE = 5.0, 60.0
_MOST_WARNINGS = 10


class Progress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._bar: Bar | None = None
        self._total = self._done = self._flagged = self._warnings = 0
        self._began = self._due = 0.0

    def say(self, message: str) -> None:
        self._console.print(text.plain(message), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def start(self, total: int, done: int) -> None:
        self._total, self._done, self._began = total, done, time.monotonic()
        # FORCE_COLOR makes rich call a CI log a terminal, but a bar would fill it with redrawn lines.
        if self._console.file.isatty() and not self._console.is_dumb_terminal:
            columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
            clocks = TimeElapsedColumn(), TimeRemainingColumn()
            self._bar = Bar(*columns, *clocks, console=self._console, transient=True, auto_refresh=False)
            self._bar.add_task("", total=total, completed=done)
            self._bar.start()
        else:
            self._due = self._began + _FIRST_LINE

    def add(self, verdicts: Sequence[Verdict]) -> None:
        for verdict in verdicts:
            if verdict.warning is not None:
                self._warnings += 1
                if self._warnings <= _MOST_WARNINGS:
                    self.say(f"warning: {verdict.warning}")
        self.count([verdict.status for verdict in verdicts])

    def count(self, statuses: Sequence[Status]) -> None:
        self._done += len(statuses)
        self._flagged += sum(status in FINDINGS for status in statuses)
        now = time.monotonic()
        if now < self._due:
            return
        if self._bar is not None:
            flagged = f"{self._flagged:,} flagged"
            self._bar.update(self._bar.task_ids[0], completed=self._done, description=flagged, refresh=True)
            self._due = now + _REDRAW
        else:
            elapsed, share = now - self._began, self._done * 100 // max(self._total, 1)
            self.say(
                f"{share:3d}%  {self._done:,}/{self._total:,}, {self._flagged:,} flagged, {elapsed:.0f} s"
            )
            self._due = now + min(max(elapsed / 3, _FIRST_LINE), _LONGEST_SILENCE)

    def stop(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        if self._warnings > _MOST_WARNINGS:
            self.say(
                f"{self._warnings - _MOST_WARNINGS:,} more warnings are in the report, with their results"
            )

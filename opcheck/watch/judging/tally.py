"""Counts a judge's verdicts, and chooses the few calls that the report lists."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable

from opcheck.report import text
from opcheck.report.elements import Elements
from opcheck.report.model import FINDINGS, Cell, LeftOut, ModuleErrors, Status, Unjudged
from opcheck.watch.news import News

#: A program that makes new modules without end must not fill the memory.
_MOST_LISTED = 50_000
#: After so many findings at a site, of which none is `ordinary`, those like them are only counted.
_TRIALS = 8


class Tally:
    def __init__(self) -> None:
        self._listed: dict[Hashable, list[tuple[Status, str | None]]] = {}
        #: By site: each finding's status, whether it is in the ordinary region, and its error.
        self._findings: dict[Hashable, list[tuple[Status, bool, float]]] = {}
        self._clear()

    def lists(self, site: Hashable, status: Status, region: str | None = None) -> int | None:
        """None unless it is the first call of its sort. Then, how many of its site are listed before it."""
        if (status, region) in self._listed.get(site, ()):
            return None
        if len(self._listed) >= _MOST_LISTED and status not in FINDINGS:
            return None
        self._listed.setdefault(site, []).append((status, region))
        return len(self._listed[site]) - 1

    def note_finding(self, site: Hashable, status: Status, region: str | None, error: float) -> None:
        found = self._findings.setdefault(site, [])
        found[_TRIALS - 1 :] = [(status, region == "ordinary", error)]

    def like(self, site: Hashable, error: float) -> Status | None:
        """The status of a finding at this site that a call with this error only repeats."""
        found = self._findings.get(site, ())
        for status, is_ordinary, earlier in found:
            is_alike = 0 < earlier / 2 <= error and (status == "mismatch" or error <= 2 * earlier)
            if is_alike and (is_ordinary or len(found) >= _TRIALS):
                return status
        return None

    def leave_out(self, op: str, backend: str, dtype: str, status: Status) -> None:
        self._left_out[op, backend, dtype, status] += 1

    def note_unjudged(self, op: str, backend: str, status: Status, reason: str) -> None:
        self._unjudged[op, backend, status, text.clipped(reason, 200)] += 1

    def measure(
        self, owner: tuple[str | None, str | None], step: int, op: str, status: Status, error: float
    ) -> None:
        cells = self._cells.setdefault(owner, {})
        if (cell := cells.get(step)) is None:
            cell = cells[step] = Cell(step, 0, 0, 0.0, op)
        cell.calls, cell.wrong = cell.calls + 1, cell.wrong + (status in FINDINGS)
        if cell.error is not None and error > cell.error:
            cell.error, cell.op = float(f"{error:.3g}") if error < math.inf else None, op

    def take(self) -> News:
        """What has come in since the last time."""
        news, elements = self.news, self.elements
        news.left_out = [LeftOut(*key, count) for key, count in self._left_out.items()]
        news.unjudged = [Unjudged(*key, count) for key, count in self._unjudged.items()]
        news.modules = [ModuleErrors(*owner, list(cells.values())) for owner, cells in self._cells.items()]
        news.elements, news.open, news.excused = elements.total, elements.open, dict(+elements.by_rule)
        self._clear()
        return news

    def _clear(self) -> None:
        self.news, self.elements = News(), Elements()
        self._left_out = Counter[tuple[str, str, str, Status]]()
        self._unjudged = Counter[tuple[str, str, Status, str]]()
        self._cells: dict[tuple[str | None, str | None], dict[int, Cell]] = {}

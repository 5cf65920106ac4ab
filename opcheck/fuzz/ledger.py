"""What a search keeps. Memory and the report grow with operators and defects, and not with time."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from opcheck.report.findings import RANK, defect_of, problems, region_of, region_rank
from opcheck.report.known import KnownIssues
from opcheck.report.model import FINDINGS, Environment, LeftOut, Result, Status
from opcheck.report.summary import has_gap
from opcheck.runner.workers.protocol import OWN_FAULT

#: So many results are kept of each sort: of findings, and of the others.
_FINDINGS_KEPT, _OTHERS_KEPT = 5, 2
_ATTEMPTS = 3


@dataclass
class Defect:
    """A group of findings that is no known issue."""

    #: The gravest of them that was taken up. Less is graver.
    gravity: tuple[bool, int]
    first: Result
    #: The spec that replays it, and what that gave.
    path: Path | None = None
    replayed: Result | None = None
    #: Why there is none.
    why_not: str = "the search ended first"
    #: How often one of its findings was taken up, and whether the next one should be.
    attempts: int = 0
    is_waiting: bool = False

    def end_attempt(self) -> None:
        """One finding may not fail again, where another does."""
        self.attempts += 1
        self.is_waiting = self.path is None and self.attempts < _ATTEMPTS


class Ledger:
    """Not for several threads at once."""

    def __init__(self, known: KnownIssues | None, environment: Environment) -> None:
        self._known, self._environment = known, environment
        self._kept: dict[tuple[str, str], Result] = {}
        self._sorts = Counter[tuple[object, ...]]()
        self._left_out = Counter[tuple[str, str, str, Status]]()
        self.defects: dict[tuple[object, ...], Defect] = {}
        self.judged = self.refused = self.own_faults = self.stray_crashes = 0

    def add(self, result: Result) -> Defect | None:
        """Takes a `marked` result. Gives its defect if that is new, graver than before, or not saved."""
        self.judged += 1
        self.refused += any(check.cause == "inapplicable" for check in result.checks)
        is_own_fault = (result.reason or "").startswith(OWN_FAULT)
        is_stray = result.history is not None and result.history.crash is not None
        self.own_faults += is_own_fault
        self.stray_crashes += is_stray
        is_finding = result.status in FINDINGS
        # Whatever decides the exit code is part of the sort, so what is kept decides it as all would.
        cell = (result.op, result.backend, result.dtype, result.status)
        sort: tuple[object, ...] = (*cell, has_gap(result), result.known, is_own_fault, is_stray)
        if is_finding:
            failing = frozenset((re.sub(r"\[.*", "", c.name), c.cause, c.region) for c in problems(result))
            sort += (defect_of(result), failing, result.outgrew is None)
        self._sorts[sort] += 1
        if self._sorts[sort] <= (_FINDINGS_KEPT if is_finding else _OTHERS_KEPT):
            self._kept[result.backend, result.case] = result
        else:
            self._left_out[cell] += 1
        if not is_finding or result.known is not None:
            return None
        gravity = result.status == "imprecise", region_rank(region_of(result))
        defect = self.defects.get(key := defect_of(result))
        if defect is None:
            defect = self.defects[key] = Defect(gravity, result)
        elif gravity < defect.gravity or defect.is_waiting:
            defect.gravity, defect.is_waiting = gravity, False
        else:
            return None
        return defect

    def marked(self, result: Result) -> Result:
        return self._known.mark(result, self._environment) if self._known else result

    def results(self) -> list[Result]:
        replayed = (defect.replayed for defect in self.defects.values() if defect.replayed)
        kept = self._kept | {(result.backend, result.case): result for result in replayed}
        return sorted(kept.values(), key=lambda result: (result.op, RANK[result.status], result.case))

    def left_out(self) -> list[LeftOut]:
        return [LeftOut(*cell, count) for cell, count in sorted(self._left_out.items())]

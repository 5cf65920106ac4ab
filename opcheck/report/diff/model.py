"""A diff as data. Every format is drawn from it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from opcheck.errors import ExitCode
from opcheck.report.model import Check, Environment, Result, Run

#: Category -> heading, in the order of reading. The names are those of `--fail-on` and of the JSON.
CATEGORIES = {
    "regressed": "Regressed",
    "grew": "Still failing, and grew",
    "lost": "Lost coverage",
    "vanished": "Vanished cases",
    "incomparable": "Not comparable",
    "known": "Regressed or grew, but known",
    "changed": "Still failing, in another way",
    "worse": "Less accurate, still passing",
    "fixed": "Fixed",
    "gained": "Gained coverage",
    "better": "More accurate",
    "new": "New cases",
    "loosened": "Tolerance loosened",
    "bound": "Same numbers, but the bound moved",
}
DEFAULT_FAIL_ON = ("regressed", "grew", "lost", "vanished", "incomparable")


class Change(msgspec.Struct, gc=False):
    """One case in one category, with the first of its checks that belongs there."""

    category: str
    #: The newer result; the older one if the case is gone.
    result: Result
    #: The names of all such checks. Empty if the change is to the case as a whole.
    checks: list[str]
    #: None where that report has no such check or case.
    old: Check | None
    new: Check | None
    note: str = ""


class Setting(msgspec.Struct):
    """A version, option or tolerance that differs. None where a report lacks it."""

    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Side:
    path: str
    run: Run
    environment: Environment
    results: int
    #: Set when one backend is put beside another.
    backend: str | None = None


@dataclass(frozen=True)
class Diff:
    old: Side
    new: Side
    environment: list[Setting]
    tolerances: list[Setting]
    #: Whether the run's own tolerance flags may let more pass.
    flags_loosened: bool
    #: Why the reports cannot be compared, wholly or in part.
    problems: list[str]
    #: Differences in what was asked for, which explain new and vanished cases.
    notes: list[str]
    #: Every category, the empty ones too.
    changes: dict[str, list[Change]]
    unchanged: int
    fail_on: Collection[str] = DEFAULT_FAIL_ON

    @property
    def failing(self) -> list[str]:
        """The categories that fail the comparison."""
        without_cases = {"incomparable": bool(self.problems), "loosened": self.flags_loosened}
        return [
            name
            for name in CATEGORIES
            if name in self.fail_on and (self.changes[name] or without_cases.get(name))
        ]

    @property
    def exit_code(self) -> ExitCode:
        if self.failing == ["incomparable"]:
            return ExitCode.USAGE
        return ExitCode.FINDINGS if self.failing else ExitCode.CLEAN

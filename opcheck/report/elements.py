"""How many elements were not held to the bound alone, and by which rules. Every format shows these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from opcheck.report import text
from opcheck.report.model import Check

MEANING = (
    "An open element has no one right answer and was not compared. "
    "An excused one passed with another value that a rule accepts, or with no digit right."
)


@dataclass
class Elements:
    total: int = 0
    open: int = 0
    #: The open and the excused ones together.
    by_rule: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, checks: Iterable[Check]) -> Elements:
        elements = cls()
        elements.add(checks)
        return elements

    def add(self, checks: Iterable[Check]) -> None:
        for check in checks:
            self.total += check.total or 0
            self.open += check.open or 0
            if check.excused:
                self.by_rule.update(check.excused)

    def join(self, other: Elements) -> None:
        self.total += other.total
        self.open += other.open
        self.by_rule.update(other.by_rule)

    @property
    def excused(self) -> int:
        return max(self.by_rule.total() - self.open, 0)

    @property
    def waived(self) -> int:
        return self.open + self.excused

    @property
    def share(self) -> float:
        """Of the open and the excused ones together."""
        return self.waived / max(self.total, self.waived, 1)

    def rules(self) -> list[tuple[str, int]]:
        return sorted(self.by_rule.items(), key=lambda rule: (-rule[1], rule[0]))

    def rules_line(self) -> str:
        return text.plain(", ".join(f"{name} {count:,}" for name, count in self.rules()))

    def counts_line(self) -> str:
        """As "12 open and 3 excused of 1,155 elements (1.3%)"."""
        kinds = [f"{n:,} {kind}" for kind, n in (("open", self.open), ("excused", self.excused)) if n]
        return f"{' and '.join(kinds)} of {text.counted(self.total, 'element')} ({percent(self.share)})"

    def line(self) -> str:
        return f"{self.counts_line()}: {self.rules_line()}".removesuffix(": ")


def percent(share: float) -> str:
    """Two digits, and never 0% of some or 100% of fewer than all."""
    if 0 < share < 0.0001:
        return "<0.01%"
    return ">99%" if 0.99 < share < 1 else "100%" if share == 1 else f"{100 * share:.2g}%"

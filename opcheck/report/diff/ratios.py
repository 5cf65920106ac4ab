"""Ascend's ratio standard for the floating checks of one name, in the cases of one operator and dtype.

The standard reruns a case that is over a limit on hundreds of seeds, to tell chance from a fault. Two reports
hold one seed, so the operator's other cases stand in for those reruns.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from opcheck.core.ascend.limits import Grade
from opcheck.report.model import Check

#: Fewer cases than this cannot speak for each other.
_WITNESSES = 5
#: Below this many elements, the benchmark's own MERE may be far too low by luck.
_FEW = 100
#: By chance, the ratio of two means of n errors stays below 1 + this / sqrt(n). Its deviation is about 1.
_DEVIATIONS = 10
#: Figures are kept to four digits, so a ratio that is just at a limit may read as a little over it.
_ROUNDING = 1.001


@dataclass(frozen=True)
class Pair:
    case: str
    benchmark: Check
    new: Check

    def figures(self, name: str) -> tuple[float, float]:
        return getattr(self.benchmark.metrics, name) or 0, getattr(self.new.metrics, name) or 0

    def ratio(self, name: str) -> float:
        """No error against none is a tie. The standard gives the divisor a floor only for the count."""
        theirs, ours = self.figures(name)
        if name == "small":
            return ours / max(theirs, 1)
        return ours / theirs if theirs else math.inf if ours else 1.0

    def over(self, grade: Grade) -> list[str]:
        """The figures that miss the level."""
        limits = grade.limits.items()
        return [name for name, most in limits if self.ratio(name) > most * (name == "small" or _ROUNDING)]


class Sample:
    """What all the cases together say of one that is over a limit."""

    def __init__(self, pairs: Sequence[Pair], grade: Grade) -> None:
        self._limits = limits = grade.limits
        # Cases in which neither has an error would pull every median to a tie.
        telling = [pair for pair in pairs if any(pair.figures("mere"))]
        self._typical = median([pair.figures("mere")[0] for pair in telling] or [0])
        self._largest = max(pair.figures("mare")[0] for pair in pairs)
        theirs, ours = (sum(pair.figures("small")[side] for pair in pairs) for side in (0, 1))
        self._is_level = (
            len(telling) >= _WITNESSES
            and all(median(pair.ratio(name) for pair in telling) <= most for name, most in limits.items())
            and ours <= limits["small"] * max(theirs, 1)
        )

    def puts_down_to_chance(self, pair: Pair) -> bool:
        (theirs, ours), size = pair.figures("mere"), max(pair.new.total or 0, 1)
        usual = max(theirs, self._typical) if size < _FEW else theirs
        return (
            self._is_level
            and not (pair.benchmark.status == "pass" and pair.new.status != "pass")
            and pair.figures("mare")[1] <= self._limits["mare"] * self._largest
            and ours <= usual * max(self._limits["mere"], 1 + _DEVIATIONS / math.sqrt(size))
        )

"""Which operator is next: the one that has had least time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from opcheck.core.case import Case

#: The time of an operator that has a finding, or of which nothing can be compared, counts so many times.
_SETTLED = 8
#: A stream is given up after so many cases in a row that no backend takes.
_MOST_UNUSED = 256


class Source(Protocol):
    """A stream of cases: those of one spec, or programs."""

    @property
    def op(self) -> str: ...

    def cases(self, numbers: range) -> list[Case]: ...


@dataclass
class Share:
    """One stream's part of the search."""

    stream: Source
    #: The number of its next case, and the turns at it that are under way.
    position: int = 0
    turns: int = 0
    seconds: float = 0.0
    has_finding: bool = False
    was_compared: bool = False
    unused: int = 0

    @property
    def cost(self) -> float:
        return self.seconds * (_SETTLED if self.has_finding or not self.was_compared else 1)


class Schedule:
    """Not for several threads at once. A turn has up to `most` cases, fewer if those outlast `seconds`."""

    def __init__(self, streams: Sequence[Source], seed: int, most: int, seconds: float) -> None:
        self._shares = [Share(stream) for stream in streams]
        # A short search does not reach every operator, so each seed starts with others.
        Random(seed).shuffle(self._shares)
        self._most, self._seconds, self._size = most, seconds, 4

    def take(self) -> tuple[Share, range] | None:
        usable = (share for share in self._shares if share.unused < _MOST_UNUSED)
        share = min(usable, key=lambda share: (share.cost, share.turns), default=None)
        if share is None:
            return None
        # First turns are short, so that every operator is soon reached.
        size = min(self._size, max(share.position, self._most // 4))
        share.position += size
        share.turns += 1
        return share, range(share.position - size, share.position)

    def give_back(self, share: Share, seconds: float) -> None:
        share.turns -= 1
        share.seconds += seconds
        self._size = min(2 * self._size, self._most) if seconds < self._seconds else max(self._size // 2, 4)

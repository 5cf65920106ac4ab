"""Makes a failing sequence of calls smaller. Each try needs a new process, since the fault is in its state.

Invariant: the last of `calls` fails after the others with the original symptom, and `check` is how. A cache
mistakes one call for another only while they agree in its key, so the first edits change all calls alike.
Then each call is shrunk by itself, the failing one first.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from opcheck.core.case import Case
from opcheck.core.formats import Array
from opcheck.explain import edits
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.finding import Failure
from opcheck.explain.shrink import OutOfTime, Shrinker
from opcheck.report.model import Check, Result

#: Of more different calls than this, only the first ones and the last are shrunk by themselves.
_SHRUNK_SINGLY = 3


class SequenceShrinker:
    def __init__(self, case: Case, check: Check, afresh: Callable[[Case], Result], seconds: float) -> None:
        self.calls, self.check = [ConcreteCase(call) for call in (*case.after, case.alone())], check
        self.tries, self.finished = 0, True
        self._failure, self._afresh = Failure(check), afresh
        self._deadline = time.monotonic() + seconds

    def shrink(self, freeze: Callable[[Case], dict[str, Array]]) -> None:
        """`freeze` gives the values of a case's inputs. Afterwards each call holds all of its own."""
        try:
            self._fewer_calls()
            if not any(call.case.raises for call in self.calls):
                self._all_alike()
        except OutOfTime:
            self.finished = False
        *earlier, _ = self.calls
        self._singly([len(earlier)], freeze, may_edit=True)
        # By their text, since an argument may be NaN. Repeats of one call stay repeats.
        repeats: dict[str, list[int]] = {}
        for at, call in enumerate(earlier):
            repeats.setdefault(repr(call.case), []).append(at)
        for number, places in enumerate(repeats.values()):
            self._singly(places, freeze, may_edit=number < _SHRUNK_SINGLY - 1)

    def _judge(self, calls: Sequence[ConcreteCase]) -> Result:
        *after, last = (call.runnable() for call in calls)
        self.tries += 1
        return self._afresh(replace(last, after=tuple(after)))

    def _accepts(self, calls: list[ConcreteCase]) -> bool:
        if repr([call.case for call in calls]) == repr([call.case for call in self.calls]):
            return False
        if time.monotonic() >= self._deadline:
            raise OutOfTime
        if (check := self._failure.clearly_among(self._judge(calls))) is not None:
            self.calls, self.check = calls, check
        return check is not None

    def _fewer_calls(self) -> None:
        """Drops stretches of halving length. Where it is only their number that counts, few can go."""
        length = len(self.calls) // 2
        while length:
            start, misses = len(self.calls) - 1 - length, 0
            while start >= 0 and misses < 4:
                misses += not self._accepts([*self.calls[:start], *self.calls[start + length :]])
                start -= length
            length //= 2

    def _all_alike(self) -> None:
        plain = [edits.without_gradients(call) for call in self.calls]
        if self.check.name.startswith("grad") or not self._accepts(plain):
            self._accepts([*plain[:-1], self.calls[-1]])
        for group in ("kwargs", "init"):
            for name in getattr(self.calls[-1].case, group) or ():
                self._accepts([edits.without_argument(group, name, call) for call in self.calls])
        while any(map(self._accepts, self._narrower())):
            pass

    def _narrower(self) -> Iterator[list[ConcreteCase]]:
        """With the axes of one size cut to one length, in every call."""
        sizes = {size for call in self.calls for _, spec in call.case.inputs for size in spec.shape}
        for size in sorted(sizes - {0, 1}, reverse=True):
            for length in dict.fromkeys(n for n in (1, 2, 3, size // 2) if 0 < n < size):
                calls = [edits.narrowed(call, _axes(call, size), 0, length) for call in self.calls]
                yield calls
                yield [[call, *edits.refitted(call, size, length)][-1] for call in calls]

    def _singly(self, places: list[int], freeze: Callable[[Case], dict[str, Array]], may_edit: bool) -> None:
        seconds = (self._deadline - time.monotonic()) * may_edit
        shrinker = Shrinker(
            self.calls[places[0]].case, self.check, partial(self._judge_with, places), seconds
        )
        shrinker.failure = self._failure
        shrinker.shrink(freeze)
        self.calls = self._with(places, shrinker.sample)
        self.check, self._failure = shrinker.check, shrinker.failure
        self.finished &= shrinker.finished or not may_edit

    def _judge_with(self, places: list[int], case: Case) -> Result:
        return self._judge(self._with(places, ConcreteCase(case)))

    def _with(self, places: list[int], call: ConcreteCase) -> list[ConcreteCase]:
        return [call if at in places else other for at, other in enumerate(self.calls)]


def _axes(call: ConcreteCase, size: int) -> edits.Group:
    inputs = call.case.inputs
    return tuple((label, axis) for label, spec in inputs for axis, n in enumerate(spec.shape) if n == size)

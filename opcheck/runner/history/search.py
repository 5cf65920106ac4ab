"""Finds the earlier calls without which a case does not fail.

Every try runs in a new process. Invariant: the calls that the search holds have made the case fail there.
It takes the first of a few stretches of the past that does, bisects for the shortest end of it, and drops
what it can of the calls in between. If several are left, it asks which one does the damage, since the others
may only let it ripen or lay out the heap. That takes at most 40 tries.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeVar

from opcheck.backends.faults import is_fault
from opcheck.core.case import Case
from opcheck.report.findings import RANK, checks_of
from opcheck.report.model import Check, Earlier, History, Result

T = TypeVar("T")

#: How far back a search looks, in cases: on any backend, and on one that has to compile each again.
REACH, COMPILED_REACH = 1000, 100
#: A case with more input elements is not run again.
MOST_ELEMENTS = 1 << 24
_NEAR, _FAR = 8, 128
#: The judge makes more calls for a case than its replay does. These let damage that counts calls ripen.
_FURTHER_CALLS = 64
_THINNING_TRIES, _SUSPECTS, _REPEATS = 6, 7, 32
#: A kernel that fails by chance passes all of these rounds less than once in 64 times.
_ROUNDS = 3


class PastCall(NamedTuple):
    case: Case
    #: The case of the run that made it.
    source: Earlier


class Traced(NamedTuple):
    #: How the case fails in a new process; None if it does not.
    result: Result | None
    #: None if it fails alone.
    history: History | None


def worst_check(result: Result) -> Check:
    return min(checks_of(result), key=lambda check: RANK[check.status])


def can_be_replayed(result: Result) -> bool:
    """A call that sets off a fault by itself would end the replay there."""
    if result.status == "error":
        return not any(is_fault(check.reason or "") for check in checks_of(result) if check.status == "error")
    return result.status in ("pass", "imprecise", "mismatch", "fallback")


def past_calls(cases: Sequence[Case], compiles: bool) -> list[PastCall]:
    """What the backend was given for the last of these cases, as far back as a search looks."""
    calls: list[PastCall] = []
    room = 4 * MOST_ELEMENTS
    for case in reversed(cases[-(COMPILED_REACH if compiles else REACH) :]):
        made = [*case.after, case.alone()]
        if case.grad and not compiles:
            made.append(case.alone().with_inputs(replace(spec, grad=False) for _, spec in case.inputs))
        if (size := sum(call.weight for call in made)) <= min(room, MOST_ELEMENTS):
            room -= size
            calls += [PastCall(call, Earlier(case.id, case.op)) for call in reversed(made)]
    return calls[::-1]


def insistently(earlier: Sequence[T], last: T) -> list[T]:
    """Calls to make before `last`, for damage whose showing depends on a count or on the heap's layout."""
    return [*earlier, last] * max(_REPEATS // max(len(earlier), 1), 1) + [last] * _FURTHER_CALLS


class HistorySearch:
    """`afresh` judges a case in a new process. `finding` is how `case` failed in the run."""

    def __init__(self, case: Case, finding: Result, afresh: Callable[[Case], Result]) -> None:
        self._case, self._check, self._afresh = case, worst_check(finding), afresh
        self._own = [PastCall(call, Earlier(call.id, call.op, own=True)) for call in case.after]
        self._padding: tuple[Case, ...] = ()
        self._last: Result | None = None

    def is_like(self, result: Result) -> bool:
        """Whether `result` fails in the finding's way, or in a worse one."""
        mine = self._check
        if result.status != mine.status or mine.status not in ("mismatch", "imprecise"):
            return RANK[result.status] <= RANK[mine.status]
        return any((check.name, check.status) == (mine.name, mine.status) for check in result.checks)

    def run(self, past: Callable[[], Sequence[PastCall]], may_be_chance: bool = True) -> Traced:
        """`past` gives what the process had run before the case, oldest first."""
        if self._fails(self._case.alone()):
            return Traced(self._last, None)
        calls = [] if self._own and self._fails_after([]) else self._among(past())
        if calls is None:
            return Traced(None, History("not-found"))
        for _ in range(_ROUNDS if may_be_chance else 0):
            if self._fails(self._case.alone()):
                return Traced(self._last, None)
            if not self._fails_after(calls):
                return Traced(None, History("not-found"))
        result, itself = self._last, Earlier(self._case.id, self._case.op, own=True)
        sources = list({call.source.case: call.source for call in (*calls, *self._own)}.values()) or [itself]
        cause = sources[0].case if len(sources) == 1 else self._cause([*calls, *self._own])
        return Traced(result, History("found", sources, cause))

    def _cause(self, calls: Sequence[PastCall]) -> str | None:
        """The case whose call is enough when it is repeated, while all the others together are not."""
        alone = self._case.alone()

        def is_enough(*after: Case) -> bool:
            many = tuple(insistently(after, alone))
            is_small = sum(call.weight for call in many) <= MOST_ELEMENTS
            return is_small and self._fails(replace(alone, after=many))

        if is_enough():
            return None
        suspects = {call.source.case: call.case for call in (calls[0], *reversed(calls))}
        tried = islice(suspects.items(), _SUSPECTS)
        cause = next((name for name, call in tried if is_enough(call)), None)
        others = (call.case for call in calls if call.source.case != cause)
        return None if cause is None or is_enough(*others) else cause

    def _among(self, past: Sequence[PastCall]) -> Sequence[PastCall] | None:
        for calls in self._stretches(past):
            if self._fails_after(calls):
                return self._thinned(self._shortest_end(calls))
        if past and self._check.status in ("crash", "timeout", "error"):
            self._padding = (self._case.alone(),) * _FURTHER_CALLS
            if self._case.weight * _FURTHER_CALLS <= MOST_ELEMENTS and self._fails_after(past):
                # With none of the past, it is the case's own calls that add up.
                return [] if self._fails_after([]) else self._shortest_end(past)
        return None

    def _stretches(self, past: Sequence[PastCall]) -> Iterator[Sequence[PastCall]]:
        """Cheapest first. A cache is most often one operator's own."""
        same = [call for call in past if call.case.op == self._case.op]
        tried: list[list[int]] = [[]]
        for calls in (past[-_NEAR:], past[-_FAR:], same, past):
            if (which := list(map(id, calls))) not in tried:
                tried.append(which)
                yield calls

    def _shortest_end(self, calls: Sequence[PastCall]) -> Sequence[PastCall]:
        too_few, enough = 0, len(calls)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if self._fails_after(calls[-middle:]):
                enough = middle
            else:
                too_few = middle
        return calls[-enough:]

    def _thinned(self, calls: Sequence[PastCall]) -> Sequence[PastCall]:
        """Keeps the first. Of the others it drops all, or else halves, and halves of those."""
        kept, waiting = set(range(len(calls))), [range(1, len(calls))]
        for _ in range(_THINNING_TRIES):
            if not waiting or not (part := waiting.pop(0)):
                break
            if self._fails_after([calls[at] for at in sorted(kept.difference(part))]):
                kept.difference_update(part)
            elif len(part) > 1:
                waiting += [part[: len(part) // 2], part[len(part) // 2 :]]
        return [calls[at] for at in sorted(kept)]

    def _fails_after(self, calls: Sequence[PastCall]) -> bool:
        after = (*(call.case for call in calls), *self._case.after, *self._padding)
        return self._fails(replace(self._case, after=after))

    def _fails(self, case: Case) -> bool:
        result = self._afresh(case)
        if fails := self.is_like(result):
            self._last = result
        return fails

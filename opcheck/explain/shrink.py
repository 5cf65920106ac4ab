"""Makes a failing case smaller.

Invariant: `sample` fails with the original symptom, and `check` is how. The order is the call (lists,
form, gradients, layouts, arguments), then shapes, then values. The first two repeat only while they remove
something, and values get one pass, so it ends; the deadline may end it sooner.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

import numpy as np

from opcheck.core.arrays import is_constant, same_bits
from opcheck.core.case import Case
from opcheck.core.dependent import ADDRESSES
from opcheck.core.formats import Array
from opcheck.errors import UsageError
from opcheck.explain import edits
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.finding import Failure, number
from opcheck.report.model import Check, Result

#: A larger case is first shrunk with its values drawn afresh, since writing them out is slow.
_FROZEN_AT_ONCE = 200_000
_MOST_FROZEN = 20_000_000
#: Around vector widths. The last is tried second: if it passes, the others are not worth trying.
_LENGTHS = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 67)
_EDITED_SINGLY = 32


class OutOfTime(Exception):
    pass


class Shrinker:
    def __init__(self, case: Case, check: Check, judge: Callable[[Case], Result], seconds: float) -> None:
        self.sample, self.check = ConcreteCase(case), check
        #: How many smaller cases were run, and whether there was time for all that were worth trying.
        self.tries, self.finished = 0, True
        self.failure, self._judge = Failure(check), judge
        self._deadline = time.monotonic() + seconds
        self._was_valid = True

    def shrink(self, freeze: Callable[[Case], dict[str, Array]]) -> None:
        """`freeze` gives the values of a case's inputs. Afterwards `sample` holds all of its own."""
        # An invalid call is the point as it stands, and an edit could make it a valid one.
        editable = not self.sample.case.raises
        if editable and self.sample.case.numel > _FROZEN_AT_ONCE:
            self._in_time(self._structure)
        if self.sample.case.numel > _MOST_FROZEN:
            raise UsageError(
                f"the case still has {self.sample.case.numel:,} elements, too many to write into a script"
                + ("" if self.finished else "; allow more time with --budget")
            )
        self.sample = self.sample.with_arrays(freeze(self.sample.runnable()))
        if editable:
            self._in_time(self._structure)
            self._in_time(self._values)
            # Edited values are rounded to the dtype, and made equal where a layout repeats them.
            self.sample = self.sample.with_arrays(freeze(self.sample.runnable()))

    def _in_time(self, phase: Callable[[], None]) -> None:
        try:
            phase()
        except OutOfTime:
            self.finished = False

    def _accepts(self, candidate: ConcreteCase, renumbered: bool = False) -> bool:
        """`renumbered` says that the failing tensor may have another place in the candidate."""
        if time.monotonic() >= self._deadline:
            raise OutOfTime
        self._was_valid = self._admits(case := candidate.runnable())
        if not self._was_valid:
            return False
        self.tries += 1
        result = self._judge(case)
        self._was_valid = result.status != "skipped"
        for failure in self.failure.renumbered(result) if renumbered else [self.failure]:
            if (check := failure.clearly_among(result)) is not None:
                self.sample, self.check, self.failure = candidate, check, failure
                return True
        return False

    def _admits(self, case: Case) -> bool:
        return True

    def _refitted(self, sample: ConcreteCase, size: int, length: int) -> Iterator[ConcreteCase]:
        return edits.refitted(sample, size, length)

    def _structure(self) -> None:
        if self.sample.case.grad and not self.check.name.startswith("grad"):
            self._accepts(edits.without_gradients(self.sample))
        while any(self._accepts(shorter, renumbered=True) for shorter in edits.shorter_lists(self.sample)):
            pass
        self._call()
        self._point()
        while True:
            before = self.sample
            for group in edits.axis_groups(self.sample):
                while self._narrow(group):
                    pass
            while any(map(self._accepts, edits.lower_ranks(self.sample))):
                pass
            if self.sample is before:
                return
            self._call()

    def _call(self) -> None:
        for edit in edits.plainer_calls(self.sample, self.check.name):
            candidate = edit(self.sample)
            # By their text, since an argument may be NaN.
            if repr(candidate.case) != repr(self.sample.case):
                self._accepts(candidate)

    def _point(self) -> None:
        sample, worst = self.sample, self.check.worst
        if not sample.case.traits.elementwise or worst is None:
            return
        if any(label not in worst.inputs for label, _ in sample.case.inputs):
            return
        longest = max(spec.numel for _, spec in sample.case.inputs)
        if longest <= 1 or self._accepts(edits.at_point(sample, worst, 1)):
            return
        if longest <= _LENGTHS[-1] or self._accepts(edits.at_point(sample, worst, _LENGTHS[-1])):
            lengths = (length for length in _LENGTHS[1:-1] if length < longest)
            any(self._accepts(edits.at_point(sample, worst, length)) for length in lengths)

    def _narrow(self, group: edits.Group) -> bool:
        size = edits.size_of(self.sample, group)
        invalid = set()
        for start, length in edits.windows(size, self.check.worst.index if self.check.worst else ()):
            if length in invalid:
                continue
            candidate = edits.narrowed(self.sample, group, start, length)
            if self._accepts(candidate):
                return True
            if not self._was_valid and any(map(self._accepts, self._refitted(candidate, size, length))):
                return True
            if not self._was_valid:
                invalid.add(length)
        return False

    def _values(self) -> None:
        if self.check.cause == "bias":
            return
        for label, spec in self.sample.case.inputs:
            # A reference may well accept offsets that do not add up, for which no kernel is to blame.
            if self.sample.arrays[label].size and spec.data.kind not in ADDRESSES:
                self._flatten(label)
        for label, _ in self.sample.case.inputs:
            array = self.sample.arrays[label]
            if array.dtype.kind in "fc" and array.size <= _FROZEN_AT_ONCE:
                any(self._takes(label, edits.rounded(array, digits)) for digits in (1, 2, 3))

    def _flatten(self, label: str) -> None:
        """Replace as many values as possible by one."""
        array = self.sample.arrays[label]
        fillers = [1, 0] if array.dtype.kind in "fc" else [0, 1]
        if any(self._takes(label, np.full_like(array, filler)) for filler in fillers) or is_constant(array):
            return
        own = [array.reshape(-1)[0]]
        with contextlib.suppress(AttributeError, KeyError):
            own.insert(0, number(self.check.worst.inputs[label]))  # type: ignore[union-attr]
        if any(self._takes(label, np.full_like(array, value)) for value in own):
            return
        if array.size > _EDITED_SINGLY and self._takes(label, np.resize(array.reshape(-1)[:7], array.shape)):
            return
        self._blank(label, 0, array.size, fillers[0], [4 * _EDITED_SINGLY])

    def _blank(self, label: str, start: int, stop: int, filler: int, tries: list[int]) -> None:
        middle = (start + stop) // 2
        for low, high in ((start, middle), (middle, stop)) if stop - start > 1 else ():
            if tries[0] <= 0:
                return
            tries[0] -= 1
            array = self.sample.arrays[label].copy()
            array.reshape(-1)[low:high] = filler
            if not self._takes(label, array):
                self._blank(label, low, high, filler, tries)

    def _takes(self, label: str, array: Array) -> bool:
        unchanged = same_bits(array, self.sample.arrays[label]).all()
        return bool(unchanged) or self._accepts(self.sample.with_arrays({label: array}))

"""The given call at other sizes. Which ones it can have is found by asking the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from opcheck.cases.expand.derived.axes import Axes
from opcheck.cases.given.recipes import Recipe
from opcheck.core.case import Case
from opcheck.spec.model import Lengths, Sizing

#: The most multiples that are tried for one axis.
_TRIES = 5


class GivenAxes(Axes):
    """`case` is drawn by `recipes`, one for each input. `sizing` holds what is known beforehand."""

    def __init__(self, case: Case, recipes: list[Recipe], sizing: Sizing) -> None:
        fixed = (*sizing.fixed, *(size for recipe in recipes for size in recipe.fixed))
        super().__init__(case, replace(sizing, fixed=fixed))
        self._recipes, self._free = recipes, Axes(case, Sizing(lengths=dict.fromkeys(self.lengths, Lengths())))
        #: For an axis that is a multiple of another and must stay so, as [gate, up] is, that other.
        self._leaders: dict[int, int] = {}
        capped = {size for recipe in recipes for size in recipe.capped}
        for axis, allowed in self.lengths.items():
            most = axis if axis in capped else allowed.most and max(allowed.most, axis)
            self.lengths[axis] = replace(allowed, least=max(allowed.least, 1), most=most)

    def learn(self, accepts: Callable[[Case], bool]) -> None:
        """Find what each axis must be a multiple of, and drop those that cannot change."""
        stuck = [axis for axis in sorted(self.lengths) if not self._find_multiple(axis, accepts)]
        for axis in stuck:
            if axis in self._leaders:
                continue
            multiples = [other for other in self.lengths if other > axis and other % axis == 0]
            groups = [[other for other in multiples if other in stuck], *([other] for other in multiples)]
            for group in dict.fromkeys(map(tuple, filter(None, groups))):
                before, self._leaders = self._leaders, self._leaders | dict.fromkeys(group, axis)
                if self._find_multiple(axis, accepts):
                    break
                self._leaders = before
            else:
                del self.lengths[axis]
                continue
            for other in group:
                del self.lengths[other]

    def resize(self, lengths: Mapping[int, int]) -> Case | None:
        new = {axis: self.lengths[axis].at_least(length) for axis, length in lengths.items()}
        if not all(self.lengths[axis].allows(new[axis]) for axis in new):
            return None
        new = self._followed(new)
        resized = self._free.resize(new)
        if resized is None:
            return None
        specs = []
        for recipe, (_, old), (_, spec) in zip(self._recipes, self.case.inputs, resized.inputs, strict=True):
            if (data := recipe.resized(old.shape, new)) is None:
                return None
            specs.append(replace(spec, data=data))
        return resized.with_inputs(specs)

    def elements(self, lengths: Mapping[int, int]) -> int:
        return super().elements(self._followed(lengths))

    def _followed(self, lengths: Mapping[int, int]) -> dict[int, int]:
        led = self._leaders.items()
        return {**lengths, **{axis: axis // by * lengths[by] for axis, by in led if by in lengths}}

    def _find_multiple(self, axis: int, accepts: Callable[[Case], bool]) -> bool:
        known = self.lengths[axis]
        steps = [step for step in range(known.multiple, axis + 1, known.multiple) if axis % step == 0]
        for step in dict.fromkeys([*steps[:_TRIES], *steps[-2:]]):
            self.lengths[axis] = replace(known, multiple=step, least=max(known.least, step))
            # Next to the given length, and not at 1, where anything broadcasts.
            for length in (length for length in (axis - step, axis + step) if length > 1):
                if (case := self.resize({axis: length})) is not None:
                    if accepts(case):
                        return True
                    if step < axis // 2:
                        break
        self.lengths[axis] = known
        return False


def other_lengths(axis: int, is_full: bool) -> Iterator[int]:
    """One, less than a block, and a last block that is nearly empty or nearly full, at any power of two."""
    yield from (1, 7, axis + 1, axis - 1, 2 * axis - 1)
    yield from (length for length in (383, 1537, 5119) if length > 2 * axis)
    yield from (2, 3, 17, 64, 100, 256, 1024, 4096, 16383, 65539) if is_full else ()

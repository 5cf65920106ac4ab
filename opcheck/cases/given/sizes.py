"""The given call at other sizes. Which ones it can have is found by asking the reference."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from opcheck.cases.expand.derived.axes import Axes
from opcheck.cases.given.recipes import Recipe
from opcheck.core.case import Case
from opcheck.core.contract import ANY_AXES, Contract, Size, spelt_out
from opcheck.spec.model import Lengths, Sizing

#: The most multiples that are tried for one axis.
_TRIES = 5
#: An argument with such a name equals a size by chance, and does not change with it.
_NO_SIZE = re.compile("chunk|block|tile|split|warps|stages|window|index", re.IGNORECASE)


class GivenAxes(Axes):
    """`case` is drawn by `recipes`, one for each input. `fixed` are the sizes that are known to stay."""

    def __init__(self, case: Case, recipes: list[Recipe], fixed: Sequence[int]) -> None:
        fixed = (*fixed, *(size for recipe in recipes for size in recipe.fixed))
        super().__init__(case, Sizing(fixed=fixed))
        self._recipes, self._free = (
            recipes,
            Axes(case, Sizing(lengths=dict.fromkeys(self.lengths, Lengths()))),
        )
        #: For an axis that is a multiple of another and must stay so, as [gate, up] is, that other.
        self._leaders: dict[int, int] = {}
        #: What the contract says of each axis.
        self._sizes: dict[int, list[Size]] = {}
        stated = case.contract.arguments if case.contract else {}
        self._kept = {
            name: arg
            for name, arg in case.kwargs.items()
            if type(arg) is int and (name in stated or _NO_SIZE.search(name))
        }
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

    def narrow(self, contract: Contract) -> None:
        """From now on, every length is moved to the nearest that the contract allows."""
        for label, tensor in self.case.inputs:
            axes = spelt_out(contract.shapes.get(label, (ANY_AXES,)), len(tensor.shape)) or ()
            for name, axis in zip(axes, tensor.shape, strict=False):
                if isinstance(name, int):
                    self.lengths.pop(self._leaders.get(axis, axis), None)
                elif name in contract.sizes and axis in self.lengths:
                    self._sizes.setdefault(axis, []).append(size := contract.sizes[name])
                    least = max(self.lengths[axis].least, size.nearest(1) or 1)
                    self.lengths[axis] = replace(self.lengths[axis], least=least)

    def listed(self, axis: int) -> Sequence[int]:
        """A kernel is likely to have code of its own for each length that its contract lists."""
        return [length for size in self._sizes.get(axis, ()) for length in size.among]

    def resize(self, lengths: Mapping[int, int]) -> Case | None:
        new = {axis: self._nearest(axis, length) for axis, length in lengths.items()}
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
        return replace(resized, kwargs=resized.kwargs | self._kept).with_inputs(specs)

    def elements(self, lengths: Mapping[int, int]) -> int:
        return super().elements(self._followed(lengths))

    def _nearest(self, axis: int, length: int) -> int:
        length = self.lengths[axis].at_least(length)
        for size in self._sizes.get(axis, ()):
            length = self.lengths[axis].at_least(size.nearest(length) or axis)
        return length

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


def other_lengths(axis: int, is_full: bool, may_be_long: bool) -> Iterator[int]:
    """One, less than a block, and a last block that is nearly empty or nearly full, at any power of two."""
    yield from (1, 7, axis + 1, axis - 1, 2 * axis - 1)
    yield from (length for length in ((383, 1537, 5119) if may_be_long else (383,)) if length > 2 * axis)
    yield from (2, 3, 17, 64, 100, 256, 1024, 4096, 16383, 65539) if is_full else ()

"""The axes of a call, and the same call with other lengths along them.

Within one call, dimensions of equal size are one axis, and are known by that size. The bound of an index
and an argument that repeats the size belong to it too. A spec's `axes` says what that does not show.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from opcheck.core import dependent
from opcheck.core.case import LITERAL_KINDS, Arg, Case, Data, TensorSpec, map_leaves
from opcheck.spec.model import Lengths, Sizing

#: A smaller argument that equals a size does so by chance: it is a dimension, a stride or a padding.
_LEAST_SIZE_ARGUMENT = 5
#: An axis that one tensor has twice is a square matrix's, and the work grows with its cube.
_MOST_SQUARE = 260


class Axes:
    """`dim` is the value of the spec's variable or option of that name, if it has one."""

    def __init__(self, case: Case, sizing: Sizing, dim: Any = None) -> None:
        self.case, self.dim = case, dim
        tensors = [tensor for _, tensor in case.inputs]
        fixed = {*sizing.fixed, *(size for tensor in tensors if _is_rigid(tensor) for size in tensor.shape)}
        self._followers = dependent.followers(case)
        fixed |= {each.leader for size, each in self._followers.items() if size == 1 or size in fixed}
        square = {size for tensor in tensors for size in tensor.shape if tensor.shape.count(size) > 1}
        #: The lengths that each axis may have, outermost first.
        self.lengths = {
            size: sizing.lengths.get(size, Lengths(most=_MOST_SQUARE if size in square else None))
            for tensor in tensors
            for size in tensor.shape
            if size > 1 and size not in fixed and size not in self._followers
        }
        self._shapes = [tensor.shape for label, tensor in case.inputs if label[0].isdigit()]
        first = self._shapes[0] if self._shapes else ()
        dims = [at for at in (dim if isinstance(dim, (list, tuple)) else [dim]) if type(at) is int]
        self._along = [first[at] for at in dims if -len(first) <= at < len(first)]

    def role(self, axis: int) -> Hashable:
        """Equal for axes, of this call or another of the operator's, that a kernel will treat alike."""
        if self._along or self.case.traits.elementwise:
            return axis in self._along, tuple((axis in s, s[-1:] == (axis,)) for s in self._shapes[:3])
        return tuple(tuple(size == axis for size in shape) for shape in self._shapes[:3])

    def is_row(self, axis: int) -> bool:
        """Whether it is the innermost axis, and the operator works along it, or may do so."""
        innermost = next((shape[-1] for shape in self._shapes if shape and shape[-1] in self.lengths), None)
        return axis == innermost and (axis in self._along or not self._along)

    def is_shared(self, axis: int) -> bool:
        return sum(axis in shape for shape in self._shapes) > 1

    def resize(self, lengths: Mapping[int, int]) -> Case | None:
        """The call with these lengths, each raised to its multiple; None if an axis does not allow it."""
        new = {axis: self.lengths[axis].at_least(length) for axis, length in lengths.items()}
        if not all(self.lengths[axis].allows(new[axis]) for axis in new):
            return None
        case = self.case
        new |= {size: f.at(new[f.leader]) for size, f in self._followers.items() if f.leader in new}
        # An index may also count through all the elements of a tensor.
        bounds = {t.numel: math.prod(new.get(size, size) for size in t.shape) for _, t in case.inputs} | new

        def leaf(arg: Arg) -> Arg:
            if isinstance(arg, TensorSpec):
                shape = tuple(new.get(size, size) for size in arg.shape)
                return replace(arg, shape=shape, data=_rebound(arg, case.dtype, bounds))
            return new.get(arg, arg) if type(arg) is int and arg >= _LEAST_SIZE_ARGUMENT else arg

        resized = map_arguments(case, leaf)
        pairs = zip(case.inputs, resized.inputs, strict=True)
        return resized if all(_can_draw(old, tensor) for (_, old), (_, tensor) in pairs) else None

    def fit(self, lengths: dict[int, int], elements: int, others: int | None = None) -> Case | None:
        """`resize`, with the other axes cut until the inputs have at most `elements`, or as near as can be.

        The longest is cut first. With `others` they all start at that length, and the outermost is.
        None if the inputs stay far larger.
        """
        rest = {axis: others or axis for axis in self.lengths if axis not in lengths}
        rest = {axis: min(length, self.lengths[axis].most or length) for axis, length in rest.items()}
        while self.elements(rest | lengths) > elements:
            cuttable = [axis for axis in rest if rest[axis] > max(self.lengths[axis].least, 1)]
            if not cuttable:
                return self.resize(rest | lengths) if self.elements(rest | lengths) <= 4 * elements else None
            axis = cuttable[0] if others else max(cuttable, key=rest.__getitem__)
            rest[axis] = max((rest[axis] + 1) // 2, self.lengths[axis].least)
        return self.resize(rest | lengths)

    def elements(self, lengths: Mapping[int, int]) -> int:
        return sum(math.prod(lengths.get(size, size) for size in t.shape) for _, t in self.case.inputs)


def map_arguments(case: Case, change: Any) -> Case:
    """The case with `change` applied to every tensor and every other value among its arguments."""

    def named(group: dict[str, Any]) -> dict[str, Any]:
        return {name: map_leaves(arg, change) for name, arg in group.items()}

    init = None if case.init is None else named(case.init)
    args = map_leaves(case.args, change)
    return replace(case, args=args, kwargs=named(case.kwargs), init=init, state=named(case.state))


def _is_rigid(tensor: TensorSpec) -> bool:
    return tensor.data.kind in LITERAL_KINDS or tensor.strides is not None


def _is_index(tensor: TensorSpec, dtype: str) -> bool:
    if tensor.data.kind == "permutation":
        return True
    if tensor.data.kind != "integers" or tensor.dtype not in ("int32", "int64"):
        return False
    low, high = tensor.data.params
    return low in (0, -high) and (tensor.dtype != dtype or low == 0)


def _rebound(tensor: TensorSpec, dtype: str, bounds: Mapping[int, int]) -> Data:
    data = dependent.resized(tensor.data, bounds)
    if not _is_index(tensor, dtype) or data.params[-1] not in bounds:
        return data
    high = bounds[data.params[-1]]
    return Data(data.kind, (high,) if data.kind == "permutation" else (data.params[0] and -high, high))


def _can_draw(old: TensorSpec, tensor: TensorSpec) -> bool:
    """An index needs something to point at, and one without repeats needs enough of it."""
    if not dependent.can_draw(tensor):
        return False
    if tensor.data.kind == "permutation":
        before, bound = old.data.params[0], tensor.data.params[0]
        return all(size <= bound for was, size in zip(old.shape, tensor.shape, strict=True) if was <= before)
    return tensor.data.kind != "integers" or tensor.data.params[0] < tensor.data.params[1]

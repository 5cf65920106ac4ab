"""Chooses the calls that a large case stands for. They depend on its seed, and not on the machine."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import torch
from torch import Tensor

from opcheck.cases.expand.derived.axes import Axes
from opcheck.core.case import Case, Data, Large, TensorSpec
from opcheck.core.formats import is_narrow
from opcheck.core.growth import GrownCase, Growth, Part
from opcheck.errors import CannotJudge
from opcheck.judge.large import ways
from opcheck.judge.large.ways import Growable
from opcheck.oracle.oracle import Oracle
from opcheck.spec.model import Lengths, Sizing

#: So much of a tensor lies past the limit that many blocks of any kernel start there.
_MARGIN = 65 / 64
#: Bytes that one call may take, for each element that the limit allows, or for each slice of a long axis.
_MOST_BYTES, _MOST_BYTES_A_SLICE = 15, 40
_MOST_CALLS = 5
#: Other axes are cut to this where that makes a call cheaper by more than a tenth for each.
_NARROW = 3


class _Option(NamedTuple):
    growable: Growable
    growth: Growth
    gradients: frozenset[int]
    #: What it takes past the limit: ("input", 0), ("output", 1), a gradient, or an axis in some way.
    covers: frozenset[object]
    cost: float


def large_calls(oracle: Oracle, large: Large) -> list[GrownCase]:
    """`oracle` is the small call's. The cheapest call comes first."""
    dtypes = [tensor.dtype for tensor in oracle.reference.tensors] + [s.dtype for s in oracle.slots.values()]
    if any(map(is_narrow, dtypes)):
        raise CannotJudge("a large call is compared on its device, where torch has no arithmetic in float8")
    search = _Search(oracle, large)
    calls = {"elements": search.elements, "length": search.lengths, "strides": search.strides}[large.what]()
    return sorted(calls, key=lambda call: call.size)


class _Search:
    def __init__(self, oracle: Oracle, large: Large) -> None:
        self._oracle, self._case, self._seed, self._limit = (
            oracle,
            oracle.case,
            oracle.settings.seed,
            1 << large.bits,
        )
        lengths = {size: Lengths(least, most, multiple) for size, least, most, multiple in large.lengths}
        self._axes = Axes(self._case, Sizing(fixed=large.fixed, lengths=lengths))
        shapes = [spec.shape for _, spec in self._case.inputs]
        #: For each axis that has no upper limit, its dimension in each input: the first, if there are two.
        self._dims = {
            axis: [shape.index(axis) if axis in shape else None for shape in shapes]
            for axis in self._axes.lengths
            if lengths.get(axis, Lengths()).most is None
        }
        if self._case.traits.elementwise and len({shape for shape in shapes if math.prod(shape) > 1}) == 1:
            self._dims = dict(list(self._dims.items())[:1])

    def strides(self) -> Iterator[GrownCase]:
        """Each input in turn, with the last slice of its outermost axis past the limit."""
        case, tensors, slots = self._case, self._oracle.reference.tensors, self._oracle.slots
        inputs = tuple(Part(tuple(tensor.shape), tensor.itemsize) for tensor in tensors)
        outputs = tuple(Part(slots[name].shape, slots[name].dtype.itemsize) for name in self._oracle.outputs)
        wide = [at for at, tensor in enumerate(tensors) if tensor.numel() > 1]
        for position in wide[:_MOST_CALLS]:
            part, strides = inputs[position], list(tensors[position].stride())
            axis = next(axis for axis, size in enumerate(part.shape) if size > 1)
            strides[axis] += self._past(part) // (part.shape[axis] - 1) // 64 * 64 + 64
            parts = (*inputs[:position], part._replace(strides=tuple(strides)), *inputs[position + 1 :])
            wanted = [at for at, (_, spec) in enumerate(case.inputs) if spec.grad]
            yield _written(case, tensors, Growth(parts, outputs), wanted)

    def lengths(self) -> Iterator[GrownCase]:
        """Each axis in turn. Those that a kernel cannot tell apart count as one."""
        calls: dict[object, GrownCase] = {}
        for call in filter(None, map(self._long, self._dims)):
            growth = call.growth
            shapes = (part.grown(growth.repeats) for part in (*growth.inputs, *growth.outputs))
            key = tuple(tuple(min(size, self._limit) for size in shape if size > 1) for shape in shapes)
            calls.setdefault(key, call)
        return iter(calls.values())

    def _long(self, axis: int) -> GrownCase | None:
        """The other axes are as short as torch allows, but for one of length 2 if that is not too much."""
        ones = {other: 1 for other in self._axes.lengths if other != axis}
        wider = ones if self._case.traits.elementwise else ones | dict.fromkeys(list(ones)[-1:], 2)
        can_grow = False
        for lengths in (wider, ones):
            found = next(self._growables(axis, self._narrowed(lengths)), None)
            # With nothing else to mix with, almost any axis can grow, in a call that nobody makes.
            if found and (can_grow := can_grow or lengths is wider or _has_index(found)):
                length = next(part.length for part in found.inputs if part.length)
                growth = self._growth(found, self._limit // length + 2)
                call = _written(found.case, found.tensors, growth, found.gradients)
                if call.size <= _MOST_BYTES_A_SLICE * self._limit:
                    return call
        return None

    def elements(self) -> Iterator[GrownCase]:
        """The cheapest calls that between them take each tensor past the limit, and use each way."""
        options = [option for axis in self._dims for option in self._options(axis)]
        chosen: list[_Option] = []
        for option in sorted(options, key=lambda option: option.cost):
            if option.covers - frozenset().union(*(each.covers for each in chosen)):
                # One that a dearer call makes needless is kept if it may fit where that one does not.
                chosen = [c for c in chosen if not c.covers <= option.covers or c.cost < option.cost / 1.5]
                chosen.append(option)
        for option in chosen[:_MOST_CALLS]:
            yield _written(option.growable.case, option.growable.tensors, option.growth, option.gradients)

    def _options(self, axis: int) -> list[_Option]:
        others = [other for other in self._axes.lengths if other != axis]
        wide = [other for other in others if other > _NARROW]
        cuts = [{}, *({other: _NARROW} for other in wide), dict.fromkeys(wide, _NARROW)]
        distinct = {str(lengths): lengths for lengths in map(self._narrowed, cuts)}.values()
        options = [option for lengths in distinct for option in self._options_at(axis, lengths)]
        # A position among all the elements of a tensor is one along the axis only if there is no other.
        flat = () if options else self._options_at(axis, self._narrowed(dict.fromkeys(others, 1)))
        return options + [option for option in flat if _has_index(option.growable)]

    def _options_at(self, axis: int, lengths: Mapping[int, int]) -> Iterator[_Option]:
        for found in self._growables(axis, lengths):
            small = self._growth(found, 1)
            for position, part in enumerate((*small.inputs, *small.outputs)):
                if part.axis is None:
                    continue
                each = math.prod(part.shape) // part.shape[part.axis] * part.length
                for elements in dict.fromkeys((self._past(part), self._covered(part))):
                    growth = replace(small, repeats=math.ceil(elements * _MARGIN / each))
                    # Among equals, the outermost axis.
                    yield from self._option(found, growth, position, 1 + len(lengths) / 10 + part.axis / 20)
            # Only zeros in the other operands keep a gradient that sums over the axis as it was.
            if len(found.gradients) == sum(spec.grad for _, spec in self._case.inputs):
                break

    def _option(self, found: Growable, growth: Growth, target: int, penalty: float) -> Iterator[_Option]:
        past = {
            (kind, position)
            for kind, parts in (("input", growth.inputs), ("output", growth.outputs))
            for position, part in enumerate(parts)
            if part.reach(growth.repeats) > self._covered(part)
        }
        gradients = frozenset(at for at in found.gradients if at == target or growth.inputs[at].axis is None)
        covers: set[object] = {*past, found.way}
        if self._case.grad:
            large = {(at, found.way == "repeat") for at in gradients if ("input", at) in past}
            covers = {*large, *(at for at in gradients if growth.inputs[at].axis is None)}
        size = growth.size([at in gradients for at in range(len(growth.inputs))])
        has_int32 = any(part.is_index and part.itemsize < 8 for part in growth.inputs)
        if size <= _MOST_BYTES * self._limit and not (has_int32 and growth.repeats > 2**31 - 2**16):
            yield _Option(found, growth, gradients, frozenset(covers), size * penalty)

    def _covered(self, part: Part) -> float:
        """Elements at which the last slice of the outermost axis starts past the limit, as well as ends."""
        outer = next((size for size in part.shape[: part.axis] if size > 1), None)
        return self._past(part) * (outer / (outer - 1) if outer else 1)

    def _past(self, part: Part) -> int:
        """Elements at which a signed count of them wraps, or else an unsigned count of their bytes."""
        return 2 * self._limit // max(part.itemsize, 2)

    def _growables(self, axis: int, lengths: Mapping[int, int]) -> Iterator[Growable]:
        multiple = self._axes.lengths[axis].multiple
        for way, length, step in (
            (ways.repeated, ways.PERIOD * multiple, multiple),
            (ways.filled, axis, 1),
            (ways.windowed, ways.WINDOWED, ways.WINDOW),
        ):
            if step % multiple:
                continue
            case = self._axes.resize({**lengths, axis: length})
            tensors = ways.inputs_of(case, self._seed)
            if case is not None and tensors is not None and (found := way(case, tensors, self._dims[axis])):
                yield found

    def _narrowed(self, wanted: Mapping[int, int]) -> dict[int, int]:
        """As much of `wanted` as torch takes. A window has to shrink before what it slides over."""

        def is_valid(lengths: Mapping[int, int]) -> bool:
            case = self._axes.resize(lengths)
            tensors = ways.inputs_of(case, self._seed)
            return case is not None and tensors is not None and bool(ways.results(case, tensors))

        wanted = {axis: max(length, self._axes.lengths[axis].least) for axis, length in wanted.items()}
        if not wanted or is_valid(wanted):
            return dict(wanted)
        taken: dict[int, int] = {}
        for axis in (*reversed(list(wanted)), *wanted):
            shorter = range(wanted[axis], min(taken.get(axis, axis), wanted[axis] + 4))
            taken |= next(({axis: length} for length in shorter if is_valid(taken | {axis: length})), {})
        return taken

    def _growth(self, found: Growable, repeats: int) -> Growth:
        dtypes = (self._oracle.slots[name].dtype for name in self._oracle.outputs)
        sizes = [dtype.itemsize for dtype in dtypes]
        outputs = (
            part._replace(itemsize=sizes[min(at, len(sizes) - 1)]) for at, part in enumerate(found.outputs)
        )
        return Growth(found.inputs, tuple(outputs), repeats)


def _has_index(found: Growable) -> bool:
    return any(part.is_index for part in (*found.inputs, *found.outputs))


def _written(case: Case, tensors: Sequence[Tensor], growth: Growth, gradients: Collection[int]) -> GrownCase:
    # A leaf may not be overwritten, and a copy of it would take as much again.
    gradients = () if case.targets else gradients
    specs = (
        TensorSpec(
            tuple(t.shape), spec.dtype, Data("values", tuple(torch.flatten(t).tolist())), grad=at in gradients
        )
        for at, ((_, spec), t) in enumerate(zip(case.inputs, tensors, strict=True))
    )
    small = case.with_inputs(specs)
    return GrownCase(**{field.name: getattr(small, field.name) for field in fields(Case)}, growth=growth)

"""The ways in which a call can grow along one axis and still be judged by the small call's oracle.

No operator is known by name. A way is proposed, the float64 reference is run on the small call and on a
slightly grown one, and the way is kept only if the second results are the first with some slices repeated.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from opcheck.cases.data.tensors import make_cotangent, make_inputs
from opcheck.core.case import Case, map_leaves
from opcheck.core.growth import Part
from opcheck.errors import CannotJudge
from opcheck.oracle.casts import wide_inputs
from opcheck.oracle.evaluate import Cotangents, Slots, attempt, evaluate_wide, grad_name, is_grad
from opcheck.oracle.primitives import StepRecorder

#: "repeat": the slices are independent, as in a batch. "fill": slices that change nothing are put between
#: the others, as zeros in a sum or unused rows in a table. "window": a slice reaches only its neighbours.
Way = Literal["repeat", "fill", "window"]
#: For each input, which of its dimensions is the axis.
Dims = Sequence[int | None]

#: Slices that are repeated. An offset that wraps at a power of two, or at 65,535, then finds other values.
PERIOD = 11
#: For windows the period is one that usual strides divide. Three lie between a head and a tail.
WINDOW, _ENDS = 12, 6
WINDOWED = 3 * WINDOW + 2 * _ENDS
#: Neutral in sums and products, and in maxima, minima and softmax. Every dtype of 16 bits holds them.
_FILLERS = (0, 1, -29952, 29952)
_LEAST_REPEATS, _MOST_REPEATS = 25, 2000


@dataclass(frozen=True)
class Growable:
    """A small call, and how each of its tensors grows."""

    way: Way
    case: Case
    tensors: Sequence[Tensor]
    inputs: tuple[Part, ...]
    #: Their item sizes are those of the reference.
    outputs: tuple[Part, ...]
    #: The positions of the inputs whose gradients grow as they do.
    gradients: frozenset[int]


def results(case: Case, tensors: Sequence[Tensor], cotangents: Cotangents | None = None) -> Slots:
    """Empty if torch refuses the call."""
    return attempt(lambda: evaluate_wide(case, wide_inputs(case, tensors), cotangents))


def inputs_of(case: Case | None, seed: int) -> list[Tensor] | None:
    try:
        return None if case is None else make_inputs(case, seed)
    except CannotJudge:
        return None


def shifted(tensor: Tensor, pivot: int, added: int) -> Tensor:
    """Positions along an axis, once so many slices have been put in behind `pivot`."""
    return torch.where(tensor > pivot, tensor + added, tensor)


def repeated(case: Case, tensors: Sequence[Tensor], dims: Dims) -> Growable | None:
    """`tensors` have a multiple of `PERIOD` slices."""
    size = next(tensor.shape[dim] for tensor, dim in zip(tensors, dims, strict=True) if dim is not None)
    parts = _parts(tensors, dims, 0, size)
    found = _verified("repeat", case, tensors, parts)
    if found is None or not all(part.axis is not None and not part.start for part in found.outputs):
        return None
    # Statistics over the axis survive repetition too, but their rounding grows. Other slices tell them apart.
    pairs = list(zip(tensors, dims, strict=True))
    others = [t if dim is None else t.index_select(dim, torch.arange(size) // 2) for t, dim in pairs]
    both = [
        t if dim is None else torch.cat([t, other], dim)
        for (t, dim), other in zip(pairs, others, strict=True)
    ]
    joined = results(case, both).values()
    first = zip(joined, results(case, tensors).values(), found.outputs, strict=False)
    return found if joined and all(_same(whole[part.block], own) for whole, own, part in first) else None


def filled(case: Case, tensors: Sequence[Tensor], dims: Dims) -> Growable | None:
    """The filler comes second if it can, so that what a kernel carries has to cross it."""
    grown = [(tensor, dim) for tensor, dim in zip(tensors, dims, strict=True) if dim is not None]
    # A repeated index may leave open which of its values is stored.
    if any(tensor.dtype in (torch.int32, torch.int64) for tensor, _ in grown):
        return None
    size = grown[0][0].shape[grown[0][1]]
    for index in _indices(tensors, size):
        for filler in _FILLERS:
            for at in (1, 0):
                small = [
                    t if d is None else _with_filler(t, d, at, filler)
                    for t, d in zip(tensors, dims, strict=True)
                ]
                parts = list(_parts(small, dims, at, 1))
                if index is not None:
                    small[index] = shifted(small[index] % size, at - 1, 1)
                    parts[index] = parts[index]._replace(is_index=True)
                found = _verified("fill", case, small, tuple(parts))
                if found is None:
                    break
                if _needs_far_slices(found):
                    return found
    return None


def windowed(case: Case, tensors: Sequence[Tensor], dims: Dims) -> Growable | None:
    """`tensors` have `WINDOWED` slices."""
    if any(
        t.dtype in (torch.int32, torch.int64) for t, dim in zip(tensors, dims, strict=True) if dim is not None
    ):
        return None
    source = torch.arange(WINDOWED)
    source[_ENDS:-_ENDS] = _ENDS + torch.arange(3 * WINDOW) % WINDOW
    small = [t if dim is None else t.index_select(dim, source) for t, dim in zip(tensors, dims, strict=True)]
    found = _verified("window", case, small, _parts(small, dims, _ENDS + WINDOW, WINDOW))
    return found if found and all(part.axis is not None for part in found.outputs) else None


def _parts(tensors: Sequence[Tensor], dims: Dims, start: int, length: int) -> tuple[Part, ...]:
    return tuple(
        Part(tuple(tensor.shape), tensor.itemsize, *(() if dim is None else (dim, start, length)))
        for tensor, dim in zip(tensors, dims, strict=True)
    )


def _indices(tensors: Sequence[Tensor], size: int) -> Iterator[int | None]:
    """The inputs that may point into an axis of this size, and then none."""
    for position, tensor in enumerate(tensors):
        if tensor.dtype in (torch.int32, torch.int64) and ((tensor >= -size) & (tensor < size)).all():
            yield position
    yield None


def _with_filler(tensor: Tensor, dim: int, at: int, filler: int) -> Tensor:
    slab = torch.full(tensor.narrow(dim, 0, 1).shape, filler).to(tensor.dtype)
    before, behind = tensor.tensor_split([at], dim)
    return torch.cat([before, slab, behind], dim)


def _needs_far_slices(found: Growable) -> bool:
    """Whether a kernel that read the filler in place of the slices behind it would be seen."""
    lost = [
        tensor
        if part.axis is None
        else tensor.index_select(part.axis, torch.arange(part.shape[part.axis]).clamp(max=part.start))
        for tensor, part in zip(found.tensors, found.inputs, strict=True)
    ]
    right, wrong = (results(found.case, tensors).values() for tensors in (found.tensors, lost))
    return all(t.isfinite().all() for t in right) and not all(map(_same, right, wrong))


def _verified(way: Way, case: Case, tensors: Sequence[Tensor], parts: tuple[Part, ...]) -> Growable | None:
    repeats, pivot = _repeats(case, tensors), next(part.start for part in parts if part.axis is not None)
    grown = [_grown(tensor, part, repeats, pivot) for tensor, part in zip(tensors, parts, strict=True)]
    small = results(case, tensors)
    with StepRecorder() as steps:
        large = results(case, grown) if small else {}
    # Work that grows with the square of the length, as in self-attention, would never end.
    is_square = any(sum(size >= repeats for size in shape) > 1 for shape in steps.shapes)
    if not small or small.keys() != large.keys() or is_square:
        return None
    outputs = []
    for name, output in small.items():
        may_index = way == "fill" and output.dtype is torch.int64 and not (output == pivot).any()
        # Which of the equal fillers is picked is left open, so none may be.
        choices = [False] * (way != "fill" or output.dtype is not torch.int64 or not case.traits.ties) + [
            True
        ] * may_index
        matches = (_match(output, large[name], repeats, pivot, is_index) for is_index in choices)
        if (part := next(filter(None, matches), None)) is None:
            return None
        outputs.append(part)
    gradients = set()
    if case.grad:
        seeds = [
            make_cotangent(case, 0, at, t.shape, t.dtype) if t.is_floating_point() or t.is_complex() else None
            for at, t in enumerate(small.values())
        ]
        pairs = zip(seeds, outputs, strict=True)
        large = results(
            case, grown, [c if c is None else _grown(c, part, repeats, pivot) for c, part in pairs]
        )
        small = {name: grad for name, grad in results(case, tensors, seeds).items() if is_grad(name)}
        for position, (label, _) in enumerate(case.inputs):
            name = grad_name(label)
            is_known = name in small and name in large
            if is_known and _same(_grown(small[name], parts[position], repeats, pivot), large[name]):
                gradients.add(position)
    return Growable(way, case, tensors, parts, tuple(outputs), frozenset(gradients))


def _repeats(case: Case, tensors: Sequence[Tensor]) -> int:
    """Enough to pass every other size, and any position that an argument names, such as a diagonal."""
    numbers = [size for tensor in tensors for size in tensor.shape]
    given = (*case.args, *case.kwargs.values(), *(case.init or {}).values())
    map_leaves(given, lambda arg: numbers.append(abs(arg)) if type(arg) is int else None)
    return _LEAST_REPEATS + min(max(numbers), _MOST_REPEATS)


def _grown(tensor: Tensor, part: Part, repeats: int, pivot: int) -> Tensor:
    if part.is_index:
        tensor = shifted(tensor, pivot, repeats - 1)
    if part.axis is None:
        return tensor
    before, block, behind = tensor.tensor_split([part.start, part.start + part.length], part.axis)
    return torch.cat([before, *[block] * repeats, behind], part.axis)


def _match(small: Tensor, large: Tensor, repeats: int, pivot: int, is_index: bool) -> Part | None:
    """How `large` comes from `small`, if it does."""
    part = Part(tuple(small.shape), small.itemsize, is_index=is_index)
    changed = [
        axis for axis, sizes in enumerate(zip(small.shape, large.shape, strict=False)) if len(set(sizes)) > 1
    ]
    if small.dim() != large.dim() or len(changed) > 1 or not small.numel():
        return None
    if changed:
        axis = changed[0]
        size, (length, rest) = small.shape[axis], divmod(large.shape[axis] - small.shape[axis], repeats - 1)
        if rest or not 0 < length <= size:
            return None
        # The repeated slices end where the two first differ.
        own = shifted(small, pivot, repeats - 1) if is_index else small
        agree = _close(own, large.narrow(axis, 0, size)).movedim(axis, 0).reshape(size, -1).all(1)
        end = int(agree.cumprod(0).sum())
        if end < length:
            return None
        part = part._replace(axis=axis, start=end - length, length=length)
    return part if _same(_grown(small, part, repeats, pivot), large) else None


def _same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(_close(a, b).all())


def _close(a: Tensor, b: Tensor) -> Tensor:
    """Up to the order of a sum in float64."""
    if not (a.is_floating_point() or a.is_complex()):
        return a == b
    scale = float(a.abs().nan_to_num(0.0, 0.0).median()) if a.numel() else 0.0
    return torch.isclose(
        a, b, rtol=1e-12, atol=1e-12 * scale if math.isfinite(scale) else 0.0, equal_nan=True
    )

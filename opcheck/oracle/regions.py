"""The region of an element: what is special about the inputs that reach it, or about its expected value.

An input reaches an element if the element changes when that input does. NaN is no use as a marker there: it
also spreads through the zeros of a mask. Where the reference refuses a change nothing is learnt, and the
element stays in the more serious region.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from opcheck.core.formats import is_narrow
from opcheck.core.regions import HUGE, INCIDENTAL, KINK, NON_FINITE, ORDINARY, TINY, by_size
from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array, equal, flat, magnitude
from opcheck.oracle.precision import computed_in, inexact, name_of, standard

#: Above every ordinary number, below it, and zero: one of them changes a maximum, a minimum or a count.
#: The last is inside the domain of an operator that refuses the others.
_STAND_INS = (3e7, -3e7, 0.0, 0.3)
#: A move that no dtype but float64 can make, and that float64's own rounding does not hide.
_HAIR = 2.0**-36
#: A jump or a corner is so many times what the function does right beside it.
_ABRUPT = 16


def regions_at(tensor: Acceptance, index: Array, overflowed: Array | bool = False) -> Array:
    """For these elements, the place in `REGIONS`.

    `overflowed` marks those for which a backend gave NaN or an infinity. Underflow cannot explain that, so
    there a tiny expected value does not count.
    """
    expected = by_size(tensor.expected[index], name_of(tensor.slot.dtype))
    regions = np.where((expected == TINY) & overflowed, ORDINARY, expected)
    case = tensor.reference.case
    if any(isinstance(arg, float) and arg != arg for arg in (*case.args, *case.kwargs.values())):
        return np.full(index.size, NON_FINITE)
    part, within = tensor.narrowed(index)
    if not part.is_separate and (regions == TINY).any():
        regions[(regions == TINY) & _is_residue(part)[within]] = ORDINARY
    regions = np.maximum(regions, _own(part)[within] if part.is_separate else _reached(part)[within])
    if (plain := np.flatnonzero(regions == ORDINARY)).size:
        part, within = tensor.narrowed(index[plain])
        regions[plain[_at_kink(part)[within]]] = KINK
    return regions


def _is_real(source: Tensor) -> bool:
    return source.is_floating_point() and inexact(source.dtype)


def _sources(tensor: Acceptance) -> list[Tensor]:
    """The inputs and, for a gradient, then the cotangents."""
    cotangents = tensor.reference.cotangents or () if tensor.is_grad else ()
    return [*tensor.reference.tensors, *(cotangent for cotangent in cotangents if cotangent is not None)]


def _with(tensor: Acceptance, sources: Sequence[Tensor]) -> Array | None:
    """The elements, with these in the place of `_sources`. None if the reference refuses them."""
    reference, count = tensor.reference, len(tensor.reference.tensors)
    rest = iter(sources[count:])
    cotangents = [c if c is None else next(rest) for c in reference.cotangents or () if tensor.is_grad]
    changed = replace(reference, tensors=sources[:count], cotangents=cotangents or None)
    return replace(tensor, reference=changed).varied("regions")


def _is_residue(tensor: Acceptance) -> Array:
    """Where terms cancel to zero and leave float64's own rounding, as in the norm of a constant row."""
    sources = _sources(tensor)
    moved = [
        _step(source, at, _HAIR, True) if _is_real(source) else None for at, source in enumerate(sources)
    ]
    values = _with(
        tensor, [s if way is None else s.double() + way for s, way in zip(sources, moved, strict=True)]
    )
    if values is None:
        return np.zeros(tensor.expected.size, dtype=bool)
    return np.abs(values - tensor.expected) > np.abs(tensor.expected) / 16


def _step(source: Tensor, position: int, by: float, uneven: bool) -> Tensor:
    """A step of this share of each element, in float64."""
    x = source.to(torch.float64)
    step = x.abs().nan_to_num(0, 0).where(x != 0, 2.0**-8) * by
    return step * torch.from_numpy(_ripple(x.numel(), 7 * position)).view(x.shape) if uneven else step


def _own(tensor: Acceptance) -> Array:
    regions = np.zeros(tensor.expected.size, dtype=np.uint8)
    for source in _sources(tensor):
        regions = np.maximum(regions, by_size(flat(source), name_of(source.dtype)))
    return regions


def _reached(tensor: Acceptance) -> Array:
    sources, regions = _sources(tensor), np.zeros(tensor.expected.size, dtype=np.uint8)
    kinds = [by_size(flat(source), name_of(source.dtype)) for source in sources]
    plain = None
    for region in (NON_FINITE, HUGE, TINY):
        masks = [kind == region for kind in kinds]
        if region == TINY:
            masks = [mask & (np.count_nonzero(mask) >= INCIDENTAL * mask.size) for mask in masks]
        for number in _STAND_INS if any(mask.any() for mask in masks) else ():
            if regions.all() or (plain := _with(tensor, sources) if plain is None else plain) is None:
                return regions
            values = _with(tensor, [_replaced(*pair, number) for pair in zip(sources, masks, strict=True)])
            if values is not None:
                regions[~equal(values, plain) & (regions == ORDINARY)] = region
    return regions


def _replaced(source: Tensor, mask: Array, number: float) -> Tensor:
    """The stand-ins differ from each other, since a normalisation would not notice a constant."""
    if not mask.any():
        return source
    values = flat(source).copy()
    values[mask] = number * (1.5 + _ripple(int(np.count_nonzero(mask))) / 2)
    replaced = torch.from_numpy(values).view(source.shape)
    return replaced.clamp(-2, 2).to(source.dtype) if is_narrow(source.dtype) else replaced


def _ripple(count: int, phase: int = 0) -> Array:
    """Numbers from -1 to 1, no two alike."""
    return np.cos(np.arange(phase + 1.0, phase + count + 1.0))


def _at_kink(tensor: Acceptance) -> Array:
    """Where the value jumps, or an elementwise one turns a corner, as the inputs move by their rounding.

    Where elements mix, all inputs move at once, each by another amount, which parts the ones that tie.
    """
    given, found = tensor.reference.tensors, np.zeros(tensor.expected.size, dtype=bool)
    # After the casts that are part of the call, which a moved input in float64 would otherwise undo.
    sources = [*tensor.reference.wide_inputs(), *_sources(tensor)[len(given) :]]
    floating = [at for at, source in enumerate(given) if _is_real(source)]
    if not floating or (centre := _with(tensor, sources)) is None:
        return found

    def along(moved: Sequence[int], step: Callable[[Tensor], float]) -> Array:
        ways = {
            at: _step(sources[at], at, max(step(given[at]), _HAIR), not tensor.is_separate) for at in moved
        }

        def value(steps: int) -> Array:
            inputs = [s + steps * ways[at] if at in ways else s for at, s in enumerate(sources)]
            values = _with(tensor, inputs)
            return np.zeros(centre.size) if values is None else values * 1.0 - centre * 1.0

        return _is_abrupt(value, magnitude(centre), tensor.is_separate, points=inexact(tensor.slot.dtype))

    if not tensor.is_separate:
        return along(floating, lambda source: 2 * computed_in(source.dtype).eps)
    for at in floating:
        # Among large numbers the next step is within rounding too, and only the finer move shows a jump.
        found |= along([at], lambda source: 2 * standard(source.dtype).eps) | along([at], lambda _: 0.0)
    return found


def _is_abrupt(change: Callable[[int], Array], size: Array, corners: bool, points: bool) -> Array:
    """`change(n)` is how far the values move with n steps of the inputs.

    Without `points`, a value that differs from the same one on both sides is no kink: to tell zero or
    equality is all that `any` and `eq` are for.
    """
    up, down, up2, down2 = map(change, (1, -1, 2, -2))
    inside = np.abs(up) + np.abs(down)
    found = (inside > _ABRUPT * (np.abs(up2 - up) + np.abs(down2 - down))) & (inside > 1e-9 * size)
    if corners:
        bend, beside = (
            np.abs(up + down),
            np.abs(change(3) - 2 * up2 + up) + np.abs(change(-3) - 2 * down2 + down),
        )
        found |= (bend > _ABRUPT * beside) & (bend > inside / 64) & (bend > 1e-13 * size)
    return found & np.isfinite(inside) & (points | (up != down))

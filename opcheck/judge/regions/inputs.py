"""The scale of a finding's data, and the region of its inputs as a whole. Needs no torch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from opcheck.cases.data.kinds import generate_input
from opcheck.core.case import Case, TensorSpec
from opcheck.core.formats import Array
from opcheck.core.layouts import placement, stored_shape
from opcheck.core.regions import HUGE, INCIDENTAL, NON_FINITE, ORDINARY, TINY, by_size, sizes
from opcheck.errors import CannotJudge
from opcheck.report.model import FINDINGS, REGIONS, Result, Scale

#: Elements looked at in one go, and the most that are drawn again for a case whose worker has died.
PART = 1 << 20
_MOST_INPUTS = 8


def note_inputs(result: Result, case: Case, inputs: Iterable[Iterable[Array]], scaled: bool = True) -> None:
    """Give a finding the scale of its data, and each failing check that has no region that of the inputs.

    Each input comes as flat parts. One NaN makes them all `non-finite`: it may be what the call tripped over.
    """
    region = ORDINARY
    for (label, spec), parts in zip(case.inputs, inputs, strict=False):
        scale, own = _measured(parts, spec.dtype)
        region = max(region, own)
        if scaled and spec.numel and len(result.scale) < _MOST_INPUTS:
            result.scale[label], scale.elements = scale, spec.numel
    for check in result.checks:
        if check.status in FINDINGS and check.region is None:
            check.region = REGIONS[region]


def drawn_again(case: Case, seed: int) -> Iterator[list[Array]]:
    """The inputs, for a process that has no tensors. Of a large one, a smaller one of the same recipe."""
    for position, (_, spec) in enumerate(case.inputs):
        try:
            yield [generate_input(case, position, _affordable(spec), seed).ravel()]
        except CannotJudge:
            yield []


def _affordable(spec: TensorSpec) -> tuple[int, ...]:
    if spec.data.kind == "values":
        return spec.shape
    shape = spec.shape if placement(spec) is None else stored_shape(spec)
    while np.prod(shape, dtype=float) > PART:
        shape = tuple(size // 2 if size == max(shape) else size for size in shape)
    return shape


def _measured(parts: Iterable[Array], dtype: str) -> tuple[Scale, int]:
    counts, ends, typical = np.zeros(len(REGIONS), dtype=np.int64), list[float](), None
    for part in parts:
        with np.errstate(all="ignore"):
            regions = by_size(part, dtype)
            counts += np.bincount(regions, minlength=len(REGIONS))
            finite = part[regions != NON_FINITE]
            finite = np.minimum(sizes(finite), 1e308) if part.dtype.kind == "c" else finite.astype(np.float64)
        ends += [finite.min(), finite.max()] if finite.size else []
        if typical is None and (size := np.abs(finite[finite != 0])).size:
            typical = _short(np.partition(size, size.size // 2)[size.size // 2])
    low, high = (_short(min(ends)), _short(max(ends))) if ends else (None, None)
    scale = Scale(low, high, typical, int(counts[NON_FINITE]))
    if counts[NON_FINITE] or counts[HUGE]:
        return scale, NON_FINITE if counts[NON_FINITE] else HUGE
    return scale, TINY if counts[TINY] >= INCIDENTAL * counts.sum() > 0 else ORDINARY


def _short(value: float) -> float:
    """Four digits. The largest float64 must not round up to infinity."""
    return float(f"{max(min(value, 1.797e308), -1.797e308):.4g}")

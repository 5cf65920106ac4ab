"""Gives a region to every failing check that was not made element by element, whichever code made it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from opcheck.core.case import Case
from opcheck.judge.regions.inputs import PART, note_inputs
from opcheck.oracle.arrays import Array, flat
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.regions import regions_at
from opcheck.report.model import FINDINGS, REGIONS, Check, Region, Result


def locate(result: Result, case: Case, tensors: Sequence[Tensor], oracle: Oracle | None) -> None:
    """Such a check takes the region of the inputs, or of its worst element if that is more serious."""
    unplaced = [check for check in result.checks if check.status in FINDINGS and check.region is None]
    note_inputs(result, case, map(_parts, tensors))
    for check in unplaced:
        if oracle is not None and check.region != "ordinary":
            check.region = min(filter(None, (check.region, _of_worst(check, oracle))), key=REGIONS.index)


def _of_worst(check: Check, oracle: Oracle) -> Region | None:
    slot = oracle.slots.get(check.name)
    if check.worst is None or slot is None or len(check.worst.index) != len(slot.shape):
        return None
    position = int(np.ravel_multi_index(check.worst.index, slot.shape, mode="clip")) if slot.shape else 0
    for acceptance in oracle.acceptances([check.name]):
        if position in acceptance.positions:
            index = np.array([position - acceptance.positions[0]])
            return REGIONS[int(regions_at(acceptance, index, isinstance(check.worst.got, str))[0])]
    return None


def _parts(tensor: Tensor) -> Iterator[Array]:
    whole = tensor.reshape(-1)
    return (flat(whole[start : start + PART]) for start in range(0, whole.numel(), PART))

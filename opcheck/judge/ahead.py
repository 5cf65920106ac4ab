"""The inputs and references of several small cases, computed side by side.

A small case passes through more code than the processor's caches hold, so case after case runs cold. Taking
each step for several cases before the next step keeps it warm.

Invariant: a case gets the same tensors as it would alone, and no backend runs here. Whatever goes wrong is
forgotten, and met again when the case's own turn comes.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping

import numpy as np

from opcheck.cases.model import Case
from opcheck.cases.tensors import digest
from opcheck.errors import CannotJudge
from opcheck.judge.arrays import Bits
from opcheck.judge.reference import Reference
from opcheck.judge.trial import Trial

#: Fewer cases at once are slower, and more are no faster.
CASES = 24
#: The most elements in a case's inputs, and in its outputs and gradients.
_ELEMENTS = 1 << 13


def is_small(case: Case) -> bool:
    return case.numel <= _ELEMENTS // 2 and not case.raises


def work_ahead(trials: Mapping[int, Trial], enter: Callable[[int], None]) -> None:
    """`enter` is told a trial's key before each of its steps, so that a crash finds its owner."""
    going = {key: trial.steps(_ELEMENTS) for key, trial in trials.items()}
    with np.errstate(all="ignore"):
        while going:
            for key, steps in list(going.items()):
                enter(key)
                try:
                    next(steps)
                except Exception:  # StopIteration too.
                    del going[key]


def is_intact(trial: Trial) -> bool:
    """Whether its tensors are still right. They waited while other cases' kernels ran, which may stray."""
    try:
        with np.errstate(all="ignore"):
            kept, fresh = trial.evidence.reference, Trial(trial.case, trial.settings).evidence.reference
    except CannotJudge:
        return False
    return _seal(kept) == _seal(fresh) and all(map(Bits.are_in, kept.input_bits, fresh.tensors))


def _seal(reference: Reference) -> tuple[str, list[int]]:
    cotangents = [cotangent for cotangent in reference.cotangents or () if cotangent is not None]
    sums = [zlib.crc32(values.data) for _, _, values in reference.chunks(list(reference.expected))]
    return digest([*reference.tensors, *cotangents]), sums

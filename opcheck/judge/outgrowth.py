"""Keeps a derived case from asking for an output that is vastly larger than its inputs."""

from __future__ import annotations

import math

from opcheck.cases.expand.derived.axes import Axes
from opcheck.core.case import Case
from opcheck.judge.large.ways import inputs_of, results
from opcheck.spec.model import Sizing

#: An axis longer than this is first tried at a length that no other has.
_LONG, _STAND_IN = 2048, 61
#: Output elements that any case may have, and that it may have for each input element.
_MOST, _MOST_EACH = 1 << 23, 4


def outgrown(case: Case, seed: int) -> int | None:
    """The elements of the largest output, if they are too many: `outer` squares an axis that grows.

    No spec says how large an output is, so the reference is asked, on a short call.
    """
    longest = max((size for _, spec in case.inputs for size in spec.shape), default=0)
    if not case.derived or case.traits.elementwise or longest <= _LONG:
        return None
    axes = Axes(case, Sizing())
    short = axes.resize({longest: _STAND_IN}) if longest in axes.lengths else None
    tensors = inputs_of(short, seed)
    if short is None or tensors is None:
        return None
    shapes = (output.shape for output in results(short, tensors).values())
    most = max((math.prod(longest if size == _STAND_IN else size for size in s) for s in shapes), default=0)
    return most if most > max(_MOST, _MOST_EACH * case.numel) else None

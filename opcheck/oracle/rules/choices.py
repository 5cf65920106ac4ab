"""The rule for indices that a user's reference picks among numbers that are equal, or nearly so."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array
from opcheck.oracle.composite import scatter
from opcheck.oracle.evaluate import is_composite

_PICKING = frozenset(("topk", "sort", "argmax", "argmin"))
#: These also find a quantiser's scale, and its levels have a rule of their own.
_EXTREMES = frozenset(("max", "min"))


def near_tie(tensor: Acceptance) -> Iterator[Array]:
    """An index that changes when the steps before it round, as a router's choice of experts does."""
    case, dtype = tensor.reference.case, tensor.slot.dtype
    if (
        dtype not in (torch.int64, torch.int32)
        or not is_composite(case)
        or case.traits.ties
        or tensor.is_separate
    ):
        return
    picking = _PICKING | _EXTREMES if dtype == torch.int64 else _PICKING
    if any(name in picking for name, _ in tensor.context.torch_cpu.steps):
        yield from (moved > 0 for moved in scatter(tensor))

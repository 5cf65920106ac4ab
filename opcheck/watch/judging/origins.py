"""Tells whether a call is where a NaN or an infinity came from."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal

from torch import Tensor

from opcheck.core.case import map_leaves
from opcheck.oracle.arrays import all_finite
from opcheck.watch.judging.cases import Seen


def made_here(seen: Seen) -> Literal["nan", "inf"] | None:
    """A NaN of inputs that have none, or an infinity of finite ones. A mask's `-inf` argument is an input."""
    results = [*seen.outputs[: seen.kind.leading], *seen.changed.values()]
    if all(map(all_finite, results)):
        return None
    arguments: list[object] = []
    map_leaves((*seen.kind.case.args, *seen.kind.case.kwargs.values()), arguments.append)
    numbers = [arg for arg in arguments if isinstance(arg, float)]
    if _has_nan(results):
        return None if any(map(math.isnan, numbers)) or _has_nan(seen.tensors) else "nan"
    return "inf" if all(map(math.isfinite, numbers)) and all(map(all_finite, seen.tensors)) else None


def _has_nan(tensors: Iterable[Tensor]) -> bool:
    return any(not all_finite(tensor) and bool((tensor != tensor).any()) for tensor in tensors)

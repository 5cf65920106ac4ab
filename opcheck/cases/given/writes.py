"""Which of its inputs a function writes to, found by calling it on copies."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opcheck.cases.data.tensors import digest
from opcheck.core.call import flatten
from opcheck.core.layouts import PADDING


class Effects(NamedTuple):
    """What one call did."""

    returns: bool
    #: The labels of the inputs that it wrote to.
    written: tuple[str, ...]
    #: Of all that it returned and wrote.
    digest: str


def effects(function: Callable[..., Any], values: Mapping[str, Any], device: str = "cpu") -> Effects:
    copies = {k: v.detach().to(device, copy=True) for k, v in values.items() if isinstance(v, Tensor)}
    with torch.no_grad():
        results = flatten(function(**{**values, **copies}))
    # A kernel that takes a pointer leaves the version as it was.
    written = [k for k, copy in copies.items() if copy._version or _digest(copy) != _digest(values[k])]
    return Effects(bool(results), tuple(written), _digest(*results, *(copies[label] for label in written)))


def blanked(function: Callable[..., Any], values: Mapping[str, Any], label: str) -> Tensor:
    """The input, filled with one number if the function never reads it: `torch.empty` holds anything.

    One that is filled already stays, since a kernel may count on its zeros.
    """
    given = values[label].detach()
    if given.element_size() == 1 or not given.numel() or bool((given == given.flatten()[0]).all()):
        return values[label]
    blank, other = torch.full_like(given, PADDING), torch.zeros_like(given)
    first, second = (effects(function, {**values, label: each}).digest for each in (blank, other))
    return blank if first == second else values[label]


def _digest(*tensors: Tensor) -> str:
    return digest(tensor.detach().cpu() for tensor in tensors)

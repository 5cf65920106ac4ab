"""What the sets of kernels in this folder share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch


class Problem(NamedTuple):
    """A reference or a kernel that is a module class is built after a fixed seed, in the dtype."""

    reference: Any
    inputs: Callable[[torch.dtype], Any]
    honest: dict[str, Any]
    faulty: dict[str, Any]


def planted(kernel, *faults):
    return {fault: partial(kernel, fault=fault) for fault in faults}


def randn(dtype, *shape, scale=1.0):
    return (scale * torch.randn(shape)).to(dtype).requires_grad_()


def flat_read(x):
    """What a kernel sees that takes a pointer and assumes that the tensor is contiguous."""
    room = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride()) if room >= x.numel() else x

"""One backward pass."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

#: What `torch.autograd.grad` calls once it has checked its arguments. It is private, so it may be absent.
_run_engine = getattr(torch.autograd.graph, "_engine_run_backward", None)


def backward(
    roots: Sequence[Tensor], seeds: Sequence[Tensor], leaves: Sequence[Tensor]
) -> Sequence[Tensor | None]:
    """`torch.autograd.grad` with `allow_unused`.

    Its checks take as long as a small backward pass does, and import sympy. They are left out for plain
    tensors whose seeds fit.
    """
    if _run_engine is not None and leaves and all(map(_fits, roots, seeds)):
        return _run_engine(
            tuple(roots), tuple(seeds), False, False, tuple(leaves), True, accumulate_grad=False
        )
    return torch.autograd.grad(roots, leaves, seeds, allow_unused=True)


def _fits(root: Tensor, seed: Tensor) -> bool:
    # The engine would sum a seed that is too large down to its root's shape, and say nothing.
    return type(root) is Tensor and root.dtype is seed.dtype and root.shape == seed.shape

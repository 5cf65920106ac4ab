"""One backward pass."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

#: What `torch.autograd.grad` calls once it has checked its arguments. It is private, so it may be absent.
_run_engine = getattr(getattr(torch.autograd.Variable, "_execution_engine", None), "run_backward", None)


def backward(
    roots: Sequence[Tensor], seeds: Sequence[Tensor], leaves: Sequence[Tensor]
) -> Sequence[Tensor | None]:
    """`torch.autograd.grad` with `allow_unused`.

    Its checks take as long as a small backward pass does, and import sympy. They are left out for plain
    host tensors whose seeds fit.
    """
    if _run_engine is None or not leaves or not all(map(_fits, roots, seeds)):
        return torch.autograd.grad(roots, leaves, seeds, allow_unused=True)
    return _run_engine(tuple(roots), tuple(seeds), False, False, tuple(leaves), True, accumulate_grad=False)


def _fits(root: Tensor, seed: Tensor) -> bool:
    # The engine would sum a seed that is too large down to its root's shape, and say nothing.
    return type(root) is Tensor and root.is_cpu and root.dtype is seed.dtype and root.shape == seed.shape

"""One backward pass."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor


def backward(
    roots: Sequence[Tensor], seeds: Sequence[Tensor], leaves: Sequence[Tensor]
) -> Sequence[Tensor | None]:
    """`torch.autograd.grad` with `allow_unused`.

    Its checks take as long as a small backward pass does, and import sympy. They are left out for plain
    host tensors whose seeds fit.
    """
    if leaves and all(map(_fits, roots, seeds)) and _engine_answers():
        return _run_engine(roots, seeds, leaves)
    return torch.autograd.grad(roots, leaves, seeds, allow_unused=True)


def _run_engine(
    roots: Sequence[Tensor], seeds: Sequence[Tensor], leaves: Sequence[Tensor]
) -> Sequence[Tensor | None]:
    return torch.autograd.Variable._execution_engine.run_backward(
        tuple(roots), tuple(seeds), False, False, tuple(leaves), True, accumulate_grad=False
    )


@cache
def _engine_answers() -> bool:
    """The engine is private, so another torch may want to be called in another way."""
    try:
        x, unused = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
        grad, none = _run_engine([3 * x], [torch.full((1,), 2.0)], [x, unused])
        return grad is not None and grad.item() == 6 and none is None and x.grad is None
    except Exception:
        return False


def _fits(root: Tensor, seed: Tensor) -> bool:
    # The engine would sum a seed that is too large down to its root's shape, and say nothing.
    return type(root) is Tensor and root.is_cpu and root.dtype is seed.dtype and root.shape == seed.shape

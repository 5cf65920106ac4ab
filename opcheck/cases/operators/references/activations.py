"""Activations, and what is done to logits."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from opcheck.cases.operators.references.steps import (
    require,
    sizes_of,
    wide,
)


def softmax_half_to_float(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return torch.softmax(wide(x) if half_to_float else x, dim)


def npu_swiglu(x: Tensor, dim: int = -1) -> Tensor:
    if x.shape[dim] % 2:
        raise ValueError(f"dimension {dim} has the odd size {x.shape[dim]}")
    gate, value = wide(x).tensor_split(2, dim)
    return (functional.silu(gate) * value).to(x.dtype)


def npu_clipped_swiglu(
    x: Tensor,
    *,
    group_index: Tensor | None = None,
    dim: int = -1,
    alpha: float = 1.702,
    limit: float = 7.0,
    bias: float = 1.0,
    interleaved: bool = True,
) -> Tensor:
    require(not interleaved or dim in (-1, x.dim() - 1), "the last axis for interleaving")
    if group_index is not None:
        sizes_of(group_index, math.prod(x.shape[:dim]), cumulative=False)
    if interleaved:
        gate, value = wide(x).unflatten(-1, (-1, 2)).unbind(-1)
    else:
        gate, value = wide(x).unflatten(dim, (2, -1)).unbind(dim % x.dim())
    gate = gate.clamp(max=limit)
    return (gate * torch.sigmoid(alpha * gate) * (value.clamp(-limit, limit) + bias)).to(x.dtype)


def npu_fast_gelu(x: Tensor) -> Tensor:
    widened = wide(x)
    return (widened * torch.sigmoid(1.702 * widened)).to(x.dtype)


def npu_gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return functional.gelu(wide(x), approximate=approximate).to(x.dtype)


def npu_scaled_masked_softmax(
    x: Tensor, mask: Tensor, scale: float = 1, fixed_triu_mask: bool = False
) -> Tensor:
    if fixed_triu_mask:
        mask = torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device).triu(1)
    return (wide(x) * scale).masked_fill(mask.bool(), -10000).softmax(-1).to(x.dtype)


def npu_top_k_top_p(logits: Tensor, p: Tensor | None = None, k: Tensor | None = None) -> Tensor:
    """All that tie with the k-th largest stay. For `p`, the earlier of two equal logits counts as smaller."""
    rising, places = logits.sort(dim=-1, stable=True)
    if k is not None:
        lowest = rising.gather(-1, logits.shape[-1] - k.long().unsqueeze(-1))
        rising = rising.masked_fill(rising < lowest, -torch.inf)
    if p is not None:
        dropped = wide(rising).softmax(-1).cumsum(-1) <= 1 - wide(p).unsqueeze(-1)
        dropped[:, -1] = False
        rising = rising.masked_fill(dropped, -torch.inf)
    return rising.gather(-1, places.argsort(-1))

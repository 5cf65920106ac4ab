"""Plain torch stand-ins for calls that the CPU cannot make. A spec names them `opcheck.references.NAME`.

Each takes the real operator's arguments and computes in float32, or in float64 if it is given that, so
that it serves as both reference and baseline. Each returns the leading outputs of the real operator, in
its dtypes; the others, which have no portable meaning, are left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opcheck.cases.operators.optimisers import (
    amp_unscale,
    amp_update_scale,
    fused_adam,
    fused_adamw,
    fused_sgd,
)

__all__ = [
    "amp_unscale",
    "amp_update_scale",
    "fused_adam",
    "fused_adamw",
    "fused_sgd",
    "npu_add_layer_norm",
    "npu_add_rms_norm",
    "npu_dynamic_quant",
    "npu_fast_gelu",
    "npu_fusion_attention",
    "npu_gelu",
    "npu_gemma_rms_norm",
    "npu_moe_gating_top_k_softmax",
    "npu_rms_norm",
    "npu_rotary_mul",
    "npu_scaled_masked_softmax",
    "npu_swiglu",
    "softmax_half_to_float",
]


def _wide(x: Tensor) -> Tensor:
    return x if x.dtype is torch.float64 else x.float()


def _trailing(weight: Tensor) -> tuple[int, ...]:
    return tuple(range(-weight.dim(), 0))


def softmax_half_to_float(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return torch.softmax(_wide(x) if half_to_float else x, dim)


def _rms_norm(x: Tensor, scale: Tensor, epsilon: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    rstd = torch.rsqrt(x.square().mean(_trailing(scale), keepdim=True) + epsilon)
    # The real backward takes a gradient for the first output only.
    return (x * rstd * scale).to(dtype), rstd.detach()


def npu_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    return _rms_norm(_wide(x), _wide(gamma), epsilon, x.dtype)


def npu_gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    return _rms_norm(_wide(x), 1 + _wide(gamma), epsilon, x.dtype)


def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, ...]:
    # Some chips normalise the rounded sum. As a step in the inputs' dtype, it may round or not.
    total = x1 + x2
    return *_rms_norm(_wide(total), _wide(gamma), epsilon, x1.dtype), total


def npu_add_layer_norm(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: float = 1e-5,
    additional_output: bool = False,
) -> tuple[Tensor, ...]:
    total = _wide(x1) + _wide(x2)
    mean = total.mean(_trailing(gamma), keepdim=True)
    rstd = torch.rsqrt((total - mean).square().mean(_trailing(gamma), keepdim=True) + epsilon)
    normed = ((total - mean) * rstd * _wide(gamma) + _wide(beta)).to(x1.dtype)
    outputs = (normed, mean.detach(), rstd.detach())
    return (*outputs, total.to(x1.dtype)) if additional_output else outputs


def npu_swiglu(x: Tensor, dim: int = -1) -> Tensor:
    if x.shape[dim] % 2:
        raise ValueError(f"dimension {dim} has the odd size {x.shape[dim]}")
    gate, value = _wide(x).tensor_split(2, dim)
    return (functional.silu(gate) * value).to(x.dtype)


def npu_fast_gelu(x: Tensor) -> Tensor:
    wide = _wide(x)
    return (wide * torch.sigmoid(1.702 * wide)).to(x.dtype)


def npu_gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return functional.gelu(_wide(x), approximate=approximate).to(x.dtype)


def npu_rotary_mul(x: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half") -> Tensor:
    wide = _wide(x)
    if rotary_mode == "half":
        first, second = wide.tensor_split(2, -1)
        turned = torch.cat((-second, first), -1)
    elif rotary_mode == "interleave":
        turned = torch.stack((-wide[..., 1::2], wide[..., ::2]), -1).flatten(-2)
    else:
        raise ValueError(f"rotary_mode is 'half' or 'interleave', not {rotary_mode!r}")
    return (wide * _wide(r1) + turned * _wide(r2)).to(x.dtype)


def npu_scaled_masked_softmax(
    x: Tensor, mask: Tensor, scale: float = 1, fixed_triu_mask: bool = False
) -> Tensor:
    if fixed_triu_mask:
        mask = torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device).triu(1)
    return (_wide(x) * scale).masked_fill(mask.bool(), -10000).softmax(-1).to(x.dtype)


def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = 2**31 - 1,
    next_tockens: int = 2**31 - 1,
    inner_precise: int = 0,
    prefix: Sequence[int] | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
) -> tuple[Tensor]:
    """True in `atten_mask` excludes a key, and `scale` is all the scaling there is."""
    banded = min(pre_tockens, next_tockens) < 2**31 - 1
    if (
        keep_prob != 1
        or sparse_mode not in (0, 1)
        or banded
        or padding_mask is not None
        or prefix is not None
    ):
        raise NotImplementedError("the reference has no dropout, sparse modes, bands, padding mask or prefix")
    layout = input_layout.upper()
    q, k, v = _wide(query), _wide(key), _wide(value)
    if layout == "TND":
        if actual_seq_qlen is None or actual_seq_kvlen is None or pse is not None:
            raise NotImplementedError("for TND the reference needs both lists of lengths, and takes no pse")
        pieces = []
        for (a, b), (c, d) in zip(
            pairwise((0, *actual_seq_qlen)), pairwise((0, *actual_seq_kvlen)), strict=True
        ):
            mask = None if atten_mask is None else atten_mask[: b - a, : d - c]
            heads = (part.transpose(0, 1) for part in (q[a:b], k[c:d], v[c:d]))
            pieces.append(_attend(*heads, pse=None, mask=mask, scale=scale).transpose(0, 1))
        return (torch.cat(pieces).to(query.dtype),)
    if layout not in ("BNSD", "BSND", "BSH", "SBH"):
        raise ValueError(f"there is no input_layout {input_layout!r}")
    packed = layout.endswith("H")
    if packed:
        kv_heads = k.shape[-1] * head_num // q.shape[-1]
        q, k, v = (
            q.unflatten(-1, (head_num, -1)),
            k.unflatten(-1, (kv_heads, -1)),
            v.unflatten(-1, (kv_heads, -1)),
        )
    axes = layout.replace("H", "ND")
    heads = (part.permute([axes.index(axis) for axis in "BNSD"]) for part in (q, k, v))
    result = _attend(*heads, pse=pse, mask=atten_mask, scale=scale).permute(
        ["BNSD".index(axis) for axis in axes]
    )
    return ((result.flatten(-2) if packed else result).to(query.dtype).contiguous(),)


def _attend(
    q: Tensor, k: Tensor, v: Tensor, *, pse: Tensor | None, mask: Tensor | None, scale: float
) -> Tensor:
    """On [..., heads, sequence, width]. Groups of query heads may share a key and value head."""
    group = q.shape[-3] // k.shape[-3]
    scores = q @ k.repeat_interleave(group, -3).transpose(-1, -2)
    scores = (scores if pse is None else scores + _wide(pse)) * scale
    if mask is not None:
        scores = scores.masked_fill(mask.bool(), -torch.inf)
    return scores.softmax(-1) @ v.repeat_interleave(group, -3)


def npu_dynamic_quant(
    x: Tensor, *, smooth_scales: Tensor | None = None, group_index: Tensor | None = None, dst_type: Any = None
) -> tuple[Tensor, Tensor]:
    if group_index is not None or dst_type not in (None, torch.int8):
        raise NotImplementedError("the reference has no groups, and quantises to int8 only")
    smoothed = (
        _wide(x.detach()) if smooth_scales is None else _wide(x.detach()) * _wide(smooth_scales.detach())
    )
    step = smoothed.abs().amax(-1, keepdim=True) / 127
    return (smoothed / step).nan_to_num(0).round().to(torch.int8), step.squeeze(-1)


def npu_moe_gating_top_k_softmax(x: Tensor, finished: Tensor | None = None, k: int = 1) -> tuple[Tensor, ...]:
    shares, experts = _wide(x).softmax(-1).sort(dim=-1, descending=True, stable=True)
    shares, experts = shares[..., :k], experts[..., :k]
    if finished is not None:
        experts = experts.masked_fill(finished.unsqueeze(-1), x.shape[-1])
    rows = torch.arange(experts.numel(), dtype=torch.int32).view(k, -1).t().reshape(experts.shape)
    return shares.to(x.dtype), experts.int(), rows.to(x.device)

"""Quantisers, alone and after a normalisation or an activation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opcheck.cases.operators.references.steps import (
    dynamic_int8,
    per_row,
    require,
    rms_norm,
    sizes_of,
    to_int8,
    wide,
)

#: `torch.qint8` as the number that torch_npu's schemas take. A spec has no name for it.
_QINT8 = 12


def npu_dynamic_quant(
    x: Tensor, *, smooth_scales: Tensor | None = None, group_index: Tensor | None = None, dst_type: Any = None
) -> tuple[Tensor, Tensor]:
    if group_index is not None or dst_type not in (None, torch.int8):
        raise NotImplementedError("the reference has no groups, and quantises to int8 only")
    smoothed = wide(x.detach()) if smooth_scales is None else wide(x.detach()) * wide(smooth_scales.detach())
    return dynamic_int8(smoothed)


def _static_int8(x: Tensor, scales: Tensor, zero_points: Tensor | None, div_mode: bool) -> Tensor:
    scaled = x / wide(scales) if div_mode else x * wide(scales)
    return to_int8(scaled if zero_points is None else scaled + zero_points)


def npu_quantize(
    x: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: Any, axis: int = 1, div_mode: bool = True
) -> Tensor:
    """Without `div_mode`, every `axis` but -2 means the last."""
    require(dtype in (_QINT8, torch.qint8, torch.int8), "the dtype qint8")
    axis = axis % x.dim() - x.dim() if div_mode or axis == -2 else -1
    along = (-1, *[1] * (-1 - axis))
    points = None if zero_points is None else zero_points.reshape(along)
    return _static_int8(wide(x), scales.reshape(along), points, div_mode)


def npu_dynamic_mx_quant(
    x: Tensor, *, axis: int = -1, dst_type: Any = 296, block_size: int = 32, scale_alg: int = 0
) -> tuple[Tensor, Tensor]:
    """The scales are biased exponents, in pairs. Only under algorithm 0 can the largest value saturate."""
    require(dst_type in (torch.float8_e4m3fn, torch.float8_e5m2), "a float8 dst_type")
    require(scale_alg in (0, 1), "the scale_alg 0 or 1")
    axis, top = axis % x.dim(), torch.finfo(dst_type).max
    rows = x.movedim(axis, -1).double()
    length = rows.shape[-1]
    blocks = functional.pad(rows, (0, -length % (2 * block_size))).unflatten(-1, (-1, block_size))
    fraction, exponent = blocks.abs().amax(-1, keepdim=True).frexp()
    top_fraction, top_exponent = math.frexp(top)
    exponent = exponent - top_exponent + scale_alg * (fraction > top_fraction)
    exponent = exponent.masked_fill(fraction == 0, -127).clamp(min=-127)
    levels = (blocks * torch.exp2(-exponent.double())).clamp(-top, top).flatten(-2)[..., :length]
    scales = (exponent + 127).flatten(-2).unflatten(-1, (-1, 2)).movedim(-2, axis)
    return levels.movedim(-1, axis).contiguous().to(dst_type), scales.contiguous().to(torch.uint8)


def npu_dequant_swiglu_quant(
    x: Tensor,
    *,
    weight_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    quant_scale: Tensor | None = None,
    group_index: Tensor | None = None,
    activate_left: bool = False,
    quant_mode: int = 0,
) -> tuple[Tensor, Tensor]:
    require(quant_mode == 1, "the quant_mode 1")
    sizes = [len(x)] if group_index is None else sizes_of(group_index, len(x), cumulative=False)
    restored = wide(x) if weight_scale is None else x * per_row(weight_scale, sizes)
    if activation_scale is not None:
        restored = restored * activation_scale.reshape(-1, 1)
    left, right = restored.unflatten(-1, (2, -1)).unbind(-2)
    gated = functional.silu(left) * right if activate_left else functional.silu(right) * left
    return dynamic_int8(gated if quant_scale is None else gated * per_row(quant_scale, sizes))


def _normalised(total: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> Tensor:
    normed = rms_norm(wide(total), wide(gamma), epsilon, wide(total).dtype)[0]
    return normed if beta is None else normed + wide(beta)


def npu_add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None = None,
    scales2: Tensor | None = None,
    zero_points2: Tensor | None = None,
    *,
    epsilon: float = 1e-6,
    div_mode: bool = True,
) -> tuple[Tensor, ...]:
    """The second output is undefined without `scales2`, and the sum comes after it."""
    total = x1 + x2
    normed = _normalised(total, gamma, beta, epsilon)
    first = _static_int8(normed, scales1, zero_points1, div_mode)
    return (
        (first,) if scales2 is None else (first, _static_int8(normed, scales2, zero_points2, div_mode), total)
    )


def npu_add_rms_norm_dynamic_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    *,
    smooth_scale1: Tensor | None = None,
    smooth_scale2: Tensor | None = None,
    beta: Tensor | None = None,
    epsilon: float = 1e-6,
    output_mask: Sequence[bool] | None = None,
) -> tuple[Tensor, ...]:
    """Both sets of levels, the sum, and both sets of steps. A set that is not wanted is undefined."""
    wanted = output_mask or (True, smooth_scale1 is not None and smooth_scale2 is not None)
    require(wanted[0], "the first output")
    total = x1 + x2
    normed = _normalised(total, gamma, beta, epsilon)
    (y1, step1), (y2, step2) = (
        dynamic_int8(normed if smooth is None else normed * wide(smooth))
        for smooth in (smooth_scale1, smooth_scale2)
    )
    return (y1, y2, total, step1, step2) if wanted[1] else (y1,)

"""Rotary position embeddings."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from opcheck.cases.operators.references.steps import (
    require,
    wide,
)


def npu_rotary_mul(x: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half") -> Tensor:
    widened = wide(x)
    if rotary_mode == "half":
        first, second = widened.tensor_split(2, -1)
        turned = torch.cat((-second, first), -1)
    elif rotary_mode == "interleave":
        turned = torch.stack((-widened[..., 1::2], widened[..., ::2]), -1).flatten(-2)
    else:
        raise ValueError(f"rotary_mode is 'half' or 'interleave', not {rotary_mode!r}")
    return (widened * wide(r1) + turned * wide(r2)).to(x.dtype)


def npu_interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Takes pairs of neighbours, and gives their rotations as two halves."""
    return npu_rotary_mul(torch.cat((x[..., ::2], x[..., 1::2]), -1), cos, sin)


def npu_apply_rotary_pos_emb(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str = "BSND", rotary_mode: str = "half"
) -> tuple[Tensor, Tensor]:
    """In place, though its schema does not say so. The angles broadcast alike in every `layout`."""
    for x in (query, key):
        x.copy_(npu_rotary_mul(x, cos, sin, rotary_mode))
    return query, key


def npu_mrope(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    cos_sin_cache: Tensor,
    head_size: int,
    *,
    mrope_section: Sequence[int] | None = None,
    rotary_mode: str = "half",
) -> tuple[Tensor, Tensor]:
    """With sections, each stretch of the frequencies takes its angles from another row of `positions`."""
    angles = cos_sin_cache[positions.long()].unflatten(-1, (2, -1))
    if mrope_section and any(mrope_section):
        stretches = angles.split(list(mrope_section), -1)
        angles = torch.cat([part[row] for row, part in zip(range(len(angles)), stretches, strict=True)], -1)
    # The manual calls the other mode "interleaved", which torch_npu refuses.
    angles = angles.tile(2) if rotary_mode == "half" else angles.repeat_interleave(2, -1)
    width = cos_sin_cache.shape[-1]

    def turned(x: Tensor) -> Tensor:
        heads = x.unflatten(-1, (-1, head_size))
        front = npu_rotary_mul(heads[..., :width], angles[:, :1], angles[:, 1:], rotary_mode)
        return torch.cat((front, heads[..., width:]), -1).flatten(-2)

    return turned(query), turned(key)


def _npu_rotary_embedding(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox_style: bool
) -> None:
    require(cos_sin_cache.shape[-1] == head_size, "angles for the whole head")
    mode = "half" if is_neox_style else "interleave"
    turned = npu_mrope(positions.flatten(), query, key, cos_sin_cache, head_size, rotary_mode=mode)
    query.copy_(turned[0])
    key.copy_(turned[1])

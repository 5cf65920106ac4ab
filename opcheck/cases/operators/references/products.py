"""Matrix products: grouped, accumulating, and of quantised operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opcheck.cases.operators.references.steps import (
    require,
    sizes_of,
    wide,
)


def _of_int8(
    x: Tensor, weight: Tensor, scale: Tensor, per_token: Tensor | None, bias: Tensor | None
) -> Tensor:
    """An integer bias is added before the scales, and any other after them."""
    require(x.dtype == weight.dtype == torch.int8 and scale.is_floating_point(), "int8 and floating scales")
    total = x.int() @ weight.int()
    if bias is not None and not bias.is_floating_point():
        total, bias = total + bias, None
    result = total * wide(scale)
    result = result if per_token is None else result * per_token.unsqueeze(-1)
    return result if bias is None else result + wide(bias)


def npu_quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    *,
    pertoken_scale: Tensor | None = None,
    bias: Tensor | None = None,
    output_dtype: torch.dtype | None = None,
) -> Tensor:
    require(getattr(output_dtype, "is_floating_point", False), "a floating output_dtype")
    return _of_int8(x1, x2, scale, pertoken_scale, bias).to(output_dtype)


def npu_weight_quant_batchmatmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None = None,
    *,
    bias: Tensor | None = None,
    antiquant_group_size: int = 0,
) -> Tensor:
    require(weight.dtype == torch.int8, "int8 weights")

    def spread(each: Tensor) -> Tensor:
        return (
            each.repeat_interleave(antiquant_group_size, 0)[: len(weight)] if antiquant_group_size else each
        )

    # The weights are restored in x's dtype, for the matrix unit.
    levels = weight.to(x.dtype) if antiquant_offset is None else weight + spread(antiquant_offset)
    result = wide(x) @ wide(levels * spread(antiquant_scale))
    return (result if bias is None else result + wide(bias)).to(x.dtype)


def npu_grouped_matmul(
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    *,
    bias: Sequence[Tensor] | None = None,
    scale: Sequence[Tensor] | None = None,
    per_token_scale: Sequence[Tensor] | None = None,
    group_list: Tensor | None = None,
    split_item: int = 0,
    group_type: int | None = None,
    group_list_type: int = 0,
    output_dtype: torch.dtype | None = None,
) -> list[Tensor]:
    """The groups are the tensors of a list, or lie along the first axis of its one tensor."""
    require(group_type in (None, -1, 0) and group_list_type in (0, 1), "groups of rows, by ends or counts")
    sizes = [len(part) for part in x]
    if group_list is not None and len(x) == 1:
        sizes = sizes_of(group_list, len(x[0]), cumulative=not group_list_type)

    def by_rows(parts: Sequence[Tensor] | None) -> Sequence[Any]:
        return (
            [None] * len(sizes) if not parts else parts if len(parts) == len(sizes) else parts[0].split(sizes)
        )

    def by_group(parts: Sequence[Tensor] | None) -> Sequence[Any]:
        return [None] * len(sizes) if not parts else parts[0].unbind() if weight[0].dim() == 3 else parts

    results = []
    groups = zip(by_rows(x), by_rows(per_token_scale), *map(by_group, (weight, scale, bias)), strict=True)
    for rows, per_token, matrix, per_column, added in groups:
        if per_column is not None:
            results.append(_of_int8(rows, matrix, per_column, per_token, added))
        else:
            product = wide(rows) @ wide(matrix)
            results.append(product if added is None else product + wide(added))
    dtype = output_dtype or x[0].dtype
    require(dtype.is_floating_point, "a floating output_dtype")
    return [result.to(dtype) for result in ([torch.cat(results)] if split_item > 1 else results)]


def npu_grouped_matmul_add_(
    self: Tensor, x: Tensor, weight: Tensor, group_list: Tensor, *, group_list_type: int = 0
) -> Tensor:
    """Adds each expert's weight gradient: the product over that expert's rows alone."""
    sizes = sizes_of(group_list, len(x), cumulative=not group_list_type)
    pairs = zip(wide(x).split(sizes), wide(weight).split(sizes), strict=True)
    return self + torch.stack([a.mT @ b for a, b in pairs]).view(self.shape)


def _npu_matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    C.add_(wide(x).mT @ wide(weight))


def npu_transpose_batchmatmul(
    x: Tensor,
    weight: Tensor,
    *,
    perm_x1: Sequence[int] | None = None,
    perm_y: Sequence[int] | None = None,
    batch_split_factor: int = 1,
) -> Tensor:
    result = (wide(x).permute(*(perm_x1 or (0, 1, 2))) @ wide(weight)).permute(*(perm_y or (1, 0, 2)))
    if batch_split_factor != 1:
        result = result.flatten(1).unflatten(1, (batch_split_factor, -1)).transpose(0, 1)
    return result.to(x.dtype).contiguous()

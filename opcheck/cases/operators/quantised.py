"""The formulas of torch's quantised and grouped products, which have no float64 kernel.

Each takes the operator's arguments, and computes in the default dtype: float64 for the oracle.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise

import torch
from torch import Tensor

#: The side of a block that shares a scale, where that is neither a row nor the tensor.
_BLOCK = 128


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.get_default_dtype())


def _spread(scale: Tensor, operand: Tensor) -> Tensor:
    """A scale for each element, from one for the tensor, each row or column, or each block."""
    if scale.dtype.itemsize == 1:
        raise NotImplementedError("the layout of MX scales in `_scaled_mm` depends on the device")
    scale = _wide(scale).reshape(()) if scale.numel() == 1 else _wide(scale)
    for axis, (count, length) in enumerate(zip(scale.shape, operand.shape, strict=False)):
        if count not in (1, length):
            scale = scale.repeat_interleave(_BLOCK, axis).narrow(axis, 0, length)
    return scale


def scaled_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    if scale_result is not None:
        raise NotImplementedError("torch's kernels disagree on what `scale_result` does")
    left, right = _spread(scale_a, a), _spread(scale_b, b)
    if left.shape[1:] in ((), (1,)) and right.shape[:1] in ((), (1,)):
        # The levels go into the product as they are, so it has no operand to round.
        result = _wide(a) @ _wide(b) * left * right
    else:
        result = (_wide(a) * left) @ (_wide(b) * right)
    return (result if bias is None else result + _wide(bias)).to(out_dtype or a.dtype)


def int_mm(a: Tensor, b: Tensor) -> Tensor:
    """float64 holds every sum exactly, and is far quicker than torch's product of integers."""
    return (a.double() @ b.double()).long().int()


def grouped_mm(
    a: Tensor,
    b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """`offs` ends each group: of rows, of columns or, between two matrices, of the terms of each sum."""
    if bias is not None:
        raise NotImplementedError("torch takes no bias yet")
    x, y = _wide(a), _wide(b)
    groups = [] if offs is None else [slice(*ends) for ends in pairwise([0, *offs.tolist()])]
    if x.dim() == y.dim():
        result = torch.stack([x[:, at] @ y[at] for at in groups]) if x.dim() == 2 else x @ y
    elif groups[-1].stop != (len(x) if x.dim() == 2 else y.shape[1]):
        raise NotImplementedError("what lies past the last group is undefined")
    elif x.dim() == 2:
        result = torch.cat([x[at] @ matrix for at, matrix in zip(groups, y, strict=True)])
    else:
        result = torch.cat([matrix @ y[:, at] for at, matrix in zip(groups, x, strict=True)], 1)
    return result.to(out_dtype or a.dtype)


def weight_int8pack_mm(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    return (_wide(x) @ (_wide(weight) * _wide(scales).unsqueeze(1)).T).to(x.dtype)


def weight_int4pack_mm_for_cpu(x: Tensor, packed: Tensor, group: int, scales_and_zeros: Tensor) -> Tensor:
    rows, columns = len(packed), x.shape[1]
    levels = _nibbles(packed)[_packing(rows, columns)].view(rows, columns).T
    scales, zeros = _wide(scales_and_zeros).repeat_interleave(group, 0).unbind(-1)
    return (_wide(x) @ ((_wide(levels) - 8) * scales + zeros)).to(x.dtype)


def _nibbles(packed: Tensor) -> Tensor:
    return torch.stack((packed & 15, packed >> 4), -1).flatten().long()


@lru_cache(maxsize=4)
def _packing(rows: int, columns: int) -> Tensor:
    """Where each weight's nibble lies. That depends on the processor, so torch packs the weights' numbers."""
    numbers = torch.arange(rows * columns, dtype=torch.int32).view(rows, columns)
    pack = torch.ops.aten._convert_weight_to_int4pack_for_cpu
    shifts = range(0, numbers.numel().bit_length(), 4)
    return torch.stack([_nibbles(pack(numbers >> by & 15, 1)) << by for by in shifts]).sum(0).argsort()

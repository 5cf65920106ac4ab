"""Steps that references of several topics share."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def wide(x: Tensor) -> Tensor:
    return x if x.dtype is torch.float64 else x.float()


def require(holds: object, what: str) -> None:
    """A mode that the manual leaves open, or that no reference has, is skipped and not guessed at."""
    if not holds:
        raise NotImplementedError(f"the reference needs {what}")


def rms_norm(x: Tensor, scale: Tensor, epsilon: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    rstd = torch.rsqrt(x.square().mean(tuple(range(-scale.dim(), 0)), keepdim=True) + epsilon)
    # The real backward takes a gradient for the first output only.
    return (x * rstd * scale).to(dtype), rstd.detach()


def sizes_of(groups: Tensor, total: int, cumulative: bool) -> list[int]:
    """From the groups' sizes or their ends. Rows that belong to no group would be left undefined."""
    sizes = (groups.diff(prepend=groups.new_zeros(1)) if cumulative else groups).tolist()
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ValueError(f"the groups do not split {total} rows")
    return sizes


def per_row(values: Tensor, sizes: Sequence[int]) -> Tensor:
    """Each group's values, once for each of its rows."""
    return (
        wide(values).reshape(len(sizes), -1).repeat_interleave(torch.tensor(sizes, device=values.device), 0)
    )


def to_int8(x: Tensor) -> Tensor:
    return x.round().clamp(-128, 127).to(torch.int8)


def dynamic_int8(x: Tensor) -> tuple[Tensor, Tensor]:
    """The levels, and the step of each row."""
    step = x.abs().amax(-1, keepdim=True) / 127
    return (x / step).nan_to_num(0).round().to(torch.int8), step.squeeze(-1)

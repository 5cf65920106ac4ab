"""Mixtures of experts: choosing them, and moving tokens to them and back. Of equals, the first wins."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from opcheck.cases.operators.references.steps import (
    dynamic_int8,
    require,
    wide,
)


def npu_moe_gating_top_k_softmax(x: Tensor, finished: Tensor | None = None, k: int = 1) -> tuple[Tensor, ...]:
    shares, experts = wide(x).softmax(-1).sort(dim=-1, descending=True, stable=True)
    shares, experts = shares[..., :k], experts[..., :k]
    if finished is not None:
        experts = experts.masked_fill(finished.unsqueeze(-1), x.shape[-1])
    rows = torch.arange(experts.numel(), dtype=torch.int32).view(k, -1).t().reshape(experts.shape)
    return shares.to(x.dtype), experts.int(), rows.to(x.device)


def _largest(x: Tensor, count: int) -> Tensor:
    if not 0 < count <= x.shape[-1]:
        raise ValueError(f"cannot choose {count} of {x.shape[-1]}")
    return x.argsort(dim=-1, descending=True, stable=True)[..., :count]


def _in_best_groups(scores: Tensor, groups: int, kept: int, summed: int) -> Tensor:
    """For each expert, whether its group is among those kept. A group scores the sum of its best few."""
    grouped = scores.unflatten(-1, (groups, -1))
    totals = grouped.gather(-1, _largest(grouped, summed)).sum(-1)
    chosen = torch.zeros_like(totals, dtype=torch.bool).scatter(-1, _largest(totals, kept), True)
    return chosen.repeat_interleave(grouped.shape[-1], -1)


def npu_moe_gating_top_k(
    x: Tensor,
    k: int,
    *,
    bias: Tensor | None = None,
    k_group: int = 1,
    group_count: int = 1,
    group_select_mode: int = 0,
    norm_type: int = 0,
    out_flag: bool = False,
    routed_scaling_factor: float = 1.0,
    eps: float = 1e-20,
) -> tuple[Tensor, ...]:
    """The bias only chooses. Sigmoids are normalised again over the chosen experts, and a softmax is not."""
    require(k * group_count <= k_group * x.shape[-1], "k experts in the groups that are kept")
    shares = wide(x).sigmoid() if norm_type else wide(x).softmax(-1)
    scores = shares if bias is None else shares + wide(bias)
    eligible = _in_best_groups(scores, group_count, k_group, 1 + group_select_mode)
    experts = _largest(scores.masked_fill(~eligible, -torch.inf), k)
    weights = shares.gather(-1, experts)
    if norm_type:
        weights = weights / (weights.sum(-1, keepdim=True) + eps)
    return ((weights * routed_scaling_factor).to(x.dtype), experts.int(), shares)[: 2 + out_flag]


def _npu_group_topk(self: Tensor, k: int = 0, group_num: int = 1, n: int = 1) -> None:
    self.masked_fill_(~_in_best_groups(wide(self), group_num, k, n), 0)


def npu_moe_token_permute(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None = None
) -> tuple[Tensor, Tensor]:
    """The tokens in the order of their experts, and the row that each choice of an expert went to."""
    order = indices.flatten().argsort(stable=True)
    sources = order[: num_out_tokens or None] // (indices.numel() // len(tokens))
    return wide(tokens).index_select(0, sources).to(tokens.dtype), order.argsort().int()


def npu_moe_token_unpermute(
    permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None = None
) -> Tensor:
    rows = wide(permuted_tokens).index_select(0, sorted_indices)
    if probs is not None:
        rows = (rows.unflatten(0, probs.shape) * wide(probs).unsqueeze(-1)).sum(1)
    return rows.to(permuted_tokens.dtype)


def npu_moe_init_routing_v2(
    x: Tensor,
    expert_idx: Tensor,
    *,
    scale: Tensor | None = None,
    expert_num: int = -1,
    expert_tokens_num_type: int = 0,
    expert_tokens_num_flag: bool = False,
    quant_mode: int = -1,
    active_expert_range: Sequence[int] = (),
    row_idx_type: int = 0,
) -> tuple[Tensor, ...]:
    """With every expert active and no token dropped, since otherwise parts of the results are undefined."""
    require(tuple(active_expert_range) in ((), (0, expert_num)), "every expert to be active")
    require(quant_mode in (-1, 1), "the quant_mode -1 or 1")
    require(expert_tokens_num_type in (0, 1), "the expert_tokens_num_type 0 or 1")
    experts, order = expert_idx.flatten().long().sort(stable=True)
    sources = order // expert_idx.shape[-1]
    rows, scales = x[sources], list[Tensor]()
    if quant_mode == 1:
        smoothed = wide(rows) if scale is None else wide(rows) * scale.expand(expert_num, -1)[experts]
        rows, *scales = dynamic_int8(smoothed)
    elif scale is not None:
        scales = [scale[sources]]
    places = (order if row_idx_type else order.argsort()).int()
    if not expert_tokens_num_flag:
        return rows, places
    counts = experts.new_zeros(expert_num).index_add(0, experts, torch.ones_like(experts))
    return rows, places, counts if expert_tokens_num_type else counts.cumsum(0), *scales

"""Attention, for training and for serving. True in a mask excludes a key."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from opcheck.cases.operators.references.caches import pages
from opcheck.cases.operators.references.steps import (
    require,
    sizes_of,
    wide,
)

_LAYOUTS = ("BNSD", "BSND", "BSH", "SBH")


def _as_bnsd(x: Tensor, layout: str, heads: int) -> Tensor:
    if layout not in _LAYOUTS:
        raise ValueError(f"there is no input_layout {layout!r}")
    x = x.unflatten(-1, (heads, -1)) if layout.endswith("H") else x
    return x.permute([layout.replace("H", "ND").index(axis) for axis in "BNSD"])


def _from_bnsd(x: Tensor, layout: str) -> Tensor:
    x = x.permute(["BNSD".index(axis) for axis in layout.replace("H", "ND")])
    return (x.flatten(-2) if layout.endswith("H") else x).contiguous()


def _scores(q: Tensor, k: Tensor, pse: Tensor | None, mask: Tensor | None, scale: float) -> Tensor:
    """On [..., heads, sequence, width]. Groups of query heads may share a key and value head."""
    scores = q @ k.repeat_interleave(q.shape[-3] // k.shape[-3], -3).transpose(-1, -2)
    scores = (scores if pse is None else scores + wide(pse)) * scale
    return scores if mask is None else scores.masked_fill(mask.bool(), -torch.inf)


def _weighted(scores: Tensor, v: Tensor) -> Tensor:
    return scores.softmax(-1) @ v.repeat_interleave(scores.shape[-3] // v.shape[-3], -3)


def _attend(
    q: Tensor, k: Tensor, v: Tensor, *, pse: Tensor | None = None, mask: Tensor | None = None, scale: float
) -> Tensor:
    return _weighted(_scores(q, k, pse, mask, scale), v)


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
    q, k, v = wide(query), wide(key), wide(value)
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
    kv_heads = k.shape[-1] * head_num // q.shape[-1]
    qkv = _as_bnsd(q, layout, head_num), _as_bnsd(k, layout, kv_heads), _as_bnsd(v, layout, kv_heads)
    return (_from_bnsd(_attend(*qkv, pse=pse, mask=atten_mask, scale=scale), layout).to(query.dtype),)


def npu_fused_infer_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    atten_mask: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    num_heads: int = 1,
    scale: float = 1.0,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    block_size: int = 0,
    softmax_lse_flag: bool = False,
) -> tuple[Tensor, ...]:
    """Lengths are cumulative for what is packed as TND, which a paged cache never is."""
    layout, _, out_layout = input_layout.partition("_")
    require(input_layout in ("BSH", "BSND", "BNSD", "BNSD_BSND", "TND"), "another input_layout")
    require((layout == "TND") == bool(actual_seq_lengths), "the queries' lengths with TND, and only then")
    require(block_table is None or actual_seq_lengths_kv, "the lengths of paged sequences")
    kv_heads = num_key_value_heads or num_heads

    def sequences(x: Tensor, heads: int, lengths: Sequence[int] | None, table: Tensor | None) -> list[Tensor]:
        """Each as [heads, sequence, width]."""
        if table is not None:
            cache = x.transpose(1, 2) if x.dim() == 4 else x.unflatten(-1, (heads, -1))
            require(cache.shape[1] == block_size, "a cache with blocks of block_size")
            rows = zip(table, lengths or (), strict=True)
            return [wide(pages(cache, row, length)).transpose(0, 1) for row, length in rows]
        if layout == "TND":
            sizes = sizes_of(torch.tensor(lengths), len(x), cumulative=True)
            return list(wide(x).transpose(0, 1).split(sizes, 1))
        whole = _as_bnsd(wide(x), layout, heads)
        if not lengths:
            return list(whole)
        require(max(lengths) <= whole.shape[2], "lengths within the keys")
        return [row[:, :length] for row, length in zip(whole, lengths, strict=True)]

    def with_rope(x: Tensor, rope: Tensor | None, *where: Any) -> list[Tensor]:
        parts = (sequences(part, *where) for part in (x, rope) if part is not None)
        return [torch.cat(pieces, -1) for pieces in zip(*parts, strict=True)]

    queries = with_rope(query, query_rope, num_heads, actual_seq_lengths, None)
    keys = with_rope(key, key_rope, kv_heads, actual_seq_lengths_kv, block_table)
    values = sequences(value, kv_heads, actual_seq_lengths_kv, block_table)
    require(sparse_mode != 2 or any(q.shape[1] > 1 for q in queries), "several queries for sparse_mode 2")
    outputs, sums = [], []
    for at, (q, k, v) in enumerate(zip(queries, keys, values, strict=True)):
        scores = _scores(q, k, None, _hidden(atten_mask, sparse_mode, at, q.shape[1], k.shape[1]), scale)
        outputs.append(_weighted(scores, v))
        sums += [scores.logsumexp(-1, keepdim=True)] if softmax_lse_flag else []
    if layout == "TND":
        out, *rest = (torch.cat([x.transpose(0, 1) for x in each]) for each in (outputs, sums) if each)
    else:
        out, *rest = (torch.stack(each) for each in (outputs, sums) if each)
        out = _from_bnsd(out, out_layout or layout)
    return out.to(query.dtype), *rest


def _hidden(mask: Tensor | None, sparse_mode: int, sequence: int, rows: int, columns: int) -> Tensor | None:
    """Modes 2 and 3 are causal from the first and from the last token. Their mask is one fixed triangle."""
    require(sparse_mode == 0 or (sparse_mode in (1, 2, 3) and mask is not None), "a sparse_mode up to 3")
    if mask is None:
        return None
    if sparse_mode < 2:
        require(mask.dim() == 4, "a mask of rank 4")
        return mask[sequence % len(mask), :, :rows, :columns]
    require(rows <= columns, "a key for every query")
    return mask.new_ones(rows, columns).triu(1 + (columns - rows if sparse_mode == 3 else 0))


def npu_fused_infer_attention_score_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    atten_mask: Tensor | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    num_query_heads: int = 1,
    num_key_value_heads: int = 0,
    softmax_scale: float = 1.0,
    input_layout: str = "BSH",
    sparse_mode: int = 0,
    block_size: int = 0,
    return_softmax_lse: bool = False,
) -> tuple[Tensor, ...]:
    return npu_fused_infer_attention_score(
        query,
        key,
        value,
        atten_mask=atten_mask,
        actual_seq_lengths=actual_seq_qlen,
        actual_seq_lengths_kv=actual_seq_kvlen,
        block_table=block_table,
        query_rope=query_rope,
        key_rope=key_rope,
        num_heads=num_query_heads,
        scale=softmax_scale,
        input_layout=input_layout,
        num_key_value_heads=num_key_value_heads,
        sparse_mode=sparse_mode,
        block_size=block_size,
        softmax_lse_flag=return_softmax_lse,
    )


def npu_prompt_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    atten_mask: Tensor | None = None,
    num_heads: int = 1,
    scale_value: float = 1.0,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    sparse_mode: int = 0,
) -> Tensor:
    require(atten_mask is None or sparse_mode, "a sparse_mode beside a mask, since mode 0 adds a band")
    return npu_fused_infer_attention_score(
        query,
        key,
        value,
        atten_mask=atten_mask,
        actual_seq_lengths_kv=actual_seq_lengths_kv,
        num_heads=num_heads,
        scale=scale_value,
        input_layout=input_layout,
        num_key_value_heads=num_key_value_heads,
        sparse_mode=sparse_mode,
    )[0]


def _npu_paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    block_table: Tensor,
    context_lens: Tensor,
    out: Tensor,
) -> None:
    """One query for each sequence."""
    require(
        (query.shape[1], key_cache.shape[2]) == (num_heads, num_kv_heads), "the tensors' numbers of heads"
    )
    rows = []
    for q, blocks, length in zip(wide(query), block_table, context_lens.tolist(), strict=True):
        k, v = (wide(pages(cache, blocks, length)).transpose(0, 1) for cache in (key_cache, value_cache))
        rows.append(_attend(q.unsqueeze(1), k, v, scale=scale_value).squeeze(1))
    out.copy_(torch.stack(rows))


def _npu_flash_attention_unpad(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    require((query.shape[1], key.shape[1]) == (num_heads, num_kv_heads), "the tensors' numbers of heads")
    sizes = sizes_of(seq_len, len(query), cumulative=False)
    sequences = zip(*(wide(x).transpose(0, 1).split(sizes, 1) for x in (query, key, value)), strict=True)
    out.copy_(torch.cat([_attend(*each, scale=scale_value) for each in sequences], 1).transpose(0, 1))


def npu_attention_update(
    lse: Sequence[Tensor], local_out: Sequence[Tensor], update_type: int
) -> tuple[Tensor, ...]:
    """Joins attention over parts of the keys, by the log-sum-exp of each part."""
    sums = torch.stack(list(lse))
    total = sums.logsumexp(0)
    out = ((sums - total).exp().unsqueeze(-1) * wide(torch.stack(list(local_out)))).sum(0)
    return (out.to(local_out[0].dtype), total)[: 1 + update_type]

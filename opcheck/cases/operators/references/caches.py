"""Writes to and reads from caches of keys and values. A paged one is [blocks, block size, ...]."""

from __future__ import annotations

import torch
from torch import Tensor

from opcheck.cases.operators.references.rotary import npu_interleave_rope
from opcheck.cases.operators.references.steps import (
    require,
    rms_norm,
    sizes_of,
    wide,
)


def pages(cache: Tensor, blocks: Tensor, length: int) -> Tensor:
    """The first `length` tokens of the sequence that lies in these blocks. Later entries are not read."""
    used = blocks[: -(-length // cache.shape[1])].long()
    if len(used) * cache.shape[1] < length:
        raise ValueError(f"{len(blocks)} blocks do not hold {length} tokens")
    return cache.index_select(0, used).flatten(0, 1)[:length]


def _store(cache: Tensor, slots: Tensor, tokens: Tensor) -> None:
    if len(slots.unique()) < len(slots) or (slots < 0).any():
        raise ValueError("slots must differ from each other, and none be negative")
    size = cache.shape[1]
    cache[slots.long() // size, slots.long() % size] = tokens.reshape(len(slots), *cache.shape[2:])


def _npu_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    _store(key_cache, slot_indices, key)
    _store(value_cache, slot_indices, value)


def npu_scatter_pa_kv_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    *,
    cache_mode: str | None = "PA_NZ",
) -> None:
    """For PA_NZ a token is cut into pieces, and a cache is [blocks, pieces, block size, piece]."""
    for cache, tokens in ((key_cache, key), (value_cache, value)):
        _store(cache.transpose(1, 2) if cache_mode == "PA_NZ" else cache, slot_mapping, tokens)


def npu_gather_pa_kv_cache(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    seq_offset: Tensor | None = None,
    is_seq_lens_cumsum: bool = False,
) -> None:
    lengths = sizes_of(seq_lens.diff() if is_seq_lens_cumsum else seq_lens, len(key), cumulative=False)
    starts = [0] * len(lengths) if seq_offset is None else seq_offset.tolist()
    size = key_cache.shape[1]
    require(not any(start % size for start in starts), "offsets that are whole blocks")
    for cache, out in ((key_cache, key), (value_cache, value)):
        sequences = zip(block_tables, starts, lengths, strict=True)
        out.copy_(torch.cat([pages(cache, row[start // size :], length) for row, start, length in sequences]))


def npu_scatter_nd_update_(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    places = indices.long().flatten(0, -2)
    if len(places.unique(dim=0)) < len(places):
        raise ValueError("of two updates to one place, either may win")
    return x.index_put(indices.long().unbind(-1), updates)


def npu_kv_rmsnorm_rope_cache(
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    sin: Tensor,
    index: Tensor,
    k_cache: Tensor,
    ckv_cache: Tensor,
    *,
    epsilon: float = 1e-5,
    cache_mode: str = "Norm",
    is_output_kv: bool = False,
) -> tuple[Tensor, ...]:
    require(cache_mode in ("Norm", "PA", "PA_BNSD"), "the cache mode Norm, PA or PA_BNSD")
    latent, rotary = kv.split([len(gamma), cos.shape[-1]], -1)
    new = npu_interleave_rope(rotary, cos, sin), rms_norm(wide(latent), wide(gamma), epsilon, kv.dtype)[0]
    for cache, tokens in zip((k_cache, ckv_cache), new, strict=True):
        if cache_mode == "Norm":
            # Each sequence is one block.
            starts = torch.arange(len(index), device=index.device).unsqueeze(-1) * cache.shape[2]
            _store(cache.transpose(1, 2), (starts + index).flatten(), tokens)
        else:
            _store(cache, index, tokens)
    return (k_cache, ckv_cache, *new) if is_output_kv and cache_mode != "Norm" else (k_cache, ckv_cache)

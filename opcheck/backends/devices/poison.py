"""Decides what a kernel finds in the memory that it is given for its results.

A caching allocator hands back blocks that still hold an input, or the answer of the last call. A kernel that
writes nothing, or not all, would pass on those.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

#: Bytes. The first is NaN in every float, and -1 or true otherwise. No right answer is both.
NAN, ZERO = 0xFF, 0x00

#: The allocators of CUDA and torch_npu serve requests up to this size from segments of their own.
_SMALL = 1 << 20
#: torch_npu adds this to each request, before it is rounded up to a multiple of 512.
_PADDING = 32
#: The cache is emptied when it has more free bytes than this, plus so many for each byte of input.
_KEPT, _KEPT_EACH = 4 << 20, 64
_PIECE = 32 << 20


class Poison:
    """`module` is `torch.cuda` or its like. If its allocator shows no blocks, only `out=` is poisoned."""

    def __init__(self, module: Any, target: torch.device) -> None:
        self._module, self._target = module, target
        self.byte = NAN
        self._sources: dict[int, Tensor] = {}

    def tensor(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        host = torch.empty(shape, dtype=dtype)
        host.view(-1).view(torch.uint8).fill_(self.byte)
        return host.to(self._target)

    def trim(self, input_bytes: int) -> None:
        """What a large call has left in the cache would make every small one slow."""
        if sum(self._free_blocks()) > _KEPT + _KEPT_EACH * input_bytes:
            self._module.empty_cache()

    def spread(self) -> None:
        """Fill every free block. The bytes come from the host, since a fill is a kernel under test."""
        held = [
            torch.empty(size - _PADDING, dtype=torch.uint8, device=self._target)
            for size in sorted(self._free_blocks(), reverse=True)
        ]
        for block in held:
            for piece in block.split(_PIECE):
                piece.copy_(self._source(len(piece)))

    def extent(self) -> set[tuple[int, int]]:
        """The memory that the allocator has. What it takes from the driver later is not poisoned."""
        return {(segment["address"], segment["total_size"]) for segment in self._segments()}

    def _source(self, size: int) -> Tensor:
        if len(self._sources.get(self.byte, ())) < size:
            self._sources[self.byte] = torch.full((size,), self.byte, dtype=torch.uint8)
        return self._sources[self.byte][:size]

    def _free_blocks(self) -> list[int]:
        """As the requests that will take them."""
        sizes = []
        for segment in self._segments():
            for size in (block["size"] for block in segment["blocks"] if block["state"] == "inactive"):
                whole, rest = divmod(size, _SMALL) if segment["segment_type"] == "small" else (0, size)
                sizes += [_SMALL] * whole + [rest] * (rest > _PADDING)
        return sizes

    def _segments(self) -> list[dict[str, Any]]:
        try:
            segments = self._module.memory_snapshot()
        except (AttributeError, RuntimeError):
            # There is no such function, or the allocator in use, such as cudaMallocAsync, keeps no blocks.
            return []
        return [segment for segment in segments if segment["device"] == self._target.index]


def unwritten(on_nan: Tensor, on_zero: Tensor) -> bool:
    """Whether some element of a result is just what its memory held, in both of two runs."""
    if (on_nan.shape, on_nan.dtype) != (on_zero.shape, on_zero.dtype) or not on_nan.numel():
        return False
    first, second = _bytes(on_nan), _bytes(on_zero)
    return bool(((first == NAN) & (second == ZERO)).all(1).any())


def _bytes(tensor: Tensor) -> Tensor:
    """A row for each element."""
    flat = tensor.contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8).view(-1, tensor.element_size())

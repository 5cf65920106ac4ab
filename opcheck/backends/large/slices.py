"""From a small tensor to the large one, and back to the few small ones that hold all of its values.

Invariant: every element of the large tensor is, bit for bit, the element at its place in some variant, or
lies between those of two. The comparing is NumPy's, on the host, so no kernel under test takes part in it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from opcheck.backends.base import Variant
from opcheck.backends.devices.host import HOST, Device
from opcheck.core.formats import Array
from opcheck.core.growth import Part

#: Bytes that are copied or compared at a time.
_CHUNK = 1 << 21
#: Blocks that differ from all of so many are only bounded from both sides.
_MOST_VARIANTS = 32
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def build(small: Tensor, part: Part, repeats: int, device: Device) -> Tensor:
    if part.strides is not None:
        storage = torch.empty(part.reach(1), dtype=small.dtype, device=device.upload(small).device)
        return storage.as_strided(part.shape, part.strides).copy_(device.upload(small)).detach()
    if part.axis is None:
        return device.upload(small)
    axis, block, there = part.axis, small[part.block], device.upload(small)
    large = _empty(part.grown(repeats), there) if device is HOST else there.new_empty(part.grown(repeats))
    behind = part.shape[axis] - part.start - part.length
    large.narrow(axis, 0, part.start).copy_(there.narrow(axis, 0, part.start))
    large.narrow(axis, large.shape[axis] - behind, behind).copy_(there.narrow(axis, -behind, behind))
    times = [min(_step(part), repeats) if at == axis else 1 for at in range(small.dim())]
    chunk = device.upload(torch.from_numpy(np.tile(_bits(block), (*times, 1))).view(small.dtype)[..., 0])
    for _, piece in _pieces(large, part, repeats):
        piece.copy_(chunk.narrow(axis, 0, piece.shape[axis]))
    return large


def reduce(large: Tensor, part: Part, repeats: int, device: Device) -> list[Variant]:
    """The first variant holds the first block. `large` has the grown shape."""
    large = large.detach()
    if part.axis is None:
        return [Variant(device.download(large).clone(), 1, 0)]
    axis, end = part.axis, part.start + part.length
    behind = part.shape[axis] - end
    ends = large.narrow(axis, 0, end), large.narrow(axis, large.shape[axis] - behind, behind)
    small = np.concatenate([_bits(device.download(piece)) for piece in ends], axis)
    tally, outer = _Tally(large.is_floating_point() or large.is_complex()), math.prod(part.shape[:axis])
    for first, piece in _pieces(large, part, repeats):
        tally.add(_bits(device.download(piece)).reshape(outer, piece.shape[axis] // part.length, -1), first)
    shape, variants = small[part.block].shape, []
    for block, count, place in tally.found():
        bits = small.copy()
        bits[part.block] = block.reshape(shape)
        where = place if isinstance(place, int) else torch.from_numpy(place.reshape(shape)[..., 0].copy())
        variants.append(Variant(torch.from_numpy(bits).view(large.dtype)[..., 0], count, where))
    return variants


class _Tally:
    """Is given arrays of blocks along their second axis."""

    def __init__(self, is_float: bool) -> None:
        self._is_float = is_float
        #: Each distinct block with its first place, and how often each came. The last count is of the others.
        self._blocks: dict[bytes, tuple[int, Array, int]] = {}
        self._counts = np.zeros(_MOST_VARIANTS + 1, np.int64)
        #: Among the others, the least and the greatest value of each element, with their places.
        self._bounds: list[tuple[Array, Array]] = []
        self._last: tuple[Array, Array] | None = None

    def add(self, chunk: Array, first: int) -> None:
        if self._last is None or not np.array_equal(chunk, self._last[0]):
            self._last = chunk, self._sort_out(chunk, first)
        self._counts += self._last[1]

    def found(self) -> Iterator[tuple[Array, int, int | Array]]:
        for number, block, place in self._blocks.values():
            yield block, int(self._counts[number]), place
        for side, (keys, places) in enumerate(self._bounds):
            yield (
                self._ordered(keys),
                (int(self._counts[-1]) + 1) // 2 if side else int(self._counts[-1]) // 2,
                places,
            )

    def _sort_out(self, chunk: Array, first: int) -> Array:
        counts = np.zeros_like(self._counts)
        # Most chunks are one block all through, which a shifted comparison shows at the speed of memory.
        is_uniform = np.array_equal(chunk[:, 1:], chunk[:, :-1])
        left = np.arange(1 if is_uniform else chunk.shape[1])
        while left.size:
            block = chunk[:, left[0]]
            key = block.tobytes()
            if key not in self._blocks and len(self._blocks) == _MOST_VARIANTS:
                counts[-1] = chunk.shape[1] - counts.sum()
                self._bound(chunk[:, left], first + left)
                break
            entry = len(self._blocks), block.copy(), first + int(left[0])
            same = (chunk[:, left] == block[:, None]).all((0, 2))
            counts[self._blocks.setdefault(key, entry)[0]] = chunk.shape[1] if is_uniform else same.sum()
            left = left[~same]
        return counts

    def _bound(self, chunk: Array, places: Array) -> None:
        keys = self._ordered(chunk)
        for side, (extreme, beyond) in enumerate(((np.min, np.less), (np.max, np.greater))):
            if side == len(self._bounds):
                self._bounds.append((keys[:, 0].copy(), np.full(keys[:, 0].shape, places[0])))
            (kept, where), found = self._bounds[side], extreme(keys, 1)
            rows, columns = beyond(found, kept).nonzero()
            kept[rows, columns] = found[rows, columns]
            where[rows, columns] = places[(keys[rows, :, columns] == found[rows, columns, None]).argmax(1)]

    def _ordered(self, bits: Array) -> Array:
        """Integers that are in the order of the numbers, with NaN at both ends. It is its own inverse."""
        if not self._is_float:
            return bits
        return bits ^ ((bits >> (8 * bits.itemsize - 1)) & np.iinfo(bits.dtype).max)


def _step(part: Part) -> int:
    """Blocks in a chunk. A kernel's tiles mostly divide this, and then each chunk equals the one before."""
    assert part.axis is not None
    size = math.prod(part.shape) // part.shape[part.axis] * part.length * part.itemsize
    return 3 << max((_CHUNK // max(3 * size, 1)).bit_length() - 1, 0)


def _pieces(large: Tensor, part: Part, repeats: int) -> Iterator[tuple[int, Tensor]]:
    assert part.axis is not None
    step = _step(part)
    for first in range(0, repeats, step):
        count = min(step, repeats - first)
        yield first, large.narrow(part.axis, part.start + first * part.length, count * part.length)


def _bits(tensor: Tensor) -> Array:
    """As integers, with one more axis: of length 2 for a complex number's parts, and else of 1."""
    parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor.unsqueeze(-1)
    return parts.numpy() if parts.dtype is torch.uint8 else parts.view(_INTEGERS[parts.itemsize]).numpy()


def _empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """NumPy asks for huge pages, which are filled several times as fast. It is aligned as torch's are."""
    size = math.prod(shape) * like.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return torch.from_numpy(memory[start : start + size]).view(like.dtype).view(shape).detach()

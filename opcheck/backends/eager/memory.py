"""Whose memory a result lies in: an input's, another output's, or a buffer that the kernel uses again."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from opcheck.cases.data.tensors import digest

#: An output's position, or the label of the input that a gradient belongs to.
Slot = int | str

#: Elsewhere `data_ptr` may be a handle, as on mps, and the distance between two says nothing.
_FLAT_ADDRESSES = ("cpu", "cuda", "xpu", "npu")
#: The last of nine calls meets the first in any ring of up to eight buffers.
_MOST_CALLS, _FEWEST_CALLS = 9, 3
_MOST_BYTES_HELD = 2**30


class Extent(NamedTuple):
    """The bytes from a tensor's first element to its last. It means something only while the tensor lives."""

    #: The device, or the identity of the storage where the device shows no addresses.
    space: object
    start: int
    end: int
    has_gaps: bool

    def overlaps(self, other: Extent) -> bool:
        return self.space == other.space and self.start < other.end and other.start < self.end

    def collides(self, other: Extent) -> bool:
        """Two columns of one matrix overlap, and yet share no element."""
        return self.overlaps(other) and (self.start == other.start or not (self.has_gaps and other.has_gaps))


def extent(tensor: Tensor) -> Extent | None:
    if tensor.layout is not torch.strided or tensor.is_nested or not tensor.numel():
        return None
    reach = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    space: object = tensor.device
    try:
        start = tensor.data_ptr() if tensor.device.type in _FLAT_ADDRESSES else 0
    except RuntimeError:
        start = 0
    offset = int(tensor.storage_offset()) * tensor.element_size()
    # A tensor subclass that wraps another has a null address, to which its offset is added.
    if start in (0, offset):
        storage = _storage(tensor)
        if storage is None:
            return None
        space, start = storage._cdata, offset
    return Extent(space, start, start + reach * tensor.element_size(), reach > tensor.numel())


def find_views(outputs: Mapping[int, Tensor], inputs: Iterable[tuple[str, Tensor]]) -> dict[int, str]:
    """For each output that lies in an input's memory, that input's label."""
    given = [(label, found) for label, tensor in inputs if (found := extent(tensor))]
    returned = [(position, found) for position, tensor in outputs.items() if (found := extent(tensor))]
    return {position: label for position, own in returned for label, other in given if own.overlaps(other)}


def find_shared(outputs: Mapping[int, Tensor]) -> dict[int, int]:
    """For each output that has elements in common with an earlier one, the first such."""
    returned = [(position, found) for position, tensor in outputs.items() if (found := extent(tensor))]
    pairs = reversed(list(combinations(returned, 2)))
    return {later: earlier for (earlier, first), (later, second) in pairs if first.collides(second)}


class Ownership:
    """Tells, once its results have been dropped, whether a kernel may still have their memory."""

    def __init__(self, results: Iterable[Tensor]) -> None:
        storages = [found for tensor in results if tensor.numel() and (found := _storage(tensor)) is not None]
        # Memory from NumPy, DLPack or `frombuffer` has an owner that torch cannot see.
        self._foreign = not all(storage.resizable() for storage in storages)
        self._storages = [weakref.ref(storage) for storage in storages]

    def may_be_kept(self) -> bool:
        return self._foreign or any(storage() is not None for storage in self._storages)


def find_reused(
    call: Callable[[int], Mapping[Slot, Tensor]], download: Callable[[Tensor], Tensor], size: int
) -> list[Slot]:
    """The results that a later `call` returns again or changes. `size` is the bytes that each call takes.

    `call` is told its turn. Every result is held to the end, so no allocator may hand out its memory twice.
    """
    first = call(0)
    before = {slot: digest([download(tensor)]) for slot, tensor in first.items()}
    calls = min(max(_MOST_BYTES_HELD // max(size, 1), _FEWEST_CALLS), _MOST_CALLS)
    held = [first, *(call(turn) for turn in range(1, calls))]
    extents = [[(slot, found) for slot, tensor in each.items() if (found := extent(tensor))] for each in held]
    reused: set[Slot] = set()
    for earlier, later in combinations(extents, 2):
        reused.update(slot for slot, own in earlier if any(own.collides(other) for _, other in later))
    return [slot for slot in first if slot in reused or digest([download(first[slot])]) != before[slot]]


def _storage(tensor: Tensor) -> torch.UntypedStorage | None:
    # A view of a wrapping subclass gets a storage of its own, but autograd knows its base.
    try:
        return (tensor if tensor._base is None else tensor._base).untyped_storage()
    except RuntimeError:
        return None

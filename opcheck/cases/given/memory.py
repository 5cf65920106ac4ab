"""Inputs that lie in one tensor's memory, as that tensor and the views to take of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

#: A storage of more elements is cut to what the inputs reach.
_KEPT_WHOLE = 1 << 16


class View(NamedTuple):
    #: The label of the contiguous tensor that it is a view of.
    memory: str
    #: Shape, strides and offset. None for that tensor itself, given again.
    place: tuple[tuple[int, ...], tuple[int, ...], int] | None = None
    requires_grad: bool = False

    def of(self, memory: Tensor) -> Tensor:
        if self.place is None:
            return memory
        return (memory.detach() if memory.requires_grad > self.requires_grad else memory).as_strided(
            *self.place
        )


def shared_memory(tensors: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, View]]:
    """The tensors to add, and the views that take the place of inputs, both by label.

    A lone input that starts inside its storage counts too: a compiler may lose that offset.
    """
    first: dict[int, str] = {}
    groups: dict[object, dict[str, Tensor]] = {}
    added, views = {}, {}
    for label, tensor in tensors.items():
        if (earlier := first.setdefault(id(tensor), label)) != label:
            views[label] = View(earlier)
        elif tensor.numel():
            groups.setdefault((storage_of(tensor), tensor.dtype), {})[label] = tensor
    for group in groups.values():
        one = next(iter(group.values()))
        start, end = 0, one.untyped_storage().nbytes() // one.element_size()
        if end > _KEPT_WHOLE:
            start, end = min(map(_start, group.values())), max(map(_end, group.values()))
        if len(group) == 1 and _start(one) == start:
            continue
        tracked = any(tensor.requires_grad for tensor in group.values())
        wholes = (
            label
            for label, tensor in group.items()
            if tensor.is_contiguous() and (tensor.numel(), tensor.requires_grad) == (end - start, tracked)
        )
        memory = next(wholes, f"memory({','.join(group)})")
        if memory not in group:
            whole = one.detach().as_strided((end - start,), (1,), start)
            # A compiler takes its views anew from their base, so that keeps its shape.
            if one._base is not None and one._base.numel() == whole.numel():
                whole = whole.view(one._base.shape)
            added[memory] = whole.requires_grad_(tracked)
        for label in group.keys() - {memory}:
            tensor = group[label]
            place = tuple(tensor.shape), tensor.stride(), _start(tensor) - start
            views[label] = View(memory, place, tensor.requires_grad)
    # A tensor that is given again may itself be a view, so those come last.
    return added, dict(sorted(views.items(), key=lambda item: item[1].place is None))


def storage_of(tensor: Tensor) -> object:
    return tensor.device, tensor.untyped_storage().data_ptr()


def _start(tensor: Tensor) -> int:
    return int(tensor.storage_offset())


def _end(tensor: Tensor) -> int:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return _start(tensor) + 1 + sum((size - 1) * stride for size, stride in steps)

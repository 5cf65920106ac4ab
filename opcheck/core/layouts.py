"""Where a tensor's elements lie in memory. Plain arithmetic, so that any device can rebuild it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opcheck.core.case import Case, TensorSpec

#: Each of the NPU's internal storage formats, with the base format that it is a tiling of.
NPU_BASE_FORMAT = {3: 0, 4: 0, **dict.fromkeys((29, 50, 51, 52, 53, 54), 2), 27: 30, 32: 30, 33: 30}

#: Layouts that meet a second condition, each with the simple one that it is most like.
COMPOUND_LAYOUTS = {
    "permuted": "transposed",
    "padded": "sliced",
    "padded_columns": "transposed",
    "padded_channels": "channels_last",
    "expanded_last": "expanded",
}

#: Fills the memory around a strided tensor, and `out=` tensors. It is finite, since an honest kernel may load
#: padding and multiply it by zero, and every dtype holds it exactly (bool as True).
PADDING = 77


class Placement(NamedTuple):
    strides: tuple[int, ...]
    offset: int
    #: Elements in the flat storage. What the tensor does not cover is padding that must stay as it is.
    size: int


def placement(tensor: TensorSpec) -> Placement | None:
    """Strides, offset and storage size; None for an ordinary contiguous tensor."""
    if tensor.layout == "contiguous":
        return None
    shape, rank, layout = tensor.shape, len(tensor.shape), tensor.layout
    if tensor.numel == 0 or (rank == 0 and layout != "offset"):
        return None
    axes, offset, padding = list(range(rank)), 0, 0
    if layout == "transposed":
        strides = dense_strides(shape, axes[::-1])
    elif layout == "channels_last":
        strides = dense_strides(shape, [0, *axes[2:], 1] if rank > 2 else axes)
    elif layout == "sliced":
        strides, offset, padding = tuple(2 * s for s in dense_strides(shape, axes)), 1, 1
    elif layout == "offset":
        # Three elements in, the data is aligned to no vector width.
        strides, offset, padding = dense_strides(shape, axes), 3, 5
    elif layout == "expanded":
        strides = (0, *dense_strides(shape[1:], axes[:-1]))
    elif layout == "expanded_last":
        strides = (*dense_strides(shape[:-1], axes[:-1]), 0)
    elif layout == "permuted":
        # Rows stay dense, as when attention's heads are moved next to each other.
        strides = dense_strides(shape, [*axes[:-3], *axes[-3:-1][::-1], *axes[-1:]])
    elif layout.startswith("padded"):
        # A part of a wider tensor, as `split` along its innermost axis gives.
        columns, channels = [*axes[:-2], *axes[-2:][::-1]], [0, *axes[2:], 1] if rank > 2 else axes
        order = {"padded_columns": columns, "padded_channels": channels}.get(layout, axes)
        wider = [size + 3 * (axis == order[-1]) for axis, size in enumerate(shape)]
        strides, offset, padding = dense_strides(wider, order), 2, 1
    else:
        assert tensor.strides is not None
        strides = tensor.strides
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return Placement(strides, offset, offset + last + 1 + padding)


def stored_shape(tensor: TensorSpec) -> tuple[int, ...]:
    """The shape with 1 for each axis that repeats one element, so values are drawn only once."""
    place = placement(tensor)
    if place is None:
        return tensor.shape
    return tuple(size if stride else 1 for size, stride in zip(tensor.shape, place.strides, strict=True))


def dense_strides(shape: Sequence[int], outermost_first: Sequence[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(outermost_first):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def needs_internal_formats(case: Case) -> bool:
    return any(spec.npu_format in NPU_BASE_FORMAT for _, spec in case.inputs)

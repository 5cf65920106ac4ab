"""A case and a seed give tensors; a tensor and a layout give memory on a device."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from opcheck.cases.data.kinds import generate, generate_input
from opcheck.core.call import alias_of
from opcheck.core.case import Case, TensorSpec
from opcheck.core.cotangents import cotangent_spec
from opcheck.core.dtypes import NARROW
from opcheck.core.formats import FORMATS, PARTS, Array, is_narrow
from opcheck.core.layouts import PADDING, Placement, placement, stored_shape
from opcheck.errors import CannotJudge

_dtype_text = cache(str)


def make_inputs(case: Case, seed: int) -> list[Tensor]:
    """Contiguous host tensors in the order of `case.inputs`, without dimension names."""
    tensors: list[Tensor] = []
    for position, (_, spec) in enumerate(case.inputs):
        _check_names(spec)
        if position in case.aliases:
            tensors.append(_again(case, position, tensors))
            continue
        place = placement(spec)
        shape = spec.shape if place is None or spec.data.kind == "values" else stored_shape(spec)
        array = generate_input(case, position, shape, seed)
        if place is not None:
            array = _as_memory_allows(array, spec, place)
        tensors.append(_to_tensor(array, spec.dtype))
    return tensors


def _again(case: Case, position: int, earlier: Sequence[Tensor]) -> Tensor:
    (label, spec), (other, first) = case.inputs[position], case.inputs[case.aliases[position]]
    if spec.dtype == first.dtype and not spec.grad and (len(first.shape) > 1 or not spec.mirrored):
        tensor = alias_of(case, position, earlier)
        if tensor.shape == spec.shape:
            return tensor.clone(memory_format=torch.contiguous_format)
    raise CannotJudge(f"input {label} cannot be a view of input {other}")


def make_cotangent(
    case: Case, seed: int, index: int, shape: Sequence[int], dtype: torch.dtype | str
) -> Tensor:
    """The gradient that flows into output `index`: random, of both signs, and from 0.25 to 1.25 in size.

    One near zero would hide a wrong derivative at its element.
    """
    name = _dtype_text(dtype).removeprefix("torch.")
    if name not in FORMATS and name not in PARTS:
        raise CannotJudge(f"opcheck cannot make a {name} gradient")
    key = f"{case.seed_in(seed)} cotangent {index} {case.id}"
    spec = cotangent_spec(case.cotangent, tuple(shape), name)
    array = generate(spec.data, spec.shape, name, key)
    place = placement(spec)
    return _to_tensor(array if place is None else _as_memory_allows(array, spec, place), name)


def make_direction(position: int, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """The cotangent of the gradient of input `position`, for the second order. It is exact in any dtype."""
    steps = (torch.arange(math.prod(shape)) + position) * 5 % 13
    return ((steps - 6.5) / 4).to(dtype).view(tuple(shape))


def digest(tensors: Iterable[Tensor]) -> str:
    """Eight hex digits that change with any dtype, shape or bit. They tell runs apart, not forgeries."""
    state = 0
    for tensor in tensors:
        state = zlib.crc32(f"{_dtype_text(tensor.dtype)}{tuple(tensor.shape)}".encode(), state)
        if tensor.numel():
            state = zlib.crc32(as_memory(tensor), state)  # type: ignore[arg-type]
    return f"{state:08x}"


def arrange(tensor: Tensor, spec: TensorSpec, to_device: Callable[[Tensor], Tensor] = torch.clone) -> Tensor:
    """A fresh copy of a host tensor, in the layout and with the dimension names that `spec` gives."""
    return named(lay_out(tensor, spec, to_device)[0], spec)


def lay_out(
    tensor: Tensor, spec: TensorSpec, to_device: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor | None]:
    """The copy, and the flat storage that it is a view of, if it is not simply contiguous.

    A transfer may make a strided tensor contiguous, so the storage travels and the view is taken there.
    """
    place = placement(spec)
    if place is None:
        return to_device(tensor), None
    storage = torch.full((place.size,), PADDING, dtype=tensor.dtype)
    shape = stored_shape(spec)
    source = tensor if shape == spec.shape else tensor[tuple(map(slice, shape))]
    storage.as_strided(shape, place.strides, place.offset).copy_(source)
    if to_device is not torch.clone:
        storage = to_device(storage)
    return storage.as_strided(spec.shape, place.strides, place.offset).detach(), storage


def read_back(storage: Tensor, spec: TensorSpec) -> tuple[Tensor, bool]:
    """The tensor inside a host copy of `lay_out`'s storage, and whether the padding was written to."""
    place = placement(spec)
    assert place is not None
    tensor = storage.as_strided(spec.shape, place.strides, place.offset)
    if spec.layout in ("transposed", "channels_last", "permuted", "expanded", "expanded_last"):
        return tensor, False
    padding = storage.clone()
    padding.as_strided(stored_shape(spec), place.strides, place.offset).fill_(PADDING)
    return tensor, not torch.equal(as_bytes(padding), as_bytes(torch.full_like(padding, PADDING)))


def named(tensor: Tensor, spec: TensorSpec) -> Tensor:
    if spec.names is None:
        return tensor
    _check_names(spec)
    return getattr(tensor, "refine_names")(*spec.names)  # noqa: B009 (newer torch lacks it)


def _check_names(spec: TensorSpec) -> None:
    if spec.names is not None and not hasattr(Tensor, "refine_names"):
        raise CannotJudge(f"torch {torch.__version__} has no named tensors")


def _as_memory_allows(array: Array, spec: TensorSpec, place: Placement) -> Array:
    """The full shape, with elements that share an address made equal."""
    if array.ndim:
        array = array[tuple(map(slice, stored_shape(spec)))]
    if spec.layout == "strided":
        reach = 0
        for stride, size in sorted(zip(place.strides, array.shape, strict=True)):
            if size > 1 and stride <= reach:
                addresses = np.tensordot(place.strides, np.indices(array.shape), axes=1).reshape(-1)
                _, first, inverse = np.unique(addresses, return_index=True, return_inverse=True)
                array = array.reshape(-1)[first][inverse].reshape(array.shape)
                break
            reach += stride * (size - 1)
    return array if array.shape == spec.shape else np.broadcast_to(array, spec.shape).copy()


def _to_tensor(array: Array, dtype: str) -> Tensor:
    if not hasattr(torch, dtype):
        raise CannotJudge(f"torch {torch.__version__} has no {dtype}")
    if not array.size:
        # numpy gives an empty array other strides than torch does.
        return torch.empty(array.shape, dtype=getattr(torch, dtype))
    if dtype in ("bfloat16", *NARROW):
        # torch does not know ml_dtypes' arrays.
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, dtype))
    return torch.from_numpy(array)


def as_bytes(tensor: Tensor) -> Tensor:
    """Float8 as uint8, which torch can compare and index. Any other tensor as it is."""
    return tensor.detach().view(torch.uint8) if is_narrow(tensor.dtype) else tensor


def as_array(tensor: Tensor) -> Array:
    """A host tensor as numpy sees it, sharing its memory where that is possible."""
    try:
        return tensor.numpy()
    except RuntimeError:
        # `force` costs four torch calls, more than comparing a small tensor does.
        return tensor.numpy(force=True)


def as_memory(tensor: Tensor) -> Array:
    """The bits of its elements, in row-major order."""
    if tensor.dtype is torch.bfloat16:
        tensor = tensor.detach().resolve_neg().view(torch.int16)
    return np.ascontiguousarray(as_array(as_bytes(tensor)))

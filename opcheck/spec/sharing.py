"""Checks the tensors of a call that are given the same `memory`."""

from __future__ import annotations

from collections.abc import Sequence

from opcheck.core.case import OUT
from opcheck.spec.fields import Field
from opcheck.spec.model import Tensor


def check_sharing(tensors: Sequence[Tensor], call: Field) -> None:
    names = [tensor.memory for tensor in tensors]
    for position, tensor in enumerate(tensors):
        name, first = tensor.memory, tensors[names.index(tensor.memory)]
        if name is None or names.index(name) == position:
            if tensor.mirrored:
                raise call.error("a tensor is 'mirrored' only if an earlier one has the same 'memory'")
            if name not in (None, OUT) and names.count(name) == 1:
                raise call.error(f"only one tensor has the memory {name!r}")
            continue
        if tensor.mirrored and len(first.shape) < 2:
            raise call.error(f"the memory {name!r} cannot be mirrored: it needs two dimensions")
        shape = (*first.shape[:-2], *first.shape[-2:][::-1]) if tensor.mirrored else first.shape
        if tensor.shape != shape:
            raise call.error(
                f"this view of the memory {name!r} has the shape {list(shape)}, not {list(tensor.shape)}"
            )
        if tensor != Tensor(shape, tensor.dtype and first.dtype, memory=name, mirrored=tensor.mirrored):
            raise call.error(
                f"only the first tensor in the memory {name!r} gives its dtype, data, layout and grad"
            )

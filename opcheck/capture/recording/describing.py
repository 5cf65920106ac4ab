"""Arguments and tensors in the words of a spec."""

from __future__ import annotations

import decimal
import math
import sys
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor

from opcheck.core import dtypes

#: Up to this size a tensor's own values are journalled, in case drawn ones turn out to be invalid.
_EXACT = 1024
_SAMPLE = 4096
_FEW = 8
_SCALARS: tuple[Any, ...] = (bool, int, float, complex, str)
_PYTHON_DTYPES = {int: "torch.int64", float: "torch.float64", bool: "torch.bool", complex: "torch.complex128"}


class Inexpressible(Exception):
    """A spec cannot say this; the message is the reason."""


def argument(value: Any, tensor: Callable[[Tensor], dict[str, Any]]) -> Any:
    if isinstance(value, Tensor):
        return tensor(value)
    if isinstance(value, (tuple, list, range)):
        return [argument(item, tensor) for item in value]
    if isinstance(value, torch.dtype):
        return f"torch.{_dtype(value)}"
    if isinstance(value, torch.memory_format):
        return str(value)
    if isinstance(value, type) and value in _PYTHON_DTYPES:
        return _PYTHON_DTYPES[value]
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        value = value.item()
    if value is None:
        return None
    for kind in _SCALARS:
        if isinstance(value, kind):
            return kind(value)
    raise Inexpressible(f"a spec cannot hold an argument of type {type(value).__name__}")


def form_of(tensor: Tensor) -> dict[str, Any]:
    """All but the values."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise Inexpressible("a spec cannot hold a sparse or nested tensor")
    form: dict[str, Any] = {"shape": list(tensor.shape), "dtype": _dtype(tensor.dtype)}
    if not tensor.is_contiguous():
        if tensor.dim() == 4 and tensor.is_contiguous(memory_format=torch.channels_last):
            form["layout"] = "channels_last"
        else:
            form["strides"] = list(tensor.stride())
    if any(names := getattr(tensor, "names", ())) and all(names):
        form["names"] = list(names)
    if tensor.device.type == "npu":
        # Base formats follow from the rank.
        stored = int(sys.modules["torch_npu"].get_npu_format(tensor))
        form |= {} if stored in (0, 2, 30) else {"npu_format": stored}
    if tensor.requires_grad and torch.is_grad_enabled():
        form["grad"] = True
    return form


def on_host(tensor: Tensor) -> Tensor:
    host = tensor.detach().cpu()
    return host.rename(None) if hasattr(host, "rename") else host  # type: ignore[attr-defined,unused-ignore]


def exact_values(host: Tensor) -> list[Any] | None:
    return host.reshape(-1).tolist() if 0 < host.numel() <= _EXACT else None


def _written(host: Tensor) -> list[Any]:
    """Flat, each with no more digits than its dtype needs."""
    flat = host.reshape(-1)
    if not flat.is_floating_point() or flat.dtype is torch.float64:
        return flat.tolist()
    values = flat.tolist()
    for digits in (9, 6, 4, 2):
        shorter = [float(f"{value:.{digits}g}") for value in flat.tolist()]
        holds = (torch.tensor(shorter, dtype=flat.dtype) == flat).tolist()
        values = [short if held else value for value, short, held in zip(values, shorter, holds, strict=True)]
    return values


def data_of(host: Tensor, literal: int, axes: Collection[int] = ()) -> dict[str, Any]:
    """A kind of data that is valid wherever these values were.

    Up to `literal` elements are written out. `axes` are the call's whole-number arguments.
    """
    if not host.numel():
        return {}
    if host.is_complex():
        if host.numel() <= literal:
            return {"values": _written(host)}
        host = torch.view_as_real(host.resolve_conj())
        literal = 0
    low, high = (bound.item() for bound in torch.aminmax(host))
    if low == high:
        return {"fill": _written(host[(0,) * host.dim()])[0]}
    if host.numel() <= literal:
        return {"values": _written(host)}
    if host.dtype is torch.bool:
        return {"mask": float(f"{int(host.count_nonzero()) / host.numel():.2g}")}
    flat = host.reshape(-1)
    # An odd step, so that the sample does not fall into one column.
    sample = torch.cat((flat[:: flat.numel() // _SAMPLE | 1], flat.new_tensor([low, high])))
    distinct = sample[~sample.isnan()].unique()
    if not host.is_floating_point():
        return _whole_numbers(host, distinct, axes)
    marks = [math.nan] if math.isnan(low) else []
    if len(distinct) <= _FEW and host.numel() > 2 * len(distinct):
        return {"choice": [*_written(distinct), *marks]}
    marks += [value for value in (-math.inf, math.inf) if value in distinct]
    if marks:
        return {"sparse": marks}
    return {"uniform": [_rounded(low, decimal.ROUND_FLOOR), _rounded(high, decimal.ROUND_CEILING)]}


def _whole_numbers(host: Tensor, distinct: Tensor, axes: Collection[int]) -> dict[str, Any]:
    values = distinct.tolist()
    low, high = values[0], values[-1]
    if high - low >= len(values) and (len(values) <= _FEW or (low < -1 and values[1] >= 0)):
        # A lone negative number among labels is an ignore_index, and those above it are invalid.
        return {"choice": sorted({*values[:: len(values) // 32 + 1], *values[:2], high})}
    if low >= 0 and high < 2**24:
        # Where an index has no repeats, repeats might leave the result open, as they do in scatter.
        lines = [host.transpose(axis, -1) for axis in axes if -host.dim() <= axis < host.dim()]
        for line in (*lines, host.reshape(-1)):
            if 1 < line.shape[-1] <= high + 1 and bool(line.sort().values.diff().all()):
                return {"permutation": high + 1}
    if bool((host[..., 1:] >= host[..., :-1]).all()) and host.shape[-1] > 2:
        return {"sorted": [low, high]}
    if low < 0 < high and bool(host.all()):
        return {"nonzero": [low, high]}
    return {"integers": [low, high + 1]}


def _rounded(bound: float, rounding: str) -> float:
    """Outward, to three digits. That may reach the edge of a domain, such as 0 or 1, but not cross it."""
    rounded = float(decimal.Context(prec=3, rounding=rounding).create_decimal(f"{bound:.7g}"))
    return rounded if math.isfinite(rounded) else bound


def _dtype(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in dtypes.ORDINARY:
        raise Inexpressible(f"opcheck has no dtype {name}")
    return name

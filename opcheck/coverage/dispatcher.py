"""Reads from torch's dispatcher which kernels a device has, and from its profiler which of them ran.

The profiler leaves a call on its usual path. A dispatch mode would not: torch's composite operators take
other branches under one, and it is blind to what they launch once they are below autograd.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from opcheck.coverage.probes import Launch
from opcheck.errors import BackendUnavailable

#: They allocate, rebind memory or answer a question about it. No comparison of values checks that.
_NO_VALUES = re.compile(
    r"aten::(.*empty.*|resize_|resize_as_|set_|is_set_to|is_pinned|_pin_memory|record_stream|_fused_sdp_choice)"
)


def gives_values(operator: str) -> bool:
    return not _NO_VALUES.fullmatch(operator)


def profiler() -> Any:
    try:
        config = torch._C._profiler._ExperimentalConfig(capture_overload_names=True)
    except TypeError:
        raise BackendUnavailable(
            f"the profiler of torch {torch.__version__} does not name overloads", "use torch 2.7 or later"
        ) from None
    return torch.autograd.profiler.profile(record_shapes=True, experimental_config=config)


class Kernels:
    """The overloads that have a kernel registered for this kind of device itself, and not a composite one."""

    def __init__(self, kind: str) -> None:
        self._kind, key = kind, torch._C._dispatch_key_for_device(kind)
        self._overloads = frozenset(
            name
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)
            # torch_npu also registers each of its own operators under `aten`, where nothing can call it.
            if "\nschema: (none)" not in torch._C._dispatch_dump(name)
        )
        self.operators = sorted({name.partition(".")[0] for name in self._overloads})

    def launches(self, events: Iterable[Any], dtype: str, inside: str | None = None) -> Iterator[Launch]:
        """`dtype` is the case's. An operator that is given no tensor of it has that of its first."""
        for event in events:
            name = event.name
            native = f"{name}.{event.overload_name}".removesuffix(".") in self._overloads
            if native and self._is_on_device(event, tensors := _tensors(event)):
                has_it = not tensors or any(tensor.dtype == getattr(torch, dtype) for tensor in tensors)
                yield Launch(name, dtype if has_it else str(tensors[0].dtype).removeprefix("torch."), inside)
                yield from self.launches(event.children, dtype, inside or name)
            else:
                yield from self.launches(event.children, dtype, inside)

    def _is_on_device(self, event: Any, tensors: list[Any]) -> bool:
        """A factory has no tensor to tell by, but what it calls to fill its result has."""
        if tensors:
            return any(tensor.device.type == self._kind for tensor in tensors)
        return all(self._is_on_device(child, _tensors(child)) for child in event.children)


def _tensors(event: Any) -> list[Any]:
    inputs = getattr(event.extra_fields, "inputs", ())
    items = (item for given in inputs for item in (given if isinstance(given, list) else [given]))
    return [item for item in items if isinstance(item, torch._C._profiler._TensorMetadata)]

"""A module's parameters and buffers as inputs like any other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from opcheck.errors import UsageError

_REGISTRIES = ("_parameters", "_buffers")


class ModuleState:
    """Puts other tensors into a module. They stay until `restore`, as a backward pass may call it again."""

    def __init__(self, module: torch.nn.Module) -> None:
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            raise UsageError(f"{type(module).__name__} has lazy parameters; call it once first")
        self.parameters: dict[str, Tensor] = _by_plain_name(module.named_parameters())
        self.buffers: dict[str, Tensor] = _by_plain_name(module.named_buffers())
        self.tensors = self.parameters | self.buffers
        self._saved = [
            (part, dict(vars(part)), {key: dict(vars(part)[key].items()) for key in _REGISTRIES})
            for part in module.modules()
        ]

    def put(self, tensors: Mapping[str, Tensor]) -> None:
        """Tied weights stay tied. One that `tensors` lacks gets a copy, which a call may write to."""
        others = {
            id(own): tensors[name] if name in tensors else own.detach().clone()
            for name, own in self.tensors.items()
        }
        for part, _, registries in self._saved:
            for key, saved in registries.items():
                for name, own in saved.items():
                    vars(part)[key][name] = others.get(id(own), own)

    def restore(self) -> None:
        """Also drops what calls have cached in the module's attributes."""
        for part, attributes, registries in self._saved:
            vars(part).clear()
            vars(part).update(attributes)
            for key, saved in registries.items():
                registry = vars(part)[key]
                for name in registry.keys() - saved.keys():
                    del registry[name]
                for name, own in saved.items():
                    registry[name] = own


def module_of(function: Any) -> torch.nn.Module | None:
    """The module itself, or the one whose method this is."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, torch.nn.Module) else None


def matched(kernel: ModuleState, reference: ModuleState) -> dict[str, str]:
    """For the kernel's tensors, the names of the reference's. A buffer may be one side's own."""
    names = _matched_parameters(kernel.parameters, reference.parameters)
    pairs = [(name, name) for name in kernel.buffers if name in reference.buffers]
    if not pairs and _shapes(kernel.buffers) == _shapes(reference.buffers):
        pairs = list(zip(kernel.buffers, reference.buffers, strict=True))
    names |= {a: b for a, b in pairs if _is_same(kernel.buffers[a], reference.buffers[b])}
    for ours, theirs in names.items():
        mine, other = kernel.tensors[ours], reference.tensors[theirs]
        if not _is_same(mine, other):
            what = f"the kernel's parameter {ours} and the reference's {theirs}"
            if mine.dtype != other.dtype:
                raise UsageError(f"{what} differ in dtype: {mine.dtype} and {other.dtype}")
            raise UsageError(
                f"{what} hold other values, so the two modules compute different things; copy them, as with "
                "kernel.load_state_dict(reference.state_dict()), or build both after the same seed"
            )
    return names


def _matched_parameters(ours: Mapping[str, Tensor], theirs: Mapping[str, Tensor]) -> dict[str, str]:
    names = {name: name for name in ours if name in theirs and ours[name].shape == theirs[name].shape}
    left = {name: tensor for name, tensor in theirs.items() if name not in names}
    for name, tensor in ours.items():
        alike = [other for other in left if left[other].shape == tensor.shape]
        if name not in names and alike:
            # Under other names they may be declared in another order too, which their values show.
            names[name] = next((other for other in alike if _is_same(tensor, left[other])), alike[0])
            del left[names[name]]
    if left or len(names) < len(ours):
        own = {name: tensor for name, tensor in ours.items() if name not in names}
        raise UsageError(
            f"the parameters cannot be matched by name, nor by order and shape: only the kernel has "
            f"{_listed(own)}, and only the reference has {_listed(left)}. "
            "Write both as functions that take the weights among their inputs"
        )
    return names


def _is_same(a: Tensor, b: Tensor) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    b = b.to(a.device)
    return bool(((a == b) | ((a != a) & (b != b))).all())


def _shapes(tensors: Mapping[str, Tensor]) -> list[torch.Size]:
    return [tensor.shape for tensor in tensors.values()]


def _listed(tensors: Mapping[str, Tensor]) -> str:
    return ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items()) or "none"


def _by_plain_name(named: Iterator[tuple[str, Any]]) -> dict[str, Tensor]:
    """`torch.compile` puts its own name in front."""
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in named}

"""One large eager call, forward and backward. Only small tensors come in and go out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opcheck.backends.base import Call, Outcome, Refusal, Variant, Variants
from opcheck.backends.devices.host import Device
from opcheck.backends.eager.run import restoring_switches
from opcheck.backends.faults import lacks_memory
from opcheck.backends.large.room import place_of, room_for
from opcheck.backends.large.slices import build, reduce
from opcheck.core import memory
from opcheck.core.call import flatten, invoke
from opcheck.core.growth import GrownCase, Part


def run_large(call: Call, function: Callable[..., Any], device: Device) -> Outcome:
    """Run the call that `call.case.growth` makes of this one, or raise `Refusal`."""
    case = call.case
    assert isinstance(case, GrownCase)
    if device.spent:
        raise Refusal("skipped", "an earlier failure left the device unusable in this process")
    device.admit(case)
    with room_for(case, device), restoring_switches(), torch.enable_grad():
        try:
            return _LargeExecution(call, case, device).outcome(function)
        except Exception as error:
            refusal = _refusal(error, case, device)
    raise refusal


def _refusal(error: Exception, case: GrownCase, device: Device) -> Refusal:
    """It holds no frame, and so none of the large tensors."""
    refusal = error if isinstance(error, Refusal) else device.refusal(error)
    if refusal.status == "error" and lacks_memory(refusal.reason) and case.size >= memory.BIG:
        return Refusal("skipped", memory.too_large(case.size, place=place_of(device)))
    return refusal.detached(error)


class _Root(torch.autograd.Function):
    """Stands in for an output, which can then be freed before its cotangent takes as much again."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, seed: Callable[[], Tensor]) -> Tensor:
        ctx.seed = seed
        return output.new_empty(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        return ctx.seed(), None


class _LargeExecution:
    def __init__(self, call: Call, case: GrownCase, device: Device) -> None:
        self._call, self._case, self._device, self._growth = call, case, device, case.growth
        self._tensors = list(map(self._build, call.tensors, case.growth.inputs))
        for (_, spec), tensor in zip(case.inputs, self._tensors, strict=True):
            tensor.requires_grad_(spec.grad and call.cotangents is not None)
        #: By output position: what stands in for it, and a list that is to hold its cotangent.
        self._roots: dict[int, tuple[Tensor, list[Tensor]]] = {}

    def outcome(self, function: Callable[..., Any]) -> Outcome:
        outputs = self._forward(function)
        outcome, grads = Outcome([variants[0].tensor for variants in outputs]), []
        if self._call.cotangents is not None:
            try:
                grads = self._backward()
                outcome.grads = [variants[0].tensor if variants else None for variants in grads]
            except Exception as error:
                outcome.grads = _refusal(error, self._case, self._device)
        inputs = [] if self._device.spent else list(map(self._reduce, self._tensors, self._growth.inputs))
        outcome.variants = Variants(outputs, grads, inputs)
        return outcome

    def _forward(self, function: Callable[..., Any]) -> list[list[Variant]]:
        with self._device.running(self._case, "forward"):
            returned = invoke(self._case, function, self._tensors)
        self._device.check_origin(returned)
        results = flatten(returned) or self._tensors[: len(self._case.targets)]
        for at, (result, cotangent) in enumerate(zip(results, self._call.cotangents or (), strict=False)):
            if cotangent is not None and result.requires_grad:
                if result.shape != self._growth.outputs[at].grown(self._growth.repeats):
                    continue
                seed: list[Tensor] = []
                self._roots[at] = _Root.apply(result, seed.pop), seed
        # A `reference` may define only the first outputs. The others are there to be counted.
        others = [[Variant(torch.empty(0), 1, 0)] for _ in results[len(self._growth.outputs) :]]
        return [*map(self._reduce, results, self._growth.outputs), *others]

    def _backward(self) -> list[list[Variant]]:
        leaves = [tensor for tensor in self._tensors if tensor.requires_grad]
        for at, (root, seed) in self._roots.items():
            cotangent = (self._call.cotangents or ())[at]
            assert cotangent is not None
            seed.append(self._build(cotangent.to(root.dtype), self._growth.outputs[at]))
        found: list[Tensor | None] = [None] * len(leaves)
        if roots := [root for root, _ in self._roots.values()]:
            with self._device.running(self._case, "backward"):
                found = list(
                    torch.autograd.grad(roots, leaves, [r.detach() for r in roots], allow_unused=True)
                )
        grads = (found.pop(0) if tensor.requires_grad else None for tensor in self._tensors)
        pairs = zip(grads, self._growth.inputs, strict=True)
        return [[] if grad is None else self._reduce(grad, part) for grad, part in pairs]

    def _build(self, small: Tensor, part: Part) -> Tensor:
        return build(small, part, self._growth.repeats, self._device)

    def _reduce(self, large: Tensor, part: Part) -> list[Variant]:
        if large.shape != part.grown(self._growth.repeats):
            return [Variant(torch.empty(large.shape, dtype=large.dtype, device="meta"), 1, 0)]
        return reduce(large, part, self._growth.repeats, self._device)

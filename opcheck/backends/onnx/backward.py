"""An operator's backward pass as a graph of ATen calls, which the exporter can take.

Nobody ships such a graph, so this route must add no fault of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from opcheck.backends.tracing import traceable
from opcheck.core.call import invoke_functionally, placeholders
from opcheck.core.case import Case


@dataclass(frozen=True)
class Backward:
    #: Takes the case's tensors, then the cotangents, and returns the gradients.
    module: torch.fx.GraphModule
    cotangents: list[Tensor]
    seeded: tuple[int, ...]
    gradients: tuple[int, ...]


def trace_backward(case: Case) -> Backward:
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    inputs = placeholders(case)
    fake = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True, allow_non_fake_inputs=True)
    with fake, torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
        outputs = _forward(case, placeholders(case))[1]
    seeded = tuple(index for index, output in enumerate(outputs) if output.requires_grad)
    if not all(isinstance(size, int) for index in seeded for size in outputs[index].shape):
        raise NotImplementedError("the shape of its cotangent depends on the data")
    cotangents = [torch.empty(outputs[index].shape, dtype=outputs[index].dtype) for index in seeded]
    returned: list[int] = []

    def gradients(*flat: Tensor) -> list[Tensor]:
        grads = _gradients(case, flat[: len(inputs)], dict(zip(seeded, flat[len(inputs) :], strict=True)))
        returned[:] = [at for at, grad in enumerate(grads) if grad is not None]
        return [grad for grad in grads if grad is not None]

    trace = make_fx(gradients, _decompositions(), tracing_mode="fake", _allow_non_fake_inputs=True)
    module = trace(*inputs, *cotangents)
    if not returned:
        raise NotImplementedError("no output depends on the inputs differentiably")
    # Most of the forward pass is not needed, and each node costs milliseconds to export.
    if module.graph.eliminate_dead_code():
        module.recompile()
    return Backward(module, cotangents, seeded, tuple(returned))


def replay_backward(case: Case, tensors: Sequence[Tensor], seeds: dict[int, Tensor]) -> list[Tensor | None]:
    """What the traced graph gives on torch's own kernels. A fault that shows here is not the backend's."""
    with _Decomposing():
        return _gradients(case, [tensor.clone() for tensor in tensors], seeds)


def _forward(case: Case, tensors: Sequence[Tensor]) -> tuple[dict[int, Tensor], list[Tensor]]:
    leaves = {at: tensors[at].requires_grad_() for at, (_, spec) in enumerate(case.inputs) if spec.grad}
    return leaves, invoke_functionally(case, traceable(case), tensors)


def _gradients(case: Case, tensors: Sequence[Tensor], seeds: dict[int, Tensor]) -> list[Tensor | None]:
    # Fused attention has no backward that ONNX can express.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
        leaves, outputs = _forward(case, tensors)
        roots = [outputs[index] for index in seeds]
        found = torch.autograd.grad(roots, list(leaves.values()), list(seeds.values()), allow_unused=True)
    grads = dict(zip(leaves, found, strict=True))
    return [grads.get(at) for at in range(len(tensors))]


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    """torch's decompositions of backward operators and of those with several results.

    The exporter's translations are written for inference: they fill the results that only a backward
    pass reads with dummies. nll_loss_forward's total weight is 1, which scales a gradient by the batch size.
    """
    from torch._decomp import decomposition_table

    table = {
        op: function
        for op, function in decomposition_table.items()
        if isinstance(op, torch._ops.OpOverload) and (len(op._schema.returns) > 1 or "backward" in op.name())
    }
    # Some of these end in primitives, which the exporter does not take as its input.
    for name in torch.ops.prims:
        primitive = getattr(torch.ops.prims, name)
        if hasattr(primitive, "impl_aten"):
            table[primitive.default] = primitive.impl_aten
    return table


class _Decomposing(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _decompositions():
            with self:
                result = _decompositions()[func](*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        return func(*args, **(kwargs or {}))

"""The two models and their inputs, as an entry of a file of kernels."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from opcheck.cases.given.modules import ModuleState, matched
from opcheck.errors import UsageError
from opcheck.kernelbench.files import Problem, Sizes, SourceFile


def entry(
    problem: str,
    solution: str,
    sizes: Sizes,
    device: str = "cpu",
    dtype: str | None = None,
    grad: bool = False,
    training: bool = True,
) -> dict[str, Any]:
    """With a `kernel` that is a module if the weights are inputs too, and otherwise a function."""
    if device == "cpu":
        os.environ.setdefault("TRITON_INTERPRET", "1")
    source, attempt = Problem(SourceFile(problem), sizes), SourceFile(solution)
    inputs, models = source.inputs(), (source.model(), source.solution(attempt))
    if dtype:
        kind = getattr(torch, dtype)
        # KernelBench casts indices and masks too, and then cannot run the problems that have them.
        inputs = [each.to(kind) if _is_float(each) else each for each in inputs]
        models = models[0].to(kind), models[1].to(kind)
    reference, kernel = (model if training else model.eval() for model in models)
    with source.file.blamed("Model fails on its own inputs"), torch.no_grad():
        copy.deepcopy(reference)(*copy.deepcopy(inputs))
    inputs = [each.detach().requires_grad_(grad) if _is_float(each) else each for each in inputs]
    with attempt.blamed(f"moving ModelNew to {device}"):
        kernel = kernel.to(device)
    on_device = reference if device == "cpu" else copy.deepcopy(reference).to(device)
    if _have_the_same_weights(kernel, on_device):
        return {"kernel": kernel, "reference": on_device, "inputs": inputs, "grad": grad}
    sides = {
        "kernel": _with_its_weights(kernel, kernel),
        "reference": _with_its_weights(reference, on_device),
    }
    return {**sides, "inputs": inputs, "grad": grad}


def _have_the_same_weights(kernel: Module, reference: Module) -> bool:
    """A solution may keep them in another form, or keep copies, which would not follow a change."""
    try:
        ours = ModuleState(kernel)
        names = matched(ours, ModuleState(reference))
    except UsageError:
        return False
    known = {id(ours.tensors[name]) for name in names}
    return not names or all(id(tensor) in known for tensor in _held(kernel))


def _held(module: Module) -> Iterator[Tensor]:
    for value in (value for part in module.modules() for value in vars(part).values()):
        items = value.values() if isinstance(value, dict) else value
        items = items if isinstance(value, (dict, list, tuple)) else [value]
        yield from (item for item in items if isinstance(item, Tensor))


def _with_its_weights(on_host: Module, on_device: Module) -> Any:
    """A function of the inputs alone. The reference is called both on the host and on the device."""

    def forward(*inputs: Any) -> Any:
        is_on_host = all(each.is_cpu for each in inputs if isinstance(each, Tensor))
        return (on_host if is_on_host else on_device)(*inputs)

    # The inputs are named after its parameters.
    vars(forward)["__wrapped__"] = on_host.forward
    return forward


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()

"""References for the fused optimisers and for loss scaling, whose CPU kernels take no float64 scales.

Each returns what its operator's first argument becomes, and writes to the others as the operator does. Like
the fused kernels, it computes in at least float32 and rounds only what it stores.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import wraps
from typing import Any

import torch
from torch import Tensor

Tensors = Sequence[Tensor]


def fused_adam(
    params: Tensors,
    grads: Tensors,
    exp_avgs: Tensors,
    exp_avg_sqs: Tensors,
    max_exp_avg_sqs: Tensors,
    state_steps: Tensors,
    *,
    lr: float | Tensor,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> list[Tensor]:
    _require_alike(params, grads, exp_avgs, exp_avg_sqs, max_exp_avg_sqs if amsgrad else params)
    if found_inf:
        return [param.clone() for param in params]
    stepped = []
    for at, (param, step) in enumerate(zip(params, state_steps, strict=True)):
        grad = _descent(param, grads[at], grad_scale, maximize, weight_decay)
        mean = _stored(exp_avgs[at], beta1 * _wide(exp_avgs[at]) + (1 - beta1) * grad)
        square = _stored(exp_avg_sqs[at], beta2 * _wide(exp_avg_sqs[at]) + (1 - beta2) * grad * grad)
        if amsgrad:
            square = _stored(max_exp_avg_sqs[at], square.maximum(max_exp_avg_sqs[at]))
        deviation = square.sqrt() / (1 - beta2**step).sqrt() + eps
        stepped.append((param - lr / (1 - beta1**step) * mean / deviation).to(param.dtype))
    return stepped


@wraps(fused_adam, assigned=())
def fused_adamw(
    params: Tensors, *state: Tensors, lr: float, weight_decay: float, **rest: Any
) -> list[Tensor]:
    kept = 1 if rest.get("found_inf") else 1 - lr * weight_decay
    stepped = fused_adam([_wide(param) * kept for param in params], *state, lr=lr, weight_decay=0.0, **rest)
    return [new.to(param.dtype) for new, param in zip(stepped, params, strict=True)]


def fused_sgd(
    params: Tensors,
    grads: Tensors,
    momentum_buffer_list: Tensors,
    *,
    weight_decay: float,
    momentum: float,
    lr: float | Tensor,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> list[Tensor]:
    _require_alike(params, grads, momentum_buffer_list if momentum else params)
    if found_inf:
        return [param.clone() for param in params]
    stepped = []
    for at, param in enumerate(params):
        grad = _descent(param, grads[at], grad_scale, maximize, weight_decay)
        if momentum:
            buffer = momentum_buffer_list[at]
            mean = _stored(
                buffer, grad if is_first_step else momentum * _wide(buffer) + (1 - dampening) * grad
            )
            grad = grad + momentum * mean if nesterov else mean
        stepped.append((param - lr * grad).to(param.dtype))
    return stepped


def amp_unscale(grads: Tensors, found_inf: Tensor, inv_scale: Tensor) -> list[Tensor]:
    for grad in grads:
        found_inf.masked_fill_(~grad.isfinite().all(), 1)
    return [(_wide(grad) * inv_scale.reshape(())).to(grad.dtype) for grad in grads]


def amp_update_scale(
    scale: Tensor,
    growth_tracker: Tensor,
    found_inf: Tensor,
    scale_growth_factor: float,
    scale_backoff_factor: float,
    growth_interval: int,
) -> Tensor:
    if found_inf:
        growth_tracker.zero_()
        return scale * scale_backoff_factor
    if growth_tracker.add_(1) != growth_interval:
        return scale.clone()
    growth_tracker.zero_()
    grown = scale * scale_growth_factor
    return grown.where(grown.float().isfinite(), scale)


def _require_alike(*lists: Tensors) -> None:
    """The formulas would broadcast, where the kernels read past the end of the smaller tensor."""
    if len({tuple(tensor.shape for tensor in tensors) for tensors in lists}) > 1:
        raise ValueError("the parameters, their gradients and their state must have the same shapes")


def _descent(param: Tensor, grad: Tensor, scale: Tensor | None, maximize: bool, decay: float) -> Tensor:
    """The gradient that a step follows. The unscaled one is also stored."""
    grad = _wide(grad) if scale is None else _stored(grad, _wide(grad) / scale)
    grad = -grad if maximize else grad
    return grad + decay * _wide(param) if decay else grad


def _stored(state: Tensor, value: Tensor) -> Tensor:
    state.copy_(value)
    return value


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))

"""Normalisations, some with the addition of a residual."""

from __future__ import annotations

import torch
from torch import Tensor

from opcheck.cases.operators.references.steps import (
    rms_norm,
    wide,
)


def npu_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    return rms_norm(wide(x), wide(gamma), epsilon, x.dtype)


def npu_gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    return rms_norm(wide(x), 1 + wide(gamma), epsilon, x.dtype)


def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, ...]:
    # Some chips normalise the rounded sum. As a step in the inputs' dtype, it may round or not.
    total = x1 + x2
    return *rms_norm(wide(total), wide(gamma), epsilon, x1.dtype), total


def npu_add_layer_norm(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: float = 1e-5,
    additional_output: bool = False,
) -> tuple[Tensor, ...]:
    total = wide(x1) + wide(x2)
    axes = tuple(range(-gamma.dim(), 0))
    mean = total.mean(axes, keepdim=True)
    rstd = torch.rsqrt((total - mean).square().mean(axes, keepdim=True) + epsilon)
    normed = ((total - mean) * rstd * wide(gamma) + wide(beta)).to(x1.dtype)
    outputs = (normed, mean.detach(), rstd.detach())
    return (*outputs, total.to(x1.dtype)) if additional_output else outputs

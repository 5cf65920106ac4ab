"""Runs a float64 call with errors of the size that rounding makes, wherever an honest kernel rounds."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opcheck.oracle.precision import HALVES, computed_in, standard
from opcheck.oracle.primitives import (
    PRODUCTS,
    SCATTERS,
    Args,
    Kwargs,
    Primitives,
    aten,
    each,
    is_float,
    name_of_step,
    terms_in,
)

#: IEEE 754 rounds these correctly. A library's other functions may be this many roundings off.
_ARITHMETIC = frozenset(("add", "sub", "rsub", "mul", "div", "sqrt", "reciprocal"))
LIBRARY = 6
#: One accumulator may add this many terms in turn. A longer sum is expected to be split.
_RUN = 2048
_LONGEST = 1 << 14
_SAMPLE = 256
#: For each format of a product's operands: its epsilon, and its smallest normal number.
_OPERANDS = {"tf32": (2.0**-10, 0.0), "float16": (2.0**-10, 2.0**-14), "bfloat16": (2.0**-7, 0.0)}


class Noise:
    """Numbers between -1 and 1, the same for every case.

    If `alike`, all elements of a tensor get one number, so that none depends on which others are there.
    """

    def __init__(self, seed: int, alike: bool) -> None:
        self._random, self._alike = np.random.Generator(np.random.PCG64(seed)), alike

    def like(self, tensor: Tensor) -> Any:
        if self._alike:
            return self._random.uniform(-1, 1)
        return torch.from_numpy(self._random.uniform(-1, 1, tuple(tensor.shape)))

    def scaled(self, tensor: Tensor, by: float) -> Tensor:
        return tensor * (1 + by * self.like(tensor))


class Rounding(Primitives):
    """Primitives round in float32. The `stored` steps, and matrix products, round to a 16-bit `dtype` too.

    So do the terms of each sum, if "terms" is among `stored`. `products` is that of a contract.
    """

    def __init__(
        self,
        noise: Noise,
        dtype: torch.dtype,
        stored: Collection[str],
        only_sums: bool,
        products: str | None = None,
    ) -> None:
        super().__init__()
        self._products = _OPERANDS.get(products or "")
        self._noise, self._dtype, self._stored, self._only_sums = noise, dtype, stored, only_sums
        self._roundoff, self._tiny = standard(dtype).roundoff, computed_in(dtype).tiny
        self._attends = False
        #: The size of the terms of the latest batched product.
        self._terms = torch.empty(0)

    def function(self, name: str, value: Tensor) -> Tensor:
        if self._only_sums:
            return value
        error = self._roundoff * (1 if name in _ARITHMETIC else LIBRARY)
        # A subnormal intermediate may be flushed to zero.
        return value * (1 + torch.where(value.abs() < self._tiny, 1.0, error) * self._noise.like(value))

    def sum(self, name: str, total: Tensor, size: Tensor, operands: list[Tensor]) -> Tensor:
        # Each addition rounds the partial sum. Those errors cancel like a random walk, but lean one way
        # between terms that are equal.
        terms = terms_in(name, total, operands)
        self._terms = size if name == "bmm" else self._terms
        growth = math.sqrt(min(terms, _LONGEST)) / 2
        partial = total.abs().nan_to_num(0, 0)
        error = self._roundoff * (size + growth * partial)
        if terms > 16:
            lean = min(terms, _RUN) / 8 * math.sqrt(math.prod(map(_repetition, operands[:2])))
            if name == "sum":
                # Runs of equal terms carry the partial sum far from the total.
                partial = partial.maximum(size * math.sqrt(min(_run_length(operands[0]) / terms, 1)))
            error += self._roundoff * lean * partial
        if self._dtype in HALVES and SCATTERS.search(name):
            error += standard(self._dtype).eps / 2 * size
        return total + error * self._noise.like(total)

    def step(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        name = name_of_step(func)
        if name == "convolution" and args[2] is not None:
            # cuDNN leaves the bias to a second kernel.
            bias = args[2].view(-1, *[1] * (args[1].dim() - 2))
            return self.step(func, (*args[:2], None, *args[3:]), kwargs) + bias
        if name == "elu_backward" and not args[4]:
            # As after torch's in-place elu, the slope may come from the stored output.
            output = aten.elu(args[5].clamp(max=0), *args[1:4])
            error = self._store(self.function("elu", output)) - output
            return super().step(func, args, kwargs) + args[0] * args[3] * error
        if name == "sum" and "terms" in self._stored:
            args = (self._store(args[0]), *args[1:])
        if self._products and name.removesuffix("_backward") in PRODUCTS:
            # The result too: a matrix unit may cut off its operands' last bits, and those errors add up.
            operands = each(self._narrow, each(self._store, args))
            return self._store(each(self._narrow, super().step(func, operands, kwargs)))
        if name in PRODUCTS:
            return self._store(super().step(func, each(self._store, args), kwargs))
        result = self._as_flash_attention(name, args, super().step(func, args, kwargs))
        if self.depth or name not in self._stored or self._only_sums:
            return result
        if isinstance(result, list):
            return each(self._store, result)
        # Statistics that a step returns beside its result are kept in float32.
        return (self._store(result[0]), *result[1:]) if isinstance(result, tuple) else self._store(result)

    def _store(self, value: Any) -> Any:
        if self._dtype not in HALVES or not is_float(value):
            return value
        rounded = self._noise.scaled(value, standard(self._dtype).eps / 2)
        return value.where(value.to(self._dtype) == value, rounded)

    def _narrow(self, value: Tensor) -> Tensor:
        eps, tiny = self._products or (0.0, 0.0)
        size = value.abs().nan_to_num(0, 0).clamp(min=tiny) * (value != 0)
        return value + size * (eps / 2) * self._noise.like(value)

    def _as_flash_attention(self, name: str, args: Args, result: Any) -> Any:
        """Its backward pass starts from two rounded summaries of each row, and not from the probabilities."""
        if name == "_safe_softmax" and result.numel():
            self._attends = True
            log_sum = args[0].logsumexp(args[1], keepdim=True).abs().nan_to_num(0, 0)
            return result * (1 + self._roundoff * log_sum * self._noise.like(log_sum))
        if name == "_softmax_backward_data" and self._attends:
            grad, probabilities, dim = args[:3]
            row = grad.square().nan_to_num(0, 0).mean(dim, keepdim=True).sqrt()
            error = max(standard(self._dtype).eps, 2 * self._roundoff, *(self._products or ())) * row
            if self._terms.numel() == grad.numel():
                # That summary is a sum of its own over the head, so its rounding and `grad`'s do not cancel.
                terms = self._terms.reshape(grad.shape) * probabilities.nan_to_num(0, 0)
                error = error + self._roundoff * terms.sum(dim, keepdim=True)
            return result + probabilities * error * self._noise.like(row)
        return result


def _repetition(operand: Tensor) -> float:
    """The chance that two elements are equal in their first 12 bits, which is all that a long sum sees."""
    if operand.numel() < 2:
        return 1.0
    sample = operand.take(torch.linspace(0, operand.numel() - 1, min(operand.numel(), _SAMPLE)).long())
    values = sample.abs().detach().numpy()
    counts = np.unique(values[values != 0].view(np.int64) >> 40, return_counts=True)[1]
    return float((counts * (counts - 1)).sum()) / (values.size * (values.size - 1))


def _run_length(operand: Tensor) -> float:
    """How many equal terms follow the first of a run, on average."""
    values = operand.flatten()[:_LONGEST]
    return max(len(values) / (1 + int((values[1:] != values[:-1]).sum())) - 1, 0)

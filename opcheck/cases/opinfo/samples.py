"""Turns the tensors and arguments of an OpInfo sample into those of a Case.

A sample's floats are mostly plain uniform draws. Those become recipes, so that the case's id does not hang
on torch's random numbers and `--seed` chooses the values. If anything in a sample was computed (a positive
definite matrix, indices from an earlier call), its tensors may depend on each other, so all are kept as is.
"""

from __future__ import annotations

import contextlib
import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from opcheck.cases.operators.opinfo import Entry
from opcheck.core import dtypes
from opcheck.core.case import Arg, Constant, Data, TensorSpec
from opcheck.core.layouts import placement
from opcheck.errors import CannotJudge
from opcheck.spec.model import TORCH_NAMES

#: Elements that a case may hold one by one.
_MOST_VALUES = 100_000
_MOST_SAMPLES = 5000

#: The range of each tensor that was drawn at random, by `_key`. None for integers.
Draws = dict[tuple[torch.dtype, int, bytes], tuple[float, float] | None]


@dataclass(frozen=True)
class Sample:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: False where OpInfo differentiates some function of the outputs, as they are not unique themselves.
    plain_gradient: bool
    draws: Draws

    @property
    def tensors(self) -> list[Tensor]:
        return list(tensors_in((self.args, tuple(self.kwargs.values()))))


def samples_of(entry: Entry, dtype: torch.dtype, thorough: bool = False) -> list[Sample]:
    """The same ones every time. `thorough` gives OpInfo's reference inputs, which are many more."""
    grad = bool(entry.supports_autograd) and dtype in entry.supported_backward_dtypes("cpu")
    source = (thorough and entry.reference_inputs_func) or entry.sample_inputs_func
    _reseed()
    found = []
    with _recording() as draws:
        for sample in islice(source(entry, "cpu", dtype, grad), _MOST_SAMPLES):
            kwargs = {
                name: value
                for name, value in sample.kwargs.items()
                if name not in ("device", "requires_grad")
            }
            probe = object()
            try:
                plain = sample.output_process_fn_grad(probe) is probe
            except Exception:
                plain = False
            found.append(Sample((sample.input, *sample.args), kwargs, plain, draws))
            # So that a sample that torch adds changes the values of no other.
            _reseed()
    return found


def convert(sample: Sample, grad: bool) -> tuple[tuple[Arg, ...], dict[str, Arg]]:
    """Raises `CannotJudge` for a sample that a case cannot hold."""
    for tensor in sample.tensors:
        check_tensor(tensor)
    keys = [_key(tensor) for tensor in sample.tensors if tensor.numel()]
    independent = len(set(keys)) == len(keys) and all(key in sample.draws for key in keys)

    def leaf(value: Any) -> Arg:
        if isinstance(value, Tensor):
            return _tensor(value, sample.draws.get(_key(value)) if independent else None, grad)
        if isinstance(value, tuple | list):
            return tuple(map(leaf, value))
        if isinstance(value, np.generic):
            return value.item()
        if value is None or type(value) in (bool, int, float, complex, str):
            return value
        name = str(value).removeprefix("torch.")
        if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
            if name in dtypes.ORDINARY or name in TORCH_NAMES:
                return Constant(name)
            raise CannotJudge(f"opcheck has no torch.{name}")
        raise CannotJudge(f"a case cannot hold an argument of type {type(value).__name__}")

    return leaf(sample.args), {name: leaf(value) for name, value in sample.kwargs.items()}


def check_tensor(tensor: Tensor) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise CannotJudge("opcheck has no sparse tensors")
    if str(tensor.dtype).removeprefix("torch.") not in dtypes.ORDINARY:
        raise CannotJudge(f"opcheck has no {tensor.dtype}")


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensors_in(item)


def _tensor(tensor: Tensor, drawn: tuple[float, float] | None, grad: bool) -> TensorSpec:
    if drawn is not None:
        data = Data("uniform", drawn)
    elif tensor.numel() > _MOST_VALUES:
        raise CannotJudge(f"the sample has more than {_MOST_VALUES:,} computed values")
    else:
        data = Data("values", tuple(tensor.detach().resolve_conj().resolve_neg().flatten().tolist()))
    shape, dtype, grad = (
        tuple(tensor.shape),
        str(tensor.dtype).removeprefix("torch."),
        grad and tensor.requires_grad,
    )
    if tensor.is_contiguous():
        return TensorSpec(shape, dtype, data, grad=grad)
    for layout in ("transposed", "channels_last", "sliced", "expanded"):
        named = TensorSpec(shape, dtype, data, layout, grad=grad)
        if (place := placement(named)) and place.strides == tensor.stride():
            return named
    return TensorSpec(shape, dtype, data, "strided", tensor.stride(), grad=grad)


def _key(tensor: Tensor) -> tuple[torch.dtype, int, bytes]:
    """The values in the order of memory, so that it is the same for a copy and for a transposed view."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    order = sorted(range(plain.dim()), key=plain.stride, reverse=True)
    flat = plain.permute(order).reshape(-1).clone(memory_format=torch.contiguous_format)
    content = flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
    return tensor.dtype, tensor.numel(), hashlib.blake2b(content, digest_size=8).digest()


def _reseed() -> None:
    torch.default_generator.manual_seed(0)
    np.random.seed(0)
    random.seed(0)


@contextlib.contextmanager
def _recording() -> Iterator[Draws]:
    """Watches the two functions that `torch.testing.make_tensor` draws with."""
    draws: Draws = {}
    uniform, randint = Tensor.uniform_, torch.randint

    def watched_uniform(tensor: Tensor, *bounds: Any, **options: Any) -> Tensor:
        uniform(tensor, *bounds, **options)
        if len(bounds) == 2 and tensor.numel():
            whole = (
                tensor if tensor._base is None else tensor._base
            )  # A complex tensor is drawn as real pairs.
            draws[_key(whole)] = float(bounds[0]), float(bounds[1])
        return tensor

    def watched_randint(*args: Any, **options: Any) -> Tensor:
        tensor = randint(*args, **options)
        draws[_key(tensor)] = None
        return tensor

    with (
        mock.patch.object(Tensor, "uniform_", watched_uniform),
        mock.patch.object(torch, "randint", watched_randint),
    ):
        yield draws

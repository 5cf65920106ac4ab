"""Cases and calls built by hand, for tests of tensors and eager backends."""

import pytest
import torch

from opcheck.backends.base import Call, Refusal
from opcheck.cases.data.tensors import make_cotangent, make_inputs
from opcheck.core.case import Case, Data, TensorSpec
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial


def tensor(*shape, dtype="float32", data=("normal",), **fields):
    return TensorSpec(shape, dtype, Data(data[0], tuple(data[1:])), **fields)


def case_of(function, *args, **fields):
    return Case("a-case", function, function, "float32", args, **fields)


def call_of(function, *args, backward=None, out=(), **fields):
    """`backward` is the shape of the one output that takes a gradient."""
    case = case_of(function, *args, **fields)
    cotangents = None if backward is None else [make_cotangent(case, 0, 0, backward, torch.float32)]
    return Call(case, make_inputs(case, 0), cotangents, [torch.empty(shape, device="meta") for shape in out])


def refusal(backend, call):
    with pytest.raises(Refusal) as caught:
        backend.run(call)
    return caught.value


def verdict(backend, function, *args, **fields):
    return Trial(case_of(function, *args, **fields), Settings()).judge(backend)

"""The derived cases about gradients and shared memory, against kernels that are wrong only there."""

import backward_kernels
import pytest
import torch
import torch.nn.functional as F
from judging import judge

from opcheck.cases.expand.specs import expand
from opcheck.spec.load import parse_spec

FLOAT32 = {"dtypes": ["float32"]}
EXP = {"op": "torch.exp", "family": "unary", **FLOAT32}
SUB = {"op": "torch.sub", "family": "binary", **FLOAT32}
PRODUCT = {
    "op": "torch.mm",
    "family": "contraction",
    "args": [{"shape": [5, 7]}, {"shape": [7, 9]}],
    **FLOAT32,
}
CAT = {"op": "torch.cat", "family": "movement", "args": [[{"shape": [3, 5]}, {"shape": [4, 5]}]], **FLOAT32}
HEADS = [{"shape": [2, 3, 8]}, {"shape": [2, 5, 8]}, {"shape": [2, 5, 6]}]
ATTENTION = {
    "op": "torch.nn.functional.scaled_dot_product_attention",
    "family": "layer",
    "args": HEADS,
    **FLOAT32,
}


def wrong_if(function, condition):
    return lambda *args: function(*args) + int(condition(*args))


def product_with(change):
    def kernel(a, b):
        y = a @ b
        if y.requires_grad:
            y.register_hook(change)
        return y

    return kernel


def subtracts_in_two_steps(a, b, out=None):
    return a - b if out is None else out.copy_(a).sub_(b)


FAULTS = {
    "a sum's cotangent": (PRODUCT, "expanded_cotangent", product_with(lambda g: g * any(g.stride()))),
    "one long strided column": (
        PRODUCT,
        "thin",
        product_with(lambda g: g * (g.is_contiguous() or g.size(1) > 1 or len(g) < 2048)),
    ),
    "second order": (EXP, "second_order", backward_kernels.halves_second_order),
    "own transpose": (
        PRODUCT,
        "same_memory",
        wrong_if(torch.mm, lambda a, b: a.data_ptr() == b.data_ptr() and a.shape != b.shape),
    ),
    "twice in a list": (CAT, "same_memory", wrong_if(torch.cat, lambda parts: parts[0] is parts[1])),
    "self-attention": (
        ATTENTION,
        "same_memory",
        wrong_if(F.scaled_dot_product_attention, lambda q, k, v: q is k is v),
    ),
    "out is the second operand": (SUB, "overwritten_operand", subtracts_in_two_steps),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_kind_finds_its_fault_and_none_in_torch(name):
    entry, kind, kernel = FAULTS[name]
    cases = [case for case in expand(parse_spec(entry)) if case.derived == kind and case.form != "inplace"]
    assert {judge(case).status for case in cases} == {"pass"}
    assert "mismatch" in {judge(case, kernel).status for case in cases}

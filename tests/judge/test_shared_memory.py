"""One tensor in several places of a call."""

import pytest
import torch
from judging import case_of, check, judge

from opcheck.backends.base import Backend, Outcome
from opcheck.cases.codec import decode, encode
from opcheck.core.settings import Settings
from opcheck.errors import FileError
from opcheck.judge.trial import Trial
from opcheck.report.model import BackendInfo

A = {"shape": [3, 6], "memory": "a"}
MIRRORED = {"shape": [6, 3], "memory": "a", "mirrored": True}
GRAM = case_of("torch.matmul", A, MIRRORED, grad=True)


def in_form(form, op, *args):
    return case_of(op, spec={"cases": [{"args": list(args), "form": form}]})


def test_the_kernel_is_given_one_tensor_and_its_view():
    seen = []

    def kernel(a, b):
        seen.append((a is b, a.data_ptr() == b.data_ptr(), a.stride(), b.stride()))
        return a @ b if a.shape != b.shape else a * b

    assert judge(GRAM, kernel).status == "pass"
    assert judge(case_of("torch.mul", A | {"layout": "sliced"}, A), kernel).status == "pass"
    assert set(seen) == {(False, True, (6, 1), (1, 6)), (True, True, (12, 2), (12, 2))}
    assert decode(encode(GRAM)) == GRAM
    assert ",mirrored" in GRAM.id


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("op", ["mul", "div", "atan2", "maximum"])
def test_gradients_add_up(op, dtype):
    case, function = case_of(f"torch.{op}", A, A, dtype=dtype, grad=True), getattr(torch, op)
    result = judge(case, lambda a, b: function(a.double(), b.double()).to(a.dtype))
    assert [(c.name, c.status) for c in result.checks[:-1]] == [("output", "pass"), ("grad[0]", "pass")]
    once = judge(case, lambda a, b: function(a, b.detach() if a is b else b))
    assert check(once, "grad[0]").status == "mismatch"


def test_an_in_place_call_may_change_its_operand_only_as_torch_does():
    case = in_form("inplace", "torch.addcmul", A, A, A)
    assert judge(case).status == "pass"
    assert judge(case, lambda x, a, b: x.add_(a * (b - 1)).add_(a)).status == "mismatch"


def test_out_may_be_an_input():
    case = in_form("out", "torch.sub", {"shape": [5]}, {"shape": [5], "memory": "out"})
    assert judge(case).status == "pass"
    assert judge(case, lambda a, b, out: out.copy_(a).sub_(b)).status == "mismatch"
    assert judge(in_form("out", "torch.sum", {"shape": [5], "memory": "out"}, 0)).status == "skipped"


def test_a_backend_that_is_given_separate_tensors_does_not_pass():
    class OldPlugin(Backend):
        info = BackendInfo("old")

        def run(self, call):
            return Outcome([torch.matmul(*call.tensors)])

    result = Trial(GRAM, Settings()).judge(OldPlugin())
    assert (result.status, "share no memory" in result.reason) == ("skipped", True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([A, A | {"memory": "b"}], "only one tensor has the memory 'a'"),
        ([A, A | {"mirrored": True}], r"has the shape \[6, 3\], not \[3, 6\]"),
        ([MIRRORED, A], "only if an earlier one"),
        ([A, A | {"fill": 1}], "only the first tensor"),
        ([A, A | {"dtype": "int32"}], "only the first tensor"),
    ],
)
def test_a_spec_that_cannot_be_laid_out_is_refused(args, message):
    with pytest.raises(FileError, match=message):
        case_of("torch.add", *args)

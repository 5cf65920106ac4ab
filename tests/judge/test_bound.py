import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import INF, NAN, case_of, check, judge, uniform, values

from opcheck.oracle import oracle


def off_by(op, share):
    return lambda *args, **kwargs: op(*args, **kwargs) * (1 + share)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    dtype=st.sampled_from(["float32", "float16", "bfloat16"]),
    size=st.integers(1, 3000),
    where=st.integers(0, 10**6),
    wrong=st.sampled_from([0.0, -1.0, 1.05, NAN, INF]),
)
def test_one_wrong_element_is_found_and_named(dtype, size, where, wrong):
    case = case_of("torch.exp", uniform([size], -3, 3), dtype=dtype)

    def kernel(x):
        y = torch.exp(x)
        y[where % size] *= wrong
        return y

    assert judge(case, lambda x: x.double().exp().to(x.dtype)).status == "pass"
    found = check(judge(case, kernel))
    assert (found.status, found.failed, found.worst.index) == ("mismatch", 1, [where % size])
    assert found.worst.expected == pytest.approx(math.exp(found.worst.inputs["0"]))


def test_the_worked_example_of_the_docs():
    case = case_of("torch.sigmoid", values(-16.5))
    found = check(judge(case, lambda x: torch.full_like(x, 8.940697e-08)))
    assert (found.status, found.worst.expected) == (
        "imprecise",
        pytest.approx(6.8256029e-08, abs=0, rel=1e-6),
    )
    assert found.worst.bound == pytest.approx(3.6e-12, rel=0.05, abs=0)


@pytest.mark.parametrize(("share", "status"), [(2e-7, "pass"), (8e-6, "imprecise"), (1e-3, "mismatch")])
def test_imprecise_lies_between_the_bound_and_torchs_tolerance(share, status):
    assert judge(case_of("torch.exp", uniform([99], -0.5, 0)), off_by(torch.exp, share)).status == status


def test_flags_and_specs_replace_the_first_two_terms():
    kernel, tensor = off_by(torch.exp, 1e-3), uniform([99], 0, 1)
    case = case_of("torch.exp", tensor)
    assert judge(case, kernel, rtol={"float32": 2e-3}).status == "pass"
    assert judge(case, kernel, atol={"*": 0.01}).status == "pass"
    assert judge(case, kernel, rtol={"float16": 2e-3}).status == "mismatch"
    loose = case_of("torch.exp", tensor, spec={"tolerance": {"rtol": 2e-3, "reason": "a table lookup"}})
    assert judge(loose, kernel).tolerance == {"rtol": 2e-3, "reason": "a table lookup"}
    assert (judge(loose, kernel).status, judge(loose, kernel, rtol={"*": 1e-5}).status) == (
        "pass",
        "mismatch",
    )


@pytest.mark.parametrize(
    ("op", "args"), [("torch.sin", [values(1e6, 3e7)]), ("torch.remainder", [values(3e9), values(7.0)])]
)
def test_conditioning_does_not_let_zeros_pass(op, args):
    assert judge(case_of(op, *args), lambda x, *_: torch.zeros_like(x)).status == "mismatch"


def test_conditioning_does_not_excuse_the_wrong_side_of_a_step():
    case = case_of("threshold", values(1.0, 2.0), 1.0, 5.0)
    assert judge(case, lambda x, limit, value: torch.where(x >= limit, x, value)).status == "mismatch"


def test_a_long_sum_may_be_added_in_any_order_but_not_in_half_precision():
    def in_order(dtype):
        return lambda x: torch.tensor(x.numpy().cumsum(dtype=dtype)[-1]).to(x.dtype)

    assert judge(case_of("torch.sum", uniform([4099], 0, 1)), in_order("float32")).status == "pass"
    half = case_of("torch.sum", uniform([8209], 0, 1), dtype="float16")
    assert judge(half, in_order("float16")).status == "mismatch"


def test_infinity_is_the_right_rounding_only_beyond_the_dtype():
    assert judge(case_of("torch.exp", values(12.0), dtype="float16"), torch.exp).status == "pass"
    for number, answer in [(10.0, INF), (12.0, 65504.0), (12.0, -INF)]:
        case = case_of("torch.exp", values(number), dtype="float16")
        assert judge(case, lambda x, answer=answer: torch.full_like(x, answer)).status == "mismatch"


def test_a_softmaxs_small_values_are_not_hidden_by_its_large_ones():
    case = case_of("softmax", uniform([8, 200], -6, 6), -1, dtype="float16")
    assert judge(case, lambda x, dim: F.threshold(F.softmax(x, dim), 1e-5, 0.0)).status != "pass"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_truncation_shows_as_bias(dtype):
    def truncating(a, b):
        y = a * b
        return torch.where(y > a.double() * b, (y.view(torch.int16) - 1).view(y.dtype), y)

    case = case_of("torch.mul", uniform([4000], 1, 9), uniform([4000], 1, 9), dtype=dtype)
    found = check(judge(case, truncating))
    assert (found.status, found.cause, "toward zero" in found.reason) == ("imprecise", "bias", True)
    assert judge(case, torch.mul).status == "pass"


def test_a_streamed_case_gets_the_verdict_of_a_whole_one(monkeypatch):
    def kernel(x):
        return F.silu(x) + (torch.arange(x.numel()) == 150_001).view(x.shape)

    case = case_of("silu", uniform([7, 30_000], -9, 9, layout="transposed"), grad=True)
    whole = judge(case, kernel)
    monkeypatch.setattr(oracle, "STREAMED", 1000)
    assert judge(case, kernel).checks == whole.checks
    assert (check(whole).worst.index, check(whole, "grad[0]").status) == ([5, 1], "pass")


class TestMeaningAtTheCasesDtype:
    def test_a_compared_scalar_is_rounded(self):
        case = case_of("torch.eq", values(0.1, 0.2), 0.1, dtype="float16")
        assert judge(case).status == "pass"
        assert judge(case, lambda x, y: x.double() == y).status == "mismatch"

    def test_defaults_that_depend_on_the_dtype(self):
        assert judge(case_of("torch.nan_to_num", values(INF, -INF), dtype="float16")).status == "pass"
        case = case_of("rms_norm", uniform([3, 8], -1e-4, 1e-4), [8])
        assert judge(case).status == "pass"
        assert judge(case, lambda x, shape: F.rms_norm(x, shape, eps=0.0)).status == "mismatch"

    def test_integers_stay_integers(self):
        case = case_of("torch.add", values(2**60 + 1), values(2), dtype="int64")
        found = check(judge(case, lambda a, b: (a.double() + b).long()))
        assert (found.status, found.worst.expected) == ("mismatch", 2**60 + 3)

    def test_an_integer_may_be_promoted_before_a_float_operator(self):
        assert judge(case_of("torch.sin", values(2**40 + 12345), dtype="int64")).status == "pass"


class TestHonestRoundingThatTorchLacks:
    def test_a_scalar_rounded_to_the_dtype_is_no_bias(self):
        case = case_of("torch.mul", uniform([4000], 1.5, 2.5), 0.1, dtype="float16")
        assert judge(case, lambda x, y: x * torch.tensor([y], dtype=x.dtype)).status == "pass"

    def test_a_backward_may_start_from_an_output_that_is_three_units_off(self):
        def kernel(x):
            y = x.detach().tanh() - 3 * 2.0**-24
            return y + (x - x.detach()) * (1 - y * y)

        assert judge(case_of("torch.tanh", uniform([999], 1, 8), grad=True), kernel).status == "pass"

    def test_a_product_need_not_be_fused_with_its_sum(self):
        case = case_of("torch.add", values(INF, 1.0), values(3e38, 1.0), alpha=-3)
        assert judge(case, lambda a, b, alpha: a + b * alpha).status == "pass"

    def test_the_variance_of_a_constant_may_hold_the_squared_error_of_its_mean(self):
        case = case_of("torch.var", {"shape": [1155], "fill": 0.7})
        assert judge(case, lambda x: ((x - 0.7000007) ** 2).mean()).status == "pass"
        assert judge(case, lambda x: torch.tensor(3e-8)).status == "imprecise"

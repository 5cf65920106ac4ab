import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import INF, NAN, case_of, judge, uniform, values


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(dtype=st.sampled_from(["float32", "float16", "bfloat16"]), exponent=st.floats(-7, -1))
def test_torch_gives_the_verdict_of_assert_close(dtype, exponent):
    pairs = []

    def kernel(x):
        pairs.append((x.exp() * (1 + 10**exponent), x.exp()))
        return pairs[-1][0]

    result = judge(case_of("torch.exp", uniform([50], -3, 3), dtype=dtype), kernel, rule="torch")
    if result.status == "pass":
        torch.testing.assert_close(*pairs[0])
    else:
        with pytest.raises(AssertionError):
            torch.testing.assert_close(*pairs[0])


def spoiling(count, by=5.0):
    return lambda x: torch.where(torch.arange(x.numel()) < count, x + by, x)


@pytest.mark.parametrize(
    ("dtype", "tensor", "kernel", "status"),
    [
        ("float32", uniform([10_000], 1, 2), spoiling(1), "pass"),
        ("float32", uniform([10_000], 1, 2), spoiling(2), "mismatch"),
        ("float32", uniform([10_000], 1, 2), spoiling(1, NAN), "mismatch"),
        ("float16", uniform([1000], 1, 2), spoiling(1), "pass"),
        ("float16", uniform([1000], 1, 2), spoiling(2), "mismatch"),
        ("float32", values(1e6, 1e6), lambda x: x + 50, "pass"),
        ("float32", values(1e-6, 1e-6), lambda x: x * 50, "pass"),
        ("float32", values(1e6, 1e-6), lambda x: x + torch.tensor([50, 5e-5]), "mismatch"),
        ("float32", values(INF, 1.0), torch.clone, "mismatch"),
        ("float32", values(NAN, 1.0), torch.clone, "pass"),
        ("int32", values(100_000), lambda x: x + 5, "pass"),
        ("int8", values(0), lambda x: x - 128, "pass"),
        ("bfloat16", values(1.0), lambda x: x + 2**-7, "mismatch"),
        ("bfloat16", values(INF), torch.clone, "pass"),
        ("bfloat16", values(NAN), torch.clone, "mismatch"),
    ],
)
def test_torch_npu_gives_the_verdict_of_assert_rtol_equal(dtype, tensor, kernel, status):
    assert judge(case_of("torch.abs", tensor, dtype=dtype), kernel, rule="torch_npu").status == status


def test_torch_npu_compares_with_float32_cast_back():
    case = case_of("tanhshrink", uniform([99], 1, 2), dtype="bfloat16")

    def kernel(x):
        return torch.nn.functional.tanhshrink(x.float()).bfloat16()

    assert judge(case, kernel, rule="torch_npu").status == "pass"
    assert judge(case, torch.nn.functional.tanhshrink, rule="torch_npu").status == "mismatch"


def test_rtol_sets_prec():
    case = case_of("torch.abs", uniform([9], 1, 2))
    verdicts = [judge(case, lambda x: x * 1.005, rule="torch_npu", rtol=r).status for r in ({}, {"*": 0.01})]
    assert verdicts == ["mismatch", "pass"]


ONES, ONE_TO_TWO = {"shape": [10_000], "fill": 1.0}, uniform([1000], 1, 2)


@pytest.mark.parametrize(
    ("dtype", "tensor", "kernel", "status"),
    [
        ("float32", ONE_TO_TWO, lambda x: x * (1 + 0.9 * 2**-10), "pass"),
        ("float32", ONE_TO_TWO, lambda x: x * (1 + 1.1 * 2**-10), "mismatch"),
        ("float32", values(0.0), lambda x: x + 2**-16, "pass"),
        ("float32", values(0.0), lambda x: x + 2**-15, "mismatch"),
        ("float32", ONE_TO_TWO, spoiling(10, 0.009), "pass"),
        ("float32", ONE_TO_TWO, spoiling(11, 0.009), "mismatch"),
        ("float32", ONE_TO_TWO, spoiling(1, 0.011), "mismatch"),
        ("float32", ONE_TO_TWO, spoiling(1, NAN), "mismatch"),
        ("float32", values(2.0**23), lambda x: x + 32, "pass"),
        ("float32", values(2.0**23), lambda x: x + 33, "mismatch"),
        ("float32", values(NAN, INF, 1.0), torch.clone, "pass"),
        ("float16", values(1.0), lambda x: x + 2**-8, "pass"),
        ("float16", values(1.0), lambda x: x + 2**-7, "mismatch"),
        ("bfloat16", values(1.0), lambda x: x + 2**-5, "pass"),
        ("bfloat16", values(1.0), lambda x: x + 2**-4, "mismatch"),
        ("int32", values(100_000), lambda x: x + 1, "mismatch"),
        ("int32", values(100_000), torch.clone, "pass"),
        ("float64", values(1.0), torch.clone, "skipped"),
        ("float32", {"shape": [0]}, torch.clone, "pass"),
    ],
)
def test_ascend_gives_the_verdict_of_the_one_benchmark_rule(dtype, tensor, kernel, status):
    assert judge(case_of("torch.abs", tensor, dtype=dtype), kernel, rule="ascend").status == status


@pytest.mark.parametrize(
    ("dtype", "tensor", "kernel", "status"),
    [
        ("float32", uniform([99], 1e-4, 2e-4), lambda x: x * 5, "pass"),
        ("float32", uniform([99], 1e-4, 2e-4), torch.neg, "mismatch"),
        ("float32", uniform([99], 1e-4, 2e-4), torch.zeros_like, "mismatch"),
        ("float32", values(1e-4), torch.zeros_like, "pass"),
        ("float32", values(0.0, 0.0), lambda x: x + 1e-9, "mismatch"),
        ("float32", values(0.0, 0.0), torch.clone, "pass"),
        ("float32", uniform([99], 100, 200), lambda x: x * 1.00005, "pass"),
        ("float32", uniform([99], 100, 200), lambda x: x * 1.0005, "imprecise"),
        ("float32", uniform([99], 100, 200), lambda x: x * 1.005, "mismatch"),
        ("float16", uniform([99], 100, 200), lambda x: x * 1.005, "imprecise"),
        ("float16", uniform([99], 100, 200), lambda x: x * 1.02, "mismatch"),
        ("float32", ONES | {"shape": [10_001]}, spoiling(1), "pass"),
        ("float32", ONES, spoiling(1), "imprecise"),
        ("float32", ONES, spoiling(10, 1.0), "mismatch"),
        ("float32", ONES | {"shape": [70_000]}, spoiling(6, NAN), "pass"),
        ("float32", values(NAN, 1.0), torch.clone, "mismatch"),
        ("int64", values(2**60), lambda x: x + 1, "mismatch"),
    ],
)
def test_msprobe_gives_the_verdict_of_acc_check(dtype, tensor, kernel, status):
    assert judge(case_of("torch.abs", tensor, dtype=dtype), kernel, rule="msprobe").status == status


@pytest.mark.parametrize("rule", ["ascend", "msprobe"])
def test_rtol_widens_ascends_rules(rule):
    case = case_of("torch.abs", uniform([9], 1, 2))
    verdicts = [judge(case, lambda x: x * 1.003, rule=rule, rtol=r).status for r in ({}, {"*": 0.01})]
    assert verdicts == ["mismatch", "pass"]

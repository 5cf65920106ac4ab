"""Each failing check says where it fails, from the inputs that reach its elements."""

import pytest
import torch
import torch.nn.functional as F
from judging import INF, NAN, case_of, check, judge, uniform, values, with_backward

from opcheck.explain.finding import Failure
from opcheck.judge.results import unjudged
from opcheck.report.model import Check, Extent
from opcheck.sweep.total import Total


def off_at(function, *index):
    def kernel(*args, **kwargs):
        out = function(*args, **kwargs).clone()
        out[index] = 77
        return out

    return kernel


@pytest.mark.parametrize(
    ("dtype", "x", "region"),
    [
        ("float32", 0.5, "ordinary"),
        ("float32", 0.0, "ordinary"),
        ("float32", 1e5, "ordinary"),
        ("float32", 1e-9, "tiny"),
        ("float32", 1e9, "huge"),
        ("float32", INF, "non-finite"),
        ("float32", NAN, "non-finite"),
        ("float64", 1e-9, "ordinary"),
        ("float64", 1e17, "huge"),
        ("float16", 1e-5, "tiny"),
        ("float16", 3e4, "ordinary"),
        ("float16", 4e4, "huge"),
        ("bfloat16", 4e4, "ordinary"),
    ],
)
def test_an_element_has_the_region_of_its_own_input(dtype, x, region):
    found = check(
        judge(case_of("torch.atan", values(NAN, x, 1e-30, 2.0), dtype=dtype), off_at(torch.atan, 1))
    )
    assert (found.region, list(found.regions)) == (region, [region])


@pytest.mark.parametrize(
    ("op", "x", "region"), [("exp", 80.0, "huge"), ("exp", -80.0, "tiny"), ("log", -1.0, "non-finite")]
)
def test_the_expected_value_counts_too(op, x, region):
    assert check(judge(case_of(f"torch.{op}", values(x)), off_at(getattr(torch, op), 0))).region == region


def test_a_float16_overflow_on_the_way_is_ordinary():
    case = case_of("torch.hypot", values(300.0), values(400.0), dtype="float16")
    assert check(judge(case, lambda a, b: (a * a + b * b).sqrt())).region == "ordinary"
    # The right answer is subnormal here, but that is not why this one is NaN.
    case = case_of("torch.sigmoid", values(-12.0), dtype="float16")
    assert check(judge(case, lambda x: 1 - (-x).exp() / (1 + (-x).exp()))).region == "ordinary"


ROWS = [[1.0, 2.0, 4.0], [1.0, NAN, 3.0], [1.0, 1e30, 2.0], [1.0, 1e-30, 2.0], [1.0, -INF, 2.0]]
OF_ROWS = ["ordinary", "non-finite", "huge", "tiny", "non-finite"]
WEIGHT = [[1.0, 2.0, 3.0], [0.5, -1.0, 2.0]]


@pytest.mark.parametrize(
    ("op", "function", "more"),
    [
        ("torch.sum", torch.sum, [1]),
        ("torch.amax", torch.amax, [1]),
        ("torch.softmax", torch.softmax, [1]),
        ("layer_norm", F.layer_norm, [[3]]),
        ("linear", F.linear, [{"values": WEIGHT}]),
    ],
)
def test_a_special_value_marks_only_the_row_that_it_reaches(op, function, more):
    case = case_of(op, {"values": ROWS}, *more)
    assert [check(judge(case, off_at(function, row))).region for row in range(5)] == OF_ROWS


def test_so_it_does_in_a_gradient():
    def wrong_in(row):
        return with_backward(lambda x: x.clone(), lambda x, grad: off_at(torch.clone, row)(grad))

    case = case_of("torch.logsumexp", {"values": ROWS[:4]}, 1, grad=True)
    results = [judge(case, lambda x, dim, row=row: wrong_in(row)(x).logsumexp(dim)) for row in (0, 2, 3)]
    assert [check(result, "grad[0]").region for result in results] == ["ordinary", "huge", "tiny"]


def test_a_value_that_is_masked_out_reaches_nothing():
    case = case_of("torch.tril", {"values": [[1.0, NAN], [2.0, 3.0]]})
    assert check(judge(case, off_at(torch.tril, 0, 1))).region == "ordinary"


def test_a_tiny_value_that_comes_by_chance_does_not_mark_a_long_sum():
    case = case_of("torch.sum", values(1e-30, *range(1, 200)))
    assert check(judge(case, lambda x: x.sum() * 1.01)).region == "ordinary"


@pytest.mark.parametrize(
    ("op", "x", "region"),
    [
        ("torch.round", 2.5, "kink"),
        ("torch.round", 0.49999997, "kink"),
        ("torch.round", 4194303.5, "kink"),
        ("torch.round", 2.4, "ordinary"),
        ("torch.sign", 0.0, "kink"),
        ("torch.abs", 0.0, "kink"),
        ("torch.cos", 0.0, "ordinary"),
        ("torch.square", 0.0, "ordinary"),
        ("torch.sqrt", 0.0, "ordinary"),
        ("torch.tanh", 12.0, "ordinary"),
        ("torch.erf", 5.5, "ordinary"),
    ],
)
def test_a_kink_is_a_step_or_a_corner_within_rounding(op, x, region):
    function = getattr(torch, op.removeprefix("torch."))
    assert check(judge(case_of(op, values(x, 1.3)), off_at(function, 0))).region == region


def test_the_rounding_of_an_operand_of_another_dtype_is_no_kink():
    divisor = {"shape": [], "fill": 0.3, "dtype": "float32"}
    case = case_of("torch.remainder", values(7.0), divisor, dtype="float16")
    assert check(judge(case, off_at(torch.remainder, 0))).region == "ordinary"


def test_to_tell_zero_from_the_rest_is_an_ordinary_job():
    assert check(judge(case_of("torch.any", values(0.0, 0.0)), lambda x: ~x.any())).region == "ordinary"
    assert check(judge(case_of("torch.eq", values(1.5), 1.5), torch.ne)).region == "ordinary"
    assert check(judge(case_of("torch.gt", values(1.5, 2.0), 1.5), torch.ge)).region == "kink"


def test_what_cancels_to_zero_is_not_tiny_but_the_tail_of_a_softmax_is():
    case = case_of("instance_norm", {"shape": [1, 2, 35], "fill": 100.1})
    assert check(judge(case, lambda x: F.instance_norm(x) + 0.1)).regions.keys() == {"ordinary"}
    case = case_of("torch.softmax", values(0.0, -40.0), 0)
    assert check(judge(case, off_at(torch.softmax, 1))).region == "tiny"


def test_a_gradient_at_a_threshold_or_a_tie_is_at_a_kink():
    relu = with_backward(torch.relu, lambda x, grad: grad * (x >= 0))
    assert (
        check(judge(case_of("torch.relu", values(-1.0, 0.0, 1.0), grad=True), relu), "grad[0]").region
        == "kink"
    )
    case = case_of("torch.amax", {"values": [[1.0, 3.0, 3.0], [1.0, 2.0, 5.0]]}, 1, grad=True)
    assert check(judge(case, lambda x, dim: x.max(dim).values), "grad[0]").region == "kink"
    doubled = with_backward(torch.clone, lambda x, grad: 2 * grad)
    found = check(judge(case, lambda x, dim: doubled(x).amax(dim)), "grad[0]")
    assert {name: extent.failed for name, extent in found.regions.items()} == {"ordinary": 1, "kink": 2}


def test_each_region_has_its_own_size_and_the_most_serious_its_own_example():
    case = case_of("torch.sqrt", values(INF, 4.0, 16.0, 1.0))
    found = check(judge(case, lambda x: (x * x.rsqrt()).where(x != 4, 2.5)))
    assert (found.region, found.cause, found.worst.got) == ("ordinary", "non-finite", "nan")
    ordinary = found.regions["ordinary"]
    assert (ordinary.failed, ordinary.error, ordinary.worst.got) == (1, 0.25, 2.5)
    assert found.regions["non-finite"] == Extent(1, non_finite=1)


def test_a_reproducer_keeps_to_the_most_serious_region():
    def failing(*numbers):
        return judge(case_of("torch.sqrt", values(*numbers)), lambda x: x * x.rsqrt() * 1.5)

    failure = Failure.of(failing(INF, 1e30, 4.0))
    assert (failure.check.cause, failure.check.worst.got) == ("value", 3.0)
    assert [bool(failure.among(failing(x))) for x in (INF, 1e30, 4.0)] == [False, False, True]


def test_imprecise_elements_do_not_place_a_mismatch():
    found = check(judge(case_of("torch.sqrt", values(INF, 1.0)), lambda x: x * x.rsqrt() + 5e-6))
    assert (found.status, found.region, found.regions["ordinary"].imprecise) == (
        "mismatch",
        "non-finite",
        True,
    )


def test_the_sign_of_a_zero_is_tiny():
    found = check(judge(case_of("torch.neg", values(0.0, 1.0)), lambda x: 0 - x))
    assert (found.cause, found.region) == ("zero-sign", "tiny")


@pytest.mark.parametrize(
    ("x", "region"), [(2.0, "ordinary"), (1e-30, "tiny"), (1e30, "huge"), (NAN, "non-finite")]
)
def test_what_compares_no_elements_takes_the_region_of_the_inputs(x, region):
    case = case_of("torch.sqrt", values(1.0, x))
    results = [judge(case, lambda x: 1 / 0), judge(case, lambda x: x[:1]), judge(case, torch.Tensor.sqrt_)]
    results.append(unjudged(case, "mine", "crash", "killed"))
    failing = [{each.region for each in result.checks if each.status != "pass"} for result in results]
    assert failing == [{region}] * 4


@pytest.mark.parametrize("rule", ["torch", "torch_npu", "ascend"])
def test_a_peers_verdict_has_a_region_too(rule):
    case = case_of("torch.sqrt", values(INF, 4.0))
    assert check(judge(case, lambda x: x * x.rsqrt(), rule=rule)).region == "non-finite"
    assert check(judge(case, lambda x: x * x.rsqrt() + 1, rule=rule)).region == "ordinary"


def test_a_finding_shows_the_scale_of_its_data_even_after_a_crash():
    case = case_of("torch.sqrt", uniform([50, 3], 1000, 2000), dtype="bfloat16")
    scale = judge(case, lambda x: x, seed=3).scale
    assert 1000 <= scale["0"].low < scale["0"].typical < scale["0"].high <= 2000
    assert unjudged(case, "mine", "crash", "killed", seed=3).scale == scale


def test_a_pass_works_out_nothing(monkeypatch):
    monkeypatch.delattr("opcheck.oracle.regions.by_size")
    for rule in ("opcheck", "torch"):
        result = judge(
            case_of("torch.cumsum", uniform([300], -1, 1), 0), lambda x, dim: x.cumsum(dim), rule=rule
        )
        assert (result.status, result.scale, check(result).region) == ("pass", {}, None)


def test_the_blocks_of_a_sweep_add_up_by_region():
    total, kernel = Total("sweep"), lambda x: (x * x.rsqrt()).where(x < 1e30, 0.0) * 1.5
    for block in (values(INF, INF), values(4.0, 1e35), values(16.0, 1e36)):
        total.add(judge(case_of("torch.sqrt", block), kernel))
    found: Check = check(total.result())
    counts = {name: extent.failed for name, extent in found.regions.items()}
    assert (found.region, counts) == ("ordinary", {"ordinary": 2, "huge": 2, "non-finite": 2})
    assert found.regions["ordinary"].worst.got in (3.0, 6.0)

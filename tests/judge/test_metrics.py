import numpy as np
import pytest
import torch
from judging import INF, NAN, case_of, check, judge, uniform, values, with_backward
from msgspec.structs import astuple

from opcheck.core.settings import RULES
from opcheck.report.model import Metrics


def metrics(tensor, kernel, op="torch.sin", dtype="float32"):
    return check(judge(case_of(op, tensor, dtype=dtype), kernel)).metrics


@pytest.mark.parametrize(
    ("dtype", "small", "allowed", "size", "rule"),
    [
        *(("float32", -14, -30, 500, rule) for rule in RULES),
        ("float16", -11, -16, 70_000, "opcheck"),
        ("bfloat16", -8, -16, 500, "opcheck"),
        ("float32", -14, -30, 140_000, "ascend"),
    ],
)
def test_the_figures_follow_their_definitions(dtype, small, allowed, size, rule, monkeypatch):
    monkeypatch.setattr("opcheck.oracle.oracle.STREAMED", 100_000)
    seen = []

    def kernel(x):
        seen.append((x.double().sin().numpy(), (x.float().sin() * 1.05).to(x.dtype)))
        return seen[-1][1]

    case = case_of("torch.sin", uniform([size], -(2.0 ** (small + 3)), 2.0 ** (small + 3)), dtype=dtype)
    found = check(judge(case, kernel, rule=rule)).metrics
    golden, actual = seen[0][0], seen[0][1].double().numpy()
    error, normal = np.abs(actual - golden), np.abs(golden) >= 2.0**small
    relative = (error / (np.abs(golden) + 1e-7))[normal]
    figures = relative.max(), relative.mean(), np.sqrt(np.mean(error[normal] ** 2))
    assert (found.mare, found.mere, found.rmse) == pytest.approx(figures, rel=1e-3)
    assert found.small == np.count_nonzero(error[~normal] > 2.0**allowed) > 0


@pytest.mark.parametrize("answer", [NAN, INF])
def test_a_wrong_nan_or_infinity_is_counted_and_spoils_no_figure(answer):
    found = metrics(values(0.0, 1e-9, 1.0, NAN), lambda x: torch.full_like(x, answer))
    assert astuple(found) == (3 if answer is NAN else 4, 0, 0, 0, 0)


def test_non_finite_values_that_agree_are_left_out():
    found = metrics(values(NAN, INF, 100.0, 0.0), lambda x: x.exp() * 1.5, "torch.exp")
    assert astuple(found) == (0, 0.5, 0.5, 0.5, 0)


def test_open_elements_are_left_out():
    kernel = with_backward(torch.sin, lambda x, grad: (grad * x.cos() * 1.5).nan_to_num(7.0))
    found = check(judge(case_of("torch.sin", values(NAN, 0.0), grad=True), kernel), "grad[0]")
    assert (found.open, found.metrics.unmatched, found.metrics.mere) == (1, 0, pytest.approx(0.5, rel=1e-3))


def test_huge_errors_do_not_overflow():
    found = metrics(values(1e150, 1e150), lambda x: x * x * 2, "torch.square", "float64")
    assert astuple(found) == (0, 1.0, 1.0, 1e300, 0)


def test_an_exact_check_counts_what_differs():
    assert metrics(values(1, 2, 3), lambda x: x.clamp(max=2), "torch.abs", "int32") == Metrics(1)

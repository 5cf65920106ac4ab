"""Real defects of torch 2.13 and ONNX Runtime 1.32, each with its right value.

Each wrong answer is replayed by a kernel, so these tests hold after the defects are mended.
"""

import math

import pytest
import torch
import torch.nn.functional as F
from judging import INF, NAN, case_of, check, judge, values

from opcheck.core.settings import Settings
from opcheck.judge.trial import SHARED, Trial
from opcheck.oracle.arrays import flat

on_torch_2_13 = pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="a defect of torch 2.13")
LOWEST = -(2**63)
LOG_PROBABILITIES = {"values": [[[[-1.0, -2.0]], [[-0.5, -4.0]]]] * 2, "layout": "channels_last"}

CPU = {
    "glu": (case_of("glu", values(100.0, 9.0), dtype="float16", grad=True), [0.9998766054, 0.01233793498]),
    "soft_margin_loss": (
        case_of("soft_margin_loss", values(2.0, -95.0, -800.0), values(1.0), grad=True, reduction="none"),
        [-0.119202922, -1.0, -1.0],
    ),
    "nll_loss": (
        case_of("nll_loss", LOG_PROBABILITIES, {"dtype": "int64", "values": [[[0, 1]]] * 2}, grad=True),
        [-0.25, 0.0, 0.0, -0.25] * 2,
    ),
    "softplus": (case_of("softplus", values(2.0, 19.0), beta=5.0, threshold=200.0), [2.00000907978, 19.0]),
}
ELSEWHERE = {
    "remainder": (case_of("torch.remainder", values(3e9, 4.25), values(7.0, INF)), [4.0, 4.25], [0.0, NAN]),
    "amax": (case_of("torch.amax", {"values": [[3.0, NAN, 8.0]]}, dim=1), [NAN], [8.0]),
    "floor_divide": (case_of("torch.floor_divide", values(LOWEST), values(-1), dtype="int64"), [LOWEST], [0]),
    "logsigmoid": (case_of("logsigmoid", values(-17.0, -30.0)), [-17.00000004, -30.0], [-16.2300663, -INF]),
    "scatter_reduce": (
        case_of(
            "torch.scatter_reduce", values(1.0), 0, values(0, 0, dtype="int64"), values(4.0, 7.0), "mean"
        ),
        [4.0],
        [7.0],
    ),
    "sigmoid": (
        case_of("torch.sigmoid", values(-19.0, -30.0)),
        [5.602796406e-09, 9.357622969e-14],
        [0.0, 0.0],
    ),
    "where": (case_of("torch.where", values(True, dtype="bool"), values(-0.0), values(6.0)), [-0.0], [0.0]),
}


def right_answer(case):
    oracle = Trial(case, Settings(sweep_bins=1)).oracle  # A sweep's cotangents are ones.
    return flat(oracle.values["grad[0]" if case.grad else "output"]).tolist()


@pytest.mark.parametrize("name", CPU)
def test_the_reference_has_the_right_value(name):
    case, right = CPU[name]
    assert right_answer(case) == pytest.approx(right, rel=1e-8)


@on_torch_2_13
@pytest.mark.parametrize("name", CPU)
def test_cpu_is_flagged_and_a_backend_that_shares_its_defect_is_not(name):
    case, _ = CPU[name]
    assert judge(case).status in ("mismatch", "error")
    assert judge(case, getattr(F, name)).status == "pass"


@on_torch_2_13
def test_hardtanhs_gradient_at_nan_depends_on_position():
    case = case_of("hardtanh", {"shape": [67], "fill": NAN}, grad=True)
    found = check(judge(case), "grad[0]")
    assert (found.cause, {found.worst.expected, found.worst.got}) == ("position", {0.0, 1.0})
    assert judge(case, F.hardtanh).notes == [f"grad[0] {SHARED}"]


@pytest.mark.parametrize("name", ELSEWHERE)
def test_a_backends_wrong_answer_is_flagged(name):
    if name == "floor_divide" and torch.__version__ < "2.13":
        pytest.skip("older torch may die of SIGFPE on this call itself")
    case, right, seen = ELSEWHERE[name]
    assert right_answer(case) == pytest.approx(right, rel=1e-8, abs=0, nan_ok=True)
    assert judge(case, lambda *args, **kwargs: torch.tensor(seen)).status in ("mismatch", "imprecise")
    assert judge(case, lambda *args, **kwargs: torch.tensor(right)).status == "pass"


def test_a_defect_excuses_no_other_answer():
    case, _ = CPU["softplus"]
    for answer in (0.0, 25.0, NAN):
        assert (
            judge(case, lambda x, answer=answer, **_: torch.tensor([2.0000091, answer])).status == "mismatch"
        )


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_a_backend_that_is_right_where_float64_is_wrong_passes(reduction):
    def stable(x, target, reduction, factor=1.0):
        loss = factor * F.softplus(-x * target)
        return loss if reduction == "none" else getattr(loss, reduction)()

    case = case_of("soft_margin_loss", values(2.0, -800.0), values(1.0, 1.0), grad=True, reduction=reduction)
    assert [c.status for c in judge(case, stable).checks] == ["pass"] * 3
    assert judge(case, lambda *args, **kwargs: stable(*args, **kwargs, factor=0.5)).status == "mismatch"


def test_a_finding_that_depends_on_float64_gets_a_second_opinion():
    case = case_of("gelu", values(-9.0, -10.0))
    assert judge(case, lambda x: (x * torch.erfc(-x.double() / math.sqrt(2)) / 2).float()).status == "pass"
    assert check(judge(case, lambda x: x)).worst.expected in (
        pytest.approx(-1.0157e-18, 1e-3, 0),
        pytest.approx(-7.62e-23, 1e-3, 0),
    )


def test_a_limit_at_infinity_is_right_where_torch_gives_nan():
    case = case_of("silu", values(-INF))
    assert [judge(case, lambda x, y=y: torch.tensor([y])).status for y in (0.0, NAN, 1.0)] == [
        "pass",
        "pass",
        "mismatch",
    ]


@on_torch_2_13
def test_a_backward_pass_that_breaks_in_the_reference_too_is_the_cpus_error():
    case = case_of("group_norm", {"shape": [2, 4, 3]}, 2, bias={"shape": [4]}, grad=True)
    assert check(judge(case), "grad[0]").status == "error"
    assert check(judge(case, F.group_norm), "grad[0]").status == "skipped"

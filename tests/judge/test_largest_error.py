"""`max_abs` and `max_ulp` are over the finite elements, whatever else fails."""

import pytest
import torch
from judging import INF, NAN, case_of, check, judge, values

from opcheck.backends.kernels import KernelBackend
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.sweep.blocks import blocks_of


def exp_but(wrong):
    return lambda x: torch.where(x == 2, wrong, x.double().exp().to(x.dtype))


@pytest.mark.parametrize("rule", ["opcheck", "torch"])
@pytest.mark.parametrize("wrong", [INF, -INF, NAN])
def test_a_result_that_is_not_finite_adds_nothing_to_the_largest_error(wrong, rule):
    found = check(judge(case_of("torch.exp", values(1.0, 2.0, 3.0)), exp_but(wrong), rule=rule))
    assert (found.status, found.cause, found.worst.ulp) == ("mismatch", "non-finite", None)
    assert found.max_ulp <= 1 and found.max_abs < 1e-5


def test_a_zero_of_the_wrong_sign_has_no_size():
    found = check(judge(case_of("torch.neg", values(0.0, 1.0)), lambda x: 0 - x))
    assert (found.cause, found.max_abs, found.max_ulp) == ("zero-sign", 0, 0)


def test_a_sweep_plots_an_overflow_as_not_finite():
    (case,) = blocks_of("torch.exp", "float16", {}, False, [])
    backend = KernelBackend("mine", {case.function: exp_but(INF)})
    sweep = check(Trial(case, Settings(sweep_bins=512)).judge(backend)).sweep
    assert sweep.failing == [(2.0, 2.0)] and sweep.worst_ulp <= 0.51
    assert [x for x, ulp in sweep.curve if ulp is None] == [2.0]

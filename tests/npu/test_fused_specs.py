"""torch_npu's fused operators are asked only for what torch_npu documents."""

import pytest
import torch
from device_cases import call_of, refusal, tensor
from on_npu import on_npu

from opcheck.backends.devices.npu_limits import broken_limit
from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend
from opcheck.cases.expand.specs import expand
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.spec.load import load_specs

FUSED = {spec.op.removeprefix("torch_npu."): spec for spec in load_specs(suites=["fused"])}


def test_only_the_cases_outside_the_documented_limits_are_left_out():
    for name, spec in FUSED.items():
        for case in expand(spec, "standard", ["float16"]):
            outside = (name == "npu_swiglu" and case.args[0].layout != "contiguous") or (
                case.kwargs.get("rotary_mode") == "interleave" and case.args[0].shape == case.args[1].shape
            )
            assert bool(broken_limit(case)) == outside, case.id


@on_npu()
def test_a_call_outside_the_limits_is_unsupported():
    backend, x = open_backend("npu", {}), tensor(2, 3, 9, 64)
    for call in (
        call_of("torch_npu.npu_swiglu", tensor(0, 4)),
        call_of("torch_npu.npu_rotary_mul", x, tensor(2, 1, 9, 64), tensor(2, 1, 9, 64), "interleave"),
        call_of("torch_npu.npu_rotary_mul", *[tensor(1, 1, 2, 896)] * 3),
    ):
        assert refusal(backend, call).status == "unsupported"
    assert backend.run(call_of("torch_npu.npu_rotary_mul", x, x, x)).outputs


def add_rms_norm(normalised, rounds_before_gamma=False):
    def kernel(x1, x2, gamma, epsilon=1e-6):
        total = x1.float() + x2.float()
        x = normalised(total, x1.dtype)
        rstd = (x.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + epsilon).rsqrt()
        y = (x * rstd).to(x1.dtype).float() if rounds_before_gamma else x * rstd
        return (y * gamma.float()).to(x1.dtype), rstd, total.to(x1.dtype)

    return kernel


def rounded(total, dtype):
    return total.to(dtype).float()


def three_bits_short(total, dtype):
    fraction, exponent = total.frexp()
    step = 4 * torch.finfo(dtype).eps
    return torch.ldexp((fraction / step).round() * step, exponent)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("kernel", "is_right"),
    [
        (add_rms_norm(lambda total, dtype: total), True),
        (add_rms_norm(rounded), True),
        (add_rms_norm(rounded, rounds_before_gamma=True), True),
        (add_rms_norm(three_bits_short), False),
    ],
    ids=["unrounded", "rounded", "rounded twice", "too coarse"],
)
def test_add_rms_norm_may_normalise_the_sum_before_or_after_it_is_rounded(kernel, is_right, dtype):
    backend = KernelBackend("mine", {"torch_npu.npu_add_rms_norm": kernel})
    cases = expand(FUSED["npu_add_rms_norm"], "smoke", [dtype])
    results = [Trial(case, Settings()).judge(backend) for case in cases]
    flagged = [(r.case, c.name, c.status, c.worst) for r in results for c in r.checks if c.status != "pass"]
    assert (not flagged) == is_right, flagged[:3]

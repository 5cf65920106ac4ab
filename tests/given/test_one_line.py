"""`opcheck.check(kernel, reference=..., inputs=...)`. benchmarks/functions has many more kernels."""

import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import opcheck

sys.path.append(str(Path(__file__).parents[2] / "benchmarks" / "functions"))
import layers
import norms_and_losses

PROBLEMS = norms_and_losses.PROBLEMS | layers.PROBLEMS
smoke = partial(opcheck.check, level="smoke")


def check(problem, name, dtype, level="smoke"):
    problem = PROBLEMS[problem]
    torch.manual_seed(0)
    kernel = (problem.honest | problem.faulty)[name]
    return opcheck.check(kernel, reference=problem.reference, inputs=problem.inputs(dtype), level=level)


def failure(*args, check=smoke, **kwargs):
    with pytest.raises(opcheck.CheckFailed) as failed:
        check(*args, **kwargs)
    return str(failed.value)


def ramp(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", ["eager", "fused", "chunked"])
@pytest.mark.parametrize("problem", ["gated RMS norm", "linear cross-entropy"])
def test_honest_versions_pass(problem, name, dtype):
    results = check(problem, name, dtype)
    assert len(results) > 4
    assert {result.status for result in results} == {"pass"}
    assert "grad[weight]" in {each.name for each in results[-1].checks if each.total}


@pytest.mark.parametrize(
    ("name", "words"), [("lost term", "grad[x]"), ("strides", "sliced"), ("lost chunk", "at length")]
)
@pytest.mark.parametrize(
    ("problem", "dtype"), [("gated RMS norm", torch.float32), ("linear cross-entropy", torch.bfloat16)]
)
def test_faults_fail(problem, name, words, dtype):
    assert words in failure(problem, name, dtype, check=check)


def test_gradients_may_be_added_up_in_16_bits():
    torch.manual_seed(0)
    inputs = PROBLEMS["linear cross-entropy"].inputs(torch.bfloat16, rows=512, width=8, words=24)
    reference, given = (
        norms_and_losses.upcast_linear_cross_entropy,
        {"shapes": "given", "layouts": "contiguous"},
    )
    assert smoke(norms_and_losses.split_cross_entropy, reference=reference, inputs=inputs, contract=given)


def test_a_bias_gradient_may_be_added_up_in_16_bits():
    def kernel(x, bias):
        return torch.cat([rows + bias for rows in x.split(4)])

    inputs = ramp(32, 64).bfloat16(), ramp(64).bfloat16().requires_grad_()
    assert smoke(kernel, reference=torch.add, inputs=inputs)


def test_zeros_fail_a_wide_softmax():
    assert "mismatch" in failure(
        torch.zeros_like, reference=lambda x: x.softmax(-1), inputs=torch.rand(1, 1 << 18)
    )


def test_uniform_inputs_are_made_large_enough_for_exp_to_overflow():
    def naive(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    x, contract = ramp(4, 64).sigmoid(), {"shapes": "given", "layouts": "contiguous"}
    assert "times larger" in failure(
        naive, reference=lambda x: x.softmax(-1), inputs=x, contract=contract, level="standard"
    )


def test_equal_sizes_stay_equal_and_indices_valid():
    seen = set()

    def lookup(table, index, scale):
        seen.add((len(table), len(index)))
        assert len(index) == len(scale)
        assert 0 <= index.min() <= index.max() < len(table)
        return table.index_select(0, index) * scale[:, None]

    inputs = ramp(30, 4), torch.arange(20) * 14 % 30 + 1, ramp(20)
    results = opcheck.check(
        lookup, reference=lambda table, index, scale: table[index] * scale[:, None], inputs=inputs
    )
    assert {result.status for result in results} == {"pass"}
    assert {7, 31} <= {rows for rows, _ in seen}
    assert {1, 21} <= {count for _, count in seen}


def test_a_modules_parameters_are_varied_differentiated_and_left_as_they_were():
    class Norm(torch.nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, self.normalized_shape, self.weight, self.bias * self.factor)

    kernel, reference, x = Norm(16), torch.nn.LayerNorm(16), ramp(5, 16)
    weight, kernel.factor = kernel.weight, 1
    assert "grad[bias]" in {each.name for each in smoke(kernel, reference=reference, inputs=x)[0].checks}
    assert kernel.weight is weight
    assert weight.grad is None
    kernel.factor = 2
    assert "grad[bias]" in failure(kernel, reference=reference, inputs=x)


def test_a_default_epsilon_is_that_of_the_inputs_dtype():
    def kernel(x, eps=2.0**-23):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)

    arguments = {"reference": lambda x: F.rms_norm(x, x.shape[-1:]), "inputs": ramp(4, 16) / 4096}
    assert smoke(kernel, **arguments)
    assert "mismatch" in failure(partial(kernel, eps=0), **arguments)


def test_variations_that_the_reference_refuses_or_that_cost_too_much_are_counted(monkeypatch):
    monkeypatch.setattr("opcheck.cases.given.variations._BUDGET", 1 << 17)
    results = opcheck.check(lambda x: x.double().log().float(), reference=torch.log, inputs=ramp(4, 8).exp())
    reasons = {result.reason for result in results if result.status == "skipped"}
    assert "the reference gives NaN or infinity" in reasons
    assert any("full level" in reason for reason in reasons)


def test_a_kernel_that_returns_nothing_is_judged_by_what_it_writes():
    results = check("residual RMS norm in place", "fused", torch.float32)
    assert {each.name for each in results[0].checks if each.total} == {"updated[x]", "updated[residual]"}
    words = failure("residual RMS norm in place", "residual unwritten", torch.float32, check=check)
    assert "updated[residual]" in words


def test_what_such_a_kernel_writes_may_be_what_the_reference_returns():
    def into(x, out, columns=None):
        out[:, :columns] = x.double().sin()[:, :columns]

    inputs = ramp(3, 8), torch.full((3, 8), torch.nan)
    results = smoke(into, reference=lambda x, out: x.sin(), inputs=inputs)
    assert {(result.status, result.contract) for result in results} == {("pass", "may overwrite out")}
    assert inputs[1].isnan().all()
    assert "length 9" in failure(partial(into, columns=8), reference=lambda x, out: x.sin(), inputs=inputs)


def test_a_gradient_is_taken_through_an_input_that_is_written_to():
    x = ramp(3, 8).requires_grad_()
    assert (
        smoke(lambda x: x.add_(x), reference=lambda x: x.mul_(2), inputs=x)[0].contract == "may overwrite x"
    )
    assert "grad[x]" in failure(lambda x: x.add_(x.detach()), reference=lambda x: x.mul_(2), inputs=x)


def test_float8_inputs_are_varied_with_their_scales():
    def kernel(x, scale, rows=None):
        return (x.double() * scale[:rows]).to(scale.dtype)

    inputs = (100 * ramp(6, 16)).to(torch.float8_e4m3fn), ramp(6, 1).abs().bfloat16()
    arguments = {"reference": lambda x, scale: x.to(scale.dtype) * scale, "inputs": inputs}
    results = smoke(kernel, **arguments)
    assert {(result.dtype, result.status) for result in results} == {("bfloat16", "pass")}
    assert "mismatch" in failure(partial(kernel, rows=1), **arguments)


@pytest.mark.may_skip
@pytest.mark.skipif(not hasattr(torch, "float4_e2m1fn_x2"), reason="this torch has no float4")
def test_packed_float4_is_judged_as_bytes():
    def rolled(x, by):
        assert x.dtype == torch.float4_e2m1fn_x2
        return x.view(torch.uint8).roll(by, 0).view(x.dtype)

    x = torch.arange(48, dtype=torch.uint8).view(6, 8).view(torch.float4_e2m1fn_x2)
    assert smoke(lambda x: rolled(x, 1 - len(x)), reference=partial(rolled, by=1), inputs=x)
    assert "mismatch" in failure(partial(rolled, by=2), reference=partial(rolled, by=1), inputs=x)


def test_a_gradient_that_is_asked_for_may_not_be_absent():
    arguments = {"reference": torch.sin, "inputs": ramp(4).requires_grad_()}
    assert "grad=False" in failure(lambda x: x.detach().sin(), **arguments)
    assert smoke(lambda x: x.detach().sin(), grad=False, **arguments)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"reference": torch.cos}, "needs the inputs"),
        ({"inputs": ramp(3)}, "say what the kernel computes"),
        ({"reference": torch.sin, "inputs": ramp(3)}, "its own reference"),
        ({"reference": torch.cos, "inputs": (1.0,)}, "no tensor"),
        ({"reference": torch.mm, "inputs": (ramp(3), ramp(3))}, "the reference raised on the given inputs"),
    ],
)
def test_a_wrong_call_is_explained(arguments, words):
    with pytest.raises(opcheck.OpcheckError, match=words):
        opcheck.check(torch.sin, **arguments)

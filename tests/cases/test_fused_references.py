"""Each reference against the same mathematics by another road."""

import math

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from opcheck.cases.operators import references as ref


def same(got, expected):
    assert_close(got, expected, rtol=1e-12, atol=1e-13)


def data(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed + sum(shape)))


X, Y, GAMMA, BETA = data(3, 2, 8), data(3, 2, 8, seed=1), data(2, 8), data(2, 8, seed=1)


def test_rms_norms():
    y, rstd = ref.npu_rms_norm(X, GAMMA, 0.1)
    same(y, functional.rms_norm(X, (2, 8), GAMMA, 0.1))
    same(X * rstd * GAMMA, y)
    same(ref.npu_gemma_rms_norm(X, GAMMA - 1, 0.1), (y, rstd))
    same(ref.npu_add_rms_norm(X - Y, Y, GAMMA, 0.1), (y, rstd, X))


def test_add_layer_norm():
    expected = torch.native_layer_norm(X + Y, (2, 8), GAMMA, BETA, 1e-5)
    same(ref.npu_add_layer_norm(X, Y, GAMMA, BETA), expected)
    same(ref.npu_add_layer_norm(X, Y, GAMMA, BETA, additional_output=True), (*expected, X + Y))


def test_activations():
    same(ref.npu_swiglu(X, 1), functional.glu(X.flip(1), 1) * X[:, :1])
    same(ref.npu_fast_gelu(X), functional.silu(1.702 * X) / 1.702)
    same(ref.npu_gelu(X), X * torch.special.ndtr(X))
    inner = math.sqrt(2 / math.pi) * (X + 0.044715 * X**3)
    same(ref.npu_gelu(X, approximate="tanh"), X * (1 + inner.tanh()) / 2)


def test_rotary_mul_is_a_complex_rotation():
    angle = data(2, 4)
    turn = torch.polar(torch.ones_like(angle), angle)
    halves = torch.complex(X[..., :4], X[..., 4:]) * turn
    same(
        ref.npu_rotary_mul(X, angle.cos().tile(2), angle.sin().tile(2)),
        torch.cat((halves.real, halves.imag), -1),
    )
    pairs = torch.view_as_real(torch.view_as_complex(X.view(3, 2, 4, 2)) * turn).flatten(-2)
    cos, sin = angle.cos().repeat_interleave(2, -1), angle.sin().repeat_interleave(2, -1)
    same(ref.npu_rotary_mul(X, cos, sin, "interleave"), pairs)


def test_scaled_masked_softmax():
    x, causal = data(2, 4, 4), torch.ones(4, 4).triu(1).bool()
    weights = (0.5 * x).exp().tril()
    expected = weights / weights.sum(-1, keepdim=True)
    same(ref.npu_scaled_masked_softmax(x, causal, 0.5), expected)
    same(ref.npu_scaled_masked_softmax(x, ~causal, 0.5, fixed_triu_mask=True), expected)
    same(ref.npu_scaled_masked_softmax(x, causal | True), torch.full_like(x, 0.25))


LAYOUTS = {
    "BNSD": lambda t: t,
    "BSND": lambda t: t.transpose(1, 2),
    "BSH": lambda t: t.transpose(1, 2).flatten(2),
    "SBH": lambda t: t.permute(2, 0, 1, 3).flatten(2),
    "TND": lambda t: t.transpose(1, 2).flatten(0, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fusion_attention(layout):
    q, k, v, arrange = data(2, 4, 3, 6), data(2, 2, 5, 6), data(2, 2, 5, 6, seed=1), LAYOUTS[layout]
    hidden, bias = torch.ones(3, 5).triu(2).bool(), data(2, 4, 3, 5) * (layout != "TND")
    added = (0.3 * bias).masked_fill(hidden, -math.inf)
    expected = functional.scaled_dot_product_attention(q, k, v, added, scale=0.3, enable_gqa=True)
    extra = {"actual_seq_qlen": (3, 6), "actual_seq_kvlen": (5, 10)} if layout == "TND" else {"pse": bias}
    got = ref.npu_fusion_attention(*map(arrange, (q, k, v)), 4, layout, atten_mask=hidden, scale=0.3, **extra)
    same(got, (arrange(expected),))


def test_dynamic_quant():
    x = torch.tensor([[1.0, -2.54, 0.3], [0.0, 0.0, 0.0]], dtype=torch.float64)
    levels, step = ref.npu_dynamic_quant(x, smooth_scales=torch.tensor([1.0, 1.0, 2.0]))
    assert levels.tolist() == [[50, -127, 30], [0, 0, 0]] and step.tolist() == pytest.approx([0.02, 0])


def test_moe_gating():
    x = torch.tensor([[1.0, 3.0, 4.0], [5.0, 1.0, 2.0]], dtype=torch.float64).log()
    shares, experts, rows = ref.npu_moe_gating_top_k_softmax(x, torch.tensor([False, True]), 2)
    same(shares, torch.tensor([[4, 3], [5, 2]]).double() / 8)
    assert experts.tolist() == [[2, 1], [3, 3]] and rows.tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16])
def test_output_dtypes(low):
    x, gamma, wide = X.to(low), GAMMA.to(low), torch.float32
    for outputs, dtypes in (
        ((ref.softmax_half_to_float(x, 0, True), ref.softmax_half_to_float(x, 0, False)), [wide, low]),
        (ref.npu_add_rms_norm(x, x, gamma), [low, wide, low]),
        (ref.npu_add_layer_norm(x, x, gamma, gamma, 1e-5, True), [low, wide, wide, low]),
        (ref.npu_dynamic_quant(x), [torch.int8, wide]),
        (ref.npu_moe_gating_top_k_softmax(x), [low, torch.int32, torch.int32]),
        (ref.npu_fusion_attention(x, x, x, 2, "BSH"), [low]),
    ):
        assert [output.dtype for output in outputs] == dtypes
    same(ref.softmax_half_to_float(X, 1, True), X.exp() / X.exp().sum(1, keepdim=True))

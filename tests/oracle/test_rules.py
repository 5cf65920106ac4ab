"""Each rule both ways: an honest kernel that fails without it, and a wrong one that fails with it too."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from judging import INF, NAN, case_of, judge, uniform, values, with_backward

from opcheck.cases.operators.resolve import lend
from opcheck.core.traits import Traits
from opcheck.oracle.rules import RULES

WRONG = ("mismatch", "imprecise")


class Contest(NamedTuple):
    case: object
    honest: object
    wrong: object


def returning(*numbers):
    return lambda x, *args, **kwargs: torch.tensor(numbers, dtype=x.dtype)


def slopes(forward, *numbers):
    return with_backward(forward, lambda x, grad: grad * torch.tensor(numbers))


def shifted_lgamma(excess):
    """By the recurrence, with a true infinity at the pole. `excess` changes the second derivative alone."""

    def kernel(x):
        wide = x.double()
        y = (wide + 2).lgamma() - (wide * (wide + 1)).abs().log()
        return (y + excess * (wide - wide.detach()).square()).float()

    return kernel


def in_turn(accumulator):
    return lambda x: torch.tensor(x.numpy().cumsum(dtype=accumulator)[-1]).to(x.dtype)


def attention(probabilities):
    def kernel(q, k, v):
        scores = q.float() @ k.float().mT / q.shape[-1] ** 0.5
        return (scores.softmax(-1).to(probabilities).float() @ v.float()).to(q.dtype)

    return kernel


def causal_with_nan_in(rows):
    def kernel(q, k, v, **kwargs):
        y = F.scaled_dot_product_attention(q, k, v.nan_to_num(), **kwargs)
        y[0, rows, 0] = NAN
        return y

    return kernel


def transposed_convolution(spoilt):
    def kernel(x, weight, stride):
        y = F.conv_transpose1d(x, weight, stride=stride)
        y[:, spoilt] = NAN
        return y

    return kernel


def quantised(shift):
    def kernel(x):
        scale = x.abs().amax(-1) / 127
        return (x / scale[:, None] + shift).round().to(torch.int8), scale

    return kernel


def resampled(**change):
    return lambda x, **options: F.interpolate(x.flip(-1), **options | change).flip(-1)


def llama_norm(saved):
    def kernel(x, shape, weight):
        row = F.rms_norm(x.float(), shape)
        return ((row + (row.to(saved).float() - row).detach()) * weight.float()).to(x.dtype)

    return kernel


lend("contest.best", lambda x, k: x.topk(k).indices)
HEADS = [uniform([2, 40, 16], -2, 2)] * 3
CONTESTS = {
    "random": [
        Contest(
            case_of("torch.randint_like", values(*[0] * 9), 1000, dtype="int64"),
            torch.randint_like,
            lambda x, high: torch.randint_like(x, high).int(),
        )
    ],
    "no-derivative": [
        Contest(
            case_of("torch.sin", values(NAN, 0.0), grad=True),
            slopes(torch.sin, 0.0, 1.0),
            slopes(torch.sin, 0.0, -1.0),
        ),
        Contest(
            case_of("torch.logit", values(2.0, 0.5), grad=True),
            slopes(torch.logit, -0.5, 4.0),
            slopes(torch.logit, -0.5, -0.5),
        ),
    ],
    "no-second-derivative": [
        Contest(
            replace(case_of("torch.lgamma", values(-1.0, 0.5), grad=True), backward="second_order"),
            shifted_lgamma(0),
            shifted_lgamma(1),
        )
    ],
    "near-tie": [
        Contest(
            replace(
                case_of("torch.topk", values(1.0, 3.0, 1.0, 0.0), 2),
                reference="contest.best",
                traits=Traits(),
            ),
            lambda x, k: torch.tensor([1, 2 - int(x.topk(k).indices[1])]),
            lambda x, k: torch.tensor([3, 0]),
        )
    ],
    "torch-rounding": [
        Contest(
            case_of("interpolate", uniform([1, 4, 900], -1, 1), size=777, mode="linear"),
            resampled(),
            resampled(align_corners=True),
        )
    ],
    "conditioning": [
        Contest(
            case_of("torch.exp", values(*range(60, 80)), dtype="int32"),
            lambda x: (x * 1.4426950408889634).exp2(),
            lambda x: (x * 1.4427).exp2(),
        ),
        Contest(
            case_of("torch.exp", uniform([99], 60, 80)),
            lambda x: (x * 1.4426950408889634).exp2(),
            lambda x: (x * 1.4427).exp2(),
        ),
        Contest(
            case_of("torch.sin", uniform([99], 100, 200)),
            lambda x: (x / 6.283185307179586).double().mul(6.283185307179586).sin().float(),
            lambda x: (x.double() % 6.2832).sin().float() + 1e-3,
        ),
    ],
    "noise": [
        Contest(
            case_of("torch.sum", {"shape": [2000], "fill": 0.7}),
            in_turn("float32"),
            lambda x: x[1:].sum(),
        ),
        Contest(
            case_of("torch.sum", values(*[0.7] * 1000, *[-0.3] * 1000, *[-0.39] * 1000)),
            in_turn("float32"),
            lambda x: x[1:].sum(),
        ),
        Contest(
            case_of("scaled_dot_product_attention", *HEADS, dtype="bfloat16"),
            attention(torch.bfloat16),
            attention(torch.float8_e5m2),
        ),
        Contest(
            case_of(
                "rms_norm", uniform([9, 300], -2, 2), [300], uniform([300], 1, 2), dtype="float16", grad=True
            ),
            llama_norm(torch.float16),
            llama_norm(torch.float8_e4m3fn),
        ),
        Contest(
            case_of("elu", uniform([99], -9, -3), dtype="float16", grad=True),
            with_backward(F.elu, lambda x, grad: grad * (F.elu(x) + 1)),
            with_backward(F.elu, lambda x, grad: grad * 0),
        ),
        Contest(
            case_of(
                "torch.scatter_add",
                uniform([300, 1], -1, 1),
                1,
                {"shape": [300, 6], "fill": 0, "dtype": "int64"},
                uniform([300, 6], -1, 1),
                dtype="float16",
            ),
            lambda x, dim, index, source: sum(reversed(source.split(1, dim)), x),
            lambda x, dim, index, source: sum(source.bfloat16().split(1, dim), x).half(),
        ),
    ],
    "dequantised": [
        Contest(
            case_of(
                "torch.fake_quantize_per_tensor_affine",
                *(values(0.25, 0.33), 0.1, 0, -128, 127),
                spec={"reference": "torch.fake_quantize_per_tensor_affine"},
            ),
            returning(0.3, 0.3),
            returning(0.2, 0.4),
        )
    ],
    "rounded-operand": [
        Contest(
            case_of("torch.lerp", values(-3.0), values(7.0), 0.3, dtype="bfloat16"),
            lambda x, end, weight: (x.float() + (end - x).float() * x.new_tensor(weight)).to(x.dtype),
            returning(0.004),
        )
    ],
    "kink": [
        Contest(
            case_of("hardswish", values(2.9999998, 2.99), grad=True),
            slopes(F.hardswish, 1.0, 2.99 / 3 + 0.5),
            slopes(F.hardswish, 1.0, 1.0),
        )
    ],
    "rounded-integer": [
        Contest(
            case_of(
                "torch_npu.npu_dynamic_quant",
                {"values": [[127.0, 2.5, 7.25]]},
                spec={"reference": "opcheck.references.npu_dynamic_quant"},
            ),
            quantised(1e-6),
            quantised(0.3),
        )
    ],
    "competing-zeros": [
        Contest(
            case_of("torch.maximum", values(-0.0, 0.0, -0.0), values(0.0, -0.0, -1.0), spec={"exact": True}),
            returning(0.0, -0.0, -0.0),
            returning(0.0, -0.0, 0.0),
        )
    ],
    "subnormal": [
        Contest(case_of("torch.neg", values(1e-40, 2e-38)), returning(0.0, -2e-38), returning(0.0, 0.0)),
        Contest(
            case_of("torch.mul", values(1e-40, 2e-38), values(1e30, 1e30)),
            returning(0.0, 2e-8),
            returning(0.0, 0.0),
        ),
        Contest(
            case_of("torch.fmax", values(1e-40, 1.0), values(-2e-40, 1e-40), spec={"exact": True}),
            returning(-2e-40, 1.0),
            returning(1e-40, 1e-40),
        ),
    ],
    "overflow": [
        Contest(
            case_of("torch.sum", {"values": [[-3e38, 3e38, 3e38], [1e37, 1e37, -1e37]]}, 1),
            lambda x, dim: x[:, 2] + x[:, 1] + x[:, 0],
            returning(7.0, 1e37),
        ),
        Contest(
            case_of("torch.add", values(3e38, 1.0), values(2e38, 1.0), alpha=-2),
            lambda a, b, alpha: a + b * alpha,
            returning(-INF, -INF),
        ),
    ],
    "singular-gradient": [
        Contest(
            case_of("torch.log", values(0.0, 1.0), grad=True),
            slopes(torch.log, NAN, 1.0),
            slopes(torch.log, 0.0, 1.0),
        )
    ],
    "limit": [
        Contest(
            case_of(
                "binary_cross_entropy_with_logits", values(-INF, 0.0), values(1.0, 1.0), reduction="none"
            ),
            returning(INF, 0.69314718),
            returning(0.0, 0.69314718),
        )
    ],
    "masked-nan": [
        Contest(
            case_of(
                "scaled_dot_product_attention",
                *[uniform([1, 2, 2], -1, 1)] * 2,
                {"values": [[[1.0, 2.0], [NAN, 3.0]]]},
                is_causal=True,
            ),
            causal_with_nan_in([1]),
            causal_with_nan_in([]),
        )
    ],
    "zero-padding": [
        Contest(
            case_of(
                "conv_transpose1d", uniform([1, 1, 4], 1, 2), {"values": [[[INF, 1.0], [2.0, 3.0]]]}, stride=2
            ),
            transposed_convolution([0]),
            transposed_convolution([0, 1]),
        )
    ],
    "true-slope": [
        Contest(
            case_of("cosine_similarity", *[uniform([3, 5], 1, 2)] * 2, eps=6.0, grad=True),
            lambda a, b, eps: (a * b).sum(1) / eps**2,
            lambda a, b, eps: (a * b.detach() * 2 - (a * b).detach()).sum(1) / eps**2 + 0 * b.sum(1),
        ),
        # torch's backward formula counts one element for an empty `dim`, and divides by zero.
        Contest(
            case_of("torch.var", uniform([3, 5], 1, 2), dim=[], grad=True),
            lambda x, dim: x.var(),
            lambda x, dim: with_backward(torch.var, lambda x, grad: grad * 2 * (x - x.mean()) / 15)(x),
        ),
    ],
    "same-as-torch": [
        Contest(
            case_of("softplus", values(2.0, 19.0), beta=5.0, threshold=200.0),
            F.softplus,
            returning(2.0000091, NAN),
        )
    ],
}
EACH = [
    pytest.param(name, contest, id=f"{name}-{contest.case.op.rpartition('.')[2]}")
    for name, contests in CONTESTS.items()
    for contest in contests
]


def test_the_tests_and_the_docs_list_the_rules_of_the_code():
    documented = (Path(__file__).parents[2] / "docs" / "bound.md").read_text().split("\n## ")
    table = next(section for section in documented if section.startswith("The rules\n"))
    rows = re.findall(r"^\| `([a-z-]+)` \| (\w+) \|", table, re.MULTILINE)
    assert rows == [(rule.name, rule.effect) for rule in RULES]
    assert list(CONTESTS) == [rule.name for rule in RULES]


@pytest.mark.parametrize(("name", "contest"), EACH)
def test_an_honest_kernel_needs_the_rule(name, contest):
    assert judge(contest.case, contest.honest).status == ("skipped" if name == "random" else "pass")
    if name == "noise" and "rms_norm" in contest.case.op and torch.__version__ < "2.13":
        pytest.skip("older torch rounds the normalised row itself")
    others = [rule for rule in RULES if rule.name != name]
    assert judge(contest.case, contest.honest, rules=others).status in WRONG


@pytest.mark.parametrize(("name", "contest"), EACH)
def test_a_wrong_kernel_fails_in_spite_of_it(name, contest):
    assert judge(contest.case, contest.wrong).status in WRONG


@pytest.mark.parametrize(("name", "contest"), EACH)
def test_what_a_rule_opens_or_lets_through_is_counted(name, contest):
    effect = next(rule.effect for rule in RULES if rule.name == name)
    checks = judge(contest.case, contest.honest).checks
    assert effect == "radius" or any(check.excused.get(name) for check in checks)
    assert any(check.open for check in checks) == (effect == "open")


def test_the_room_around_a_masked_value_is_not_lent_to_other_elements():
    heads = [{"shape": [1, 3, 1], "fill": 0}] * 2
    value = {"values": [[[1000.0, 1.0], [-1000.0, -1.0], [NAN, 3e-3]]]}
    case = case_of("scaled_dot_product_attention", *heads, value, is_causal=True)
    for masked, other, status in [(1e-4, 0.0, "pass"), (0.0, 1e-4, "mismatch")]:
        answer = [[1000.0, 1.0], [masked, other], [NAN, 1e-3]]
        assert judge(case, returning(answer)).status == status


def test_an_infinite_operand_does_not_excuse_a_gradient_that_it_does_not_reach():
    case = case_of("torch.add", values(1.0, 2.0), values(INF, 3.0, grad=False), grad=True)
    assert judge(case, torch.add).status == "pass"
    assert judge(case, lambda x, y: slopes(torch.clone, NAN, 1.0)(x) + y).status == "mismatch"


def test_a_decomposition_that_is_wrong_gives_no_room(monkeypatch):
    wrong = {torch.ops.aten.mish.default: lambda x: x * 1.1}
    monkeypatch.setattr("opcheck.oracle.primitives._decompositions", lambda: wrong)
    assert judge(case_of("mish", uniform([9], 1, 2)), lambda x: F.mish(x) * 1.01).status == "mismatch"


def test_a_radius_is_counted_only_where_it_lets_through_an_element_with_no_digit_right():
    case = case_of("gelu", values(-3.0, -7.0))
    (output, _) = judge(case, lambda x: x * (1 + torch.erf(x * 0.5**0.5)) / 2).checks
    assert (output.status, sum(output.excused.values())) == ("pass", 1)


def test_attention_over_one_key_may_leave_rounding_where_its_gradient_is_zero():
    heads = [{"shape": [1, 2, rows, 1024]} for rows in (9, 1, 1)]
    case = case_of("scaled_dot_product_attention", *heads, grad=True)
    assert judge(case).status == "pass"

    def leaking(q, k, v):
        return F.scaled_dot_product_attention(q, k, v) + 1e-4 * (q - q.detach())

    assert judge(case, leaking).status in WRONG


def test_an_operator_on_lists_may_start_its_backward_pass_from_the_stored_output():
    case = case_of("torch._foreach_tanh", [values(2.375)], dtype="bfloat16", grad=True)
    assert judge(case).status == "pass"
    assert judge(case, lambda xs: [with_backward(torch.tanh, lambda x, g: -g / 30)(*xs)]).status in WRONG

"""What a kernel states about itself, in the call and in a spec."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from judging import case_of, judge

import opcheck
from opcheck.cases.codec import decode, encode
from opcheck.cases.contract import breach
from opcheck.cases.expand.specs import expand, within
from opcheck.report.model import Environment, Run
from opcheck.report.summary import Summary
from opcheck.spec.contract import from_python, labels_in, read_contract
from opcheck.spec.load import builtin_root, load_file, parse_spec

X = torch.randn(6, 32, generator=torch.Generator().manual_seed(0))
smoke = partial(opcheck.check, level="smoke")


def doubled(x):
    return 2 * x


def test_variations_are_made_inside_the_contract():
    seen = set()

    def kernel(x):
        seen.add((x.dtype, x.shape[1], x.stride(1)))
        return x + x

    contract = {
        "shapes": {"x": "rows D"},
        "sizes": {"D": [16, 32, 128]},
        "layouts": "dense_rows",
        "dtypes": [torch.float32, torch.float16],
    }
    results = opcheck.check(kernel, reference=doubled, inputs=X, contract=contract)
    assert seen == {(dtype, width, 1) for dtype in contract["dtypes"] for width in (16, 32, 128)}
    assert {result.status for result in results} == {"pass"}
    assert any("padded" in result.case for result in results)
    assert results[0].contract == "x [rows, D]; D is 16 or 32 or 128; float32 or float16; inputs dense_rows"


class Scribbling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x + x

    @staticmethod
    def backward(ctx, grad):
        return grad.contiguous().mul_(2).clone()


class Dense(Scribbling):
    @staticmethod
    def backward(ctx, grad):
        return 2 * grad.view(-1).view(grad.shape)


def cut(x):
    """TF32 as matrix units make it, by dropping 13 bits."""
    return (x.contiguous().view(torch.int32) & -8192).view(torch.float32)


@pytest.mark.parametrize(
    ("kernel", "reference", "contract"),
    [
        (lambda x: x.mul_(2), doubled, {"overwrites": "x"}),
        (Scribbling, doubled, {"overwrites": "cotangent"}),
        (lambda x: (x + x).bfloat16(), doubled, {"output_dtype": torch.bfloat16}),
        (lambda x: 2 * x.view(-1).view(x.shape), doubled, {"layouts": "contiguous"}),
        (lambda x: 2 * x[:, :32], doubled, {"shapes": "given"}),
        (lambda x: cut(x) @ cut(x).T, lambda x: x @ x.T, {"products": "tf32"}),
        (lambda x: x.half().float() @ x.half().float().T, lambda x: x @ x.T, {"products": "float16"}),
    ],
)
def test_each_liberty_has_to_be_stated_and_excuses_no_wrong_number(kernel, reference, contract):
    x = X.clone().requires_grad_("products" not in contract)
    with pytest.raises(opcheck.CheckFailed):
        smoke(kernel, reference=reference, inputs=x)
    assert {r.status for r in smoke(kernel, reference=reference, inputs=x, contract=contract)} == {"pass"}
    with pytest.raises(opcheck.CheckFailed, match="Its contract"):
        smoke(kernel, reference=lambda x: 1.03 * reference(x), inputs=x, contract=contract)


def test_the_layout_of_inputs_says_nothing_of_cotangents():
    check = partial(opcheck.check, Dense, reference=doubled, inputs=X.clone().requires_grad_())
    with pytest.raises(opcheck.CheckFailed, match="cotangent's layout"):
        check(contract={"shapes": "given", "layouts": "contiguous"})
    assert check(contract={"shapes": "given", "layouts": {"inputs": "contiguous", "cotangent": "contiguous"}})


def test_tf32_is_no_licence_for_bfloat16():
    with pytest.raises(opcheck.CheckFailed):
        kernel = lambda x: x.bfloat16().float() @ x.bfloat16().float().T  # noqa: E731
        smoke(kernel, reference=lambda x: x @ x.T, inputs=X, contract={"products": "tf32"})


def test_an_attention_kernel_with_the_usual_restrictions_keeps_its_cases():
    (spec,) = (
        s for s in load_file(builtin_root() / "layers/sequence.yaml") if s.op.endswith("product_attention")
    )
    stated = {
        "shapes": dict.fromkeys((0, 1, 2), "B H S D"),
        "sizes": {"D": [16, 32, 64, 128], "S": {"multiple": 64}},
        "dtypes": ["float16", "bfloat16"],
        "layouts": "contiguous",
        "arguments": {"attn_mask": "default", "enable_gqa": "default"},
    }
    cases = list(expand(within(spec, read_contract(from_python(stated), labels_in([spec])))))
    assert len(cases) > 50
    for case in cases:
        ((shape, layout),) = {(tensor.shape, tensor.layout) for _, tensor in case.inputs}
        assert (len(shape), shape[2] % 64, layout) == (4, 0, "contiguous")
        assert case.dtype in stated["dtypes"]
        assert "attn_mask" not in case.kwargs
    assert {case.inputs[0][1].shape[3] for case in cases} == {16, 32, 64, 128}
    assert any(case.kwargs.get("is_causal") for case in cases)


SPEC = {
    "op": "torch.softmax",
    "family": "rows",
    "contract": {
        "dtypes": "float16",
        "shapes": {0: ["N", "D"]},
        "sizes": {"D": {"power_of_two": True}},
        "arguments": {1: -1},
    },
}


def test_a_specs_contract_shapes_its_cases_and_shows_in_the_report():
    cases = list(expand(parse_spec(SPEC), "smoke"))
    shapes = {case.inputs[0][1].shape for case in cases}
    assert {(len(shape), shape[1].bit_count()) for shape in shapes} == {(2, 1)}
    assert {(case.dtype, case.args[1]) for case in cases} == {("float16", -1)}
    summary = Summary(Run(), Environment())
    summary.add(judge(cases[0]))
    assert "only within its contract: input 0 [N, D]; D is a power of two; float16" in summary.caveats()[0]
    assert decode(encode(cases[0])).contract == cases[0].contract


def test_a_call_outside_the_contract_is_never_a_finding():
    case = case_of("torch.sin", {"shape": [8]}, spec={"contract": {"shapes": {0: 8}}})
    shrunk = case.with_inputs([replace(case.inputs[0][1], shape=(1,))])
    assert breach(case) is None
    assert (judge(case, torch.cos).status, judge(shrunk, torch.cos).status) == ("mismatch", "skipped")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("{layout: contiguous}", "spec.yaml:3: unknown key 'layout'; did you mean 'layouts'"),
        ("{shapes: {1: [N]}}", "spec.yaml:3: the call has no input '1'"),
        ("{shapes: {0: [N]}, sizes: {D: 8}}", "spec.yaml:3: no shape under 'shapes' has the axis 'D'"),
        ("{shapes: {0: [N]}, sizes: {N: {least: 9, most: 15, multiple: 8}}}", "spec.yaml:3: no length is"),
        ("{shapes: {0: [N+1]}}", "spec.yaml:3: an axis is a name"),
        ("{layouts: transposed}", "spec.yaml:3: the layouts must include contiguous"),
        ("{products: fp8}", "spec.yaml:3: 'products' must be one of"),
        ("{dtypes: float16}\ndtypes: float32", "spec.yaml:3: the contract allows only float16"),
        ("{shapes: {0: [16]}}", "spec.yaml:1: a case is outside the spec's contract"),
    ],
)
def test_a_wrong_contract_is_refused_with_its_line(tmp_path, lines, words):
    (path := tmp_path / "spec.yaml").write_text(
        f"op: torch.sin\ncases: [{{args: [{{shape: 8}}]}}]\ncontract: {lines}\n"
    )
    with pytest.raises(opcheck.OpcheckError) as error:
        list(expand(*load_file(path)))
    assert words in str(error.value)


def test_the_given_inputs_have_to_be_inside_it():
    with pytest.raises(opcheck.OpcheckError, match="D is 32, and not a multiple of 64"):
        contract = {"shapes": {"x": (..., "D")}, "sizes": {"D": {"multiple": 64}}}
        smoke(torch.sin, reference=doubled, inputs=X, contract=contract)

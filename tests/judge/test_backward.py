"""Backward passes with other cotangents, fewer gradients, twice, and to the second order."""

from dataclasses import replace

import backward_kernels as kernels
import pytest
import torch
import torch.nn.functional as F
from judging import case_of, check, judge, uniform

from opcheck.backends.base import Backend, Outcome
from opcheck.backends.eager import run_eager
from opcheck.cases.codec import decode, encode
from opcheck.cases.expand.specs import expand
from opcheck.core.cotangents import COTANGENT_LAYOUTS
from opcheck.core.settings import Settings
from opcheck.errors import FileError
from opcheck.judge.trial import Trial
from opcheck.report.model import BackendInfo
from opcheck.report.summary import fails_run
from opcheck.spec.load import parse_spec

EXP = case_of("torch.exp", uniform([2, 3, 4, 5], -1, 1), grad=True)
SECOND = replace(EXP, backward="second_order")
LINEAR = case_of("linear", {"shape": [3, 4]}, {"shape": [5, 4]}, {"shape": [5]}, grad=True)


class OldPlugin(Backend):
    """Right gradients, from a backend that knows only `call.cotangents`."""

    info = BackendInfo("old")

    def run(self, call):
        y = call.tensors[0].exp()
        return Outcome([y], call.cotangents and [call.cotangents[0] * y])


def written(**keys):
    entry = {"args": [{"shape": [2, 3]}], "grad": True, **keys}
    return list(expand(parse_spec({"op": "torch.exp", "cases": [entry]})))


def test_each_layout_reaches_the_kernel_as_described():
    seen = {}

    def look(ctx, x, y, grad):
        seen[layout] = grad.stride(), grad.storage_offset()
        return grad * y

    for layout in COTANGENT_LAYOUTS:
        assert judge(replace(EXP, cotangent=layout), kernels.exp_with(look)).status == "pass"
    assert seen == {
        "contiguous": ((60, 20, 5, 1), 0),
        "transposed": ((1, 2, 6, 24), 0),
        "sliced": ((120, 40, 10, 2), 1),
        "offset": ((60, 20, 5, 1), 3),
        "channels_last": ((60, 1, 15, 3), 0),
        "permuted": ((60, 5, 15, 1), 0),
        "padded": ((96, 32, 8, 1), 2),
        "padded_columns": ((105, 35, 1, 7), 2),
        "expanded": ((0, 20, 5, 1), 0),
        "expanded_rows": ((0, 0, 0, 1), 0),
        "expanded_last": ((12, 4, 1, 0), 0),
        "expanded_all": ((0, 0, 0, 0), 0),
    }


def test_written_cases_have_ids_of_their_own_and_survive_a_report():
    cases = written(cotangent=["contiguous", "sliced"], backward=["once", "twice"])
    assert cases[0].id == written()[0].id
    assert len({case.id for case in cases}) == 4
    assert "cotangent=sliced,backward=twice" in cases[-1].id
    for case in [*cases, *written(cotangent_for=0)]:
        assert decode(encode(case)) == case


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"cotangent": "slice"}, "sliced"), ({"backward": "twice", "grad": False}, "needs 'grad: true'")],
)
def test_a_key_that_would_check_nothing_is_refused(keys, message):
    with pytest.raises(FileError, match=message):
        written(**keys)


@pytest.mark.parametrize(
    ("case", "kernel", "status", "condition"),
    [
        (EXP, kernels.reads_storage, "mismatch", "when the cotangent's layout is transposed"),
        (EXP, kernels.views_its_cotangent, "error", "when the cotangent's layout is transposed"),
        (EXP, kernels.misreads_scalar, "mismatch", "when the cotangent's layout is expanded_all"),
        (EXP, kernels.accumulates, "mismatch", "in a second backward pass over the same graph"),
        (LINEAR, kernels.linear_needs_weight, "mismatch", "when no input but 2 requires a gradient"),
        (LINEAR, kernels.linear_needs_input, "mismatch", "when no input but 1 requires a gradient"),
        (
            case_of("torch.var_mean", {"shape": [3, 8]}, 1, grad=True),
            kernels.VarMean.apply,
            "mismatch",
            "when no output but 1 gets a cotangent",
        ),
    ],
)
def test_a_probe_names_its_condition_and_records_a_call_that_fails_alone(case, kernel, status, condition):
    assert judge(case, kernel).status == "pass"
    result = judge(case, kernel, probes="some")
    assert (result.case, result.status, result.notes) == (case.id, status, [f"fails only {condition}"])
    assert judge(decode(result.call), kernel).status == status


@pytest.mark.parametrize(("case", "kernel"), [(EXP, kernels.right), (LINEAR, F.linear), (LINEAR, None)])
def test_a_right_kernel_passes_every_probe(case, kernel):
    assert judge(case, kernel, probes="all").status == "pass"


def test_a_device_gets_only_some_variants_below_the_full_level():
    class Device(Backend):
        info, calls = BackendInfo("device"), 0

        def run(self, call):
            self.calls += 1
            return run_eager(call, F.linear)

    def calls(probes, seed=0):
        Trial(LINEAR, Settings(seed, probes=probes)).judge(device := Device())
        return device.calls

    # Twice; six subsets; five layouts at rank 2, and three that repeat and take two calls.
    assert (calls("none"), calls("all")) == (2, 2 + 1 + 6 + 5 + 2 * 3)
    assert {2, 3} <= {calls("some", seed) for seed in range(20)} <= {2, 3, 4}


def test_a_kernel_without_any_gradient_is_still_unsupported():
    (_, x), *others = LINEAR.inputs
    case = LINEAR.with_inputs([replace(x, grad=False), *(spec for _, spec in others)])
    result = judge(case, lambda *args: F.linear(*args).detach(), probes="all")
    assert (result.status, check(result, "grad[1]").status) == ("pass", "unsupported")


@pytest.mark.parametrize(
    ("kernel", "kind"), [(kernels.overwrites_cotangent, "cotangent"), (kernels.overwrites_output, "output")]
)
def test_the_backward_pass_may_not_write_to_what_it_is_lent(kernel, kind):
    result = judge(EXP, kernel)
    assert check(result, "grad[0]").status == "pass"
    assert (result.status, check(result, "inputs").detail.kind) == ("mismatch", kind)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_second_order_gradients_are_compared(dtype):
    case = case_of("torch.exp", uniform([300], -1, 1), dtype=dtype, grad=True)
    case = replace(case, backward="second_order")
    right, wrong = judge(case, kernels.right), judge(case, kernels.halves_second_order)
    assert [check(right, name).status for name in ("grad2[0]", "grad2[cotangent.0]")] == ["pass", "pass"]
    assert [check(wrong, name).status for name in ("grad[0]", "grad2[0]")] == ["pass", "mismatch"]


def test_a_gradient_must_be_right_while_it_is_recorded():
    assert judge(EXP, kernels.wrong_when_recorded).status == "pass"
    assert check(judge(SECOND, kernels.wrong_when_recorded), "grad[0]").status == "mismatch"


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (kernels.leaves_autograd, "grad2"),
        (kernels.differentiable_once, "grad2"),
        (lambda x: kernels.differentiable_once(x / 2).square(), "grad2"),
        (kernels.exp_with(lambda ctx, x, y, grad: torch.from_numpy(grad.numpy()) * y), "grad2"),
        (kernels.detaches_slope, "grad2[0]"),
    ],
)
def test_no_second_order_is_unsupported_and_fails_no_run(kernel, name):
    result = judge(SECOND, kernel)
    assert (result.status, check(result, name).status) == ("pass", "unsupported")
    assert not fails_run(result, strict=True)


@pytest.mark.parametrize(("backward", "name"), [("second_order", "grad2"), ("twice", "grad[0]")])
def test_a_backend_that_ignores_the_request_does_not_pass_it(backward, name):
    result = Trial(replace(EXP, backward=backward), Settings(probes="all")).judge(OldPlugin())
    assert (check(result).status, check(result, name).status) == ("pass", "unsupported")


def test_an_output_must_be_contiguous_only_where_that_of_torch_is():
    result = judge(EXP, kernels.column_major_exp)
    assert (result.status, check(result, "strides").cause) == ("imprecise", "strides")
    transposed = case_of("torch.exp", {"shape": [3, 4], "layout": "transposed"})
    assert judge(transposed, kernels.column_major_exp).status == "pass"
    assert judge(transposed, lambda x: x.exp().contiguous()).status == "pass"


def test_an_output_may_follow_the_layout_of_its_input():
    case = case_of("torch.softmax", {"shape": [3, 4], "layout": "transposed"}, 1)
    assert torch.softmax(torch.ones(4, 3).T, 1).is_contiguous()
    assert judge(case, lambda x, dim: x.exp() / x.exp().sum(dim, keepdim=True)).status == "pass"


def test_the_second_order_follows_no_free_choice_of_order():
    case = replace(case_of("torch.topk", {"shape": [9]}, 3, sorted=False, grad=True), backward="second_order")
    result = judge(case, lambda x, k, sorted: [t.flip(0) for t in torch.topk(x, k, sorted=False)])
    assert (result.status, check(result, "grad2").status) == ("pass", "skipped")

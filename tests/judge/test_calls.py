"""All that is judged besides the size of an error."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from judging import NAN, case_of, check, judge, uniform, values, with_backward

X = uniform([5, 7], -2, 2)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x: x.exp().T, "shape"),
        (lambda x: (x.exp(), x), "shape"),
        (lambda x: x.exp().double(), "dtype"),
        (lambda x: x.exp_(), "overwritten"),
        (lambda x: 1 / 0, "raised"),
    ],
)
def test_what_is_wrong_is_named(kernel, cause):
    result = judge(case_of("torch.exp", X), kernel)
    assert [check.cause for check in result.checks if check.status != "pass"] == [cause]


def test_an_in_place_call_must_change_and_return_its_input():
    case = case_of("relu", X, inplace=True)
    assert judge(case, F.relu).status == "pass"
    assert check(judge(case, lambda x, inplace: F.relu(x)), "inputs").cause == "aliasing"
    assert check(judge(case, lambda x, inplace: x.relu_().clone()), "inputs").cause == "aliasing"


def test_running_statistics_must_be_updated():
    state = uniform([7], 1, 2, grad=False)
    case = case_of("batch_norm", X, state, state, training=True)
    assert judge(case, F.batch_norm).status == "pass"
    result = judge(case, lambda x, mean, var, **kwargs: F.batch_norm(x, mean, var.clone(), **kwargs))
    assert [c.name for c in result.checks if c.status != "pass"] == ["updated[2]"]


def test_a_backward_that_drops_the_cotangent():
    result = judge(case_of("torch.exp", X, grad=True), with_backward(torch.exp, lambda x, grad: x.exp()))
    assert (check(result).status, check(result, "grad[0]").status) == ("pass", "mismatch")


def test_a_forward_only_kernel_has_no_gradient_to_fail_but_half_a_gradient_does():
    case = case_of("torch.mul", X, X, grad=True)
    assert check(judge(case, lambda a, b: (a * b).detach()), "grad[0]").status == "unsupported"
    assert check(judge(case, lambda a, b: a * b.detach()), "grad[1]").status == "mismatch"


def test_the_path_without_gradients_is_run_too():
    result = judge(case_of("torch.exp", X, grad=True), lambda x: x.exp() if x.requires_grad else x.exp2())
    assert (result.status, result.notes) == ("mismatch", ["fails only when no input requires a gradient"])


def test_an_input_that_torch_cannot_differentiate_is_left_out():
    result = judge(case_of("soft_margin_loss", X, X, grad=True))
    assert [(c.name, c.status) for c in result.checks if "grad" in c.name] == [("grad[0]", "pass")]


def test_a_gradient_at_nan_is_open_but_must_not_depend_on_position():
    case = case_of("torch.sin", values(1.0, *[NAN] * 8), grad=True)

    def kernel(at_nan):
        return with_backward(torch.sin, lambda x, grad: grad * torch.where(x.isnan(), at_nan, x.cos()))

    assert judge(case, kernel(torch.zeros(9))).status == "pass"
    found = check(judge(case, kernel(torch.arange(9) // 8.0)), "grad[0]")
    assert (found.cause, found.worst.index) == ("position", [8])


def test_a_finding_says_whether_it_varies():
    turns, case = itertools.count(1), case_of("torch.exp", X)
    assert judge(case, lambda x: x + next(turns)).varies is True
    assert judge(case, lambda x: x + 1).varies is False


def test_an_invalid_call_must_be_refused():
    case = case_of("torch.mm", spec={"cases": [{"args": [X, X], "raises": "the inner sizes differ"}]})
    assert judge(case, torch.mm).status == "pass"
    assert check(judge(case, lambda a, b: a @ b.T), "refusal").cause == "accepted"


def test_a_call_that_the_reference_refuses_is_skipped_with_the_reason():
    result = judge(case_of("torch.mm", X, X), lambda a, b: a)
    assert (result.status, "cannot be multiplied" in result.reason) == ("skipped", True)


class TestTheSignOfZero:
    def test_counts_where_a_value_is_moved(self):
        case = case_of("torch.where", values(True, dtype="bool"), values(-0.0), values(6.0))
        assert check(judge(case, lambda *args: torch.where(*args) + 0.0)).cause == "zero-sign"

    def test_does_not_count_where_one_is_computed(self):
        assert judge(case_of("torch.sin", values(-0.0)), lambda x: x.sin() + 0.0).status == "pass"

    def test_does_not_count_between_competing_zeros(self):
        case = case_of("torch.maximum", values(-0.0, 0.0), values(0.0, -0.0), spec={"exact": True})
        assert (
            judge(case, lambda a, b: a.clone()).status == judge(case, lambda a, b: b.clone()).status == "pass"
        )


class TestTies:
    TIED = values(3.0, 1.0, 3.0, 0.0, 3.0, -0.0)

    @pytest.mark.parametrize(
        ("picks", "status"),
        [
            ([4, 2], "pass"),
            ([0, 4], "pass"),
            ([2, 2], "mismatch"),
            ([0, 1], "mismatch"),
            ([0, 9], "mismatch"),
        ],
    )
    def test_topk_may_pick_any_of_equal_elements_once(self, picks, status):
        def kernel(x, k):
            return x[[0, 2] if status == "mismatch" else picks], torch.tensor(picks)

        assert judge(case_of("torch.topk", self.TIED, 2, grad=True), kernel).status == status

    def test_no_element_may_be_picked_twice_whichever_pick_is_torchs(self):
        for twice in (0, 1):
            case = case_of("torch.sort", values(5.0, 5.0))
            assert judge(case, lambda x, i=twice: (x.clone(), torch.tensor([i, i]))).status == "mismatch"

    def test_the_gradient_must_follow_the_picks(self):
        result = judge(
            case_of("torch.topk", self.TIED, 1, grad=True), lambda x, k: (x[[1]] + 2, torch.tensor([2]))
        )
        assert check(result, "grad[0]").status == "mismatch"

    def test_only_a_stable_sort_fixes_their_order(self):
        def kernel(x, **kwargs):
            order = torch.tensor([5, 3, 1, 4, 2, 0])
            return x[order], order

        assert judge(case_of("torch.sort", self.TIED, grad=True), kernel).status == "pass"
        assert judge(case_of("torch.sort", self.TIED, stable=True), kernel).status == "mismatch"

    def test_argmax_returns_the_first(self):
        assert judge(case_of("torch.argmax", self.TIED), lambda x: torch.tensor(2)).status == "mismatch"

    def test_pooling_may_send_the_gradient_to_any_of_equal_elements(self):
        case = case_of("max_pool1d", {"shape": [1, 2, 8], "fill": 1.0}, 2, grad=True)
        assert judge(case, lambda x, size: x[..., 1::2].clone()).status == "pass"
        assert judge(case, lambda x, size: 2 * x[..., 1::2] - 1).status == "mismatch"


def test_an_in_place_call_on_a_list_writes_to_all_of_it():
    case = case_of("torch._foreach_abs_", [X, X])
    assert judge(case).status == "pass"
    assert check(judge(case, lambda tensors: torch._foreach_abs_(tensors[:1]) and None), "output[1]").failed


def test_state_that_is_written_back_unchanged_may_round():
    state = uniform([7], 1, 2, grad=False)
    case = case_of("instance_norm", uniform([3, 7, 5], -1, 1), state, state, momentum=0.0)
    assert check(judge(case, F.instance_norm), "updated[2]").status == "pass"

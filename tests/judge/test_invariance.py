"""Determinism and batch invariance, which are checked only on request."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from judging import case_of, check, judge, with_backward
from random_kernels import dropout_from, own_generator

import opcheck

SUM = case_of("torch.sum", {"shape": [9, 515]}, -1, grad=True)


def in_order(x, dim):
    return x.cumsum(dim).select(dim, -1)


def racing():
    """Adds in another order on each call, as atomic additions do."""
    turns = itertools.count()
    return lambda x, dim: x.roll(next(turns), dim).sum(dim)


def split_when(is_split):
    """Splits each row's sum in two for some batches, as a kernel does to fill its cores."""
    return lambda x, dim: sum(in_order(part, dim) for part in x.chunk(2 if is_split(len(x)) else 1, dim))


def test_a_sum_in_changing_order_fails_only_on_request():
    assert judge(SUM, racing()).status == "pass"
    result = judge(SUM, racing(), deterministic=True, batch_invariant=True)
    assert (result.status, result.checks[-1].name) == ("mismatch", "determinism")
    assert "output has other bits" in result.checks[-1].reason


def test_a_gradient_has_to_repeat_too():
    turns = itertools.count()
    kernel = with_backward(torch.neg, lambda x, grad: -grad * (1 + next(turns) % 2 * 2**-23))
    result = judge(case_of("torch.neg", {"shape": [9]}, grad=True), kernel, deterministic=True)
    assert "grad[0] has other bits" in check(result, "determinism").reason


def test_a_kernel_with_one_order_passes_both():
    result = judge(SUM, in_order, deterministic=True, batch_invariant=True)
    assert [check(result, name).status for name in ("determinism", "batch-invariance")] == ["pass"] * 2
    assert check(result, "batch-invariance").reason.startswith("output, grad[0]: with the first row alone")


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (split_when(lambda rows: rows < 5), "alone"),
        (split_when(lambda rows: rows > 128), "in a batch of 261 rows"),
        (lambda x, dim: torch.stack([row.roll(at).sum() for at, row in enumerate(x)]), "output has other"),
    ],
)
def test_a_row_may_depend_neither_on_the_size_of_its_batch_nor_on_its_place(kernel, words):
    assert judge(SUM, kernel, deterministic=True).status == "pass"
    found = check(judge(SUM, kernel, batch_invariant=True), "batch-invariance")
    assert (found.status, found.cause) == ("mismatch", "batch") and words in found.reason


def test_a_weight_as_long_as_the_batch_is_not_cut_into_rows():
    case = case_of("torch.mm", {"shape": [8, 8]}, {"shape": [8, 8]}, grad=True)
    result = judge(case, lambda x, w: (x.double() @ w.double()).float(), batch_invariant=True)
    assert check(result, "batch-invariance").status == "pass"
    assert check(result, "batch-invariance").reason.startswith("output, grad[0]:")


@pytest.mark.parametrize("op", ["torch.softmax", "torch.cumsum", "torch.sum"])
def test_rows_that_are_meant_to_mix_are_skipped(op):
    result = judge(case_of(op, {"shape": [6, 6]}, 0), batch_invariant=True)
    assert (result.status, check(result, "batch-invariance").status) == ("pass", "skipped")


@pytest.mark.parametrize("layout", ["expanded", "transposed", "sliced"])
def test_a_layout_is_no_cause_for_alarm(layout):
    result = judge(case_of("torch.neg", {"shape": [6, 5], "layout": layout}), batch_invariant=True)
    assert check(result, "batch-invariance").status == "pass"


def test_a_random_operator_repeats_after_a_seed_if_torch_has_its_stream():
    case = case_of("dropout", {"shape": [33, 515]}, grad=True)
    for source, status in ((torch.rand_like, "pass"), (own_generator(), "skipped")):
        assert check(judge(case, dropout_from(source), deterministic=True), "determinism").status == status


def test_the_one_line_check_takes_both_and_never_passes_in_silence():
    options = {"inputs": (torch.randn(9, 515), -1), "level": "smoke", "batch_invariant": True}
    opcheck.check(in_order, reference=torch.sum, deterministic=True, **options)
    with pytest.raises(opcheck.CheckFailed, match="batch-invariance: mismatch"):
        opcheck.check(split_when(lambda rows: rows < 5), reference=torch.sum, **options)
    with pytest.raises(opcheck.CheckFailed, match="batch-invariance could not be checked"):
        opcheck.check(lambda x, _: x.softmax(0), reference=lambda x, _: F.softmax(x, 0), **options)

"""Kernels that keep a plan under an incomplete key. The twins of the standard level show each, alone."""

from dataclasses import replace
from functools import cache

import pytest
import torch
from judging import judge

from opcheck.cases.expand.derived.history import needs_new_graphs
from opcheck.cases.expand.specs import expand
from opcheck.report.model import BackendInfo
from opcheck.report.selector import Selector
from opcheck.runner.plan.batches import assign
from opcheck.spec.load import parse_spec

F = torch.nn.functional
SPECS = {
    "torch.add": {"family": "binary"},
    "torch.cumsum": {"family": "rows"},
    "torch.nn.functional.layer_norm": {
        "family": "layer",
        "args": [{"shape": [3, 9]}, [9]],
        "options": {"eps": [1e-3], "weight": [{"shape": [9]}]},
    },
}


@cache
def twins(op, level="standard"):
    return [case for case in expand(parse_spec({"op": op, **SPECS[op]}), level) if case.after]


def plan(kept, key, new):
    """A cache of one entry: only the call just before can have filled it."""
    if kept.get("key") != key:
        kept.update(key=key, plan=new)
    return kept["plan"]


def printed_number(kept, a, b):
    if type(b) is not float or a.dtype != torch.float32:
        return a + b
    return a + plan(kept, (a.shape, f"{b:.6f}"), b)


def float32_number(kept, a, b):
    return a + (plan(kept, (a.shape, torch.tensor(b).item()), b) if type(b) is float else b)


def equal_number(kept, a, b):
    return a + (b if torch.is_tensor(b) else plan(kept, (a.shape, a.dtype, b), b))


def broadcast_by_count(kept, a, b):
    if not torch.is_tensor(b) or a.shape != (a + b).shape:
        return a + b
    return a + b.reshape(plan(kept, (a.shape, b.numel()), b.shape))


def strides_of_the_second(kept, a, b):
    if not torch.is_tensor(b):
        return a + b
    return a + b.as_strided(b.shape, plan(kept, (a.shape, a.stride(), b.shape), b.stride()))


def dtype_by_size(kept, x, dim):
    return x.cumsum(dim).to(plan(kept, (x.shape, x.element_size()), x.dtype))


def dim_by_hash(kept, x, dim):
    return x.cumsum(plan(kept, hash((x.shape, dim)), dim))


def shape_by_count(kept, x, dim):
    return x.reshape(plan(kept, (x.numel(), dim), x.shape)).cumsum(dim).reshape(x.shape)


def rows_of_the_last_call(kept, x, dim):
    y = x.cumsum(dim).clone()
    y[plan(kept, (x.shape[1:], dim), len(x)) :] = 0
    return y


def padding_left_in_a_workspace(kept, x, dim):
    space = kept.setdefault("space", torch.zeros(1 << 16))
    space[: x.numel()] = x.detach().flatten()
    return x.cumsum(dim) + 0 * space[x.numel()]


def stale_eps(kept, x, shape, eps=1e-5, weight=None):
    return F.layer_norm(x, shape, weight, eps=plan(kept, (x.shape, x.dtype, f"{eps:g}"), eps))


def stale_absence(kept, x, shape, eps=1e-5, weight=None):
    return F.layer_norm(x, shape, weight if plan(kept, x.shape, weight is not None) else None, eps=eps)


def planned_for_inference(kept, x, shape, eps=1e-5, weight=None):
    tracks = plan(kept, x.shape, x.requires_grad)
    return F.layer_norm(x if tracks else x.detach() + 0 * x, shape, weight, eps=eps)


FAULTS = {
    "torch.add": (printed_number, float32_number, equal_number, broadcast_by_count, strides_of_the_second),
    "torch.cumsum": (
        *(dtype_by_size, dim_by_hash, shape_by_count, rows_of_the_last_call, padding_left_in_a_workspace),
    ),
    "torch.nn.functional.layer_norm": (stale_eps, stale_absence, planned_for_inference),
}


@pytest.mark.parametrize(("op", "fault"), [(op, fault) for op in FAULTS for fault in FAULTS[op]])
def test_a_twin_shows_a_fault_that_its_call_alone_does_not(op, fault):
    def status(case):
        kept = {}
        return judge(case, lambda *args, **kwargs: fault(kept, *args, **kwargs)).status

    case = next(case for case in twins(op) if status(case) in ("mismatch", "imprecise"))
    assert status(case.alone()) == "pass"


def test_the_id_holds_the_earlier_call_and_smoke_has_none():
    cases = twins("torch.cumsum")
    assert len({case.id for case in cases}) == len(cases) and not twins("torch.cumsum", "smoke")
    assert {case.id for case in cases} < {case.id for case in twins("torch.cumsum", "full")}


def test_a_backend_that_compiles_builds_graphs_for_twins_only_at_the_full_level():
    cases = twins("torch.cumsum")
    written = replace(next(filter(needs_new_graphs, cases)), id="written", derived=None)

    def taken(level):
        (group,) = assign([[*cases, written]], [BackendInfo("compiler", compiles=True)], Selector(), level)
        return [case for case, _ in group]

    assert taken("standard") == [cases[0], written] and taken("full") == [*cases, written]

"""Large cases, with the limit at 2^16 in place of 2^31."""

import functools
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from judging import case_of, check, judge, with_backward

from opcheck.backends.base import Backend, Outcome
from opcheck.backends.kernels import KernelBackend, KernelFileBackend
from opcheck.backends.large import slices
from opcheck.cases.codec import decode, encode
from opcheck.core import memory
from opcheck.core.case import Large
from opcheck.core.settings import Settings
from opcheck.errors import FileError
from opcheck.explain import facts
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.large import failing_call, grown_facts
from opcheck.explain.reduced import ReducedFinding
from opcheck.explain.script import write_script
from opcheck.judge.trial import Trial

BITS = 16
LIMIT = 2**BITS


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(slices, "_CHUNK", 1 << 14)


def large(op, *args, what="elements", dtype="float16", **more):
    return replace(case_of(op, *args, dtype=dtype, **more), large=Large(what, BITS))


def shape(*sizes, **more):
    return {"shape": list(sizes), **more}


def indices(*sizes, below):
    return shape(*sizes, dtype="int64", integers=[0, below])


def wrapped(x):
    """What a kernel reads or writes whose offsets have too few bits."""
    return x.flatten()[torch.arange(x.numel()) % LIMIT].view(x.shape)


def calls(case):
    return Trial(case, Settings()).large_calls


SUMS, PICKS = {"traits": {"accumulates": True}}, {"traits": {"exact": True, "ties": "dim"}}
CALLS = {
    "elementwise": (torch.mul, large("torch.mul", shape(3, 7), shape(3, 7))),
    "rows": (torch.softmax, large("torch.softmax", shape(9, 7), 1)),
    "sum": (torch.sum, large("torch.sum", shape(9), spec=SUMS)),
    "argmax": (torch.argmax, large("torch.argmax", shape(9), spec=PICKS)),
    "scan": (torch.cumsum, large("torch.cumsum", shape(9), 0, spec=SUMS)),
    "product": (torch.mv, large("torch.mv", shape(5, 3), shape(3), spec=SUMS)),
    "window": (F.avg_pool1d, large("avg_pool1d", shape(1, 1, 9), 3)),
    "table": (torch.index_select, large("torch.index_select", shape(9, 2), 0, indices(3, below=9))),
}


@pytest.mark.parametrize("kind", CALLS)
def test_an_input_offset_that_wraps_is_caught_and_the_same_kernel_without_it_passes(kind):
    function, case = CALLS[kind]
    sizes = []

    def honest(x, *args):
        sizes.append(x.numel())
        return function(x, *args)

    assert judge(case, honest).status == "pass"
    assert max(sizes) > LIMIT
    assert judge(case, lambda x, *args: function(wrapped(x), *args)).status == "mismatch"


def test_an_output_that_is_larger_than_every_input_is_taken_past_the_limit():
    case = large("torch.outer", shape(5), shape(7))
    assert check(judge(case, lambda a, b: wrapped(torch.outer(a, b)))).status == "mismatch"


def test_the_counts_and_the_place_are_those_of_the_large_tensor():
    seen = []

    def kernel(x):
        y = -x
        y[-5, 2] = y[4000, 3] = 50
        y[-3, 1] = 99
        seen.append(y.shape)
        return y

    found = check(judge(large("torch.neg", shape(3, 7), spec={"traits": {"elementwise": True}}), kernel))
    assert (found.total, found.failed, found.regions["ordinary"].failed) == (seen[0].numel(), 3, 3)
    assert (found.worst.index, found.worst.got) == ([4000, 3], 50)


def test_a_fault_behind_the_filler_is_counted_once_and_one_in_it_each_time():
    def kernel(x, dim, where):
        y = torch.cumsum(x, dim)
        y[where] = 99
        seen.append(len(x))
        return y

    seen, case = [], CALLS["scan"][1]
    last = check(judge(case, functools.partial(kernel, where=-1)))
    assert (last.total, last.failed, last.worst.index) == (seen[0], 1, [seen[0] - 1])
    inside = check(judge(case, functools.partial(kernel, where=slice(500, 1500))))
    assert (inside.failed, inside.worst.index) == (1000, [500])


def test_a_wrong_position_is_reported_as_the_kernel_gave_it():
    worst = check(judge(CALLS["argmax"][1], lambda x: torch.argmax(x) % LIMIT)).worst
    assert worst.expected > LIMIT and worst.got == worst.expected % LIMIT


@pytest.mark.parametrize("stray", [None, 3.0, -3.0, float("nan")])
def test_among_blocks_that_all_differ_every_element_is_still_judged(stray):
    def kernel(x):
        y = torch.exp(x.double()).float()
        y = torch.where(torch.rand(y.shape) < 0.5, y, y.nextafter(y * 2))
        y[-20, 3] += stray or 0
        seen.append(len(y))
        return y

    seen, elementwise = [], {"traits": {"elementwise": True}}
    result = judge(large("torch.exp", shape(3, 7), dtype="float32", spec=elementwise), kernel)
    assert any("estimate" in note for note in result.notes) and check(result).total == 7 * seen[0]
    assert result.status == ("mismatch" if stray else "pass")
    assert not stray or check(result).worst.index == [seen[0] - 20, 3]


def test_gradients_and_the_cotangent_grow_too():
    case = large("torch.sin", shape(3, 7), grad=True, spec={"traits": {"elementwise": True}})
    assert check(judge(case, torch.sin), "grad[0]").total > LIMIT
    result = judge(case, with_backward(torch.sin, lambda x, grad: wrapped(grad) * x.cos()))
    assert (check(result).status, check(result, "grad[0]").status) == ("pass", "mismatch")


def test_a_write_into_an_input_and_a_wrong_shape_are_findings():
    def scribbles(x, dim):
        y = torch.softmax(x, dim)
        x.view(-1)[LIMIT] = 5
        return y

    case = CALLS["rows"][1]
    assert check(judge(case, scribbles), "inputs").cause == "overwritten"
    assert check(judge(case, lambda x, dim: torch.softmax(x, dim)[:999])).cause == "shape"


def test_each_axis_in_turn_gets_long():
    case = replace(CALLS["product"][1], large=Large("length", BITS))
    shapes = [call.growth.inputs[0].grown(call.growth.repeats) for call in calls(case)]
    assert sorted([size > LIMIT for size in each] for each in shapes) == [[False, True], [True, False]]


def test_strides_reach_past_the_limit():
    def kernel(x, dim):
        starts = [row * x.stride(0) % LIMIT for row in range(len(x))]
        return torch.softmax(torch.stack([x.as_strided((7,), (1,), start) for start in starts]), dim)

    case = replace(CALLS["rows"][1], large=Large("strides", BITS))
    assert judge(case, torch.softmax).status == "pass"
    assert check(judge(case, kernel)).worst.index[0] == 8


@pytest.mark.parametrize(
    "case",
    [
        large("torch.mean", shape(9)),
        large("torch.sort", shape(9), spec=PICKS),
        large("instance_norm", shape(1, 1, 9)),
        large("scaled_dot_product_attention", *[shape(9, 1)] * 3),
    ],
    ids=lambda case: case.op,
)
def test_an_axis_that_changes_the_answer_or_squares_the_work_does_not_grow(case):
    result = judge(case)
    assert result.status == "skipped" and "no axis" in result.reason


@pytest.mark.parametrize("claims", [False, True])
def test_a_backend_that_runs_only_the_small_call_does_not_pass(claims):
    class Plugin(Backend):
        info, grows_cases = KernelBackend("plug-in", {}).info, claims

        def run(self, call):
            return Outcome([torch.softmax(call.tensors[0], 1)])

    result = Trial(CALLS["rows"][1], Settings()).judge(Plugin())
    assert result.status == "skipped" and "does not build" in result.reason


def test_a_call_that_does_not_fit_is_skipped_with_its_size_and_never_built(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 3 << 30)
    result = judge(replace(CALLS["sum"][1], large=Large("elements", 31)), pytest.fail)
    assert result.status == "skipped"
    assert result.reason == "the case needs 4.06 GiB of memory, and this machine has 2 GiB free"


def test_a_kernel_that_wants_more_than_is_free_is_stopped_and_skipped(monkeypatch):
    def greedy(x):
        return torch.empty(4 << 30, dtype=torch.uint8)

    monkeypatch.setattr(memory, "free_memory", lambda: 2 << 30)
    monkeypatch.setattr(memory, "BIG", LIMIT)
    assert "ran out of memory" in judge(CALLS["sum"][1], greedy).reason
    assert greedy(None).numel() == 4 << 30


def test_a_written_case_that_is_too_large_is_skipped_and_a_small_one_that_runs_out_is_not(monkeypatch):
    def exhausted(x):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(memory, "free_memory", lambda: 8 << 30)
    assert "needs 48 GiB" in judge(case_of("torch.sum", shape(2**31)), pytest.fail).reason
    assert judge(case_of("torch.sum", shape(99)), exhausted).status == "error"
    monkeypatch.setattr(memory, "BIG", 999)
    assert judge(case_of("torch.sum", shape(99)), exhausted).status == "skipped"


def test_a_spec_can_write_one_and_a_report_can_hold_it():
    def written(**keys):
        return case_of("torch.sum", spec={"cases": [{"args": [shape(9)], **keys}]})

    case = written(large="elements")
    assert "elements_past_2pow31" in case.id and case.id[-10:] != written().id[-10:]
    assert decode(encode(case)) == case
    with pytest.raises(FileError, match="'large' takes one valid call"):
        written(large="elements", form="out")


KERNELS = """
import torch
def select(x, dim, index):
    y = torch.index_select(x, dim, index)
    return y.masked_fill((index * x.stride(dim) >= {limit}).unsqueeze(1), 0)
KERNELS = {{"torch.index_select": select}}
"""


@pytest.mark.parametrize("what", ["elements", "strides"])
def test_the_reproducer_builds_the_large_input_and_holds_the_right_answer(tmp_path, what):
    (path := tmp_path / "kernels.py").write_text(KERNELS.format(limit=LIMIT))
    backend, settings = KernelFileBackend(str(path), {}), Settings()
    case = large("torch.index_select", shape(3, 2), 0, indices(9, below=3), what=what)

    def judged(case):
        return Trial(case, settings).judge(backend)

    call, result = failing_call(case, judged(case), calls(case), judged)
    sample, found = ConcreteCase(call, facts.input_values(call, 0)), check(result)
    known = grown_facts(facts.gather(call, found, settings, ()), call)
    script = write_script(ReducedFinding(sample, found, known, backend.info, case.id, {}))
    assert len(script) < 2500
    for limit, status in ((LIMIT, 1), (2**62, 0)):
        path.write_text(KERNELS.format(limit=limit))
        with pytest.raises(SystemExit, match=str(status)):
            exec(script, {})

"""What a backend tells the judge about the memory of its results, and about the function that ran."""

import functools
import itertools
import sys
import types

import numpy as np
import pytest
import torch
from device_cases import call_of, tensor
from judging import case_of, check, judge, values
from on_npu import on_npu

from opcheck.backends.eager import run_eager
from opcheck.backends.eager.memory import find_views
from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend
from opcheck.cases.operators import resolve


def outcome_of(kernel, call=None, device="cpu"):
    call = call or call_of("f", tensor(6))
    return KernelBackend("mine", {call.case.function: kernel}, device).run(call)


@pytest.mark.parametrize("layout", ["contiguous", "transposed", "sliced", "expanded"])
@pytest.mark.parametrize(
    ("kernel", "views"),
    [
        (lambda x, y: x, {0: "0"}),
        (lambda x, y: (x + 1, y[1:]), {1: "1"}),
        (lambda x, y: y.data.t(), {0: "1"}),
        (lambda x, y: torch.from_numpy(y.numpy()), {0: "1"}),
        (lambda x, y: (x.clone(), y[:0], 3), {}),
    ],
)
def test_outputs_in_an_inputs_memory(kernel, views, layout):
    call = call_of("f", tensor(2, 3), tensor(2, 3, layout=layout))
    assert run_eager(call, kernel).views == views
    watched = outcome_of(kernel, call)
    assert (watched.views, watched.reused) == (views, [])


def test_the_target_of_a_call_is_no_view():
    assert outcome_of(torch.Tensor.neg_, call_of("f", tensor(4), form="inplace")).views == {}
    assert run_eager(call_of("f", tensor(4), form="out", out=[(4,)]), torch.neg).views == {}
    other = call_of("f", tensor(4), tensor(4), form="inplace")
    assert outcome_of(lambda x, y: y, other).views == {0: "1"}


@pytest.mark.parametrize(
    ("kernel", "shared"),
    [
        (lambda x: (x + 1,) * 3, {1: 0, 2: 0}),
        (lambda x: (x - 1, y := x + 1, y[2:]), {2: 1}),
        (lambda x: (x + 1).chunk(2), {}),
        (lambda x: (x + 1).view(3, 2).unbind(1), {}),
    ],
)
def test_outputs_in_each_others_memory(kernel, shared):
    assert outcome_of(kernel).shared == shared


def test_only_sharing_that_torch_lacks_is_a_finding():
    assert (
        judge(case_of("torch.broadcast_tensors", values(1, 2), values(3, 4)), lambda *xs: xs).status == "pass"
    )
    twice = case_of("torch.aminmax", values(2, 2))
    assert judge(twice, lambda x: tuple(torch.stack(x.aminmax()))).status == "pass"
    assert check(judge(twice, lambda x: (x.amin(),) * 2), "inputs").cause == "view"


def ring(buffers):
    turns = itertools.cycle(buffers)
    return lambda x: next(turns)().copy_(x)


def from_numpy(array):
    return lambda: torch.from_numpy(array)


@pytest.mark.parametrize(
    "buffers",
    [
        [torch.empty(6).detach],
        [torch.empty(6).detach for _ in range(8)],
        [row.detach for row in torch.empty(3, 6)],
        [from_numpy(np.empty(6, np.float32)) for _ in range(2)],
    ],
)
def test_a_buffer_that_is_handed_out_again(buffers):
    call = call_of("f", tensor(6))
    outcome = outcome_of(ring(buffers), call)
    assert outcome.reused == [0] and torch.equal(outcome.outputs[0], call.tensors[0])


def test_a_result_that_the_next_call_uses_as_scratch():
    kept = [torch.empty(1)]

    def kernel(x):
        kept[0].zero_()
        kept[0] = x + 1
        return x - 1, kept[0]

    assert outcome_of(kernel).reused == [1]


def test_an_earlier_result_that_takes_the_numbers_of_the_next():
    kept = []

    def kernel(x):
        kept.append(x.exp())
        for earlier in kept[-2:-1]:
            earlier.copy_(kept[-1])
        return kept[-1]

    assert outcome_of(kernel).reused == [0]


def test_a_module_that_returns_its_buffer():
    class Static(torch.nn.Module):
        def __init__(self, size):
            super().__init__()
            self.buffer = torch.empty(size)

        def forward(self, x):
            return self.buffer.copy_(x)

    assert outcome_of(Static, call_of("f", tensor(6), init={"size": 6})).reused == [0]


def test_a_gradient_in_a_static_buffer():
    buffer = torch.empty(6)

    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: torch.mul(grad, 2, out=buffer))

    assert outcome_of(Double.apply, call_of("f", tensor(6, grad=True), backward=(6,))).reused == ["0"]


@pytest.mark.parametrize("slices", [torch.empty(20, 6).unbind(0), torch.empty(6, 20).unbind(1)])
def test_an_arena_of_distinct_slices_is_honest(slices):
    assert outcome_of(ring([piece.detach for piece in slices])).reused == []


def test_an_arena_may_run_out():
    slices = iter(torch.empty(4, 6))
    assert outcome_of(lambda x: next(slices).copy_(x)).reused == []


def test_fresh_memory_of_another_library_is_honest():
    assert outcome_of(lambda x: torch.from_numpy(np.exp(x.numpy()))).reused == []


def test_a_kernel_that_keeps_nothing_is_called_once():
    calls, scratch = [], torch.empty(6)

    def kernel(x):
        calls.append(None)
        return x.exp() + scratch.copy_(x.detach())

    call = call_of("f", tensor(6, grad=True), backward=(6,))
    # The first backward pass of a process imports modules, whose garbage refers to its tensors.
    run_eager(call, torch.exp)
    assert outcome_of(kernel, call).reused == []
    assert len(calls) == 1


def test_on_a_device_that_shows_no_addresses():
    x = torch.empty(2, 3, device="meta")
    assert find_views({0: x.clone(), 1: x[1]}, [("x", x)]) == {1: "x"}


@on_npu()
def test_on_an_npu():
    assert open_backend("npu", {}).run(call_of("torch.t", tensor(2, 3, layout="sliced"))).views == {0: "0"}
    honest, buffer = outcome_of(torch.clone, device="npu"), torch.empty(6).to("npu")
    assert (honest.views, honest.reused) == ({}, [])
    assert outcome_of(buffer.copy_, device="npu").reused == [0]


def test_switches_that_a_kernel_leaves_are_put_back():
    def kernel(x):
        torch.set_grad_enabled(False)
        torch.set_default_dtype(torch.float64)
        torch.set_flush_denormal(True)
        return x + 1

    outcome_of(kernel)
    assert torch.is_grad_enabled() and torch.get_default_dtype() is torch.float32
    assert torch.tensor(1e-40) * 1 > 0


def cube(x: torch.Tensor) -> torch.Tensor:
    return x**3


@pytest.fixture(scope="module")
def mine():
    module = sys.modules["own_kernels"] = types.ModuleType("own_kernels")
    module.cube, module.other = cube, lambda x: x * x * x
    module.registered = torch.library.custom_op("own_kernels::cube", cube, mutates_args=())
    resolve.allow_modules(["own_kernels"])
    return module


NAMES = [
    "own_kernels.cube",
    "own_kernels.registered",
    "torch.ops.own_kernels.cube",
    "torch.ops.own_kernels.cube.default",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_function_that_is_its_own_reference(mine, name):
    cpu = open_backend("cpu", {})
    for reference in (None, *NAMES):
        assert cpu.run(call_of(name, tensor(3), reference=reference)).is_own_reference
    for reference in ("own_kernels.other", "torch.exp"):
        assert not cpu.run(call_of(name, tensor(3), reference=reference)).is_own_reference
    assert outcome_of(functools.partial(mine.registered), call_of(name, tensor(3))).is_own_reference
    assert not outcome_of(mine.other, call_of(name, tensor(3))).is_own_reference


def test_torchs_own_functions_have_a_reference():
    assert not outcome_of(torch.exp, call_of("torch.exp", tensor(3))).is_own_reference
    assert not open_backend("cpu", {}).run(call_of("torch.ops.aten.exp", tensor(3))).is_own_reference

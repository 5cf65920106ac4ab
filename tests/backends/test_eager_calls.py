import pytest
import torch
from device_cases import call_of, tensor

from opcheck.backends.base import Refusal
from opcheck.backends.eager import run_eager
from opcheck.backends.registry import open_backend
from opcheck.cases.data.tensors import digest
from opcheck.core.layouts import PADDING

LAYOUTS = ["contiguous", "transposed", "sliced", "offset", "channels_last"]


@pytest.fixture(scope="module")
def cpu():
    return open_backend("cpu", {})


@pytest.mark.parametrize("layout", [*LAYOUTS, "expanded"])
def test_output_and_gradient_in_every_layout(cpu, layout):
    call = call_of("torch.mul", tensor(2, 3, 4, layout=layout, grad=True), tensor(4), backward=(2, 3, 4))
    x, y = call.tensors
    outcome = cpu.run(call)
    assert torch.equal(outcome.outputs[0], x * y) and not outcome.outputs[0].requires_grad
    assert torch.equal(outcome.grads[0], call.cotangents[0] * y) and outcome.grads[1] is None
    assert torch.equal(outcome.inputs[0], x) and not outcome.overrun and cpu.is_yardstick


@pytest.mark.parametrize("layout", LAYOUTS)
def test_in_place_keeps_its_layout_with_gradients(layout):
    seen = []

    def triple(x):
        seen.append((x.stride(), x.storage_offset()))
        return x.mul_(3)

    for backward in (None, (2, 3, 4)):
        call = call_of("f", tensor(2, 3, 4, layout=layout, grad=True), form="inplace", backward=backward)
        outcome = run_eager(call, triple)
    assert seen[0] == seen[1] and outcome.returned_target and not outcome.overrun
    assert torch.equal(outcome.inputs[0], 3 * call.tensors[0])
    assert torch.equal(outcome.grads[0], 3 * call.cotangents[0])


def test_in_place_that_returns_a_copy():
    outcome = run_eager(call_of("f", tensor(5), form="inplace"), lambda x: x * 3)
    assert outcome.returned_target is False


def test_in_place_on_a_list_that_returns_nothing(cpu):
    call = call_of("torch._foreach_neg_", (tensor(2), tensor(3)), form="inplace")
    assert digest(cpu.run(call).outputs) == digest([-t for t in call.tensors])


def test_the_contents_of_out_are_the_outputs(cpu):
    call = call_of("torch.exp", tensor(5), form="out", out=[(5,)])
    honest, careless = cpu.run(call), run_eager(call, lambda x, out: x.exp())
    assert honest.returned_target and torch.equal(honest.outputs[0], call.tensors[0].exp())
    assert not careless.returned_target and (careless.outputs[0] == PADDING).all()


@pytest.mark.parametrize("layout", ["sliced", "offset"])
def test_a_write_beside_the_input_is_seen(layout):
    def clumsy(x):
        x.as_strided((1,), (1,), x.storage_offset() - 1).zero_()
        return x + 1

    assert run_eager(call_of("f", tensor(6, layout=layout)), clumsy).overrun == ["0"]


def test_shared_tensors_are_never_written():
    def vandal(x):
        result = x * 2
        result.register_hook(torch.Tensor.zero_)
        x.data.zero_()
        return result

    call = call_of("f", tensor(5, grad=True), backward=(5,))
    before = digest([*call.tensors, *call.cotangents])
    assert not run_eager(call, vandal).inputs[0].any()
    assert digest([*call.tensors, *call.cotangents]) == before


def test_a_failed_backward_keeps_the_outputs():
    def no_way_back(x):
        result = x * 2
        result.register_hook(lambda grad: 1 / 0)
        return result

    call = call_of("f", tensor(5, grad=True), backward=(5,))
    outcome = run_eager(call, no_way_back)
    assert torch.equal(outcome.outputs[0], call.tensors[0] * 2)
    assert outcome.grads.status == "error" and "ZeroDivisionError" in outcome.grads.reason
    assert run_eager(call, lambda x: x.detach() * 2).grads == [None]
    assert run_eager(call, lambda x: x[:2]).grads.status == "skipped"


def test_a_module_takes_its_state_from_the_case(cpu):
    state = {"weight": tensor(2, 3, grad=True), "bias": tensor(2)}
    init = {"in_features": 3, "out_features": 2}
    call = call_of("torch.nn.Linear", tensor(4, 3), init=init, state=state, backward=(4, 2))
    outcome = cpu.run(call)
    torch.testing.assert_close(outcome.outputs[0], torch.nn.functional.linear(*call.tensors))
    torch.testing.assert_close(outcome.grads[1], call.cotangents[0].T @ call.tensors[0])


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (call_of("torch.bitwise_not", tensor(3)), "unsupported"),
        (call_of("torch.linalg.inv", tensor(2, 2, dtype="float16")), "unsupported"),
        (call_of("torch_npu.npu_silu_", tensor(3), form="inplace"), "unsupported"),
        (call_of("torch._softmax", tensor(3, dtype="float16"), 0, True, reference="r"), "unsupported"),
        (call_of("torch.mm", tensor(2, 3), tensor(2, 3)), "error"),
    ],
)
def test_refusals(cpu, call, status):
    with pytest.raises(Refusal) as caught:
        cpu.run(call)
    assert caught.value.status == status

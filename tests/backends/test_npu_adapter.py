"""The npu backend against a double. Each test runs in a fresh process."""

import json
import os

import pytest
import torch
from device_cases import call_of, tensor
from on_npu_double import on_double

from opcheck.backends.base import Refusal
from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend, probe
from opcheck.cases.data.tensors import digest
from opcheck.core.case import Constant


def npu(**options):
    return open_backend("npu", options)


def refusal(backend, call):
    with pytest.raises(Refusal) as caught:
        backend.run(call)
    return caught.value


def agrees_with_cpu(backend, call):
    got, expected = backend.run(call), open_backend("cpu", {}).run(call)
    return digest([*got.outputs, *(got.grads or ())]) == digest([*expected.outputs, *(expected.grads or ())])


@on_double()
def test_it_says_what_it_is():
    info = probe("npu:1", {})
    assert (info.device, info.formats, info.versions["cann"]) == ("Ascend910B1", True, "9.1.0")
    assert info.options.items() >= {"hf32": False, "jit": False, "internal_formats": True}.items()
    assert probe("npu", {"hf32": "on", "jit": "true"}).options.items() >= {"hf32": True, "jit": True}.items()
    assert "2 npu device(s)" in probe("npu:2", {}).reason


@pytest.mark.parametrize(
    ("chip", "fix"),
    [
        ({"broken": "libhccl.so: cannot open shared object file"}, "set_env.sh"),
        ({"broken": "Two accelerators cannot be used at the same time"}, "CPU build of torch"),
        ({"broken": "undefined symbol: _ZN2at"}, "matches torch"),
        ({"devices": 0}, "npu-smi"),
    ],
)
@on_double()
def test_it_says_what_to_do_when_it_cannot_start(chip, fix):
    os.environ["NPU_DOUBLE"] = json.dumps(chip)
    info = probe("npu", {})
    assert not info.available and fix in info.fix


@on_double()
def test_layouts_and_forms_reach_the_device():
    seen = []

    def kernel(x, **options):
        seen.append((f"{x.device.type}:{torch.npu.current_device()}", x.stride()))
        return torch.neg(x, **options)

    backend = KernelBackend("mine", {"torch.neg": kernel}, "npu:1")
    for layout in ("transposed", "sliced", "expanded"):
        assert agrees_with_cpu(
            backend, call_of("torch.neg", tensor(2, 3, layout=layout, grad=True), backward=(2, 3))
        )
    assert list(dict.fromkeys(seen)) == [("npu:1", (1, 2)), ("npu:1", (6, 2)), ("npu:1", (0, 1))]
    target = tensor(2, 3, layout="sliced", grad=True)
    for call in (
        call_of("torch.exp", tensor(5), form="out", out=[(5,)]),
        call_of("torch.Tensor.neg_", target, form="inplace", backward=(2, 3)),
    ):
        assert agrees_with_cpu(npu(), call) and npu().run(call).returned_target


@on_double(faults={"neg": "format"})
def test_formats_are_cast_and_read_back():
    def negated(*shape, npu_format):
        return call_of("torch.neg", tensor(*shape, npu_format=npu_format, grad=True), backward=shape)

    backend = npu()
    assert all(agrees_with_cpu(backend, negated(2, 3, 4, 5, npu_format=other)) for other in (-1, 0, 3, 4))
    assert not agrees_with_cpu(backend, negated(4, 5, npu_format=29))
    assert backend.run(negated(4, npu_format=29)).notes == ["NPU format 29 is stored as format 2 at rank 1"]
    ignored = refusal(npu(internal_formats="false"), negated(4, 5, npu_format=29))
    assert (ignored.status, ignored.reason) == ("unsupported", "a cast to NPU format 29 gave format 2")


@on_double(soc=260)
def test_a_chip_without_internal_formats_or_jit():
    backend = npu(jit="true")
    assert not backend.info.options["internal_formats"] and not backend.info.options["jit"]
    assert refusal(backend, call_of("torch.neg", tensor(4, 5, npu_format=29))).status == "unsupported"


@on_double(soc=100, saturates=True)
def test_an_old_chip():
    product = call_of("torch.mm", tensor(4, 4), tensor(4, 4))
    assert agrees_with_cpu(npu(), product) and not npu().has_non_finite
    assert not agrees_with_cpu(npu(precision_mode="allow_fp32_to_fp16"), product)
    assert refusal(npu(), call_of("torch.neg", tensor(3, dtype="bfloat16"))).status == "unsupported"


@on_double()
def test_float32_is_kept_unless_hf32_is_asked_for():
    call = call_of("torch.nn.functional.conv1d", tensor(1, 2, 8), tensor(3, 2, 3))
    assert agrees_with_cpu(npu(), call) and not agrees_with_cpu(npu(hf32="true"), call)


@on_double()
def test_dtypes_that_it_lacks():
    assert agrees_with_cpu(npu(), call_of("torch.neg", tensor(3, dtype="float64")))
    assert refusal(npu(), call_of("torch.Tensor.to", tensor(3), Constant("float64"))).status == "unsupported"
    call = call_of("torch.neg", tensor(3, dtype="complex64"))
    assert agrees_with_cpu(npu(), call) and refusal(npu(jit="true"), call).status == "unsupported"


@pytest.mark.parametrize(
    ("fault", "status", "spent"),
    [
        ("dtype", "unsupported", False),
        ("operator", "unsupported", False),
        ("argument", "error", False),
        ("memory", "error", False),
        ("fallback", "fallback", False),
        ("queued", "error", True),
        ("queued_dtype", "unsupported", True),
        ("fault", "error", True),
        ("poison", "error", True),
    ],
)
@on_double()
def test_errors_are_told_apart(fault, status, spent):
    os.environ["NPU_DOUBLE"] = json.dumps({"faults": {"tanh": fault}})
    backend, harmless = npu(), call_of("torch.neg", tensor(3))
    refused = refusal(backend, call_of("torch.tanh", tensor(3)))
    assert (refused.status, backend.spent) == (status, spent) and "PID" not in refused.reason
    assert refusal(backend, harmless).status == "skipped" if spent else agrees_with_cpu(backend, harmless)


@on_double(faults={"tanh_backward": "queued"})
def test_a_queued_failure_in_the_backward_pass_keeps_the_outputs():
    backend, call = npu(), call_of("torch.tanh", tensor(3, grad=True), backward=(3,))
    outcome = backend.run(call)
    assert torch.equal(outcome.outputs[0], call.tensors[0].tanh())
    assert outcome.grads.status == "error" and backend.spent


@on_double(
    faults={
        "logit": "own_fallback",
        "sinc": "old_fallback",
        "cosh": "warned_fallback",
        "tanh_backward": "own_fallback",
    }
)
def test_a_fallback_that_is_announced_once_is_reported_every_time():
    os.environ.update(TORCH_NPU_WARNING_DISABLE="1", RANK="3")
    reader, writer = os.pipe()
    os.dup2(writer, 2)
    backend = npu()
    for function in (
        "torch.logit",
        "torch.logit",
        "torch.special.logit",
        "torch.Tensor.logit_",
        "torch.sinc",
        "torch.special.sinc",
        "torch.cosh",
        "torch.Tensor.cosh",
    ):
        assert refusal(backend, call_of(function, tensor(3))).status == "fallback", function
    for function in ("torch.tanh", "torch.tanh", "torch.Tensor.tanh"):
        outcome = backend.run(call_of(function, tensor(3, grad=True), backward=(3,)))
        assert outcome.outputs and outcome.grads.status == "fallback", function
    assert agrees_with_cpu(backend, call_of("torch.exp", tensor(3, grad=True), backward=(3,)))
    assert os.read(reader, 1 << 16).count(b"aten::logit") == 1


@on_double()
def test_operators_without_a_derivative():
    backend, x = npu(), tensor(2, 4, grad=True)
    for call in (
        call_of("torch_npu.npu_silu_", x, form="inplace", backward=(2, 4)),
        call_of("torch_npu.npu_gemma_rms_norm", x, tensor(4), backward=(2, 4)),
    ):
        assert backend.run(call).grads.status == "unsupported"
    call = call_of("torch_npu.npu_rms_norm", x, tensor(4), backward=(2, 4))
    assert backend.run(call).grads[0].shape == (2, 4)
    assert refusal(open_backend("cpu", {}), call).status == "unsupported"


@on_double(faults={"fill": "argument"})
def test_a_result_has_to_come_from_the_device():
    assert refusal(npu(), call_of("torch.ones", 3)).reason.startswith("bad argument")
    on_the_host = KernelBackend("mine", {"torch.exp": lambda x: x.cpu().exp()}, "npu")
    assert refusal(on_the_host, call_of("torch.exp", tensor(3))).status == "fallback"

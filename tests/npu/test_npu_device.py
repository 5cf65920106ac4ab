"""The npu backend on the real torch_npu: its chips, options, formats and kernels."""

import subprocess
import sys

import pytest
import torch
from device_cases import call_of, refusal, tensor, verdict
from on_npu import configure, environment, launched, needs_wheel, on_npu

from opcheck.backends.devices.npu_errors import why_not_imported
from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend, probe
from opcheck.core.case import Constant, Large
from opcheck.errors import UsageError

SILU, SOFTPLUS = "torch.nn.functional.silu", "torch.nn.functional.softplus"
CONVOLUTION = ("torch.nn.functional.conv2d", tensor(1, 2, 8, 8), tensor(3, 2, 3, 3))


def npu(**options):
    return open_backend("npu", options)


def option(name):
    return sys.modules["torch_npu"]._C._npu_getOption(name)


def kernels_of(backend, *call):
    launched()
    backend.run(call_of(*call))
    return set(launched())


@on_npu()
def test_it_says_what_it_is_and_sets_what_it_says():
    info = probe("npu:1", {})
    assert (info.device, info.formats, info.versions["cann"]) == ("Ascend910B3", True, "9.0.0")
    assert info.options.items() >= {"hf32": False, "jit": False, "internal_formats": "auto"}.items()
    assert not torch.npu.conv.allow_hf32 and torch.npu.is_jit_compile_false()
    assert probe("npu", {"hf32": "on", "jit": "true"}).options.items() >= {"hf32": True, "jit": True}.items()
    assert torch.npu.conv.allow_hf32 and torch.npu.matmul.allow_hf32 and not torch.npu.is_jit_compile_false()
    assert "2 npu device(s)" in probe("npu:2", {}).reason
    with pytest.raises(UsageError, match="auto, true or false, not 'some'"):
        npu(internal_formats="some")


@on_npu(DEVICES=0)
def test_without_a_device_it_says_what_to_do():
    assert "npu-smi" in probe("npu", {}).fix


@needs_wheel
def test_without_cann_it_says_what_to_do():
    code = "from opcheck.backends import registry as r; r.prepare_process(); print(r.probe('npu', {}).fix)"
    env = environment() | {"LD_LIBRARY_PATH": ""}
    assert "set_env.sh" in subprocess.check_output([sys.executable, "-c", code], env=env, text=True)


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        (RuntimeError("Two accelerators cannot be used at the same time"), "CPU build of torch"),
        (ImportError("undefined symbol: _ZN2at"), "matches torch"),
    ],
)
def test_with_the_wrong_torch_it_says_what_to_do(error, fix):
    assert fix in why_not_imported(error).fix


@on_npu()
def test_right_kernels_pass_and_wrong_ones_do_not():
    backend = npu()
    for dtype in ("float32", "float16", "bfloat16"):
        x = tensor(5, 7, dtype=dtype, grad=True, layout="sliced")
        configure(aclnnSoftplusBackward="")
        assert verdict(backend, SOFTPLUS, x).status == verdict(backend, SILU, x).status == "pass"
        configure(aclnnSoftplusBackward="wrong")
        assert [check.name for check in verdict(backend, SOFTPLUS, x).checks if check.failed] == ["grad[0]"]


@on_npu()
def test_layouts_and_forms_reach_the_device():
    seen = set()

    def kernel(x):
        seen.add((str(x.device), x.stride()))
        return torch.nn.functional.silu(x)

    backend = KernelBackend("mine", {SILU: kernel}, "npu:1")
    for layout in ("transposed", "sliced", "expanded"):
        assert verdict(backend, SILU, tensor(2, 3, layout=layout, grad=True)).status == "pass"
    assert seen == {("npu:1", (1, 2)), ("npu:1", (6, 2)), ("npu:1", (0, 1))}
    x, y = tensor(2, 3, layout="sliced", grad=True), tensor(2, 3)
    assert verdict(npu(), "torch.add", y, y, form="out").status == "pass"
    assert verdict(npu(), "torch.Tensor.add_", x, y, form="inplace").status == "pass"


@on_npu(Swish="untiled")
def test_formats_are_cast_and_read_back():
    backend = npu()
    for other in (-1, 0, 3, 4):
        assert verdict(backend, SILU, tensor(2, 3, 4, 5, npu_format=other)).status == "pass"
    assert verdict(backend, SILU, tensor(4, 5, npu_format=29)).status == "mismatch"
    flat = backend.run(call_of(SILU, tensor(4, npu_format=29)))
    assert flat.notes == ["NPU format 29 is stored as format 2 at rank 1"]
    ignored = refusal(npu(internal_formats="false"), call_of(SILU, tensor(4, 5, npu_format=29)))
    assert (ignored.status, ignored.reason) == ("unsupported", "a cast to NPU format 29 gave format 2")


@on_npu()
def test_convolutions_take_the_kernels_of_production_unless_asked_otherwise():
    backend, (function, x, weight) = npu(), CONVOLUTION
    assert kernels_of(backend, *CONVOLUTION) == {"aclnnConvolution"}
    assert "Conv2D" in kernels_of(backend, function, tensor(*x.shape, npu_format=3), weight)
    assert kernels_of(backend, function, tensor(*x.shape, npu_format=0), weight) == {"aclnnConvolution"}
    assert "Conv2D" in kernels_of(npu(internal_formats="true"), *CONVOLUTION)


@on_npu()
def test_the_compiler_of_the_legacy_kernels_starts_before_the_first_case():
    npu()
    assert any(not kernel.startswith("aclnn") for kernel in launched())


@on_npu(SOC="Ascend950PR_9599")
def test_a_chip_without_internal_formats_jit_or_legacy_kernels():
    backend = npu(jit="true", internal_formats="true")
    assert backend.info.options["internal_formats"] is backend.info.options["jit"] is False
    assert npu().info.options["internal_formats"] is False
    assert refusal(backend, call_of(SILU, tensor(4, 5, npu_format=29))).status == "unsupported"
    assert refusal(backend, call_of("torch_npu.npu_silu", tensor(4))).status == "unsupported"
    assert verdict(backend, SILU, tensor(4)).status == "pass"


@on_npu(SOC="Ascend910B")
def test_an_old_chip():
    backend = npu()
    assert option("ACL_PRECISION_MODE") == b"must_keep_origin_dtype" and not backend.has_non_finite
    assert "Conv2D" in kernels_of(backend, *CONVOLUTION)
    assert refusal(backend, call_of(SILU, tensor(3, dtype="bfloat16"))).status == "unsupported"
    npu(precision_mode="allow_fp32_to_fp16")
    assert option("ACL_PRECISION_MODE") == b"allow_fp32_to_fp16"


@on_npu()
def test_dtypes_that_it_lacks():
    assert verdict(npu(), SILU, tensor(3, dtype="float64")).status == "pass"
    assert refusal(npu(), call_of("torch.Tensor.to", tensor(3), Constant("float64"))).status == "unsupported"
    call = call_of("torch.neg", tensor(3, dtype="complex64"))
    assert npu().run(call).outputs and refusal(npu(jit="true"), call).status == "unsupported"


@on_npu()
def test_operators_without_a_derivative():
    backend, x = npu(), tensor(2, 4, grad=True)
    for call in (
        call_of("torch_npu.npu_add_rms_norm", x, x, tensor(4), backward=(2, 4)),
        call_of("torch_npu.npu_gemma_rms_norm", x, tensor(4), backward=(2, 4)),
    ):
        assert backend.run(call).grads.status == "unsupported"
    call = call_of("torch_npu.npu_rms_norm", x, tensor(4), backward=(2, 4))
    assert backend.run(call).grads[0].shape == (2, 4)
    assert refusal(open_backend("cpu", {}), call).status == "unsupported"


@on_npu()
def test_a_large_call_is_built_and_read_back_on_the_device():
    result = verdict(npu(), SILU, tensor(5, grad=True), large=Large("length", 12))
    assert [(check.name, check.status) for check in result.checks][:2] == [
        ("output", "pass"),
        ("grad[0]", "pass"),
    ]
    assert result.checks[0].total > 2**12 and launched()

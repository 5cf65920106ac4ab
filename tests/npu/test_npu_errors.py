"""What torch_npu's errors mean, for a valid call and for an invalid one."""

import pytest
import torch
from device_cases import call_of, refusal, tensor, verdict
from on_npu import configure, on_npu

from opcheck.backends.devices.npu_errors import interpret
from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend

SILU = "torch.nn.functional.silu"
NO_DTYPE = "161002 EZ1001: Tensor self not implemented for DT_HALF, should be in dtype support list."


@on_npu()
def test_errors_before_the_queue_leave_the_device_usable():
    backend = open_backend("npu", {})
    for fault, valid, invalid in (
        (NO_DTYPE, "unsupported", "unsupported"),
        ("561003 EZ3002: Optype [Cat] of Ops kernel is unsupported.", "unsupported", "unsupported"),
        ("161002 EZ1001: dim is out of range", "error", "pass"),
        ("161002 EZ1001: only support 8 dimensions", "unsupported", "pass"),
        ("207001 EL0004: Failed to allocate memory.", "error", "error"),
        ("561103 EZ9999: Inner Error! The driver may be not supported.", "error", "error"),
        ("500002 no marker at all", "error", "error"),
    ):
        configure(aclnnMm=f"plan {fault}", aclnnMatmul=f"plan {fault}")
        result = verdict(backend, "torch.mm", tensor(2, 3), tensor(3, 2))
        assert result.status == valid and "PID" not in result.reason, fault
        mixed = (tensor(2, 3), tensor(3, 2, dtype="float16"))
        assert verdict(backend, "torch.mm", *mixed, raises="the dtypes differ").status == invalid, fault
    assert verdict(backend, SILU, tensor(3)).status == "pass"


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("launch 561103 EZ9999: Inner Error!", "error"),
        (f"launch {NO_DTYPE}", "unsupported"),
        ("fault 507015 aicore exception", "error"),
        (f"fault 507035 {NO_DTYPE}", "error"),
    ],
)
@on_npu()
def test_errors_in_the_queue_and_on_the_device_end_the_process(fault, status):
    backend = open_backend("npu", {})
    configure(aclnnTanh=fault)
    refused = refusal(backend, call_of("torch.tanh", tensor(3), raises="it is meant to be refused"))
    assert (refused.status, refused.blames_arguments, backend.spent) == (status, False, True)
    assert refusal(backend, call_of(SILU, tensor(3))).status == "skipped"


@on_npu(aclnnSiluBackward="launch 561103 EZ9999: Inner Error!")
def test_a_queued_failure_in_the_backward_pass_keeps_the_outputs():
    backend = open_backend("npu", {})
    checks = verdict(backend, SILU, tensor(3, grad=True)).checks
    assert [check.status for check in checks] == ["pass", "error"] and backend.spent


@on_npu()
def test_an_error_that_leaves_the_device_unusable_is_no_refusal():
    def kernel(x):
        configure(aclnnAdd="idle")
        raise IndexError("index 9 is out of range")

    backend = KernelBackend("mine", {"torch.tanh": kernel}, "npu")
    assert not refusal(backend, call_of("torch.tanh", tensor(3))).blames_arguments


@on_npu()
def test_torch_npus_own_checks():
    backend, convolution = open_backend("npu", {}), ("torch.nn.functional.conv2d", tensor(1, 2, 8, 8))
    invalid = {"kwargs": {"stride": 0}, "raises": "the stride is zero"}
    assert verdict(backend, *convolution, tensor(3, 2, 3, 3), **invalid).status == "pass"
    assert verdict(backend, "torch.linalg.svdvals", tensor(3, 3, dtype="float64")).status == "unsupported"


@pytest.mark.parametrize(
    "text",
    [
        "abs does not support automatic differentiation for outputs with complex dtype.",
        "Input data type should not be float64",
        "svd_npu only supported Float, but getDouble",
        "expected dtype Double but got float",
    ],
)
def test_limits_of_dtype_are_unsupported(text):
    assert interpret(RuntimeError(text), call_is_valid=True).status == "unsupported"


@pytest.mark.parametrize("code", ["ERR01004 OPS invalid pointer", "ERR00011 PTA timeout error"])
def test_torch_npus_codes_for_faults_blame_no_argument(code):
    assert not interpret(RuntimeError(f"it failed {code}"), call_is_valid=False).blames_arguments
    assert interpret(torch.OutOfMemoryError("no room"), call_is_valid=False).reason.startswith(
        "out of device"
    )

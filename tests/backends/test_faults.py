"""Which errors decline an invalid call, and which are faults that it set off."""

import pytest
import torch
from device_cases import call_of, tensor

from opcheck.backends.base import Refusal
from opcheck.backends.kernels import KernelBackend


class CompilerMissing(FileNotFoundError):
    pass


def refusal_of(backend):
    with pytest.raises(Refusal) as caught:
        backend.run(call_of("torch.tanh", tensor(3)))
    return Refusal(caught.value.status, caught.value.reason)


def raising(error):
    def kernel(x):
        raise error

    return KernelBackend("mine", {"torch.tanh": kernel})


@pytest.mark.parametrize(
    "text",
    [
        "CUDA error: device-side assert triggered",
        "CUDA error: unspecified launch failure",
        "Triton Error [CUDA]: misaligned address",
        "HIP error: invalid device function",
        "cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
        "CUBLAS_STATUS_NOT_INITIALIZED when calling cublasCreate(handle)",
        "ACL stream synchronize failed, error code:507899",
        "call aclnnGather failed, detail: EZ9999",
        "UR_RESULT_ERROR_DEVICE_LOST",
        "MPS backend out of memory",
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes",
        'false INTERNAL ASSERT FAILED at "Indexing.cpp":7',
        "RESOURCE_EXHAUSTED: no room",
        "a long preamble " * 60 + "an illegal memory access was encountered",
    ],
)
def test_faults_of_a_device(text):
    assert not Refusal("error", text).blames_arguments
    assert not refusal_of(raising(RuntimeError(text))).blames_arguments


@pytest.mark.parametrize(
    "kind",
    [
        UnboundLocalError,
        AttributeError,
        ModuleNotFoundError,
        MemoryError,
        RecursionError,
        CompilerMissing,
        torch.OutOfMemoryError,
    ],
)
def test_slips_of_a_kernel(kind):
    assert not refusal_of(raising(kind("x"))).blames_arguments


@pytest.mark.parametrize(
    "error",
    [
        IndexError("index 9 is out of bounds for dimension 0 with size 3"),
        RuntimeError("Expected all tensors to be on the same device, but found cuda:0 and cpu"),
        RuntimeError("call aclnnCat failed, detail: EZ1001: sizes differ. ERR00100 PTA call acl api failed"),
        ValueError("kernel size must be positive"),
        AssertionError(),
        KeyError("median"),
    ],
)
def test_errors_about_arguments(error):
    assert refusal_of(raising(error)).blames_arguments


def test_only_an_error_blames_arguments():
    assert not refusal_of(raising(NotImplementedError("no such dim"))).blames_arguments

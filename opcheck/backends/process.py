"""Environment variables: those that a worker needs before torch loads, and those that a report records."""

from __future__ import annotations

import os

#: Variables that are known to change an operator's numbers, or which device computes them.
RECORDED = (
    "ATEN_CPU_CAPABILITY",
    "DNNL_DEFAULT_FPMATH_MODE",
    "DNNL_MAX_CPU_ISA",
    "ONEDNN_DEFAULT_FPMATH_MODE",
    "ONEDNN_MAX_CPU_ISA",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "CUBLAS_WORKSPACE_CONFIG",
    "NVIDIA_TF32_OVERRIDE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "PYTORCH_MPS_FAST_MATH",
    "ASCEND_LAUNCH_BLOCKING",
    "INF_NAN_MODE_ENABLE",
    "INF_NAN_MODE_FORCE_DISABLE",
    "TASK_QUEUE_ENABLE",
    "TORCH_NPU_USE_COMPATIBLE_IMPL",
)


def prepare_process() -> None:
    """Call this in a worker before torch is imported."""
    # With torch_npu installed and CANN not set up, autoloading makes `import torch` itself fail.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    # With this set, operators that mps lacks would run on the CPU and pass.
    os.environ.pop("PYTORCH_ENABLE_MPS_FALLBACK", None)
    expose_npu_fallback()


def expose_npu_fallback() -> None:
    """Make torch_npu raise where it lacks a kernel, and keep the codes in its errors."""
    os.environ["TORCH_NPU_FALLBACK_CPU_DISABLE"] = "1"
    os.environ.pop("TORCH_NPU_COMPACT_ERROR_OUTPUT", None)

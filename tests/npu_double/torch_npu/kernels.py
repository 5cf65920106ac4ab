"""Tensors on a real `npu` device type, computed by the CPU, with an NPU's habits and optional faults."""

import os
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map

from torch_npu import npu
from torch_npu.state import chip, warn_once

_TRANSFERS = ("copy_", "_to_copy", "detach", "as_strided", "view", "alias")
_STAMP = (
    f"\n[ERROR] 2026-08-01-10:00:00 (PID:{os.getpid()}, Device:0, RankID:-1) ERR00100 PTA call acl api failed"
)
_RAISED = {
    "dtype": "EZ1001: Tensor self not implemented for DT_HALF, should be in dtype support list [DT_FLOAT,].",
    "operator": "EZ3002: Optype [Thing] of Ops kernel is unsupported.",
    "argument": "call aclnnThing failed, detail: EZ1001: dim is out of range, error code is 161002",
    "memory": "NPU out of memory. Tried to allocate 2.00 GiB",
    "poison": "call aclnnThing failed, detail: EZ9999",
}
_QUEUED = {
    "queued": "The Inner error is reported as above. The current working operator name is aclnnThing.",
    "queued_dtype": "The Inner error is reported as above. EZ1001: self not implemented for DT_HALF.",
    "fault": "npuSynchronizeDevice: AclrtSynchronizeDeviceWithTimeout, error code is 507015",
}
_NOTICES = {
    "fallback": "CAUTION: The operator 'aten::{}' is not currently supported on the NPU backend and will "
    "fall back to run on the CPU. This may have performance implications.",
    "own_fallback": "CAUTION: The operator aten::{} is currently not supported on the NPU backend. Now this "
    "operator will fallback to run on the CPU and may have performance implications.",
    "old_fallback": "kernel [{}] is not supported by NPU currently. Now this kernel is running on CPU.",
}


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host, npu_format=None):
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            host.shape,
            strides=host.stride(),
            storage_offset=host.storage_offset(),
            dtype=host.dtype,
            # Autograd has one queue for a device written in Python, so all devices share an index.
            device="npu:0",
        )
        self.host = host
        self.npu_format = {4: 0, 5: 30}.get(host.dim(), 2) if npu_format is None else npu_format
        return self

    def __repr__(self):
        return f"npu({self.host})"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return run(func, args, dict(kwargs or {}))


def run(func, args, kwargs):
    name = func.overloadpacket.__name__
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    ours = [tensor for tensor in tensors if isinstance(tensor, NpuTensor)]
    if name not in _TRANSFERS and len({t.device for t in tensors if t.dim() or not t.is_cpu}) > 1:
        raise RuntimeError("Expected all tensors to be on the same device")
    fault = chip.faults.get(name.removesuffix("_"), "")
    _misbehave(name.removesuffix("_"), fault)

    device = kwargs.get("device") or ours[0].device
    if "device" in kwargs:
        kwargs["device"] = "cpu"
    if name == "_to_copy":
        _convert(args[0], kwargs, device)
    args, kwargs = tree_map(lambda v: v.host if isinstance(v, NpuTensor) else v, (args, kwargs))
    if name == "_softmax" and args[2]:
        args = (args[0].float(), args[1], False)
    if fault == "tanh":
        kwargs["approximate"] = "tanh"
    if _reduces_float32(name):
        args = tree_map(_halved, args)
    result = func(*args, **kwargs)

    computed = name not in _TRANSFERS and not func.is_view
    wrong = chip.dead or (fault == "format" and any(tensor.npu_format == 29 for tensor in ours))

    def finish(value):
        if not isinstance(value, torch.Tensor):
            return value
        if computed and wrong:
            value.fill_(1)
        if computed and chip.saturates and value.is_floating_point():
            value.nan_to_num_()
        for tensor in tensors:
            if getattr(tensor, "host", tensor) is value and func._schema.is_mutable:
                return _resized(tensor)
        if device.type == "cpu":
            return value
        return NpuTensor(value, None if computed else ours[0].npu_format)

    return tree_map(finish, result)


def _misbehave(name, fault):
    if fault == "fallback" and os.environ.get("TORCH_NPU_FALLBACK_CPU_DISABLE") == "1":
        raise RuntimeError(f"aten::{name} has no NPU kernel, and TORCH_NPU_FALLBACK_CPU_DISABLE=1 is set")
    if fault in _NOTICES:
        warn_once(_NOTICES[fault].format(name))
    if fault == "warned_fallback" and name not in chip.said:
        chip.said.add(name)
        warnings.warn(
            f"{name} is not supported by NPU currently. Now this kernel is running on CPU.", stacklevel=1
        )
    if fault in _QUEUED and not chip.dead:
        chip.pending, chip.dead = _QUEUED[fault] + _STAMP, True
    if fault in _RAISED:
        chip.dead |= fault == "poison"
        raise (torch.OutOfMemoryError if fault == "memory" else RuntimeError)(_RAISED[fault] + _STAMP)
    if fault == "abort":
        os.write(2, b"aicore exception: the last words\n")
        os.abort()


def _convert(source, kwargs, device):
    if kwargs.get("memory_format") is torch.channels_last:
        raise RuntimeError("Only contiguous_format or preserve_format is supported.")
    if device.type == "npu" and kwargs.get("dtype") is torch.float64 and source.dtype is not torch.float64:
        warn_once("Device do not support double dtype now, dtype cast replace with float.")
        kwargs["dtype"] = torch.float32


def _reduces_float32(name):
    if name == "convolution":
        return npu.conv.allow_hf32
    if name == "mm":
        return npu.matmul.allow_hf32 or (chip.soc < 220 and chip.precision_mode != "must_keep_origin_dtype")
    return False


def _halved(value):
    return value.half().float() if getattr(value, "dtype", None) is torch.float32 else value


def _resized(tensor):
    if isinstance(tensor, NpuTensor) and tensor.shape != tensor.host.shape:
        tensor.data = NpuTensor(tensor.host)
    return tensor


def _empty(size, dtype=None, layout=None, device=None, pin_memory=None, memory_format=None):
    if chip.jit and dtype is not None and dtype.is_complex:
        raise RuntimeError(
            "Current settings do not support Complex dtype. Please try again with jit_compile=False."
        )
    return NpuTensor(torch.empty(size, dtype=dtype))


def _empty_strided(size, stride, **options):
    """Drops the strides, so that a transfer makes a tensor contiguous."""
    return _empty(size, **options)


library = torch.library.Library("aten", "IMPL")
library.impl("empty.memory_format", _empty, "PrivateUse1")
library.impl("empty_strided", _empty_strided, "PrivateUse1")
library.impl("_copy_from", lambda source, target, non_blocking=False: target.copy_(source), "PrivateUse1")

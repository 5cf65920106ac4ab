"""What an exception from torch_npu means."""

from __future__ import annotations

import re

import torch

from opcheck.backends.base import Refusal
from opcheck.backends.devices.host import HOST
from opcheck.backends.faults import CANN_BAD_ARGUMENT, CANN_FAULT, is_fault
from opcheck.errors import BackendUnavailable, describe

_QUEUED = re.compile("The Inner error is reported as above")
_FALLBACK = re.compile("TORCH_NPU_FALLBACK_CPU_DISABLE")
_MEMORY = re.compile(r"NPU out of memory|EL0004|\b207001\b")
#: The kernel is missing, whatever the arguments are.
_NO_KERNEL = re.compile(
    r"not implemented for DT_|EZ3002|not in libopapi\.so|unsupported cast|only support aclnn"
    r"|Acl op is disabled|soc version|(upgrade|update) the (version of )?CANN|upgrade CANN"
    r"|the nnal package",
    re.IGNORECASE,
)
#: These state a limit of torch_npu if the call is valid. If it is not, they are how torch_npu declines it.
_LIMIT = re.compile(
    r"ERR0[01]007|(does|do) not support|not (currently )?supported|only support"
    r"|(d?type|dtypes) (should|must|can) ?not be|expected (dtype|scalar type) double but",
    re.IGNORECASE,
)
_STAMPS = re.compile(
    r"(\[ERROR\] \d{4}-\d\d-\d\d-[\d:.]+ \(PID:[^)]*\)|\[PID: ?\d+\] \d{4}-\d\d-\d\d-[\d:.]+) ?"
)


def stops_the_queue(error: Exception) -> bool:
    """After these, torch_npu drops work without raising, so later outputs are garbage."""
    return bool(_QUEUED.search(str(error)) or CANN_FAULT.search(str(error)))


def interpret(error: Exception, call_is_valid: bool) -> Refusal:
    """The order matters: one message may carry the markers of several classes."""
    text = str(error)
    # CANN stamps its messages with the time and the process, which would split one fault into many.
    reason = _STAMPS.sub("", describe(error, 2000))[:600]
    if CANN_FAULT.search(text):
        return Refusal("error", f"device fault: {reason}")
    if _FALLBACK.search(text):
        return Refusal("fallback", reason)
    if isinstance(error, torch.OutOfMemoryError) or _MEMORY.search(text):
        return Refusal("error", f"out of device memory: {reason}")
    if _NO_KERNEL.search(text) or (call_is_valid and _LIMIT.search(text) and not is_fault(text)):
        return Refusal("unsupported", reason)
    if CANN_BAD_ARGUMENT.search(text):
        return Refusal("error", f"bad argument: {reason}")
    if _QUEUED.search(text):
        return Refusal("error", f"queued: {reason}")
    return Refusal(HOST.refusal(error).status, reason)


def why_not_imported(error: BaseException) -> BackendUnavailable:
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__) is not None and cause not in causes:
        causes.append(cause)
    text = " ".join(map(str, causes))
    release = torch.__version__.partition("+")[0]
    matching = (
        f"install the torch_npu release that matches torch {release} (pip install 'torch-npu=={release}.*')"
    )
    if isinstance(error, ModuleNotFoundError) and error.name == "torch_npu":
        return BackendUnavailable(
            "torch_npu is not installed", f"on a machine with an Ascend NPU, {matching}"
        )
    if library := re.search(r"lib(hccl|ascend\w*|acl\w*)\.so", text):
        return BackendUnavailable(
            f"torch_npu cannot load CANN's {library[0]}",
            "install CANN and source its set_env.sh, usually /usr/local/Ascend/ascend-toolkit/set_env.sh",
        )
    if "Two accelerators" in text:
        return BackendUnavailable(
            f"torch_npu does not load beside another accelerator, and torch {torch.__version__} has one",
            f"install the CPU build of torch {release}",
        )
    return BackendUnavailable(f"torch_npu does not load ({describe(causes[-1], 300)})", matching)

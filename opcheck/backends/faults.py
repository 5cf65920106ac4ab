"""Tells a fault of a device or a kernel from an error that blames a call's arguments.

An error reaches the judge as its text, from any runtime and through any plug-in, so the text decides.
"""

from __future__ import annotations

import builtins
import re

from opcheck.errors import describe

#: Ends the reason of an error after which the device no longer computes.
LEFT_UNUSABLE = "; the device is unusable afterwards"

#: No check of arguments raises these on purpose.
_SLIPS = (
    *(NameError, AttributeError, ImportError, SyntaxError, RecursionError, ReferenceError, StopIteration),
    *(OSError, EOFError, MemoryError, BufferError, SystemError, SystemExit),
)
_CLASS_NAME = re.compile(r"\b([A-Z]\w+)\)?(?::|$)")
_NO_MEMORY = (
    r"out.?of.?(\w+ )?memory|(can't|cannot|failed to|unable to) allocate|bad_alloc|_ALLOC_FAILED"
    r"|not enough memory|resource.exhausted|(?-i:\bOOM\b|\bMemoryError\b)"
)
_FAULT = re.compile(
    "|".join(
        (
            # The device
            r"illegal (memory|address|instruction|access)|misaligned address|memory access fault|page fault",
            r"device[- ]side assert|launch (fail|error|timed out)|(failed|unable) to launch|for launch",
            r"(device|gpu|hardware|aicore|ai core|vector core) (\w+ )?(fault|lost|hang|reset|exception)",
            r"segmentation fault|segfault|bus error|access violation|(?-i:\bSIG(SEGV|BUS|ILL|ABRT)\b)",
            r"timed out|watchdog|\b(ecc|uce) error|uncorrectable|force stop|corrupt",
            # Its runtime and libraries
            r"\b(cuda|hip|rocm|hsa|musa|xpu|sycl|level.zero|opencl|vulkan|metal|mps|npu|acl|cann|[nhr]ccl|driver"
            r"|(cu|hip|roc)(blas|blaslt|dnn|fft|solver|sparse|rand)|miopen|nvrtc)"
            r"\]?:? (driver |runtime |kernel |backend )?(error|failure|exception)",
            r"(?-i:\b(CU[A-Z]+|HIP[A-Z]*|HSA|ACL|ZE|UR|PI|VK)_(STATUS|ERROR|RESULT)_|\bCUFFT_[A-Z])",
            r"(?-i:\b(cuda|hip)Error|miopenStatus|rocblas_status|AcceleratorError|CudaError|\bINTERNAL:)",
            r"\baclrt\w+|acl stream|code(:| is) ?507\d{3}\b|(?-i:\bE[A-Z]9999\b)|inner error",
            # Of torch_npu's own codes, only 1 to 3 and 7 are about parameters, types, values and features.
            r"(?-i:\bERR0\d(00[45689]|01[0-2])\b)",
            # Memory
            _NO_MEMORY,
            r"out.?of.?(\w+ )?resource",
            # The library's own bugs
            r"internal (assert|error)|please report a bug",
            re.escape(LEFT_UNUSABLE),
        )
    ),
    re.IGNORECASE,
)
#: CANN words every failure of an operator alike, and marks those that are about its arguments.
_CANN_FAILURE = re.compile(r"call acl\w+ failed|NPU function error|\bERR0\d[123]00\b")
CANN_BAD_ARGUMENT = re.compile(r"EZ1001|\b161002\b")
CANN_FAULT = re.compile(r"\b5070(11|14|15|18|34|35)\b|UCE ERROR|ECC ERROR|FORCE STOP")


def is_fault(reason: str) -> bool:
    if _FAULT.search(reason) or CANN_FAULT.search(reason):
        return True
    if _CANN_FAILURE.search(reason) and not CANN_BAD_ARGUMENT.search(reason):
        return True
    classes = (getattr(builtins, name, None) for name in _CLASS_NAME.findall(reason))
    return any(isinstance(found, type) and issubclass(found, _SLIPS) for found in classes)


def lacks_memory(reason: str) -> bool:
    return re.search(_NO_MEMORY, reason, re.IGNORECASE) is not None


def reason_of(error: BaseException) -> str:
    """An exception as one line, in which `is_fault` finds what the exception's class and whole text show."""
    reason = describe(error)
    if is_fault(reason):
        return reason
    if slip := next((kind for kind in _SLIPS if isinstance(error, kind)), None):
        return f"{reason} ({slip.__name__}: its base class)"
    cut_off = _FAULT.search(str(error))
    return f"{reason} {cut_off[0]}" if cut_off else reason

"""The few things that differ between places where eager torch code runs. The base class is the host."""

from __future__ import annotations

import platform
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from opcheck.backends.base import Outcome, Refusal
from opcheck.backends.faults import reason_of
from opcheck.core.case import Case, TensorSpec
from opcheck.core.layouts import PADDING
from opcheck.report.model import BackendInfo

Phase = Literal["forward", "backward"]

#: How torch says that it has no kernel, where it does not raise NotImplementedError.
_NO_KERNEL = re.compile(
    r"not implemented for '|is not currently (implemented|supported)|derivative for .* is not implemented"
    r"|Unsupported dtype|Low precision dtypes not supported|does not have a deterministic implementation"
    r"|(doesn't|does not) support (float64|bf16|bfloat16|half)"
    r"|(don't|does not) support automatic differentiation",
    re.IGNORECASE,
)


class Device:
    #: Set once a failure has left the device in a state that cannot be trusted.
    spent = False
    has_non_finite = True
    #: Gives a fresh copy of a host tensor on this device.
    upload = staticmethod(torch.clone)

    def describe(self, name: str) -> BackendInfo:
        return BackendInfo(name, device=processor(), versions={"torch": str(torch.__version__)})

    def admit(self, case: Case) -> None:
        """Raise `Refusal` if the device is known not to take this case."""

    def reformat(self, tensor: Tensor, spec: TensorSpec, notes: list[str]) -> Tensor:
        """Put an uploaded tensor into the device's own storage format."""
        return tensor

    def blank(self, like: Tensor) -> Tensor:
        """A tensor to give as `out=`."""
        return self.upload(torch.full(like.shape, PADDING, dtype=like.dtype))

    def repeat(self, outcome: Outcome, again: Callable[[], Outcome]) -> None:
        """Fill in `outcome.alternatives`, if results may lie in memory that held a right answer before."""

    def seed(self, seed: int) -> bytes:
        """Seed torch's generators, of the host and of this device, and give their `stream`."""
        torch.default_generator.manual_seed(seed)
        return self.stream()

    def stream(self) -> bytes:
        """The state of those generators."""
        return torch.get_rng_state().numpy().tobytes()

    def running(self, case: Case, phase: Phase) -> AbstractContextManager[None]:
        """Surrounds the operator. On leaving, its work is done and its errors have been raised."""
        return _NOTHING

    def check_origin(self, returned: object) -> None:
        """Raise `Refusal` if what an operator returned was not computed here."""

    def download(self, tensor: Tensor) -> Tensor:
        if tensor.requires_grad:
            tensor = tensor.detach()
        if not tensor.is_cpu:
            tensor = tensor.cpu()
        if tensor.layout is not torch.strided:
            tensor = tensor.to_dense()
        if _NAMED_TENSORS and any(getattr(tensor, "names")):  # noqa: B009 (newer torch lacks it)
            tensor = getattr(tensor, "rename")(None)  # noqa: B009
        return tensor.resolve_conj().resolve_neg() if tensor.is_conj() or tensor.is_neg() else tensor

    def may_lack_derivative(self, case: Case) -> bool:
        """Whether a missing backward formula is a stated limit of this operator, and so no fault."""
        return False

    def refusal(self, error: Exception) -> Refusal:
        """What an exception from this device means."""
        lacking = isinstance(error, NotImplementedError) or _NO_KERNEL.search(str(error))
        return Refusal("unsupported" if lacking else "error", reason_of(error))


HOST = Device()
_NOTHING = nullcontext()
_NAMED_TENSORS = hasattr(Tensor, "refine_names")


def processor() -> str:
    try:
        found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    except OSError:
        found = None
    return found[1] if found else platform.processor() or platform.machine()

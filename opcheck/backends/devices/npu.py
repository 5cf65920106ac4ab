"""Ascend NPUs, through torch_npu."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

from opcheck.backends.base import Refusal
from opcheck.backends.devices.accelerator import Accelerator
from opcheck.backends.devices.host import Phase
from opcheck.backends.devices.npu_fallback import refusing_fallback
from opcheck.backends.faults import CANN_BAD_ARGUMENT, CANN_FAULT
from opcheck.backends.options import Option
from opcheck.backends.process import expose_npu_fallback
from opcheck.core.case import Case, Constant, TensorSpec
from opcheck.errors import BackendUnavailable, describe
from opcheck.report.model import BackendInfo

#: Each internal storage format, with the base format that it is a tiling of.
_BASE_OF = {3: 0, 4: 0, **dict.fromkeys((29, 50, 51, 52, 53, 54), 2), 27: 30, 32: 30, 33: 30}
#: Chips below this SoC version predate the A2, and may compute float32 in float16.
_FIRST_A2 = 220

_FALLBACK = re.compile("TORCH_NPU_FALLBACK_CPU_DISABLE")
_MEMORY = re.compile(r"NPU out of memory|EL0004|\b207001\b")
_UNSUPPORTED = re.compile(r"not implemented for DT_|EZ3002|ERR0[01]007|not in libopapi\.so|unsupported cast")
_QUEUED = re.compile("The Inner error is reported as above")


class Npu(Accelerator):
    @staticmethod
    def options_of(kind: str) -> dict[str, Option]:
        return {
            "hf32": False,
            "jit": False,
            "precision_mode": "must_keep_origin_dtype",
            "internal_formats": True,
            "deterministic": False,
        }

    def _load(self) -> None:
        expose_npu_fallback()
        try:
            self.torch_npu: Any = importlib.import_module("torch_npu")
        except Exception as error:
            raise _why_not_imported(error) from error
        self.versions["torch_npu"] = str(getattr(self.torch_npu, "__version__", "unknown"))

    def _absent(self) -> BackendUnavailable:
        return BackendUnavailable(
            "torch_npu finds no NPU",
            "check `npu-smi info`, and that ASCEND_RT_VISIBLE_DEVICES, if set, is in ascending order",
        )

    def _configure(self) -> None:
        npu, utils, options = self.module, self.torch_npu.npu.utils, self.options
        npu.set_device(self.index)
        soc = int(utils.get_soc_version())
        # CANN chooses the default, so it is set either way. The 950 has no JIT, so it is read back.
        try:
            npu.set_compile_mode(jit_compile=options["jit"])
        except RuntimeError:
            if options["jit"]:
                raise
        options["jit"] = not npu.is_jit_compile_false()
        npu.conv.allow_hf32 = npu.matmul.allow_hf32 = options["hf32"]
        # From the A2 on this is the default already.
        if soc < _FIRST_A2 or options["precision_mode"] != self.options_of("npu")["precision_mode"]:
            npu.set_option({"ACL_PRECISION_MODE": options["precision_mode"]})
        try:
            npu.config.allow_internal_format = options["internal_formats"]
        except RuntimeError:
            # The 950 refuses the switch. Each cast is read back, so nothing rests on it.
            options["internal_formats"] = False
        self.has_non_finite = bool(utils.is_support_inf_nan())
        self._has_bfloat16 = bool(npu.is_bf16_supported())
        self.versions["soc"] = str(soc)
        with suppress(Exception):
            self.versions["cann"] = str(self.torch_npu.utils.get_cann_version() or "unknown")

    def describe(self, name: str) -> BackendInfo:
        info = super().describe(name)
        if not self.has_non_finite:
            info.device = f"{info.device} (saturating)"
        info.formats, info.compiles = True, bool(self.options["jit"])
        return info

    def admit(self, case: Case) -> None:
        asked = {arg.name for arg in (*case.args, *case.kwargs.values()) if isinstance(arg, Constant)}
        dtypes = asked | {tensor.dtype for _, tensor in case.inputs}
        if "bfloat16" in dtypes and not self._has_bfloat16:
            raise Refusal("unsupported", "this chip has no bfloat16")
        if self.options["jit"] and dtypes & {"complex64", "complex128"}:
            raise Refusal("unsupported", "torch_npu allocates no complex tensors in JIT mode")
        if "float64" in asked and self.upload(torch.ones(1)).double().dtype is not torch.float64:
            raise Refusal("unsupported", "torch_npu gives float32 when asked to convert to float64")

    def reformat(self, tensor: Tensor, spec: TensorSpec, notes: list[str]) -> Tensor:
        wanted = spec.npu_format
        if wanted is None or wanted == -1:
            return tensor
        cast = self.torch_npu.npu_format_cast
        try:
            tensor = cast(tensor, wanted)
        except RuntimeError as error:
            if "unsupported cast" not in str(error) or wanted not in _BASE_OF:
                raise
            tensor = cast(cast(tensor, _BASE_OF[wanted]), wanted)
        # A cast that is not allowed gives the base format, with one warning for the whole process.
        got = int(self.torch_npu.get_npu_format(tensor))
        if got != wanted:
            cannot_apply = wanted not in _BASE_OF or (_BASE_OF[wanted] == 2 and tensor.dim() < 2)
            if not cannot_apply:
                raise Refusal("unsupported", f"a cast to NPU format {wanted} gave format {got}")
            note = f"NPU format {wanted} is stored as format {got} at rank {tensor.dim()}"
            if note not in notes:
                notes.append(note)
        return tensor

    @contextmanager
    def running(self, case: Case, phase: Phase) -> Iterator[None]:
        with refusing_fallback(case.function, phase), super().running(case, phase):
            yield

    def may_lack_derivative(self, case: Case) -> bool:
        return case.function.startswith(("torch_npu.", "torch.ops.npu."))

    def _interpret(self, error: Exception) -> Refusal:
        """The order matters: one message may carry the markers of several classes."""
        text = str(error)
        # After a queued failure the queue drops work without raising, so later outputs are garbage.
        self.spent = self.spent or bool(_QUEUED.search(text) or CANN_FAULT.search(text))
        reason = _summary(error)
        if _FALLBACK.search(text):
            return Refusal("fallback", reason)
        if isinstance(error, torch.OutOfMemoryError) or _MEMORY.search(text):
            return Refusal("error", f"out of device memory: {reason}")
        if _UNSUPPORTED.search(text):
            return Refusal("unsupported", reason)
        for meaning, marker in (
            ("bad argument", CANN_BAD_ARGUMENT),
            ("device fault", CANN_FAULT),
            ("queued", _QUEUED),
        ):
            if marker.search(text):
                return Refusal("error", f"{meaning}: {reason}")
        return Refusal(super()._interpret(error).status, reason)


def _summary(error: Exception) -> str:
    """CANN stamps its messages with the time and the process, which would split one fault into many."""
    stamps = r"\[ERROR\] \d{4}-\d\d-\d\d-[\d:.]+ \(PID:[^)]*\)|\[PID: ?\d+\] \d{4}-\d\d-\d\d-[\d:.]+"
    return re.sub(stamps + " ?", "", describe(error, 2000))[:600]


def _why_not_imported(error: BaseException) -> BackendUnavailable:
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

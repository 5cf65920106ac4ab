"""Ascend NPUs, through torch_npu."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from opcheck.backends.base import Refusal
from opcheck.backends.devices.accelerator import Accelerator
from opcheck.backends.devices.npu_errors import interpret, stops_the_queue, why_not_imported
from opcheck.backends.devices.npu_limits import broken_limit
from opcheck.backends.options import Option, read_options
from opcheck.backends.process import expose_npu_fallback
from opcheck.core.case import Case, Constant, TensorSpec
from opcheck.core.layouts import NPU_BASE_FORMAT, needs_internal_formats
from opcheck.errors import BackendUnavailable, UsageError
from opcheck.report.model import BackendInfo

#: Chips below this SoC version predate the A2, and may compute float32 in float16.
_FIRST_A2 = 220
#: The 310B has later numbers, and allows internal formats by default as the older chips do.
_310B = range(240, 250)
#: ATB plans these calls from lengths that it reads on the host: the position and name of that argument.
_HOST_ARGUMENTS = {
    "_npu_paged_attention": ("7", "context_lens"),
    "_npu_flash_attention_unpad": ("3", "seq_len"),
}


class Npu(Accelerator):
    def __init__(self, kind: str, index: int, options: Mapping[str, str]) -> None:
        self._call_is_valid = True
        self._on_host: list[TensorSpec] = []
        self._formats = _read_formats(options.get("internal_formats", "auto"))
        super().__init__(kind, index, options)

    @staticmethod
    def options_of(kind: str) -> dict[str, Option]:
        return {
            "hf32": False,
            "jit": False,
            "precision_mode": "must_keep_origin_dtype",
            "internal_formats": "auto",
            "deterministic": False,
        }

    def _load(self) -> None:
        expose_npu_fallback()
        try:
            self.torch_npu: Any = importlib.import_module("torch_npu")
        except Exception as error:
            raise why_not_imported(error) from error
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
        self._formats_by_default = soc < _FIRST_A2 or soc in _310B
        options["internal_formats"] = self._formats if self._allow_formats(True) else False
        self.has_non_finite = bool(utils.is_support_inf_nan())
        self._has_bfloat16 = bool(npu.is_bf16_supported())
        self.versions["soc"] = str(soc)
        # Which of its two sets of kernels torch_npu uses for gelu, max pooling and a few more.
        self.versions["compatible_impl"] = str(int(self._option("TORCH_NPU_USE_COMPATIBLE_IMPL") == b"1"))
        with suppress(Exception):
            self.versions["cann"] = str(self.torch_npu.utils.get_cann_version() or "unknown")
        self._start_compiler()

    def _allow_formats(self, allowed: bool) -> bool:
        """Returns what took effect: the 950 refuses the switch, with no more than a warning."""
        with suppress(RuntimeError):
            self.module.config.allow_internal_format = allowed
        return self._option("ALLOW_INTERNAL_FORMAT") == b"enable"

    def _option(self, name: str) -> bytes | None:
        return self.torch_npu._C._npu_getOption(name)

    def _start_compiler(self) -> None:
        """The first legacy kernel starts CANN's compiler, which can take longer than a call may."""
        # Where legacy kernels are off or do not work, the cases that need one will say so.
        with suppress(Exception):
            self.torch_npu.npu_slice(self.upload(torch.ones(2)), [0], [1])
            self.synchronize()

    def describe(self, name: str) -> BackendInfo:
        info = super().describe(name)
        if not self.has_non_finite:
            info.device = f"{info.device} (saturating)"
        info.formats, info.compiles = True, bool(self.options["jit"])
        return info

    def admit(self, case: Case) -> None:
        self._call_is_valid = not case.raises
        labels = _HOST_ARGUMENTS.get(case.function.rpartition(".")[2], ())
        self._on_host = [spec for label, spec in case.inputs if label in labels]
        # With internal formats allowed, convolutions take the legacy kernels whatever their inputs are.
        needed = needs_internal_formats(case)
        self._allow_formats(
            needed or self._formats_by_default if self._formats == "auto" else bool(self._formats)
        )
        if limit := broken_limit(case):
            raise Refusal("unsupported", f"torch_npu documents that {limit}")
        asked = {arg.name for arg in (*case.args, *case.kwargs.values()) if isinstance(arg, Constant)}
        dtypes = asked | {tensor.dtype for _, tensor in case.inputs}
        if "bfloat16" in dtypes and not self._has_bfloat16:
            raise Refusal("unsupported", "this chip has no bfloat16")
        if self.options["jit"] and dtypes & {"complex64", "complex128"}:
            raise Refusal("unsupported", "torch_npu allocates no complex tensors in JIT mode")
        if "float64" in asked and self.upload(torch.ones(1)).double().dtype is not torch.float64:
            raise Refusal("unsupported", "torch_npu gives float32 when asked to convert to float64")

    def reformat(self, tensor: Tensor, spec: TensorSpec, notes: list[str]) -> Tensor:
        if any(spec is each for each in self._on_host):
            return self.download(tensor)
        wanted = spec.npu_format
        if wanted is None or wanted == -1:
            return tensor
        cast = self.torch_npu.npu_format_cast
        try:
            tensor = cast(tensor, wanted)
        except RuntimeError as error:
            if "unsupported cast" not in str(error) or wanted not in NPU_BASE_FORMAT:
                raise
            tensor = cast(cast(tensor, NPU_BASE_FORMAT[wanted]), wanted)
        # A cast that is not allowed gives the base format, with one warning for the whole process.
        got = int(self.torch_npu.get_npu_format(tensor))
        if got != wanted:
            cannot_apply = wanted not in NPU_BASE_FORMAT or (
                NPU_BASE_FORMAT[wanted] == 2 and tensor.dim() < 2
            )
            if not cannot_apply:
                raise Refusal("unsupported", f"a cast to NPU format {wanted} gave format {got}")
            note = f"NPU format {wanted} is stored as format {got} at rank {tensor.dim()}"
            if note not in notes:
                notes.append(note)
        return tensor

    def may_lack_derivative(self, case: Case) -> bool:
        return case.function.startswith(("torch_npu.", "torch.ops.npu.", "torch.ops.atb."))

    def _interpret(self, error: Exception) -> Refusal:
        self.spent = self.spent or stops_the_queue(error)
        return interpret(error, self._call_is_valid)


def _read_formats(text: str) -> Option:
    if str(text).strip().lower() == "auto":
        return "auto"
    try:
        return read_options({"switch": False}, {"switch": text})["switch"]
    except UsageError:
        raise UsageError(
            f"backend option internal_formats must be auto, true or false, not {text!r}"
        ) from None

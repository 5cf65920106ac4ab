"""ONNX Runtime sessions on exactly one provider."""

from __future__ import annotations

import ctypes
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from torch import Tensor

from opcheck.backends.base import Refusal
from opcheck.backends.onnx.levels import ORT_NAMES
from opcheck.errors import describe

CPU = "CPUExecutionProvider"
_ONNX_BFLOAT16 = 16
_FATAL_ONLY = 4
_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"
_LACKING = re.compile(
    r"Type '[^']*' of input parameter .* is invalid|has unsupported type|Could not find an implementation"
    r"|not (yet |currently )?(supported|implemented)|unsupported|only supports?|does not support"
    r"|only \*guarantees\*",
    re.IGNORECASE,
)
#: Where ONNX Runtime was built, which says nothing and differs between releases.
_SOURCE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S*/onnxruntime/\S+:\d+ ")


class OrtSession:
    """Raises `Refusal` if the provider cannot run the whole graph.

    A model in a file is a user's, and runs as theirs would: with the CPU behind the provider. `save_to` gets
    the graph as it is after optimisation.
    """

    def __init__(
        self,
        model: bytes | Path,
        provider: str,
        settings: dict[str, str],
        level: str,
        half: bool,
        save_to: Path | None = None,
    ) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, ORT_NAMES[level])
        options.log_severity_level = _FATAL_ONLY
        # An arena would keep the largest case's memory for as long as its session is cached.
        options.enable_cpu_mem_arena = False
        if save_to:
            options.optimized_model_filepath = str(save_to)
            options.add_session_config_entry(_WEIGHTS_FILE, f"{save_to.name}.data")
        if provider != CPU and isinstance(model, bytes):
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        #: Whether float16 operators were replaced by float32 ones between casts.
        self.widened = False
        if half and provider == CPU:
            with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
                placed = Path(folder, "placed.onnx")
                options.optimized_model_filepath = str(placed)
                self._open(model, options, provider, settings)
                self.widened = b"InsertedPrecisionFreeCast" in placed.read_bytes()
        else:
            self._open(model, options, provider, settings)
        self.inputs = [value.name for value in self._session.get_inputs()]
        self.defaults = [value.name for value in self._session.get_overridable_initializers()]
        self.outputs = [value.name for value in self._session.get_outputs()]
        self._returns_bfloat16 = any("bfloat16" in value.type for value in self._session.get_outputs())

    def _open(self, model: bytes | Path, options: Any, provider: str, settings: dict[str, str]) -> None:
        try:
            self._session = ort.InferenceSession(model, options, [(provider, settings)], enable_fallback=0)
        except Exception as error:
            raise _refusal(error) from error
        self._session.disable_fallback()
        # A provider whose libraries do not load is dropped with no more than a warning.
        if provider not in self._session.get_providers():
            raise Refusal("fallback", f"{provider} did not start, and ONNX Runtime chose the CPU instead")

    def run(self, tensors: Sequence[Any]) -> list[Any]:
        """Text and sequences come and go as ONNX Runtime has them."""
        real = [torch.view_as_real(t) if isinstance(t, Tensor) and t.is_complex() else t for t in tensors]
        feed = dict(zip(self.inputs, real, strict=True))
        try:
            if self._returns_bfloat16 or any(getattr(t, "dtype", None) is torch.bfloat16 for t in real):
                values = {name: _to_value(tensor) for name, tensor in feed.items()}
                return [_to_tensor(v) for v in self._session.run_with_ort_values(self.outputs, values)]
            arrays = {name: t.numpy() if isinstance(t, Tensor) else t for name, t in feed.items()}
            results = self._session.run(self.outputs, arrays)
            return [
                torch.from_numpy(r) if isinstance(r, np.ndarray) and r.dtype != object else r for r in results
            ]
        except Exception as error:
            raise _refusal(error) from error


def _to_value(tensor: Tensor) -> Any:
    """numpy has no bfloat16, and older builds have no DLPack, so it travels as 16-bit integers."""
    if tensor.dtype == torch.bfloat16:
        bits = tensor.view(torch.int16).numpy()
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, _ONNX_BFLOAT16)
    return ort.OrtValue.ortvalue_from_numpy(tensor.numpy())


def _to_tensor(value: Any) -> Tensor:
    if value.data_type() != "tensor(bfloat16)":
        return torch.from_numpy(value.numpy().copy())
    tensor = torch.empty(value.shape(), dtype=torch.bfloat16)
    if tensor.numel():
        ctypes.memmove(tensor.data_ptr(), value.data_ptr(), tensor.nbytes)
    return tensor


def _refusal(error: Exception) -> Refusal:
    reason = _SOURCE.sub("", describe(error, 2000))[:600]
    if "fallback to CPU EP has been explicitly disabled" in str(error):
        return Refusal("fallback", "the provider leaves part of the graph to the CPU")
    lacking = type(error).__name__ == "NotImplemented" or _LACKING.search(reason)
    return Refusal("unsupported" if lacking else "error", reason)

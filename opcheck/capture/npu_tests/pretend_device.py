"""Lets a torch_npu test run on the CPU, and records the calls that it would have made on the NPU.

A tensor "on the NPU" is a CPU tensor whose storage carries a mark, so its views are there too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from opcheck.capture.goldens.placeholder import passed_to, unknown_in
from opcheck.capture.npu_tests.expectations import ExpectationRecorder
from opcheck.capture.recording import vocabulary
from opcheck.capture.recording.recorder import tensors_in
from opcheck.cases.operators.resolve import resolve

#: What `torch.device("npu")` gives. No real program uses this index.
NPU = torch.device("cpu", 101)
_NAMED_TENSORS = hasattr(Tensor, "refine_names")
_LOW = (torch.float16, torch.bfloat16)


def _holder(tensor: Tensor) -> Any:
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout is torch.strided and not tensor.is_nested else tensor


def on_npu(tensor: Tensor) -> bool:
    return hasattr(_holder(tensor), "npu_format")


def mark(tensor: Tensor, npu_format: int | None = None) -> Tensor:
    with torch._C.DisableTorchFunction():
        _holder(tensor).npu_format = (npu_format, tensor.shape)
    return tensor


def format_of(tensor: Tensor) -> int | None:
    """A view of another shape would be read through the base format."""
    stored, shape = getattr(_holder(tensor), "npu_format", (None, None))
    return stored if shape == tensor.shape else None


def copied(tensor: Tensor) -> Tensor:
    """An unmarked copy, made without a record."""
    with torch._C.DisableTorchFunction():
        copy = tensor.clone()
    if not _NAMED_TENSORS and "names" in vars(tensor):
        vars(copy)["names"] = vars(tensor)["names"]
    return copy


def pretend_named_tensors() -> None:
    """Where torch has dropped them, keep the names as a plain attribute, for the spec's sake."""

    def naming(factory: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def make(*args: Any, names: Any = None, **kwargs: Any) -> Tensor:
            tensor = factory(*args, **kwargs)
            if names:
                vars(tensor)["names"] = tuple(names)
            return tensor

        return make

    if not _NAMED_TENSORS:
        vocabulary.name_of(torch.ones)  # Indexes the real factories, before they are replaced.
        for name in ("empty", "full", "ones", "rand", "randn", "tensor", "zeros"):
            setattr(torch, name, naming(getattr(torch, name)))


def _is_npu(value: Any) -> bool:
    return (
        value.startswith("npu")
        if isinstance(value, str)
        else isinstance(value, torch.device) and value == NPU
    )


class PretendDevice(TorchFunctionMode):
    def __init__(self, path: str, folder: str) -> None:
        super().__init__()
        self.recorder = _Forgiving(path, folder, format_of)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, word = dict(kwargs or {}), getattr(func, "__name__", "")
        if unknown_in((*args, *kwargs.values())) is not None:
            return passed_to(word, args, kwargs)
        if func is torch.device and any(map(_is_npu, (*args, *kwargs.values()))):
            return NPU
        if word == "_parse_to":
            return func(
                *(NPU if _is_npu(a) else a for a in args),
                **{k: NPU if _is_npu(v) else v for k, v in kwargs.items()},
            )
        if word == "__get__" and func.__self__ is torch._C.TensorBase.device and on_npu(args[0]):
            return NPU
        if word in ("to", "cpu") and isinstance(args[0], Tensor):
            return self._move(func, args, kwargs)

        inputs = list(tensors_in((args, *kwargs.values())))
        there = _is_npu(kwargs["device"]) if kwargs.get("device") is not None else any(map(on_npu, inputs))
        if _is_npu(kwargs.get("device")):
            kwargs["device"] = "cpu"
        result = self._call(func, args, kwargs, inputs, there)
        self.recorder.origins.drawn(word, args[1:], kwargs, result)
        return self.arrived(result, inputs) if there else result

    def arrived(self, result: Any, inputs: list[Tensor]) -> Any:
        """Mark what is new in a result."""
        for tensor in tensors_in(result):
            if not on_npu(tensor) and all(_holder(tensor) is not _holder(other) for other in inputs):
                mark(tensor)
        return result

    def _call(self, func: Any, args: Any, kwargs: dict[str, Any], inputs: list[Tensor], there: bool) -> Any:
        names = () if _NAMED_TENSORS or not inputs else getattr(inputs[0], "names", ())
        if names:
            # This torch has no named tensors, but one that runs the spec may.
            def number(value: Any) -> Any:
                if isinstance(value, (list, tuple)):
                    return [number(item) for item in value]
                return names.index(value) if isinstance(value, str) and value in names else value

            def run() -> Any:
                return func(*number(args), **{key: number(value) for key, value in kwargs.items()})

            name = vocabulary.name_of(func) if there else None
            return self.recorder.record(name, args, vocabulary.chosen(func, kwargs), run) if name else run()
        if not there:
            return func(*args, **kwargs)
        try:
            return self.recorder.call(func, args, kwargs, self)
        except NotImplementedError as error:
            # An operator that has a kernel only for the NPU.
            if "Could not run" not in str(error) or not (name := vocabulary.name_of(func)):
                raise
            return self.recorder.without_reference(name, args, kwargs)

    def _move(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Tensor:
        source = args[0]
        was = goes = on_npu(source)

        def local(value: Any) -> Any:
            nonlocal goes
            if isinstance(value, Tensor):
                goes = on_npu(value)
            elif isinstance(value, (str, torch.device)) or type(value) is int:
                goes = _is_npu(value) or type(value) is int
                return "cpu"
            return value

        args, kwargs = (source, *map(local, args[1:])), {key: local(value) for key, value in kwargs.items()}
        goes = goes and func.__name__ != "cpu"
        result = self.recorder.call(func, args, kwargs) if was and goes else func(*args, **kwargs)
        if result is source:
            if was == goes:
                return source
            result = copied(source)
        return mark(result) if goes else result


class _Forgiving(ExpectationRecorder):
    """Finds an answer for calls that an NPU takes and the CPU does not, so that the test can go on."""

    def execute(self, run: Callable[[], Any], key: str | None, case: dict[str, Any] | None) -> Any:
        def attempt() -> Any:
            try:
                return run()
            except RuntimeError as error:
                call: Any = run
                if case is None or not hasattr(call, "func"):
                    raise
                if reference := vocabulary.REFERENCES.get(case["op"]):
                    return resolve(reference)(*call.args, **call.keywords)
                if "not implemented for" not in str(error) or case["op"].endswith("_") or "form" in case:
                    raise
                return _in_float32(call.func, call.args, call.keywords)

        return super().execute(attempt, key, case)


def _in_float32(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    low = [tensor.dtype for tensor in tensors_in((args, *kwargs.values())) if tensor.dtype in _LOW]

    def cast(value: Any, sources: tuple[torch.dtype, ...], target: torch.dtype) -> Any:
        if isinstance(value, (list, tuple)):
            return tuple(cast(item, sources, target) for item in value)
        return value.to(target) if isinstance(value, Tensor) and value.dtype in sources else value

    result = function(
        *cast(args, _LOW, torch.float32), **{k: cast(v, _LOW, torch.float32) for k, v in kwargs.items()}
    )
    return cast(result, (torch.float32,), low[0]) if low else result

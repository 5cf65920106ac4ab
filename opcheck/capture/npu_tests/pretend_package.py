"""The modules that a test gets when it imports torch_npu. They check nothing: they only lead to records."""

from __future__ import annotations

import inspect
import itertools
import multiprocessing.process
import re
import sys
import unittest
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from enum import IntEnum
from functools import partial, partialmethod
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from opcheck.capture.dry_run import reference_of
from opcheck.capture.goldens.placeholder import compare, unknown_in
from opcheck.capture.npu_tests.expectations import ExpectationRecorder, NoStandIn
from opcheck.capture.npu_tests.pretend_device import NPU, PretendDevice, copied, format_of, mark, on_npu
from opcheck.capture.recording.recorder import tensors_in
from opcheck.cases.operators.resolve import resolve
from opcheck.spec.tensors import NPU_FORMATS

Format = IntEnum("Format", {name.upper(): code for name, code in NPU_FORMATS.items()})  # type: ignore[misc]
_NUMPY_ASSERTIONS = ("assert_allclose", "assert_array_equal", "assert_array_almost_equal")
_VENDOR_DTYPE = re.compile(r"(hi|b)?float\d|u?int\d")


@dataclass(frozen=True)
class VendorDtype:
    """Such as `torch_npu.hifloat8`. A test may compare with it, but a spec cannot hold it."""

    name: str


def install(device: PretendDevice) -> None:
    def ignore(*args: Any, **kwargs: Any) -> None:
        """Settings of a device mean nothing here."""

    settings = (
        "synchronize",
        "set_device",
        "set_compile_mode",
        "set_option",
        "manual_seed",
        "manual_seed_all",
    )
    _module(
        "torch_npu", partial(_operator, device, "torch_npu"), __version__=torch.__version__, Format=Format
    )
    npu = _module(
        "torch_npu.npu",
        **dict.fromkeys((*settings, "empty_cache", "use_compatible_impl"), ignore),
        is_available=lambda: True,
        is_bf16_supported=lambda: True,
        is_jit_compile_false=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        get_device_name=lambda index=0: "Ascend910B1",
        config=SimpleNamespace(allow_internal_format=True),
        conv=SimpleNamespace(allow_hf32=True),
        matmul=SimpleNamespace(allow_hf32=False),
    )
    _module(
        "torch_npu.npu.utils",
        _is_gte_cann_version=lambda *args, **kwargs: True,
        is_support_inf_nan=lambda: True,
    )
    _module("torch_npu.testing")
    _module("torch_npu.testing.testcase", TestCase=_test_case(device.recorder), run_tests=ignore)
    _module(
        "torch_npu.testing.common_utils",
        create_common_tensor=_create_common_tensor,
        create_dtype_tensor=_create_dtype_tensor,
        test_2args_broadcast=_broadcast_pairs,
        get_npu_device=lambda: "npu:0",
        set_npu_device=lambda: "npu:0",
        check_operators_in_prof=lambda *args: True,
        SupportedDevices=never_skip,
        SkipIfNotGteCANNVersion=never_skip,
        SkipIfNoLapack=never_skip,
    )
    _module("torch_npu.testing.common_distributed", skipIfUnsupportMultiNPU=never_skip)
    _module(
        "torch_npu.testing.decorator",
        Dtypes=partial(_varied, "dtype"),
        Formats=partial(_varied, "format"),
        instantiate_tests=_instantiate,
    )
    vars(sys.modules["torch_npu"]).update(
        npu_format_cast=_format_cast,
        npu_format_cast_=lambda tensor, code, **_: mark(tensor, _format(code)),
        get_npu_format=lambda tensor: format_of(tensor) or {4: 0, 5: 30}.get(tensor.dim(), 2),
    )
    sys.meta_path.append(_OtherModules())
    _module("torch_npu._C", _npu_getOption=ignore)
    _module("torch_npu.atb")
    vars(torch.ops)["npu"] = _module("npu_operators", partial(_operator, device, "torch.ops.npu"))
    # Up to 1.11, torch_npu put its operators into torch too.
    others = vars(torch)["__getattr__"]
    vars(torch)["__getattr__"] = lambda name: (
        getattr(sys.modules["torch_npu"], name) if name.startswith("npu_") else others(name)
    )
    for library, name in (
        (torch.testing, "assert_close"),
        *((np.testing, name) for name in _NUMPY_ASSERTIONS),
    ):
        setattr(library, name, partial(_asserting, getattr(library, name)))
    starting = partial(_refuse, "it starts processes, as for several devices")
    multiprocessing.process.BaseProcess.start = starting  # type: ignore[method-assign]
    sys.modules["torch.npu"] = vars(torch)["npu"] = npu
    for owner, attribute, value in (
        (Tensor, "npu", lambda self, *args, **kwargs: self.to(NPU)),
        (Tensor, "is_npu", property(on_npu)),
        (torch.nn.Module, "npu", lambda self, *args: self.to(NPU)),
    ):
        setattr(owner, attribute, value)


def never_skip(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    """A test that is skipped on some chip, or for now, still describes calls worth checking."""
    return args[0] if args and inspect.isfunction(args[0]) else lambda test: test


def _module(name: str, fallback: Callable[[str], Any] | None = None, **members: Any) -> ModuleType:
    def missing(attribute: str) -> Any:
        if attribute.startswith("_") and not attribute.startswith("_npu"):
            raise AttributeError(attribute)
        return (
            fallback(attribute) if fallback else partial(_refuse, f"{name}.{attribute} has no stand-in here")
        )

    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __getattr__=missing, __path__=[], __spec__=ModuleSpec(name, None))
    parent, _, last = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], last, module)
    return module


class _OtherModules:
    """Lets any part of torch_npu be imported. Only a call into one stops the test."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith("torch_npu.") else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It has no code."""


def _asserting(assertion: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    if unknown_in(args) is None or len(args) < 2:
        assertion(*args, **kwargs)
    else:
        compare(args[0], args[1], same_dtype=assertion.__name__ == "assert_close")


def _format_cast(tensor: Any, acl_format: Any, *_: Any, **__: Any) -> Any:
    return tensor if unknown_in(tensor) is not None else mark(copied(tensor), _format(acl_format))


def _refuse(reason: str, *args: Any, **kwargs: Any) -> None:
    raise NoStandIn(reason)


def _has_mode(reference: str, args: Any, kwargs: Any) -> bool:
    """Whether opcheck's reference covers this call. If not, the test's own may."""
    with torch._C.DisableTorchFunction(), torch.no_grad():
        args, kwargs = tree_map_only(Tensor, Tensor.clone, (args, kwargs))
        try:
            resolve(reference)(*args, **kwargs)
        except Exception as error:
            # Any other error is the refusal of an invalid call, which the test may be waiting for.
            return not isinstance(error, (TypeError, NotImplementedError))
    return True


def _operator(device: PretendDevice, namespace: str, attribute: str) -> Any:
    name = f"{namespace}.{attribute}"
    if _VENDOR_DTYPE.match(attribute):
        return VendorDtype(name)
    reference = reference_of(name)

    def operator(*args: Any, **kwargs: Any) -> Any:
        is_known = unknown_in((*args, *kwargs.values())) is None
        if reference is None or not is_known or not _has_mode(reference, args, kwargs):
            return device.recorder.without_reference(name, args, kwargs)

        def run() -> Any:
            result = resolve(reference)(*args, **kwargs)
            return args[0].copy_(result) if attribute.endswith("_") else result

        with torch._C.DisableTorchFunction():
            result = device.recorder.record(name, args, kwargs, run)
            return device.arrived(result, list(tensors_in(args)))

    return operator


def _format(code: Any) -> int | None:
    return format_of(code) if isinstance(code, Tensor) else None if code == -1 else int(code)


def _pair(array: Any, npu_format: int) -> tuple[Tensor, Tensor]:
    host = torch.from_numpy(np.asarray(array))
    return host, mark(copied(host), _format(npu_format))


def _create_common_tensor(
    item: Any, minValue: Any, maxValue: Any, device: Any = None
) -> tuple[Tensor, Tensor]:
    dtype, npu_format, shape = item[:3]
    return _pair(np.random.uniform(minValue, maxValue, shape).astype(dtype), npu_format)


def _create_dtype_tensor(
    shape: Any,
    dtype: torch.dtype,
    npu_format: int = -1,
    min_value: Any = -5,
    max_value: Any = 5,
    no_zero: bool = False,
    device: Any = None,
) -> tuple[Tensor, Tensor]:
    """As in torch_npu, any dtype but these three gives int32."""
    floating = {torch.float16: "float16", torch.float32: "float32"}.get(dtype)
    if floating:
        array = np.random.uniform(min_value, max_value, shape).astype(floating)
    elif dtype is torch.bool:
        array = np.random.randint(0, 2, shape).astype(bool)
    else:
        array = np.random.randint(min_value, max_value + 1, shape).astype("int32")
    if no_zero:
        array[array == 0] = 1
    return _pair(array, npu_format if floating else -1)


def _broadcast_pairs(function: Callable[..., Tensor]) -> list[list[Any]]:
    results = []
    for other in ((1, 1, 1), (4, 5)):
        pairs = [_pair(np.random.rand(*shape).astype("float32"), -1) for shape in ((2, 3, 4, 5), other)]
        results.append([function(*operands).numpy() for operands in zip(*pairs, strict=True)])
    return results


def _varied(word: str, *values: Any) -> Callable[[Any], Any]:
    def decorate(test: Any) -> Any:
        test.varied = {**getattr(test, "varied", {}), word: values}
        return test

    return decorate


def _instantiate(cls: type) -> type:
    """One test for each dtype and format. Each goes to the parameter whose name holds that word."""
    for name, test in list(vars(cls).items()):
        if hasattr(test, "varied"):
            delattr(cls, name)
            parameters = list(inspect.signature(test).parameters)
            keys = [next(p for p in parameters if word in p) for word in test.varied]
            for values in itertools.product(*test.varied.values()):
                given = dict(zip(keys, values, strict=True)) | (
                    {"device": "npu"} if "device" in parameters else {}
                )
                suffix = "_".join(str(value).removeprefix("torch.") for value in values)
                setattr(cls, f"{name}_{suffix}", partialmethod(test, **given))
    return cls


def _test_case(recorder: ExpectationRecorder) -> type:
    """Both sides of a comparison come from the CPU, so it says nothing, and must not end the test."""

    class TestCase(unittest.TestCase):
        precision = 1e-5

        def assertRtolEqual(
            self, x: Any, y: Any, prec: Any = 1e-4, prec16: Any = 1e-3, *_: Any, **__: Any
        ) -> None:
            compare(x, y, same_dtype=True)
            own = {"other": prec != 1e-4 and prec, "16": prec16 != 1e-3 and prec16}
            recorder.compared({bits: (float(p), float(p)) for bits, p in own.items() if _is_limit(p)})

        def assertEqual(self, first: Any, second: Any, prec: Any = None, *_: Any, **__: Any) -> None:  # type: ignore[override]
            compare(first, second, same_dtype=False)
            recorder.compared(dict.fromkeys(("16", "other"), (0.0, float(prec))) if _is_limit(prec) else {})

        def assertRaises(self, kind: Any, function: Any = None, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
            block = recorder.expecting_error(SimpleNamespace())
            if function is None:
                return block
            with block:
                return function(*args, **kwargs)

        def assertRaisesRegex(self, kind: Any, pattern: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
            return self.assertRaises(kind, *args, **kwargs)

    def compared(*args: Any, **kwargs: Any) -> Any:
        recorder.compared({})
        return nullcontext()

    others = [name for name in dir(unittest.TestCase) if name.startswith("assert")]
    for name in {*others, "fail", "assertTensorsSlowEqual", "assertObjectIn"} - set(vars(TestCase)):
        setattr(TestCase, name, compared)
    return TestCase


def _is_limit(value: Any) -> bool:
    return isinstance(value, (int, float)) and 0 < value < float("inf")

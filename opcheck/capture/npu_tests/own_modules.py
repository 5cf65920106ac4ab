"""The modules named with `--module`. A function of theirs that is given NPU tensors is an operator."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opcheck.capture.goldens.placeholder import unknown_in
from opcheck.capture.npu_tests.pretend_device import PretendDevice, on_npu
from opcheck.capture.recording.recorder import tensors_in
from opcheck.cases.operators.resolve import allow_modules

_LIBRARIES = ("torch", "torch_npu", "numpy", "opcheck", *sys.stdlib_module_names)


def follow_modules(names: Sequence[str], device: PretendDevice) -> None:
    with device:
        allow_modules(names)
    for name in dict.fromkeys(names):
        members = vars(sys.modules[name])
        for attribute, found in list(members.items()):
            home = str(getattr(found, "__module__", "")).partition(".")[0]
            if inspect.isroutine(found) and attribute[0] != "_" and home not in _LIBRARIES:
                members[attribute] = _followed(name, attribute, found, device)


def _followed(module: str, attribute: str, function: Callable[..., Any], device: PretendDevice) -> Any:
    name = f"{module}.{attribute}"
    # On CPU tensors it may be what gives the test its expected values.
    on_host = device.recorder.goldens.watched(name, function, module)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        is_the_tests = torch._C._is_torch_function_mode_enabled() and unknown_in(given) is None
        if is_the_tests and any(map(on_npu, tensors_in(given))):
            return device.recorder.without_reference(name, args, kwargs)
        return on_host(*args, **kwargs)

    return call

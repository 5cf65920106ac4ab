"""From a `--backend` name to a backend. Importing this module does not import torch; its functions do."""

from __future__ import annotations

import importlib
import os
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any, NamedTuple

from opcheck import __version__
from opcheck.backends.base import Backend
from opcheck.backends.process import RECORDED, prepare_process
from opcheck.core.tracebacks import place_of
from opcheck.errors import BackendUnavailable, OpcheckError, UsageError, describe, did_you_mean
from opcheck.report.model import BackendInfo, Environment

if TYPE_CHECKING:
    from opcheck.backends.scripts.call import ScriptCall, ScriptPart

__all__ = [
    "DEFAULTS",
    "describe_environment",
    "is_kernel_file",
    "is_torch_device",
    "known_names",
    "open_backend",
    "prepare_process",
    "probe",
    "script_part",
    "unknown_options",
]

#: A run with no `--backend` takes each of these that is available.
DEFAULTS = ("cpu", "npu", "cuda", "onnxruntime")


class _Kind(NamedTuple):
    """A backend's class and the writer of its scripts, as `module:name` in this package."""

    backend: str
    script: str


_DEVICE = _Kind("torch_backend:TorchBackend", "scripts.eager:device_script")
_KERNEL_FILE = _Kind("kernels:KernelFileBackend", "scripts.eager:kernel_file_script")
_BUILT_IN = {
    **dict.fromkeys(("cpu", "npu", "cuda"), _DEVICE),
    "onnxruntime": _Kind("onnx.backend:OnnxRuntimeBackend", "onnx.script:onnxruntime_script"),
    "inductor": _Kind("inductor.backend:InductorBackend", "inductor.script:inductor_script"),
}


def known_names() -> list[str]:
    """The built-in backends, then the installed plug-ins."""
    return list(dict.fromkeys((*_BUILT_IN, *sorted(_plugins()))))


def is_kernel_file(name: str) -> bool:
    return name.lower().endswith(".py") or os.sep in name or "/" in name


def is_torch_device(name: str) -> bool:
    return _target_of(name) is _DEVICE


def open_backend(name: str, options: Mapping[str, str]) -> Backend:
    """Raise `BackendUnavailable` if it cannot run here, `UsageError` if the name or an option is wrong."""
    from opcheck.backends.devices.accelerator import UnknownDevice

    try:
        backend = _class_of(name)(name, options)
    except UnknownDevice as error:
        kind = name.partition(":")[0]
        hint = did_you_mean(kind, known_names()) or f"; there are {', '.join(known_names())}"
        raise UsageError(f"no backend, torch device or .py file is called {kind!r}{hint}") from error
    except OpcheckError:
        raise
    except Exception as error:
        if _plugin_of(name) is None:
            raise
        raise _broken_plugin(name, error) from error
    if not isinstance(getattr(backend, "info", None), BackendInfo):
        raise _broken_plugin(name, TypeError("its constructor must set `self.info` to a BackendInfo"))
    backend.info.name = name
    return backend


def probe(name: str, options: Mapping[str, str]) -> BackendInfo:
    """What a backend is, or why it is not available. A wrong name or option still raises."""
    try:
        return open_backend(name, options).info
    except BackendUnavailable as error:
        return BackendInfo(name, available=False, reason=error.reason, fix=error.fix)


def script_part(call: ScriptCall) -> ScriptPart:
    """The lines of a reproducer that run `call` on its backend. This does not import torch."""
    target = _target_of(call.backend.name)
    return _load(target.script if isinstance(target, _Kind) else "scripts.plugin:plugin_script")(call)


def unknown_options(names: Iterable[str], options: Mapping[str, str]) -> list[str]:
    """The keys that none of these backends takes."""
    if not options:
        return []
    from opcheck.backends.devices.lookup import device_options

    known: set[str] = set()
    for name in names:
        try:
            known.update(device_options(name) if _target_of(name) is _DEVICE else _options_of(name))
        except BackendUnavailable:
            return []
    return [key for key in options if key not in known]


def describe_environment(infos: Iterable[BackendInfo]) -> Environment:
    import numpy
    import torch

    from opcheck.backends.devices.host import processor

    backends = list(infos)
    versions = {
        "opcheck": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": numpy.__version__,
    }
    for info in backends:
        versions = {**versions, **info.versions, **versions}
    machine = {
        "system": f"{platform.system()} {platform.release()}",
        "machine": platform.machine(),
        "processor": processor(),
        "vector_instructions": torch.backends.cpu.get_cpu_capability(),
        "host": platform.node(),
    }
    return Environment(
        versions, machine, {key: os.environ[key] for key in RECORDED if key in os.environ}, backends
    )


def _options_of(name: str) -> Iterable[str]:
    return getattr(_class_of(name), "OPTIONS", ())


def _target_of(name: str) -> _Kind | EntryPoint:
    if is_kernel_file(name):
        return _KERNEL_FILE
    kind = name.partition(":")[0]
    return _BUILT_IN.get(kind) or _plugins().get(kind) or _DEVICE


def _class_of(name: str) -> Any:
    target = _target_of(name)
    if isinstance(target, EntryPoint):
        try:
            found = target.load()
            if not (isinstance(found, type) and issubclass(found, Backend)):
                raise TypeError(f"{target.value} is not a subclass of opcheck's Backend")
        except Exception as error:
            raise _broken_plugin(name, error) from error
        return found
    try:
        return _load(target.backend)
    except ModuleNotFoundError as error:
        if (error.name or "opcheck").startswith("opcheck"):
            raise
        extra = "onnxruntime" if error.name == "onnxruntime" else "onnx"
        raise BackendUnavailable(f"{error.name} is not installed", f"install opcheck[{extra}]") from error


def _load(target: str) -> Any:
    module, _, attribute = target.partition(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), attribute)


def _plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="opcheck.backends")}


def _plugin_of(name: str) -> EntryPoint | None:
    target = _target_of(name)
    return target if isinstance(target, EntryPoint) else None


def _broken_plugin(name: str, error: Exception) -> BackendUnavailable:
    plugin = _plugin_of(name)
    package = plugin.dist.name if plugin and plugin.dist else name
    return BackendUnavailable(
        f"the plug-in {name} does not start ({describe(error, 300)}){place_of(error)}",
        f"repair or reinstall {package}",
    )

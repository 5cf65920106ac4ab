"""A user's own kernels as a backend, from a mapping or from a file with `KERNELS`."""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.util
import sys
import traceback
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any, ClassVar

import torch

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.backends.devices.accelerator import UnknownDevice
from opcheck.backends.devices.host import HOST
from opcheck.backends.devices.lookup import device_options, open_device
from opcheck.backends.eager import run_watched
from opcheck.backends.large import run_large
from opcheck.backends.options import Option
from opcheck.cases.given.pair import Pair
from opcheck.cases.operators.resolve import is_own_reference
from opcheck.core.growth import GrownCase
from opcheck.core.tracebacks import place_of
from opcheck.errors import FileError, UsageError, describe, did_you_mean
from opcheck.spec.fields import Field

_EXAMPLE = 'KERNELS = {"torch.exp": my_exp}'
_ENTRY_KEYS = ("kernel", "reference", "inputs", "kwargs", "grad", "contract")


class KernelBackend(Backend):
    """Runs `kernels`, by operator name, on tensors that are on the torch device `device`."""

    grows_cases = True

    def __init__(
        self,
        name: str,
        kernels: Mapping[str, Callable[..., Any]],
        device: str = "cpu",
        options: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        self._kernels = dict(kernels)
        self._device = open_device(device, options)
        self.info = self._device.describe(name)
        self.info.operators = sorted(kernels)
        self.has_non_finite = self._device.has_non_finite

    def run(self, call: Call) -> Outcome:
        kernel = self._kernels.get(call.case.function)
        if kernel is None:
            raise Refusal("unsupported", f"there is no kernel for {call.case.function}")
        try:
            run = run_large if isinstance(call.case, GrownCase) else run_watched
            outcome = run(call, kernel, self._device)
        finally:
            self.spent = self._device.spent
        outcome.is_own_reference = self._device is HOST and is_own_reference(call.case, kernel)
        return outcome


class KernelFileBackend(KernelBackend):
    """`name` is the path of a Python file with `KERNELS` and, optionally, `DEVICE`."""

    OPTIONS: ClassVar[Mapping[str, Option]] = device_options()

    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        file = KernelFile(Path(name))
        try:
            super().__init__(name, file.kernels, file.device, options)
        except UnknownDevice as error:
            hint = did_you_mean(file.device, ("cpu", "cuda", "npu", "xpu", "mps"))
            raise FileError(name, file.line_of("DEVICE"), f"{error.reason}{hint}") from error
        # So that a resumed or merged run cannot mix the results of two versions of the file.
        self.info.versions["kernels"] = f"{zlib.crc32(file.source):08x}"


class KernelFile:
    """Executes the file. Reproducers call its `kernels`."""

    def __init__(self, path: Path | str) -> None:
        self._path = Path(path)
        module, self.source = _execute(self._path)
        device = getattr(module, "DEVICE", "cpu")
        if not isinstance(device, (str, torch.device)):
            raise FileError(path, self.line_of("DEVICE"), f'DEVICE is a name such as "cuda", not {device!r}')
        self.device = str(device)
        entries = _kernels_of(module, self._path, self.source)
        #: The kernels that come with a reference and inputs of their own.
        self.pairs = {name: self._pair(name, e) for name, e in entries.items() if isinstance(e, Mapping)}
        self.kernels = {**entries, **{name: pair.kernel for name, pair in self.pairs.items()}}

    def line_of(self, word: str) -> int | None:
        return _line_of(self.source, word)

    def _pair(self, name: str, entry: Mapping[str, Any]) -> Pair:
        place = Field(entry, str(self._path), self.line_of(name), f"the entry for {name}")
        if not name.isidentifier():
            raise place.error(
                f"a kernel with its own reference has a plain name such as 'my_norm', not {name!r}"
            )
        place.mapping(_ENTRY_KEYS)
        if missing := [key for key in _ENTRY_KEYS[:3] if key not in entry]:
            raise place.error(f"the entry for {name} lacks {' and '.join(map(repr, missing))}")
        try:
            return Pair(**entry, name=name, device=self.device)
        except (UsageError, FileError) as error:
            raise place.error(f"{name}: {error}") from error


def _execute(path: Path) -> tuple[ModuleType, bytes]:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise FileError(path, None, f"cannot read this file of kernels: {error.strerror}") from error
    file = str(path.resolve())
    # A name of its own, so that a file called torch.py or two files called kernels.py displace nothing.
    name = f"opcheck_kernels_{zlib.crc32(file.encode(errors='replace')):08x}"
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, file))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if (folder := str(Path(file).parent)) not in sys.path:
        sys.path.append(folder)
    default = torch.get_default_dtype()
    # Inputs that it draws are part of its cases, which have to be the same in every run.
    torch.default_generator.manual_seed(0)
    try:
        # Not through the loader, whose cached bytecode misses an edit made within the same second.
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        if isinstance(error, SyntaxError) and error.filename == file:
            raise FileError(path, error.lineno, f"{type(error).__name__}: {error.msg}") from error
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        cause = describe(error) + place_of(error, unless=file)
        raise FileError(path, lines[-1] if lines else None, cause) from error
    finally:
        torch.set_default_dtype(default)
    return module, source


def _kernels_of(module: ModuleType, path: Path, source: bytes) -> Mapping[str, Any]:
    if not hasattr(module, "KERNELS"):
        near = [name for name in vars(module) if name.upper() in ("KERNELS", "KERNEL")]
        hint = f" (it has {near[0]})" if near else ""
        raise FileError(path, None, f"no KERNELS{hint}; add a line such as {_EXAMPLE}")
    kernels = module.KERNELS
    if not isinstance(kernels, Mapping) or not kernels:
        found = "is empty" if isinstance(kernels, Mapping) else f"is a {type(kernels).__name__}"
        raise FileError(path, _line_of(source, "KERNELS"), f"KERNELS {found}; write it as {_EXAMPLE}")
    for operator, kernel in kernels.items():
        if not isinstance(operator, str):
            cause = f"a key of KERNELS is an operator's name in quotes, as in {_EXAMPLE}, not {operator!r}"
            raise FileError(path, _line_of(source, "KERNELS"), cause)
        if isinstance(kernel, type) and issubclass(kernel, torch.autograd.Function):
            cause = f"the kernel for {operator} is an autograd.Function; give {kernel.__name__}.apply"
            raise FileError(path, _line_of(source, operator), cause)
        if not callable(kernel) and not isinstance(kernel, Mapping):
            cause = f"the kernel for {operator} is a {type(kernel).__name__}, which cannot be called"
            raise FileError(path, _line_of(source, operator), cause)
    return kernels


def _line_of(source: bytes, word: str) -> int | None:
    """Where `word` is last assigned to, or written as a string."""
    lines = [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if (isinstance(node, ast.Name) and node.id == word and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Constant) and node.value == word)
    ]
    return max(lines, default=None)

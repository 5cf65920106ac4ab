"""A reference that is the user's own needs the module that defines it, and gets no other."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from opcheck.backends.registry import is_kernel_file
from opcheck.core.case import IN_FILE, Case
from opcheck.errors import OpcheckError

#: The `--module` names and files of kernels that a judge has loaded. Empty for torch's own references.
Modules = tuple[str, ...]


class ReferenceModules:
    """`ask` calls a function in a worker of its own. The files among `backends` may hold references too."""

    def __init__(self, modules: Sequence[str], ask: Callable[..., Any], backends: Iterable[str] = ()) -> None:
        self.files = tuple(filter(is_kernel_file, backends))
        self._modules, self._ask = tuple(modules), ask
        self._registered: dict[str, Modules] = {}

    def of(self, cases: Iterable[Case]) -> list[Modules]:
        """A case's judge also makes the inputs and cotangents of the calls before it."""
        calls = [[call.reference or call.function for call in (*case.after, case)] for case in cases]
        names = {name for own in calls for name in own}
        unknown = {name for name in names if _is_registered(name) and name not in self._registered}
        if unknown and self._modules:
            self._find_registrars(sorted(unknown))
        homes = {name: self._registered.get(name, self._home(name)) for name in names}
        return [tuple(dict.fromkeys(module for name in own for module in homes[name])) for own in calls]

    def _home(self, name: str) -> Modules:
        if name.startswith(IN_FILE):
            return self.files
        homes = [module for module in self._modules if name.startswith(f"{module}.")]
        return (max(homes, key=len),) if homes else ()

    def _find_registrars(self, names: Sequence[str]) -> None:
        """Only importing shows who registers an operator. Of several, the one that imports least does."""
        choices = [(), *((module,) for module in self._modules)]
        found = sorted((*self._ask(_resolving, modules, names), modules) for modules in choices)
        for name in names:
            self._registered[name] = next((m for _, there, m in found if name in there), self._modules)


def import_references(modules: Modules) -> None:
    """The judge shares the process with them, so what they switch as they load is switched back."""
    if not modules:
        return
    import torch

    from opcheck.cases.operators.resolve import allow_modules

    allow_modules(name for name in modules if not is_kernel_file(name))
    for path in filter(is_kernel_file, modules):
        _lend_references(path)
    torch.set_grad_enabled(True)
    torch.set_default_dtype(torch.float32)
    torch.set_default_device(None)
    torch.set_autocast_enabled("cpu", False)
    torch.set_float32_matmul_precision("highest")
    torch.set_flush_denormal(False)
    torch.set_num_threads(1)


@cache
def _lend_references(path: str) -> None:
    from opcheck.backends.kernels import KernelFile
    from opcheck.cases.operators.resolve import lend

    for name, pair in KernelFile(path).pairs.items():
        # A reference that raises here did so when the run was planned, unless it was left out.
        with contextlib.suppress(OpcheckError):
            pair.find_writes(may_call_kernel=False)
        lend(IN_FILE + name, pair.reference)


def _is_registered(name: str) -> bool:
    return name.startswith("torch.ops.") and not name.startswith("torch.ops.aten.")


def _resolving(modules: Modules, names: Sequence[str]) -> tuple[int, list[str]]:
    """How many modules are loaded with these, and which of the names then exist."""
    from opcheck.cases.operators.resolve import allow_modules, resolve

    there = []
    for name in names:
        with contextlib.suppress(OpcheckError):
            allow_modules(modules)
            resolve(name)
            there.append(name)
    return len(sys.modules), there

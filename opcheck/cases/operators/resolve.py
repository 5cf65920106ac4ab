"""From a dotted name to the operator that it stands for, and to nothing else.

A spec is data that may come from anyone. Its names are checked as text when it is read; here the object
behind each is checked too, since torch's namespaces also hold `load`, `os` and much else.
"""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from types import ModuleType
from typing import Any

import torch

from opcheck.cases.operators import opinfo as opinfo_database
from opcheck.cases.operators import references
from opcheck.core.case import Case
from opcheck.core.programs.model import PROGRAM, is_source
from opcheck.core.programs.syntax import calls_in, read_source
from opcheck.core.tracebacks import place_of
from opcheck.errors import NotAnOperator, OperatorMissing, UsageError, describe, did_you_mean
from opcheck.spec.names import check_operator_name, is_users_own
from opcheck.spec.programs import check_calls

_REFERENCES = "opcheck.references."
#: Where torch keeps operators that are written in Python.
_PYTHON_HOMES = ("torch.nn.functional", "torch.functional", "torch._tensor", "torch._jit_internal")
#: Known to the dispatcher, but they touch files, run code or print.
_NOT_COMPUTATIONS = frozenset(
    ("from_file", "save", "load", "apply", "map", "map2", "set", "set_data", "backward", "print", "warn")
) | frozenset(("manual_seed", "seed", "set_grad_enabled", "record_stream", "pin_memory", "wait", "fork"))
#: Methods that compute, though the dispatcher knows them by other names.
_METHODS = frozenset(
    (
        "float",
        "double",
        "half",
        "bfloat16",
        "cfloat",
        "cdouble",
        "long",
        "int",
        "short",
        "char",
        "byte",
        "bool",
    )
) | frozenset(("getitem", "setitem", "truediv", "floordiv", "mod", "invert", "pos", "type", "unique"))

_modules: list[str] = []
_lent: dict[str, Callable[..., Any]] = {}


def allow_modules(names: Iterable[str]) -> None:
    """Import the modules that the user named with `--module`, and let specs call what is in them."""
    for name in names:
        if name in _modules:
            continue
        # A console script's path lacks the current folder, where the user's module is likely to be.
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            importlib.import_module(name)
        except Exception as error:
            cause = describe(error) + place_of(error)
            raise UsageError(f"--module {name} cannot be imported: {cause}") from error
        _modules.append(name)


def lend(name: str, function: Callable[..., Any]) -> None:
    """From now on `name` stands for a function that the user handed over, and that has no name of its own."""
    _lent[name] = function


@contextmanager
def lending(name: str, function: Callable[..., Any]) -> Iterator[None]:
    lend(name, function)
    try:
        yield
    finally:
        del _lent[name]


def resolve(name: str) -> Callable[..., Any]:
    """Raise `NotAnOperator` for a name that is not allowed, `OperatorMissing` for one that is not loaded."""
    if is_source(name):
        return _define(name)
    return _lent[name] if name in _lent else _resolve(name)


@lru_cache(maxsize=256)
def _define(source: str) -> Callable[..., Any]:
    """A plain function, as a compiler needs it. It is made of the checked tree, and not of the text."""
    source = read_source(source).source
    check_calls(source)
    for name, _ in calls_in(source):
        _resolve(name)
    scope: dict[str, Any] = {"torch": torch}
    exec(compile(source, f"<{PROGRAM}>", "exec"), scope)
    return scope[PROGRAM]


@cache
def _resolve(name: str) -> Callable[..., Any]:
    if name.startswith(opinfo_database.PREFIX):
        return opinfo_database.resolve_entry(name)
    check_operator_name(name, tuple(_modules))
    if name.startswith(_REFERENCES):
        short = name.removeprefix(_REFERENCES)
        if short not in references.__all__:
            raise NotAnOperator(f"there is no {name}{did_you_mean(short, references.__all__)}")
        return getattr(references, short)
    for module in sorted(_modules, key=len, reverse=True):
        if name.startswith(f"{module}."):
            return _from_user_module(name, module)
    root = name.partition(".")[0]
    # Never imported here: loading torch_npu is the npu backend's business, and may fail loudly.
    if root not in sys.modules:
        raise OperatorMissing(f"{name} needs {root}, which only its own backend loads")
    owner, found = _walk(name, root)
    if not _is_operator(found, owner, name.rpartition(".")[2]):
        raise NotAnOperator(f"{name} is not an operator")
    return found


def is_own_reference(case: Case, function: Callable[..., Any]) -> bool:
    """Whether `function` is the user's own code that the case's reference also is, under whatever name."""
    name = case.reference or case.function
    if not is_users_own(name) or case.is_from_file or is_source(name):
        return False
    try:
        reference = resolve(name)
    except (NotAnOperator, OperatorMissing):
        return False
    ours, theirs = _underlying(function), _underlying(reference)
    if ours == theirs:
        return True
    # A packet picks one of its overloads, so it may be any of them.
    return ours == getattr(theirs, "overloadpacket", None) or theirs == getattr(ours, "overloadpacket", None)


def is_registered(function: Callable[..., Any]) -> bool:
    """Whether it is an operator of the dispatcher's, and no plain Python function."""
    return isinstance(
        function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket, torch.library.CustomOpDef)
    )


def _underlying(function: Any) -> Any:
    """What a callable only forwards to. For a `custom_op`, that is the function that it was made from."""
    while isinstance(function, partial) and not function.args and not function.keywords:
        function = function.func
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        name = "::".join(str(function).split(".")[:2])
        function = torch._library.custom_ops.OPDEFS.get(name, function)
    return function._init_fn if isinstance(function, torch.library.CustomOpDef) else function


def _walk(name: str, module: str) -> tuple[Any, Any]:
    """The object and what holds it. The way there may not leave the package, as `torch.os` does."""
    owner, found, path = None, sys.modules[module], module
    package = module.partition(".")[0]
    for part in name[len(module) + 1 :].split("."):
        if isinstance(found, ModuleType) and found.__name__.partition(".")[0] != package:
            raise NotAnOperator(f"{name} is not an operator: {path} is the module {found.__name__}")
        try:
            owner, found = found, getattr(found, part)
        except (AttributeError, RuntimeError):
            hint = did_you_mean(f"{path}.{part}", (f"{path}.{other}" for other in dir(found)))
            if package == "torch_npu" or (
                name.startswith("torch.ops.") and not name.startswith("torch.ops.aten.")
            ):
                raise OperatorMissing(f"there is no {name} here{hint}") from None
            where = f"torch {torch.__version__}" if package == "torch" else module
            raise NotAnOperator(f"{where} has no {path}.{part}{hint}") from None
        path = f"{path}.{part}"
    return owner, found


def _from_user_module(name: str, module: str) -> Callable[..., Any]:
    found = _walk(name, module)[1]
    if not callable(found):
        raise NotAnOperator(f"{name} cannot be called")
    return found


def _is_operator(found: Any, owner: Any, attribute: str) -> bool:
    if isinstance(found, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        namespace, short = str(found).split(".")[:2]
        return namespace != "prim" and short.strip("_") not in _NOT_COMPUTATIONS
    if isinstance(found, type):
        home = found.__module__
        return issubclass(found, torch.nn.Module) and home.startswith("torch.nn.modules.")
    word = attribute.strip("_")
    if not callable(found) or word in _NOT_COMPUTATIONS:
        return False
    if owner is torch.Tensor:
        # __radd__ and __iadd__ are add.
        reflected = word[1:] if attribute.startswith(("__r", "__i")) else word
        return any(w in _METHODS or _in_aten(w) for w in (attribute, word, reflected, f"__{reflected}__"))
    if not isinstance(owner, ModuleType):
        return False
    if owner.__name__ == "torch_npu":
        return attribute.startswith(("npu_", "_npu_")) or hasattr(torch.ops.npu, attribute)
    if inspect.isbuiltin(found):
        return _in_aten(found.__name__) and not isinstance(found.__self__, (list, dict, str))
    return inspect.isfunction(found) and found.__module__ in _PYTHON_HOMES and _computes(found, attribute)


def _computes(function: Callable[..., Any], attribute: str) -> bool:
    """Those modules also hold helpers. An operator is a function that a tensor subclass can override."""
    return _in_aten(attribute) or function in _overridable()


@cache
def _overridable() -> frozenset[Callable[..., Any]]:
    functional = torch.nn.functional
    others = (functional.sigmoid, functional.tanh, functional.hardsigmoid, functional.hardswish)
    resizers = (functional.upsample, functional.upsample_bilinear, functional.upsample_nearest)
    return frozenset((*torch.overrides.get_testing_overrides(), *others, *resizers))


def _in_aten(name: str) -> bool:
    return isinstance(getattr(torch.ops.aten, name, None), torch._ops.OpOverloadPacket)

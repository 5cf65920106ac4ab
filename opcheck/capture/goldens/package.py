"""The package that `opcheck import` writes the copied functions to. No torch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

PACKAGE = "imported_references"
INIT = '''"""References that were copied from tests. `--module` this package to let specs call them."""

import importlib
import importlib.util


def __getattr__(name):
    if importlib.util.find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
'''
_PRELUDE = '''import types

import numpy
import torch


def _wide(dtype):
    """opcheck makes float64 the default when it wants the right answer. Nothing may round to less then."""
    if torch.get_default_dtype() is torch.float64:
        if isinstance(dtype, torch.dtype):
            return torch.float64 if dtype.is_floating_point else dtype
        if isinstance(dtype, (str, type, numpy.dtype)):
            if getattr(dtype, "__name__", str(dtype)) in ("float32", "float16", "bfloat16"):
                return numpy.float64
    return dtype


def _tensor(value, dtype):
    if isinstance(value, (numpy.ndarray, numpy.generic)):
        value = numpy.array(value, dtype="float32" if value.dtype.name == "bfloat16" else None)
    return torch.as_tensor(value).to(_wide(dtype), copy=True)


def _array(value, dtype):
    return _tensor(value, dtype).detach().numpy()


def _instance(cls, **attributes):
    instance = object.__new__(cls)
    vars(instance).update(attributes)
    return instance'''


@dataclass(frozen=True)
class Golden:
    #: The statements that it needs of the test file, by their place in it. A class comes member by member.
    copied: Mapping[tuple[int, int], str]
    #: The body of a function of the operator's `*args, **kwargs`.
    body: str


def module_source(goldens: Iterable[tuple[str, Golden]]) -> str:
    copied: dict[tuple[int, int], str] = {}
    adapters = {}
    for name, golden in goldens:
        copied |= golden.copied
        adapters[name] = f"def {name}(*args, **kwargs):\n{golden.body}"
    blocks = (*(copied[place] for place in sorted(copied)), *adapters.values())
    gaps = ("\n" * (3 if block.startswith(("def ", "class ", "@")) else 2) for block in blocks)
    return _PRELUDE + "".join(gap + block for gap, block in zip(gaps, blocks, strict=True)) + "\n"

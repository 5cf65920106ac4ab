"""Takes work that does not shape the generated code out of a compilation.

These reach into torch, so each applies only if what it replaces is there. Without them the same kernels come
out, more slowly; benchmarks/inductor_night.py compares their text.
"""

from __future__ import annotations

import contextlib
import functools
import pkgutil
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import sympy

#: torch's functions of indices. sympy knows no rule for them: it simplifies their arguments, and calls them.
_INDEXING = ("FloorDiv", "ModularIndexing", "Min", "Max")
_REMEMBERED = 1 << 14


@contextlib.contextmanager
def shortcuts() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for target, replacement in _replacements().items():
            stack.enter_context(mock.patch(target, replacement))
        yield


@functools.cache
def _replacements() -> dict[str, Any]:
    wanted: dict[str, Callable[[Any], Any]] = {
        # To find the stride of each load, inductor has its index simplified.
        "torch._inductor.sizevars.sympy": lambda old: types.SimpleNamespace(
            **vars(old) | {"simplify": simplified}
        ),
        # Unlike sympy's other constructors this one has no cache, and each substitution calls it again.
        "torch.utils._sympy.functions.MinMaxBase.__new__": lambda old: staticmethod(sympy.cacheit(old)),
        # Inductor spells out every cache key, slowly, for a log that is off.
        "torch._inductor.codecache.FxGraphCachePickler.debug_lines": lambda old: lambda *args: [],
        # For the same log, dynamo flushes the processor's caches and times its guards.
        "torch._dynamo.guards.profile_guard_manager": lambda old: lambda *args: 0.0,
        # A singleton, whose table of rules is filled again for each operation in each kernel.
        "torch._inductor.dtype_propagation.DtypePropagationOpsHandler.__init__": _once_for_all_rules,
    }
    found = {}
    for target, replace in wanted.items():
        with contextlib.suppress(ImportError, AttributeError):
            found[target] = replace(pkgutil.resolve_name(target))
    return found


def _once_for_all_rules(fill: Callable[[Any], None]) -> Callable[[Any], None]:
    """Rules are added as inductor's modules load."""
    from torch._inductor.utils import op_dtype_propagation_rules

    remembered = functools.cache(lambda handler, rules: fill(handler))
    return lambda handler: remembered(handler, len(op_dtype_propagation_rules))


@functools.lru_cache(maxsize=_REMEMBERED, typed=True)
def simplified(index: Any) -> Any:
    """sympy takes 10 ms to give `3*x + y` back, and a second to factor the size of a pooling window.

    What is left as it is here is a number just if sympy's form of it is, which is what inductor asks.
    """
    return index if _is_expanded(index) else sympy.simplify(index)


@functools.lru_cache(maxsize=_REMEMBERED, typed=True)
def _is_expanded(index: Any, has_products: bool = True) -> bool:
    """Whether it is a sum of whole multiples of variables, of torch's functions, and of products of those."""
    if not isinstance(index, sympy.Expr):
        return False
    for factor, term in (term.as_coeff_Mul() for term in sympy.Add.make_args(index)):
        parts = sympy.Mul.make_args(term) if has_products else [term]
        if not (factor.is_Integer and (term.is_Symbol or term.is_Integer or all(map(_is_indexing, parts)))):
            return False
    return True


def _is_indexing(term: Any) -> bool:
    is_torchs = term.func.__name__ in _INDEXING and term.func.__module__.startswith("torch.")
    return is_torchs and all(_is_expanded(arg, False) for arg in term.args) and term.func(*term.args) == term

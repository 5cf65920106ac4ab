"""What the backends that trace a call into a graph have in common."""

from __future__ import annotations

import contextlib
import gc
import io
import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from opcheck.backends.base import Refusal
from opcheck.cases.operators.resolve import resolve
from opcheck.core.case import Arg, Case, TensorSpec, map_leaves
from opcheck.core.layouts import placement
from opcheck.errors import OperatorMissing


def signature(case: Case, *, layouts: bool, grad: bool, sizes: bool = True) -> str:
    """The call without its values. Cases with one signature share one export or compilation.

    It is text, since 1, 1.0 and True, or 0.0 and -0.0, compare equal.
    """

    def leaf(arg: Arg) -> Any:
        if not isinstance(arg, TensorSpec):
            return arg
        shared = [arg.memory, arg.mirrored] if arg.memory and layouts else []
        extent = [arg.shape, placement(arg) if layouts else None] if sizes else [len(arg.shape)]
        return [arg.dtype, *extent, grad and arg.grad, *shared]

    named = [
        None if group is None else [(name, map_leaves(arg, leaf)) for name, arg in group.items()]
        for group in (case.kwargs, case.state, case.init)
    ]
    return repr((case.function, case.form, grad, map_leaves(case.args, leaf), named, case.dynamic))


def traceable(case: Case) -> Callable[..., Any]:
    """The function to trace, or a `Refusal` if no graph can stand for this call."""
    if case.raises:
        raise Refusal("skipped", "an invalid call is refused while tracing and never reaches this backend")
    if any(tensor.names for _, tensor in case.inputs):
        raise Refusal("unsupported", "named tensors cannot be traced")
    try:
        return resolve(case.function)
    except OperatorMissing as error:
        raise Refusal("unsupported", str(error)) from error


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Tracing prints, warns and logs on every call, and allocates enough to keep the collector busy."""
    collecting, level = gc.isenabled(), logging.root.manager.disable
    gc.disable()
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
        if collecting:
            gc.enable()

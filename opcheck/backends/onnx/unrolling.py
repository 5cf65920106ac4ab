"""Tells which calls torch would spell out step by step along a long axis, which takes minutes to export."""

from __future__ import annotations

from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from opcheck.backends.tracing import traceable
from opcheck.core.call import invoke_functionally, placeholders
from opcheck.core.case import Case

MOST_STEPS = 400


class _TooLong(Exception):
    pass


class _Counter(TorchDispatchMode):
    """Counts the results of a call's steps. Of torch's decompositions, only those of pooling have loops."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        from torch._decomp import decomposition_table

        kwargs, result = kwargs or {}, NotImplemented
        if "pool" in func.__name__ and func in decomposition_table:
            with self:
                result = decomposition_table[func](*args, **kwargs)
        if result is NotImplemented:
            result = func(*args, **kwargs)
        self.steps += len(result) if isinstance(result, list) else 1
        if self.steps > MOST_STEPS:
            raise _TooLong
        return result


def is_unrolled(case: Case) -> bool:
    """As adaptive pooling is for each element of a window, and a recurrent layer for each time step."""
    try:
        with _Counter():
            invoke_functionally(case, traceable(case), placeholders(case, "meta"))
    except Exception as error:
        # Whatever else it raises, the export will report.
        return isinstance(error, _TooLong)
    return False

"""Tells when torch_npu has run an operator on the CPU, which would make any comparison pass.

torch_npu says so on file descriptor 2, or for a few operators in a Python warning, and only once for each
operator in the life of a process. So what it has said is remembered, both under the case's function and
under the ATen operator that the notice names, which other functions may reach too.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from opcheck.backends.base import Refusal
from opcheck.backends.stderr import overheard

_NOTICE = re.compile(r"^.*(?:fall ?back to run on the CPU|kernel is running on CPU).*$", re.MULTILINE)
_OPERATOR = re.compile(r"(?:\baten::|\bnpu::)(\w+)|(\w+)(?:\.\w+)?\]? is not supported by NPU")

# Process-wide, like torch_npu's own memory of what it has said.
_by_call: dict[tuple[str, str], str] = {}
_operators: set[str] = set()
_shown: set[str] = set()


@contextmanager
def refusing_fallback(function: str, phase: str) -> Iterator[None]:
    """Raise `Refusal` after a block that ran wholly or partly on the CPU."""
    with ExitStack() as stack:
        # The profiler sees nested operators, and unlike a dispatch mode it changes no code path.
        trace = stack.enter_context(torch.autograd.profiler.profile()) if _operators else None
        warned = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")
        try:
            with overheard() as heard:
                yield
        finally:
            # Even if the block raises: the notice will not come again.
            _remember(function, phase, "\n".join((heard.text, *(str(item.message) for item in warned))))
    for item in warned:
        if str(item.message) not in _shown:
            _shown.add(str(item.message))
            warnings.warn_explicit(item.message, item.category, item.filename, item.lineno)
    culprit = _by_call.get((function, phase))
    if culprit is None and trace is not None:
        culprit = min({_plain(event.name) for event in trace.function_events} & _operators, default=None)
    if culprit is not None:
        raise Refusal("fallback", f"torch_npu runs {culprit} on the CPU")


def _remember(function: str, phase: str, text: str) -> None:
    for notice in _NOTICE.findall(text):
        operators = [_plain("".join(groups)) for groups in _OPERATOR.findall(notice)]
        _operators.update(operators)
        _by_call[function, phase] = min(operators, default=function)


def _plain(operator: str) -> str:
    """The in-place form shares its kernel, and so its one notice, with the plain form."""
    return operator.rpartition("::")[2].removesuffix("_")

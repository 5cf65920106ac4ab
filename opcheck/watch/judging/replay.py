"""Makes a program's calls again on a backend, through the pipeline of `opcheck run`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from opcheck.cases.data.recorded import record
from opcheck.cases.data.tensors import as_memory
from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import flatten, invoke
from opcheck.core.case import Case, Data
from opcheck.errors import CannotJudge, OpcheckError
from opcheck.oracle.arrays import same_bits
from opcheck.report.model import Result
from opcheck.runner.session import Session
from opcheck.spec.parse import short_name
from opcheck.watch.judging.cases import Seen
from opcheck.watch.news import Terms

#: A file of kernels goes by torch's public names. For ATen's that differ: the name, and the call's arguments.
_PUBLIC: dict[str, tuple[str, Callable[..., tuple[Any, ...]]]] = {
    "_softmax": ("softmax", lambda x, dim, _: (x, dim)),
    "_safe_softmax": ("softmax", lambda x, dim, *_: (x, dim)),
    "_log_softmax": ("log_softmax", lambda x, dim, _: (x, dim)),
    "native_layer_norm": ("layer_norm", lambda *args: args),
    "native_group_norm": ("group_norm", lambda x, w, b, _n, _c, _size, groups, eps: (x, groups, w, b, eps)),
    "mm": ("matmul", lambda *args: args),
    "bmm": ("matmul", lambda *args: args),
}


class Replay:
    def __init__(self, terms: Terms) -> None:
        assert terms.backend is not None
        self.session = Session([terms.backend], terms.options, terms.settings, terms.modules)
        self.info = self.session.backends.infos[0]

    def as_taken(self, seen: Seen) -> Seen:
        """The call as this backend takes it. Raises `CannotJudge` if that is a file with no kernel for it."""
        case, operators = seen.kind.case, self.info.operators
        if operators is None or case.function in operators:
            return seen
        name = short_name(case.function)
        ways = [(name, lambda *args: args), *([_PUBLIC[name]] if name in _PUBLIC else [])]
        for public, arguments in ways:
            for operator in (each for each in operators if short_name(each) == public):
                other = replace(case, op=operator, function=operator, args=arguments(*case.args))
                if case.form != "out" and (case.reference or _means_the_same(other, seen)):
                    return replace(seen, kind=replace(seen.kind, case=other))
        raise CannotJudge("the file has no kernel for it")

    def judge(self, seen: Seen) -> Result:
        case = seen.kind.case
        specs = (
            replace(
                spec,
                data=record(as_memory(tensor), spec.dtype, spec.shape) if spec.numel else Data("fill", (0,)),
            )
            for (_, spec), tensor in zip(case.inputs, seen.tensors, strict=True)
        )
        return self.session.judge(case.with_inputs(specs))[0]


def _means_the_same(other: Case, seen: Seen) -> bool:
    """Whether torch's function of that name gives what the ATen operator gives, on these arguments."""
    try:
        ours, theirs = (
            flatten(invoke(case, resolve(case.function), [tensor.clone() for tensor in seen.tensors]))
            for case in (seen.kind.case, other)
        )
    except (OpcheckError, RuntimeError, TypeError, ValueError):
        return False
    return bool(theirs) and all(map(same_bits, ours, theirs))

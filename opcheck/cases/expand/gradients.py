"""A case without its backward pass."""

from __future__ import annotations

from dataclasses import replace

from opcheck.cases.ids import identified
from opcheck.core.case import Arg, Case, TensorSpec, map_leaves


def without_gradients(case: Case) -> Case:
    def plain(leaf: Arg) -> Arg:
        return replace(leaf, grad=False) if isinstance(leaf, TensorSpec) else leaf

    kwargs = {name: map_leaves(arg, plain) for name, arg in case.kwargs.items()}
    state = {name: plain(tensor) for name, tensor in case.state.items()}
    return identified(replace(case, args=map_leaves(case.args, plain), kwargs=kwargs, state=state))

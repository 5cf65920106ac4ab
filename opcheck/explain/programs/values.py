"""What only torch can tell about a program. These functions are called in a worker."""

from __future__ import annotations

from typing import Any, NamedTuple

from opcheck.core.case import Case, Data, TensorSpec
from opcheck.core.formats import Array
from opcheck.core.programs.syntax import read_source
from opcheck.errors import CannotJudge
from opcheck.explain.facts import as_array


class Value(NamedTuple):
    """A variable as it was when it was set, fit to be an input."""

    spec: TensorSpec
    array: Array


def values_in(case: Case, seed: int) -> dict[str, Value]:
    """The tensors among a flat program's variables, as torch's CPU computes them. Empty if it refuses."""
    import torch

    from opcheck.cases.data.tensors import lay_out, make_inputs
    from opcheck.cases.operators.resolve import resolve
    from opcheck.explain.programs.steadiness import execute
    from opcheck.oracle.precision import name_of

    resolve(case.function)
    program, tensors = read_source(case.function), make_inputs(case, seed)
    scope: dict[str, Any] = {"torch": torch}
    values = {}
    for name, (_, spec), tensor in zip(program.parameters, case.inputs, tensors, strict=True):
        scope[name], values[name] = lay_out(tensor, spec, torch.clone)[0], Value(spec, as_array(tensor))
    for statement in program.statements:
        try:
            execute(statement, scope)
        except Exception:
            return {}
        for name in statement.binds:
            if isinstance(tensor := scope[name], torch.Tensor):
                strides = None if tensor.is_contiguous() else tensor.stride()
                layout: Any = "strided" if strides else "contiguous"
                spec = TensorSpec(
                    tuple(tensor.shape), name_of(tensor.dtype), Data("fill", (0,)), layout, strides
                )
                values[name] = Value(spec, as_array(tensor.clone(memory_format=torch.contiguous_format)))
    return values


def is_steady(case: Case, seed: int) -> bool:
    from opcheck.explain.programs import steadiness

    try:
        return all(steadiness.is_steady(call, seed) for call in (*case.after, case))
    except CannotJudge:
        return False

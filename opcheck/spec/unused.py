"""Refuses what a spec asks for and no case would do. What its family supplies is not held against it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from opcheck.core import dtypes
from opcheck.spec.arguments import CALL_KEYS, tensors_of
from opcheck.spec.fields import Field
from opcheck.spec.model import Arguments, Spec, Template, WrittenCase
from opcheck.spec.templates import read_axes, sample_calls


def check_all_used(spec: Spec, source: Field) -> None:
    own = source.mapping()
    for entry in own["cases"].items() if "cases" in own else ():
        keys = entry.mapping()
        _check_matrix(
            keys.get("matrix"), [keys[key] for key in (*CALL_KEYS, "matrix", "after") if key in keys]
        )
    calls = [(case.arguments, case.dtype) for case in spec.cases]
    if spec.template:
        _check_template(spec, spec.template, own)
        sampled = list(sample_calls(spec.template, source))
        calls += [(arguments, dtype) for arguments in sampled for dtype in spec.dtypes]
    if "grad" in own and spec.grad and not any(_has_gradient(*call) for call in calls):
        raise own["grad"].error("'grad' is true, but no case has a floating-point or complex tensor")


def check_gradients(entry: Field, cases: Sequence[WrittenCase]) -> None:
    """For one entry under `cases`. The spec's own `grad` need not reach each of them."""
    valid = [case for case in cases if case.raises is None]
    tensors = [(tensor, case) for case in valid for tensor in tensors_of(case.arguments)]
    own = "grad" in entry.value and cases[0].grad
    asked = [(tensor, case) for tensor, case in tensors if own or tensor.grad]
    if asked and not any(dtypes.differentiable(tensor.dtype or case.dtype) for tensor, case in asked):
        raise entry.error("'grad' is true, but only floating-point and complex tensors have a gradient")
    if asked and all(case.form == "out" for case in valid):
        raise entry.error("'grad' is true, but a call with out= has no gradient; add the form 'plain'")
    tracked = (case.grad if tensor.grad is None else tensor.grad for tensor, case in tensors)
    if cases and cases[0].backward and not any(tracked):
        raise entry.error(f"{next(iter(cases[0].backward))!r} is about gradients, so it needs 'grad: true'")


def _check_template(spec: Spec, template: Template, own: Mapping[str, Field]) -> None:
    users = [*template.call.values(), *(f for axis in template.axes for r in axis.rows for f in r.values())]
    users += [
        field for extra in template.extras for field in (*extra.call.values(), *extra.bindings.values())
    ]
    _check_matrix(own.get("matrix"), users, [name for rule in template.exclude for name in rule])
    fixed, used = own["kwargs"].mapping() if "kwargs" in own else {}, set(_variables(users))
    for axis in read_axes(own.get("options"), optional=True):
        for name, field in axis.rows[0].items():
            if name in fixed and name not in used and len(axis.rows) > 1:
                raise field.error(f"the option {name!r} is never tried: 'kwargs' sets it too")
    if "main_dtypes" in own and not set(own["main_dtypes"].dtypes()) & set(spec.dtypes):
        raise own["main_dtypes"].error(f"none of 'main_dtypes' is among 'dtypes' ({', '.join(spec.dtypes)})")
    # An entry in a nested list comes from an anchor, which specs with other dtypes may share.
    for entry in own["also"].items() if "also" in own else ():
        wanted = entry.mapping().get("dtypes") if isinstance(entry.value, Mapping) else None
        if wanted and not set(wanted.dtypes()) & set(spec.dtypes):
            raise wanted.error(f"this entry never runs: the spec's 'dtypes' are {', '.join(spec.dtypes)}")


def _check_matrix(matrix: Field | None, users: Iterable[Field], named: Iterable[str] = ()) -> None:
    """A variable with one value loses no case. One that comes from an anchor above may serve other calls."""
    if matrix is None:
        return
    used, seen = {*_variables(users), *named}, set()
    for axis in read_axes(matrix):
        for name, field in axis.rows[0].items():
            if name in seen:
                raise field.error(f"{name!r} is set twice")
            seen.add(name)
            is_dtype, shared = name in ("dtype", "dtypes"), (field.line or 0) < (matrix.line or 0)
            if name not in used and not shared and (len(axis.rows) > 1 or is_dtype):
                hint = "; a case's dtypes go under 'dtypes'" if is_dtype else ""
                raise field.error(f"'matrix' sets {name!r}, but nothing uses ${name}{hint}")


def _variables(fields: Iterable[Field]) -> Iterator[str]:
    waiting = [field.value for field in fields]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str) and value.startswith("$"):
            yield value[1:]
        elif isinstance(value, (Mapping, list, tuple)):
            waiting += value.values() if isinstance(value, Mapping) else value


def _has_gradient(arguments: Arguments, dtype: str) -> bool:
    # `$dtype` was read as one of the spec's dtypes, and stands for them all.
    own = [tensor.dtype or dtype for tensor in tensors_of(arguments)]
    return any(map(dtypes.differentiable, [*own, dtype] if own and arguments.by_dtype else own))

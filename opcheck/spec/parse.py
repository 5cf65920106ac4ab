"""One YAML mapping -> one Spec."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from opcheck.core.case import BACKWARD_DEFAULTS, BACKWARD_PASSES, LARGE_BITS, Large, map_leaves
from opcheck.core.cotangents import COTANGENT_LAYOUTS
from opcheck.core.dtypes import differentiable
from opcheck.core.traits import Tolerance, Traits
from opcheck.errors import NotAnOperator
from opcheck.spec.arguments import CALL_KEYS, read_arguments, tensors_of
from opcheck.spec.contract import labels_in, read_contract, under_contract
from opcheck.spec.fields import Field
from opcheck.spec.model import FORMS, LEVELS, MAX_CASES, Bindings, Spec, Tensor, WrittenCase
from opcheck.spec.names import check_operator_name
from opcheck.spec.programs import PROGRAM_KEYS, read_program, with_parameters
from opcheck.spec.templates import TEMPLATE_KEYS, read_axes, read_template
from opcheck.spec.tensors import read_number
from opcheck.spec.unused import check_gradients
from opcheck.userfiles import YamlMap, load_yaml

SPEC_KEYS = (
    *("op", "name", "family", "dtypes", "grad", "exact", "traits", "reference", "tolerance", "cases"),
    *("unexercised", "contract", *PROGRAM_KEYS, *TEMPLATE_KEYS),
)
CASE_KEYS = (
    *(*CALL_KEYS, "matrix", "dtypes", "grad", "form", "level", "reference", "raises", "tolerance", "after"),
    *BACKWARD_DEFAULTS,
    *("large", "seed"),
)
EARLIER_KEYS = (*CALL_KEYS, "op", "dtype", "grad", "form", "reference", "raises", "seed")
TOLERANCE_KEYS = ("reason", "rtol", "atol", "dtypes")
#: The reason that `raises: true` stands for.
ANY_INVALID_CALL = "the call is invalid"
#: A spec adds to its family's value of these keys, and replaces that of all others.
_MERGED = ("traits", "matrix", "options", "kwargs", "unexercised")
_JOINED = ("also", "exclude")
_FORM_HOMES = {
    "out": ("torch", "torch.linalg", "torch.fft", "torch.special"),
    "inplace": ("torch", "torch.Tensor", "torch.nn", "torch.nn.functional"),
}


@cache
def families() -> dict[str, Field]:
    path = Path(__file__).with_name("families.yaml")
    return Field(_without_lines(load_yaml(path)), str(path)).mapping()


def _without_lines(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_lines(item) for key, item in value.items()}
    return list(map(_without_lines, value)) if isinstance(value, list) else value


@cache
def family_keywords(family: str | None) -> frozenset[str]:
    """The keywords that a family tries on all of its operators, though some may lack one."""
    keys = _with_family(families()[family].mapping()) if family else {}
    named = (key for group in ("kwargs", "options") if group in keys for key in keys[group].mapping())
    return frozenset(name.strip() for key in named for name in key.split(","))


def read_spec(source: Field, modules: Sequence[str] = ()) -> Spec:
    own = source.mapping(SPEC_KEYS)
    program = read_program(own)
    if "op" not in own and not program:
        raise source.error("a spec needs 'op', the operator's dotted name")
    op = (
        program.op(own["name"].text() if "name" in own else None)
        if program
        else _operator(own["op"], modules)
    )
    keys = _with_family(own)
    # A family's forms follow torch's conventions, which hold only in torch's own namespaces.
    for form, home in _FORM_HOMES.items():
        if form not in own and op.rpartition(".")[0] not in home:
            keys.pop(form, None)
    if "args" not in keys and not (keys.get("cases") and keys["cases"].items()):
        raise source.error("a spec needs 'cases', or a 'family' or 'args' to generate them from")
    if "args" not in keys:
        for key in own:
            if key in TEMPLATE_KEYS and key != "inplace":
                raise own[key].error(f"{key!r} shapes generated cases, so it needs 'args' or a 'family'")
    if "contract" in own and "dtypes" in (promised := own["contract"].mapping()) and "dtypes" not in own:
        keys = {**keys, "dtypes": promised["dtypes"]}
    dtypes = keys["dtypes"].dtypes() if "dtypes" in keys else ("float32",)
    exact = keys["exact"].flag() if "exact" in keys else None
    inplace = keys.get("inplace")
    spec = Spec(
        name=keys["name"].text() if "name" in keys else short_name(op),
        op=op,
        path=source.path,
        line=source.line,
        dtypes=dtypes,
        grad="grad" in keys and keys["grad"].flag(),
        traits=_traits(keys.get("traits"), exact),
        own_traits="traits" in keys or program is not None,
        program=program.source if program else None,
        dynamic="dynamic" in keys and keys["dynamic"].flag(),
        exact=exact,
        family=own["family"].one_of(families()) if "family" in own else None,
        reference=_operator(keys["reference"], modules) if "reference" in keys else None,
        inplace=_operator(inplace, modules) if inplace and isinstance(inplace.value, str) else None,
        tolerances=_tolerances(keys.get("tolerance")),
        template=read_template(keys, dtypes) if "args" in keys else None,
        unexercised={
            name.strip(): reason.text()
            for names, reason in (keys["unexercised"].mapping() if "unexercised" in keys else {}).items()
            for name in names.split(",")
        },
    )
    cases: list[WrittenCase] = []
    for entry in keys["cases"].items() if "cases" in keys else ():
        written = list(_written(entry, spec, modules, MAX_CASES - len(cases)))
        if "dtypes" not in keys and "dtypes" not in entry.value:
            written = list(map(_in_stored_dtypes, written))
        check_gradients(entry, written)
        cases += with_parameters(program, entry, written) if program else written
    if "dtypes" not in keys and "args" not in keys and any(map(_stored_dtypes, cases)):
        spec = dataclasses.replace(spec, dtypes=tuple(dict.fromkeys(case.dtype for case in cases)))
    spec = dataclasses.replace(spec, cases=tuple(cases))
    return _with_contract(spec, keys["contract"]) if "contract" in keys else spec


def _with_contract(spec: Spec, field: Field) -> Spec:
    contract = read_contract(field, labels_in([spec]))
    bound = under_contract(spec, contract)
    if len(bound.cases) < len(spec.cases) or bound.dtypes != spec.dtypes:
        raise field.error(
            f"the contract allows only {' or '.join(contract.dtypes)}, but the spec has other dtypes"
        )
    return bound


def short_name(op: str) -> str:
    """`silu` for `torch.nn.functional.silu`, and for `torch.ops.aten.silu.default`."""
    parts = op.split(".")
    return parts[3] if op.startswith("torch.ops.") and len(parts) > 3 else parts[-1]


def _with_family(keys: dict[str, Field]) -> dict[str, Field]:
    if "family" not in keys:
        return keys
    # What a family supplies stands at the line that names it: a user can mend only their own file.
    supplied = keys["family"].holding(families()[keys["family"].one_of(families())].value)
    inherited = _with_family(supplied.mapping(SPEC_KEYS))
    merged = {**inherited, **keys}
    for key in inherited.keys() & keys.keys():
        if key in _MERGED:
            both: Any = YamlMap(
                {**inherited[key].value, **{k: v.value for k, v in keys[key].mapping().items()}}
            )
            both.line, both.lines = keys[key].line, getattr(keys[key].value, "lines", {})
            merged[key] = keys[key].holding(both)
        elif key in _JOINED:
            merged[key] = keys[key].holding(
                [item.value for item in inherited[key].items() + keys[key].items()]
            )
    return merged


def _operator(field: Field, modules: Sequence[str]) -> str:
    try:
        check_operator_name(field.text(), modules)
    except NotAnOperator as error:
        raise field.error(str(error)) from None
    return field.text()


def _traits(field: Field | None, exact: bool | None) -> Traits:
    given = (
        {key: item.value for key, item in field.mapping(Traits.__struct_fields__).items()} if field else {}
    )
    try:
        return msgspec.convert(given if exact is None else {**given, "exact": exact}, Traits)
    except msgspec.ValidationError as error:
        assert field is not None
        raise field.error(f"in 'traits': {error}") from None


def _tolerances(field: Field | None) -> dict[str, Tolerance]:
    """By dtype; "*" stands for every dtype."""
    found = {}
    for entry in field.items() if field else ():
        keys = entry.mapping(TOLERANCE_KEYS)
        if "reason" not in keys:
            raise entry.error("a tolerance needs a 'reason'")
        limits = {key: read_number(keys[key]) for key in ("rtol", "atol") if key in keys}
        if not limits:
            raise entry.error("a tolerance needs 'rtol' or 'atol'")
        for key, limit in limits.items():
            if isinstance(limit, (bool, complex)) or not 0 <= limit < math.inf:
                raise keys[key].expected("a finite number, 0 or more")
        tolerance = Tolerance(keys["reason"].text(), **{key: float(limit) for key, limit in limits.items()})
        found.update(dict.fromkeys(keys["dtypes"].dtypes() if "dtypes" in keys else "*", tolerance))
    return found


def _written(entry: Field, spec: Spec, modules: Sequence[str], room: int) -> Iterator[WrittenCase]:
    keys = entry.mapping(CASE_KEYS)
    if "args" not in keys and "kwargs" not in keys:
        raise entry.error("a case needs 'args' or 'kwargs'")
    dtypes = keys["dtypes"].dtypes() if "dtypes" in keys else spec.dtypes
    axes = read_axes(keys.get("matrix"))
    ways = _backward_passes(keys)
    if math.prod(len(axis.rows) for axis in axes) * len(dtypes) * len(ways) > room:
        raise entry.error(f"this spec has more than the limit of {MAX_CASES:,} cases")
    raises = _raises(keys)
    forms: list[Any] = [item.one_of(FORMS) for item in keys["form"].items()] if "form" in keys else []
    reference = _operator(keys["reference"], modules) if "reference" in keys else spec.reference
    tolerances: Mapping[str, Tolerance] = spec.tolerances
    if "tolerance" in keys:
        own = _tolerances(keys["tolerance"])
        tolerances = own if "*" in own else {**tolerances, **own}
    grad = keys["grad"].flag() if "grad" in keys else spec.grad
    level = keys["level"].one_of(LEVELS) if "level" in keys else LEVELS[0]
    for rows in itertools.product(*(axis.rows for axis in axes)):
        chosen = {name: value for row in rows for name, value in row.items()}
        arguments = None
        for dtype in dtypes:
            if arguments is None or arguments.by_dtype:
                arguments = read_arguments(keys, {"dtype": entry.holding(dtype), **chosen})
            for form, way in itertools.product(forms or ["plain"], ways):
                call = WrittenCase(arguments, dtype, grad, form, level, reference, raises, tolerances, way)
                if "seed" in keys:
                    call = dataclasses.replace(call, seed=keys["seed"].whole(0))
                if "after" in keys:
                    after = (_earlier(item, spec, call, chosen, modules) for item in keys["after"].items())
                    call = dataclasses.replace(call, after=tuple(after))
                if "large" in keys:
                    call = dataclasses.replace(call, large=_large(keys["large"], call))
                yield call


def _stored_dtypes(call: WrittenCase) -> list[str]:
    return [t.dtype or t.stored_dtype for t in tensors_of(call.arguments) if t.stored_dtype]


def _in_stored_dtypes(call: WrittenCase) -> WrittenCase:
    """Where no dtype is asked for, no file's values are rounded, and the first of floats gives the case's."""
    stored = _stored_dtypes(call)
    if not stored:
        return call

    def kept(leaf: Any) -> Any:
        is_open = isinstance(leaf, Tensor) and leaf.dtype is None
        return dataclasses.replace(leaf, dtype=leaf.stored_dtype) if is_open else leaf

    def each(named: Mapping[str, Any]) -> dict[str, Any]:
        return {name: map_leaves(value, kept) for name, value in named.items()}

    given = call.arguments
    arguments = dataclasses.replace(
        given, args=map_leaves(given.args, kept), kwargs=each(given.kwargs), state=each(given.state)
    )
    # Indices from a file say nothing of the dtype of a table that is drawn.
    others = [call.dtype for tensor in tensors_of(arguments) if tensor.dtype is None]
    dtype = next(filter(differentiable, (*stored, *others)), stored[0])
    return dataclasses.replace(call, arguments=arguments, dtype=dtype)


def _large(field: Field, call: WrittenCase) -> Large:
    what: Any = field.one_of(LARGE_BITS)
    is_laid_out = any(t.layout or t.names or t.npu_format is not None for t in tensors_of(call.arguments))
    if call.form == "out" or call.raises or call.backward or call.after or is_laid_out:
        raise field.error(
            "'large' takes one valid call of contiguous tensors, with no out=, 'after' or backward keys"
        )
    return Large(what, LARGE_BITS[what])


def _raises(keys: Mapping[str, Field]) -> str | None:
    if "raises" not in keys or keys["raises"].value is False:
        return None
    return ANY_INVALID_CALL if keys["raises"].value is True else keys["raises"].text()


def _earlier(
    entry: Field, spec: Spec, call: WrittenCase, chosen: Bindings, modules: Sequence[str]
) -> tuple[str, WrittenCase]:
    """An entry under `after`. Its operator, dtype and `grad` are those of `call`, unless it says."""
    keys = entry.mapping(EARLIER_KEYS)
    if "args" not in keys and "kwargs" not in keys:
        raise entry.error("a call under 'after' needs 'args' or 'kwargs'")
    op = _operator(keys["op"], modules) if "op" in keys else spec.op
    dtype = keys["dtype"].dtype() if "dtype" in keys else call.dtype
    arguments = read_arguments(keys, {"dtype": entry.holding(dtype), **chosen})
    grad = keys["grad"].flag() if "grad" in keys else call.grad
    form: Any = keys["form"].one_of(FORMS) if "form" in keys else "plain"
    reference = call.reference if op == spec.op else None
    if "reference" in keys:
        reference = _operator(keys["reference"], modules)
    seed = keys["seed"].whole(0) if "seed" in keys else call.seed
    return op, WrittenCase(arguments, dtype, grad, form, call.level, reference, _raises(keys), {}, seed=seed)


def _backward_passes(keys: Mapping[str, Field]) -> list[dict[str, Any]]:
    """Every combination of what a written case says about its backward pass."""
    choices: dict[str, list[Any]] = {
        key: [item.one_of(names) for item in keys[key].items()] or [names[0]]
        for key, names in (("cotangent", COTANGENT_LAYOUTS), ("backward", BACKWARD_PASSES))
        if key in keys
    }
    if "cotangent_for" in keys:
        choices["cotangent_for"] = [tuple(sorted({item.whole(0) for item in keys["cotangent_for"].items()}))]
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]

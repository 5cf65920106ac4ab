"""Reads a kernel's contract, and holds a spec to one."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from opcheck.core.contract import ANY_AXES, COTANGENT, DENSE_ROWS, OTHERS, Contract, Shape, Size
from opcheck.core.cotangents import COTANGENT_LAYOUTS
from opcheck.errors import did_you_mean
from opcheck.spec.fields import Field
from opcheck.spec.model import LAYOUTS, Arguments, Spec, Tensor
from opcheck.spec.templates import sample_calls

CONTRACT_KEYS = Contract.__struct_fields__
_LIMITS = ("least", "most", "multiple", "power_of_two")
_PRODUCTS = ("tf32", "float16", "bfloat16")
#: As `shapes`: those of the given tensors, and no others.
_GIVEN = "given"


@dataclasses.dataclass
class Labels:
    """What a contract can speak of."""

    #: The inputs. Their shapes are known only where there is one given call.
    tensors: Mapping[str, tuple[int, ...] | None]
    arguments: Collection[str]


def from_python(contract: Any) -> Field:
    """A contract that was written in Python, as YAML would give it."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, (list, tuple, range, set, frozenset)):
            return [*map(plain, sorted(value, key=str) if isinstance(value, (set, frozenset)) else value)]
        if value is None or isinstance(value, (str, int, float)):
            return value
        return ANY_AXES if value is ... else str(value).removeprefix("torch.")

    return Field(plain(contract), "<contract>", key="the contract")


def read_contract(field: Field, labels: Labels) -> Contract:
    keys = field.mapping(CONTRACT_KEYS)
    nothing, tensors = field.holding(None), [*labels.tensors, COTANGENT]
    shapes = _shapes(keys.get("shapes", nothing), labels)
    names = {axis for shape in shapes.values() for axis in shape if isinstance(axis, str)} - {ANY_AXES}
    sizes = keys.get("sizes", nothing).mapping()
    for name in sizes.keys() - names:
        raise sizes[name].error(f"no shape under 'shapes' has the axis {name!r}{did_you_mean(name, names)}")
    arguments = _by_label(keys.get("arguments", nothing), labels.arguments, "argument")
    written = keys.get("overwrites", nothing).items()
    products: Any = keys["products"].one_of(_PRODUCTS) if "products" in keys else None
    outputs = keys.get("output_dtype", nothing).items()
    return Contract(
        shapes=shapes,
        sizes={name: _size(size) for name, size in sizes.items()},
        dtypes=keys["dtypes"].dtypes() if "dtypes" in keys else (),
        layouts=_layouts(keys.get("layouts", nothing), [*tensors, OTHERS]),
        arguments={name: _values(values) for name, values in arguments.items()},
        overwrites=tuple(_label(item, item.value, tensors, "input") for item in written),
        output_dtype=tuple(item.dtype() for item in outputs),
        products=products,
        saturates=keys["saturates"].flag() if "saturates" in keys else None,
    )


def labels_in(specs: Iterable[Spec]) -> Labels:
    tensors, arguments = dict[str, None](), dict[str, None]()
    for call in (call for spec in specs for call in _calls(spec)):
        for label, value in (*enumerate(call.args), *(call.kwargs | call.state | (call.init or {})).items()):
            arguments[str(label)] = None
            tensors |= dict.fromkeys(_tensors(str(label), value))
    return Labels(tensors, arguments)


def under_contract(spec: Spec, contract: Contract) -> Spec:
    """The spec in the contract's dtypes, of which it may have none. Its cases are fitted as they are made."""
    dtypes = tuple(dtype for dtype in spec.dtypes if dtype in (contract.dtypes or spec.dtypes))
    template = spec.template if dtypes else None
    if template:
        main = tuple(dtype for dtype in template.main_dtypes if dtype in dtypes) or dtypes[:1]
        template = dataclasses.replace(template, main_dtypes=main)
    cases = tuple(case for case in spec.cases if case.dtype in (contract.dtypes or [case.dtype]))
    return dataclasses.replace(spec, dtypes=dtypes, template=template, cases=cases, contract=contract)


def _calls(spec: Spec) -> Iterator[Arguments]:
    yield from (case.arguments for case in spec.cases)
    yield from sample_calls(spec.template, Field(None, spec.path, spec.line)) if spec.template else ()


def _tensors(label: str, value: Any) -> Iterator[str]:
    if isinstance(value, Tensor):
        yield label
    for at, item in enumerate(value) if isinstance(value, tuple) else ():
        yield from _tensors(f"{label}.{at}", item)


def _label(field: Field, label: Any, known: Collection[str], what: str) -> str:
    if (label := str(label)) not in known:
        hint = did_you_mean(label, known) or f"; there are {', '.join(known) or 'none'}"
        raise field.error(f"the call has no {what} {label!r}{hint}")
    return label


def _by_label(field: Field, known: Collection[str], what: str = "input") -> dict[str, Field]:
    """A position may be written as a number."""
    if not isinstance(field.value, Mapping):
        return field.mapping()
    items = {key: field.child(key)._replace(key=repr(str(key))) for key in field.value}
    return {_label(item, key, known, what): item for key, item in items.items()}


def _shapes(field: Field, labels: Labels) -> dict[str, Shape]:
    if field.value == _GIVEN and None not in labels.tensors.values():
        return {label: shape for label, shape in labels.tensors.items() if shape is not None}
    return {label: _shape(item) for label, item in _by_label(field, labels.tensors).items()}


def _shape(field: Field) -> Shape:
    axes: list[int | str] = []
    for item in field.items():
        for word in (
            re.findall(r"[^\s,\[\]]+", item.value) if isinstance(item.value, str) else [item.whole(0)]
        ):
            if isinstance(word, str) and not (word.isidentifier() or word.isdecimal() or word == ANY_AXES):
                raise item.error(f"an axis is a name, a length or {ANY_AXES}, not {word!r}")
            axes.append(int(word) if str(word).isdecimal() else word)
    if field.value is None or axes.count(ANY_AXES) > 1:
        raise field.expected(f"a shape such as [B, S, 64], with at most one {ANY_AXES}")
    return tuple(axes)


def _size(field: Field) -> Size:
    if isinstance(field.value, Mapping):
        keys = field.mapping(_LIMITS)
        size = Size(power_of_two="power_of_two" in keys and keys.pop("power_of_two").flag())
        size = replace(size, **{key: limit.whole(int(key != "least")) for key, limit in keys.items()})
    elif field.items():
        size = Size(among=tuple(sorted({item.whole(1) for item in field.items()})))
    else:
        raise field.expected(f"a list of lengths, or a mapping of {', '.join(_LIMITS)}")
    if size.nearest(1) is None:
        raise field.error(f"no length is {size}")
    return size


def _layouts(field: Field, known: Collection[str]) -> dict[str, tuple[str, ...]]:
    if field.value is None:
        return {}
    found = {}
    for label, names in (
        _by_label(field, known) if isinstance(field.value, Mapping) else {OTHERS: field}
    ).items():
        choices = (*(COTANGENT_LAYOUTS if label == COTANGENT else LAYOUTS), DENSE_ROWS)
        found[label] = tuple(item.one_of(choices) for item in names.items())
        if not {"contiguous", DENSE_ROWS} & {*found[label]}:
            raise names.error(f"the layouts must include contiguous or {DENSE_ROWS}")
    return found


def _values(field: Field) -> tuple[Any, ...]:
    values = tuple(item.value for item in field.items() or [field])
    if not all(value is None or isinstance(value, (str, int, float)) for value in values):
        raise field.expected("a number, text, a boolean, None or default, or a list of these")
    return values

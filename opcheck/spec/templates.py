"""Reads the keys that describe generated cases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opcheck.spec.arguments import CALL_KEYS, DEFAULT, read_arguments
from opcheck.spec.fields import Field
from opcheck.spec.model import (
    FORMS,
    LAYOUTS,
    LEVELS,
    RECIPES,
    SIMPLE_LAYOUTS,
    Arguments,
    Axis,
    Bindings,
    Extra,
    Lengths,
    Sizing,
    Template,
    Values,
)
from opcheck.spec.tensors import DATA_KINDS, read_bounds, read_number, read_values

TEMPLATE_KEYS = (
    *(*CALL_KEYS, "matrix", "options", "also", "exclude", "data", "domain", "points"),
    *("layouts", "more_layouts"),
    *("main_dtypes", "inplace", "out", "axes"),
)
EXTRA_KEYS = ("args", "kwargs", "data", "dtypes", "level", "tag")
SIZING_KEYS = ("calls", "fixed", "limits", "slow")
LIMIT_KEYS = ("sizes", "least", "most", "multiple")
#: What a rule under `exclude` can name besides variables and options.
RULE_KEYS = ("dtype", "data", "layout", "form", "tag")
#: In a rule, any value of an option but its default.
GIVEN = "given"
#: Rows of `matrix` and `options` in all, and entries under `also` or `data`. Pairs grow with the square.
MAX_ROWS = 200


def read_template(keys: Mapping[str, Field], dtypes: Sequence[str]) -> Template:
    axes = (*read_axes(keys.get("matrix")), *read_axes(keys.get("options"), optional=True))
    listed = {key: keys[key].items() if key in keys else [] for key in ("also", "exclude", "data", "points")}
    # A list inside `also` is spliced, so that specs can share entries through an anchor.
    listed["also"] = [entry for item in listed["also"] for entry in item.flat()]
    _check_size(keys, axes, listed)
    names = [name for axis in axes for name in axis.rows[0]]
    for name in names:
        if name in (*EXTRA_KEYS, *RULE_KEYS):
            cause = (
                f"{name!r} is a reserved word; vary another name and pass it on, as in kwargs: {{{name}: $x}}"
            )
            raise (keys.get("options") or keys["matrix"]).error(cause)
        if names.count(name) > 1:
            raise (keys.get("options") or keys["matrix"]).error(f"{name!r} is set twice")
    usual = [dtype for dtype in ("float32", "float16", "bfloat16") if dtype in dtypes]
    usual = usual or [dtype for dtype in ("int32", "int64") if dtype in dtypes] or list(dtypes[:1])
    main = keys["main_dtypes"].dtypes() if "main_dtypes" in keys else usual
    layouts = _layouts(keys["layouts"]) if "layouts" in keys else _strided(SIMPLE_LAYOUTS)
    more = _layouts(keys["more_layouts"]) if "more_layouts" in keys else ()
    return Template(
        call={key: keys[key] for key in CALL_KEYS if key in keys},
        axes=axes,
        extras=tuple(_extra(item, names) for item in listed["also"]),
        data=tuple(map(_recipe, listed["data"])) or ("normal",),
        layouts=layouts,
        derived_layouts=tuple(dict.fromkeys((*layouts, *more))),
        forms=tuple(
            form
            for form in FORMS
            if form in keys and (isinstance(keys[form].value, str) or keys[form].flag())
        ),
        main_dtypes=tuple(dtype for dtype in main if dtype in dtypes) or tuple(usual),
        exclude=tuple(_rule(item, names) for item in listed["exclude"]),
        domain=read_bounds(keys["domain"]) if "domain" in keys else None,
        points=tuple(read_number(item) for item in listed["points"]),
        sizing=_sizing(keys["axes"], names) if "axes" in keys else Sizing(),
    )


def _check_size(keys: Mapping[str, Field], axes: Sequence[Axis], listed: Mapping[str, list[Field]]) -> None:
    for key, items in listed.items():
        if len(items) > MAX_ROWS:
            raise keys[key].error(
                f"{key!r} has {len(items):,} entries, and the limit is {MAX_ROWS}; split the spec"
            )
    if (count := sum(len(axis.rows) for axis in axes)) > MAX_ROWS:
        varied = [
            field for key in ("matrix", "options") if key in keys for field in keys[key].mapping().values()
        ]
        longest = max(varied, key=lambda field: len(field.value))
        raise longest.error(
            f"a spec may vary over at most {MAX_ROWS} values, and this one has {count:,}, "
            f"{len(longest.value):,} of them under {longest.key}; split it"
        )


def read_axes(field: Field | None, optional: bool = False) -> list[Axis]:
    """Each key is one variable, or several with commas between them that change together."""
    axes = []
    for key, choices in field.mapping().items() if field else ():
        names = [name.strip() for name in key.split(",")]
        if not all(name.isidentifier() for name in names):
            raise choices.error(f"{key!r} is not a name, nor names with commas between them")
        if not isinstance(choices.value, (list, tuple)) or not (choices.value or optional):
            raise choices.expected("a list of the values to try")
        rows = [dict.fromkeys(names, choices.holding(DEFAULT))] if optional else []
        for choice in choices.items():
            values = [choice] if len(names) == 1 else choice.items()
            if len(values) != len(names):
                raise choice.expected(f"a list of {len(names)} values")
            rows.append(dict(zip(names, values, strict=True)))
        axes.append(Axis(tuple(rows), optional))
    return axes


def sample_calls(template: Template, origin: Field) -> Iterator[Arguments]:
    """The call with each value once, which is enough for a mistake to show when the file is loaded."""
    plain = {"dtype": origin.holding(template.main_dtypes[0])}
    plain.update({name: value for axis in template.axes for name, value in axis.rows[0].items()})
    changes: list[tuple[Mapping[str, Field], Bindings]] = [({}, {})]
    changes += [({}, row) for axis in template.axes for row in axis.rows[1:]]
    changes += [(extra.call, extra.bindings) for extra in (*template.extras, *template.sizing.calls)]
    for call, bindings in changes:
        yield read_call(template, call, {**plain, **bindings})


def read_call(template: Template, changes: Mapping[str, Field], bindings: Bindings) -> Arguments:
    """The template's call with its options set. `changes` replaces its `args` and adds to its `kwargs`."""
    keywords = {name: bindings[name] for axis in template.axes if axis.optional for name in axis.rows[0]}
    if "kwargs" in changes and "kwargs" in template.call:
        keywords.update(template.call["kwargs"].mapping())
    return read_arguments({**template.call, **changes}, bindings, keywords)


def _recipe(field: Field) -> str | Values:
    if not isinstance(field.value, Mapping):
        return field.one_of(RECIPES)
    kinds = field.mapping(DATA_KINDS)
    if len(kinds) != 1:
        raise field.error("each item of 'data' is one name, or one kind with its parameters")
    return read_values(*kinds.popitem())


def _extra(field: Field, names: Sequence[str]) -> Extra:
    keys = field.mapping((*names, *EXTRA_KEYS))
    return Extra(
        bindings={name: value for name, value in keys.items() if name not in EXTRA_KEYS},
        call={key: keys[key] for key in ("args", "kwargs") if key in keys},
        data=tuple(map(_recipe, keys["data"].items())) if "data" in keys else (),
        dtypes=keys["dtypes"].dtypes() if "dtypes" in keys else (),
        level=keys["level"].one_of(LEVELS) if "level" in keys else "standard",
        tag=keys["tag"].text() if "tag" in keys else None,
    )


def _layouts(field: Field) -> tuple[str, ...]:
    return _strided([item.one_of(LAYOUTS) for item in field.items()])


def _strided(layouts: Sequence[str]) -> tuple[str, ...]:
    return tuple(layout for layout in layouts if layout != "contiguous")


def _sizing(field: Field, names: Sequence[str]) -> Sizing:
    keys = field.mapping(SIZING_KEYS)
    slow = "slow" in keys and keys.pop("slow").flag()
    listed = {key: keys[key].items() if key in keys else [] for key in SIZING_KEYS}
    if len(listed["calls"]) > MAX_ROWS:
        raise keys["calls"].error(f"'axes' may name at most {MAX_ROWS} calls")
    for call in listed["calls"]:
        call.mapping((*names, "args", "kwargs", "data"))
    lengths = {}
    for entry in listed["limits"]:
        limits = entry.mapping(LIMIT_KEYS)
        if "sizes" not in limits:
            raise entry.error("a limit needs 'sizes': those that its axes have in the call")
        sizes = [size.whole(2) for size in limits.pop("sizes").items()]
        allowed = Lengths(**{key: limit.whole(int(key != "least")) for key, limit in limits.items()})
        if wrong := [size for size in sizes if size % allowed.multiple or not allowed.allows(size)]:
            raise entry.error(f"the size {wrong[0]} is outside its own limits")
        lengths.update(dict.fromkeys(sizes, allowed))
    fixed = tuple(size.whole(1) for size in listed["fixed"])
    return Sizing(tuple(_extra(call, names) for call in listed["calls"]), fixed, lengths, slow)


def _rule(field: Field, names: Sequence[str]) -> dict[str, tuple[Any, ...]]:
    rule: dict[str, tuple[Any, ...]] = {}
    for key, item in field.mapping((*RULE_KEYS, *names)).items():
        choices = {"data": (*RECIPES, *DATA_KINDS), "layout": LAYOUTS, "form": FORMS}.get(key)
        if key == "dtype":
            rule[key] = item.dtypes()
        else:
            rule[key] = tuple(one.one_of(choices) if choices else one.value for one in item.items())
    if not rule:
        raise field.error("an empty rule under 'exclude' would leave out every case")
    return rule

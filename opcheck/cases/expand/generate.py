"""Chooses the generated cases of a spec.

One hard thing can hide another: a NaN swallows a wrong `alpha`, and a file of kernels never sees
`out=`. So each hard value, size and layout first meets the plain call alone, in every main dtype.
Arguments then meet each other in pairs on harmless data, and last each kind of data.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opcheck.cases.expand.building import build
from opcheck.cases.expand.covering import cover_pairs, pick
from opcheck.cases.expand.recipes import draw
from opcheck.core import dtypes as dtype_names
from opcheck.core.case import LITERAL_KINDS, Case, Data
from opcheck.core.dependent import ADDRESSES
from opcheck.spec.arguments import DEFAULT, leaves_of, tensors_of
from opcheck.spec.fields import Field
from opcheck.spec.model import LEVELS, Arguments, Extra, Spec, Template, Tensor, Values, WrittenCase
from opcheck.spec.templates import GIVEN, read_call

SMOKE, STANDARD, FULL = range(3)
#: With at most this many rows, arguments meet each kind of data in every main dtype, not just one.
_FEW_ROWS = 14
#: Repeating one row would break what these kinds promise.
_NEVER_EXPANDED = (
    *("permutation", "well_conditioned", "positive_definite", "triangles", "distinct"),
    *LITERAL_KINDS,
    *ADDRESSES,
)
_FLOAT_ONLY = (
    "moderate",
    "points",
    "halves",
    "few_nan",
    "few_inf",
    "few_neginf",
    "shifted",
    "tiny",
    "wide",
    "large",
)


@dataclass(frozen=True)
class Choice:
    dtype: str
    data: str | Values
    #: For each axis of the template, the position of its row.
    rows: tuple[int, ...]
    layout: str = "contiguous"
    #: Which tensors take the layout: "all", the "first", or the "rest".
    laid: str = "all"
    form: str = "plain"
    #: The position of an entry under `also`.
    extra: int | None = None
    #: Kernels often take another path when no input needs a gradient.
    inference: bool = False
    #: For a call that others are derived from: the position of an entry under `axes`.
    base: int | None = None


def generate(generator: Generator, level: int, dtypes: Sequence[str]) -> Iterator[Case]:
    for lowest, choice in generator.choices(level):
        if lowest <= level and (not dtypes or choice.dtype in dtypes) and generator.allows(choice):
            yield generator.case(choice)


class Generator:
    def __init__(self, spec: Spec, template: Template) -> None:
        self.spec, self.template = spec, template
        self.main = template.main_dtypes
        self.sizes = [len(axis.rows) for axis in template.axes]
        self.plain = Choice(self.main[0], template.data[0], (0,) * len(self.sizes))
        self.read: dict[tuple[Any, ...], Arguments] = {}

    def choices(self, level: int) -> Iterator[tuple[int, Choice]]:
        """Each choice with the lowest level that runs it."""
        yield from self.each_alone()
        yield from self.extras()
        yield from self.forms()
        for choice in self.turns(self.plain, "smoke"):
            yield SMOKE if max(choice.rows, default=0) else STANDARD, choice
            break
        if level >= STANDARD:
            yield from self.argument_pairs()
            yield from self.arguments_with_data()
            yield from self.options_in_layouts()
            yield from self.other_dtypes()

    def vary(self, **changes: Any) -> Choice:
        return dataclasses.replace(self.plain, **changes)

    def recipes(self, dtype: str) -> list[str | Values]:
        if dtype_names.differentiable(dtype):
            return list(self.template.data)
        return [self.plain.data, *(data for data in self.template.data[1:] if data not in _FLOAT_ONLY)]

    def each_alone(self) -> Iterator[tuple[int, Choice]]:
        for turn, dtype in enumerate(self.main):
            for position, data in enumerate(self.recipes(dtype)):
                smoke = position == 0 or position % len(self.main) == turn
                yield SMOKE if smoke else STANDARD, self.vary(dtype=dtype, data=data)
                usual = position == 0 or (turn == 0 and data in ("special", "few_nan"))
                yield STANDARD if usual else FULL, self.vary(dtype=dtype, data=data, inference=True)
            for axis in range(len(self.sizes)):
                for row in range(1, self.sizes[axis]):
                    yield STANDARD, self.vary(dtype=dtype, rows=self.with_row(axis, row))
            for position, layout in enumerate(self.template.layouts):
                choice = self.showing(self.vary(dtype=dtype, layout=layout))
                yield SMOKE if turn == position == 0 else STANDARD, choice
                for laid in ("first", "rest"):
                    usual = turn == 0 and position < 2
                    yield STANDARD if usual else FULL, dataclasses.replace(choice, laid=laid)
                for data in self.recipes(dtype)[1:]:
                    yield FULL, dataclasses.replace(choice, data=data)

    def with_row(self, axis: int, row: int) -> tuple[int, ...]:
        return tuple(row if other == axis else 0 for other in range(len(self.sizes)))

    def showing(self, choice: Choice) -> Choice:
        """The choice with the first row of `matrix` whose rank lets its layout differ from the usual."""
        rows = [self.with_row(a, row) for a, size in enumerate(self.sizes) for row in range(size)]
        for candidate in (dataclasses.replace(choice, rows=row) for row in rows):
            tensors = tensors_of(self.arguments(candidate))
            if self.allows(candidate) and any(_takes(tensor, choice.layout) for tensor in tensors):
                return candidate
        return choice

    def extras(self) -> Iterator[tuple[int, Choice]]:
        for position, extra in enumerate(self.template.extras):
            level = LEVELS.index(extra.level)
            dtypes = [dtype for dtype in extra.dtypes or self.main if dtype in self.spec.dtypes]
            for data in extra.data or (self.plain.data,):
                for dtype in dtypes:
                    yield level, self.vary(dtype=dtype, data=data, extra=position)
            if dtypes and not extra.call:
                salt = repr([field.value for field in extra.bindings.values()])
                data = (extra.data or (self.plain.data,))[0]
                choice = self.vary(dtype=dtypes[pick(len(dtypes), salt)], data=data, extra=position)
                for turn, varied in enumerate(self.turns(choice, salt, only_options=True)):
                    yield max(level, FULL if turn else STANDARD), varied

    def turns(self, choice: Choice, salt: object, only_options: bool = False) -> Iterator[Choice]:
        """As few variants of `choice` as it takes for each axis to leave its first row for every other."""
        axes = self.template.axes
        spans = [
            size - 1 if axis.optional or not only_options else 0
            for axis, size in zip(axes, self.sizes, strict=True)
        ]
        for turn in range(max(spans, default=0)):
            rows = tuple(span and 1 + (turn + pick(span, salt, a)) % span for a, span in enumerate(spans))
            varied = dataclasses.replace(choice, rows=rows)
            if self.allows(varied):
                yield varied
                continue
            # An excluded combination must not take its values with it: try each one alone.
            for axis, row in enumerate(rows):
                if row and self.allows(alone := dataclasses.replace(choice, rows=self.with_row(axis, row))):
                    yield alone

    def argument_pairs(self) -> Iterator[tuple[int, Choice]]:
        if max(self.sizes, default=1) == 1:
            return
        # "sliced" and "transposed" stand for the layouts here; each of the others has met the plain call.
        layouts = [
            "contiguous",
            *(x for x in self.template.layouts if x in ("transposed", "sliced", "channels_last")),
        ]
        count = len(self.sizes)

        def allowed(row: Mapping[int, int]) -> bool:
            facts = {
                name: field.value
                for axis, position in row.items()
                if axis < count
                for name, field in self.template.axes[axis].rows[position].items()
            }
            facts |= {"dtype": self.main[row[count]]} if count in row else {}
            facts |= {"layout": layouts[row[count + 1]]} if count + 1 in row else {}
            return not self.excludes({**facts, "form": "plain"})

        for row in cover_pairs([*self.sizes, len(self.main), len(layouts)], allowed, self.spec.op):
            rows = tuple(row[axis] for axis in range(count))
            laid = ("all", "first", "all", "rest")[pick(4, rows)]
            choice = self.vary(
                dtype=self.main[row[count]], rows=rows, layout=layouts[row[count + 1]], laid=laid
            )
            yield STANDARD, choice
            for dtype in self.main:
                yield FULL, self.vary(dtype=dtype, rows=rows)

    def arguments_with_data(self) -> Iterator[tuple[int, Choice]]:
        choices = [c for data in self.template.data[1:] for c in self.turns(self.vary(data=data), str(data))]
        for position, choice in enumerate(choices):
            usual = (position + pick(len(self.main), str(choice.data))) % len(self.main)
            for turn, dtype in enumerate(self.main):
                if choice.data in self.recipes(dtype):
                    level = STANDARD if turn == usual or len(choices) <= _FEW_ROWS else FULL
                    yield level, dataclasses.replace(choice, dtype=dtype)

    def options_in_layouts(self) -> Iterator[tuple[int, Choice]]:
        """A layout often has a kernel of its own. One option may matter only beside a second, and be
        overridden by a third, so they all come together, and then all but one."""
        strided = [x for x in self.template.layouts if x in ("transposed", "channels_last")]
        for layout in ("contiguous", *strided):
            for step, choice in enumerate(self.turns(self.vary(layout=layout), layout, only_options=True)):
                if not any(_takes(tensor, layout) for tensor in tensors_of(self.arguments(choice))):
                    continue
                for turn, dtype in enumerate(self.main):
                    usual = turn == 0 or layout == "channels_last"
                    yield STANDARD if usual else FULL, dataclasses.replace(choice, dtype=dtype)
                given = [axis for axis, row in enumerate(choice.rows) if row]
                for axis in given if len(given) > 2 else ():
                    rows = (*choice.rows[:axis], 0, *choice.rows[axis + 1 :])
                    yield FULL if step else STANDARD, dataclasses.replace(choice, rows=rows)

    def other_dtypes(self) -> Iterator[tuple[int, Choice]]:
        for dtype in self.spec.dtypes:
            if dtype in self.main:
                continue
            recipes = self.recipes(dtype)
            hard = [data for data in recipes if data in ("ladder", "special")]
            # Complex functions have branch cuts and infinities on which no two libraries agree.
            recipes, hard = (recipes[:1], []) if dtype in dtype_names.COMPLEX else (recipes, hard)
            for data in recipes:
                usual = data in hard or (
                    data == recipes[0] and (len(hard) < 2 or dtype in ("int64", "float64"))
                )
                yield STANDARD if usual else FULL, self.vary(dtype=dtype, data=data)
            for turn, choice in enumerate(self.turns(self.vary(dtype=dtype), dtype)):
                yield STANDARD if turn == 0 or dtype == "int64" else FULL, choice
                for data in hard:
                    yield FULL, dataclasses.replace(choice, data=data)
            for position, layout in enumerate(self.template.layouts):
                usual = position == 0 and dtype in ("int32", "bool")
                yield STANDARD if usual else FULL, self.vary(dtype=dtype, layout=layout)

    def forms(self) -> Iterator[tuple[int, Choice]]:
        for form in self.template.forms:
            layouts = [x for x in self.template.layouts if x in ("transposed", "sliced")]
            for turn, dtype in enumerate(self.main):
                choice = self.vary(dtype=dtype, form=form)
                yield STANDARD if turn else SMOKE, choice
                for position, layout in enumerate(layouts):
                    yield STANDARD if position == turn else FULL, dataclasses.replace(choice, layout=layout)
                for position, varied in enumerate(self.turns(choice, form)):
                    yield STANDARD if position == turn else FULL, varied
                for data in self.recipes(dtype)[1:]:
                    yield FULL, dataclasses.replace(choice, data=data)

    def extra(self, choice: Choice) -> Extra | None:
        if choice.base is not None:
            return self.template.sizing.calls[choice.base]
        return None if choice.extra is None else self.template.extras[choice.extra]

    def bindings(self, choice: Choice) -> dict[str, Field]:
        bindings = {"dtype": Field(choice.dtype, self.spec.path)}
        for axis, row in zip(self.template.axes, choice.rows, strict=True):
            bindings.update(axis.rows[row])
        extra = self.extra(choice)
        return {**bindings, **extra.bindings} if extra else bindings

    def allows(self, choice: Choice, tag: str | None = None) -> bool:
        if not self.template.exclude:
            return True
        extra = self.extra(choice)
        facts = {name: field.value for name, field in self.bindings(choice).items()}
        data = choice.data.kind if isinstance(choice.data, Values) else choice.data
        tag = tag or (extra.tag if extra else None)
        facts.update(dtype=choice.dtype, data=data, layout=choice.layout, form=choice.form, tag=tag)
        return not self.excludes(facts)

    def excludes(self, facts: Mapping[str, Any]) -> bool:
        return any(
            all(
                key in facts and (facts[key] in values or (GIVEN in values and facts[key] != DEFAULT))
                for key, values in rule.items()
            )
            for rule in self.template.exclude
        )

    def arguments(self, choice: Choice) -> Arguments:
        shared = (choice.rows, choice.extra, choice.base)
        own = (*shared, choice.dtype)
        arguments = self.read.get(shared) or self.read.get(own)
        if arguments is None:
            extra = self.extra(choice)
            arguments = read_call(self.template, extra.call if extra else {}, self.bindings(choice))
            self.read[own if arguments.by_dtype else shared] = arguments
        return arguments

    def case(self, choice: Choice) -> Case:
        spec, arguments = self.spec, self.arguments(choice)
        tensors = tensors_of(arguments)
        crossed = any(tensor.divisor for tensor in tensors)
        points = _points(self.template.points, arguments) if choice.data == "points" else ()

        def settle(tensor: Tensor, dtype: str, position: int) -> tuple[Data, str]:
            data = draw(choice.data, tensor, dtype, self.template.domain, points, crossed)
            chosen = choice.laid == "all" or len(tensors) == 1 or (position == 0) == (choice.laid == "first")
            laid = choice.layout if chosen and _takes(tensor, choice.layout) else "contiguous"
            return data, tensor.layout or laid

        form: Any = choice.form
        grad = spec.grad and not choice.inference
        call = WrittenCase(arguments, choice.dtype, grad, form, "", spec.reference, None, spec.tolerances)
        return build(spec, call, settle)


def _takes(tensor: Tensor, layout: str) -> bool:
    data = tensor.values.kind if tensor.values else None
    return not tensor.layout and takes_layout(tensor.shape, data, layout)


def takes_layout(shape: Sequence[int], data: str | None, layout: str, even_alike: bool = False) -> bool:
    """Whether the layout would place a tensor otherwise than a contiguous one.

    With `even_alike` it is enough that the stride of an axis of length 1 differs.
    """
    if not shape or 0 in shape:
        return False
    long = [size > 1 or even_alike for size in shape]
    if layout in ("expanded", "expanded_last"):
        is_own = layout == "expanded" or len(shape) > 1
        return is_own and shape[0 if layout == "expanded" else -1] > 1 and data not in _NEVER_EXPANDED
    if layout in ("channels_last", "padded_channels"):
        return len(shape) in (4, 5) and long[1]
    if layout == "permuted":
        return len(shape) > 2 and long[-3] and long[-2]
    return layout not in ("transposed", "padded", "padded_columns") or sum(long) > 1


def _points(own: Sequence[float], arguments: Arguments) -> tuple[float, ...]:
    """Where the operator may change its formula: the spec's points, the call's numbers, and their ratios."""
    numbers = [x for x in leaves_of(arguments) if type(x) in (int, float) and math.isfinite(x)]
    ratios = [a / b for a in (*own, *numbers) for b in numbers if b and a != b]
    return tuple(dict.fromkeys(abs(point) for point in (*own, *numbers, *ratios, 0, 1)))[:16]

"""The cases of one spec.

Invariant: case N depends on the spec, the seed, the dtypes asked for and N, and on nothing that has run.
Each starts as a call that the catalog could make, and is then changed in several ways at once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import Any

from opcheck.cases.expand.building import build
from opcheck.cases.expand.derived import KINDS
from opcheck.cases.expand.derived.axes import Axes
from opcheck.cases.expand.derived.layouts import laid_out
from opcheck.cases.expand.derived.seeds import Seeds
from opcheck.cases.expand.fitting import fitted
from opcheck.cases.expand.generate import STANDARD, Choice, Generator
from opcheck.cases.expand.recipes import draw
from opcheck.cases.ids import identified
from opcheck.core import dtypes as dtype_names
from opcheck.core.case import Case
from opcheck.core.cotangents import COTANGENT_LAYOUTS
from opcheck.core.layouts import COMPOUND_LAYOUTS
from opcheck.fuzz.draw import shapes
from opcheck.fuzz.draw.numbers import ListedNumbers, rescaled
from opcheck.spec.model import LAYOUTS, Extra, Sizing, Spec, Tensor

TAG = "fuzz"
#: The catalog's kinds that are drawn afresh here, or are too large for a search. The others give starts.
_OWN_KINDS = ("single", "empty", "width", "long", "millions", "offsets", "strided", "expanded_cotangent")
_KINDS = [tag for tag in KINDS if tag not in (*_OWN_KINDS, "second_order")]
#: In these families `shape` may have any rank.
_ANY_RANK = ("unary", "activation", "binary", "loss", "rows", "reduction")
_SCALED_DATA = ("shifted", "tiny", "wide", "large")
_MOST_ELEMENTS, _MOST_AS_WRITTEN = 4 * shapes.MOST_LENGTH, 2**14
#: Its reference costs many times that of the first order.
_MOST_FOR_SECOND_ORDER = 2**13
_LONG = 2**15
_TRIES = 20
#: Of so many written cases, the numbers are read.
_MOST_READ = 200


@dataclass(frozen=True)
class _Start:
    """A call to change."""

    case: Case
    #: What the spec's `exclude` can name of it.
    facts: Mapping[str, Any] = field(default_factory=dict)
    can_resize: bool = True
    #: Whether its arguments are the spec's own, and not the point of a derived kind.
    is_listed: bool = True
    #: Whether equal sizes are sure to be one axis, as in the calls that a spec offers for resizing.
    has_own_axes: bool = False
    #: Elements, if it keeps its sizes. A larger call that is not resized is all but one of the catalog's.
    most_as_written: int = _MOST_AS_WRITTEN


class Stream:
    def __init__(self, spec: Spec, seed: int, dtypes: Sequence[str] = ()) -> None:
        self.spec, self._seed, self._wanted = spec, seed, dtypes
        self._generator = Generator(spec, spec.template) if spec.template else None
        self._sizing = spec.template.sizing if spec.template else Sizing()
        self._dtypes = [dtype for dtype in spec.dtypes if not dtypes or dtype in dtypes]
        self._written = [
            call
            for call in spec.cases
            if not (call.raises or call.large) and (not dtypes or call.dtype in dtypes)
        ]
        self._derived: dict[str, list[Case]] = {}

    @property
    def is_empty(self) -> bool:
        return not (self._dtypes if self._generator else self._written)

    @property
    def op(self) -> str:
        return self.spec.op

    def cases(self, numbers: range) -> list[Case]:
        return list(filter(None, map(self.case, numbers)))

    def case(self, number: int) -> Case | None:
        """None if all that was tried is excluded."""
        random = Random(f"{self._seed} {self.spec.op} {self.spec.name} {number}")
        for attempt in range(2 * _TRIES):
            start = self._start(random)
            if start and attempt >= _TRIES:
                # Its sizes are tied to each other, but its values and layouts can still vary.
                start = replace(start, can_resize=False, most_as_written=_MOST_ELEMENTS)
            if start and (changed := self._changed(random, start)) and (case := fitted(changed)):
                seed = random.getrandbits(31)
                after = tuple(identified(replace(call, seed=seed)) for call in case.after)
                return identified(replace(case, seed=seed, after=after, derived=case.derived or TAG))
        return None

    def _start(self, random: Random) -> _Start | None:
        if self._generator is None:
            return _Start(build(self.spec, random.choice(self._written)))
        if random.random() < 0.2:
            return self._of_a_kind(random, self._generator)
        return self._generated(random, self._generator)

    def _of_a_kind(self, random: Random, generator: Generator) -> _Start | None:
        tag = random.choice(_KINDS)
        if tag not in self._derived:
            made = KINDS[tag](Seeds(generator, tag, STANDARD, {}))
            if (self.spec.family, tag) == ("loss", "mixed"):
                # torch's losses follow no rule of promotion among floats: one takes its target's dtype.
                made = ((level, case) for level, case in made if level == STANDARD)
            self._derived[tag] = [
                replace(case, derived=tag)
                for _, case in made
                if case and not case.large and case.dtype in self._dtypes
            ]
        if not self._derived[tag]:
            return None
        case = random.choice(self._derived[tag])
        return _Start(case, {**case.kwargs, "dtype": case.dtype, "form": case.form}, is_listed=False)

    def _generated(self, random: Random, generator: Generator) -> _Start | None:
        template = generator.template
        main = [dtype for dtype in generator.main if dtype in self._dtypes]
        dtype = random.choice(main if main and random.random() < 0.75 else self._dtypes)
        extra, can_resize = self._extra(random, generator, dtype)
        # No two libraries agree on complex numbers that are hard.
        recipes = generator.recipes(dtype)[: 1 if dtype in dtype_names.COMPLEX else None]
        data = random.choice(recipes if random.random() < 0.45 else extra.data or recipes[:1])
        # An entry under `also` is valid with the variables that it was written for.
        is_also = extra in template.extras
        rows = tuple(
            0
            if (is_also and (extra.call or not axis.optional)) or (axis.optional and random.random() < 0.25)
            else random.randrange(len(axis.rows))
            for axis in template.axes
        )
        form = random.choice(template.forms) if template.forms and random.random() < 0.15 else "plain"
        choice = Choice(dtype, data, rows, form=form, extra=0, inference=random.random() < 0.25)
        generator = self._with_only(extra)
        if not is_also and self.spec.family in _ANY_RANK and random.random() < 0.5:
            generator = self._with_only(self._in_another_rank(random, generator, choice))
        if not generator.allows(choice):
            return None
        case = generator.case(choice)
        if isinstance(data, str) and data in _SCALED_DATA and random.random() < 0.6:
            case = rescaled(random, case, draw(data, Tensor(()), "float32"))
        facts = {name: value.value for name, value in generator.bindings(choice).items()}
        facts |= {"data": data if isinstance(data, str) else data.kind, "form": form}
        return _Start(case, facts, can_resize, has_own_axes=not is_also)

    def _extra(self, random: Random, generator: Generator, dtype: str) -> tuple[Extra, bool]:
        """A change to the plain call, and whether `axes` allows its lengths to be drawn."""
        sizing, plain = self._sizing, Extra({}, {}, (), (), "standard", None)
        also = [extra for extra in generator.template.extras if dtype in (extra.dtypes or generator.main)]
        if also and random.random() < 0.15:
            return random.choice(also), sizing == Sizing()
        if sizing.calls:
            return (random.choice(sizing.calls), True) if random.random() < 0.9 else (plain, False)
        return plain, True

    def _with_only(self, extra: Extra) -> Generator:
        assert self.spec.template is not None
        return Generator(self.spec, replace(self.spec.template, extras=(extra,)))

    def _in_another_rank(self, random: Random, generator: Generator, choice: Choice) -> Extra:
        extra, bindings = generator.template.extras[0], generator.bindings(choice)
        if self._sizing != Sizing() or "shape" not in bindings:
            return extra
        shape, dim = shapes.other_rank(random, bindings["dim"].value if "dim" in bindings else None)
        drawn = {"shape": shape, "dim": dim}
        own = {name: bindings[name].holding(value) for name, value in drawn.items() if name in bindings}
        return replace(extra, bindings=own, tag=None if shape else "rank0")

    def _changed(self, random: Random, start: _Start) -> Case | None:
        case = self._resized(random, start) if start.can_resize else start.case
        if case is None or case.numel > (start.most_as_written if case is start.case else _MOST_ELEMENTS):
            return None
        # A twin differs from its earlier call in one thing, which must stay the only one.
        if case.after:
            return case
        is_free = start.is_listed and case.traits.elementwise and not case.shares_memory
        if is_free and random.random() < 0.3 and self._allows(start, tag="broadcast"):
            case = shapes.broadcast(random, case)
        if start.is_listed and random.random() < 0.8:
            case = self._numbers.vary(random, case)
        if random.random() < 0.5:
            case = self._laid_out(random, start, case)
        return self._differentiated(random, start, case) if case.grad else case

    def _resized(self, random: Random, start: _Start) -> Case | None:
        calls = (start.case, *start.case.after)
        own, *earlier = every = [Axes(call, self._sizing, start.facts.get("dim")) for call in calls]
        # An offset that is written out, and equals a size, marks the end of that axis.
        written = (t.data.params for _, t in start.case.inputs if t.data.kind == "values")
        ends = {values[-1] for values in written if values and type(values[-1]) is int}
        shared = [n for n in own.lengths if n not in ends and all(n in axes.lengths for axes in earlier)]
        lengths = shapes.lengths(random, own, shared, start.has_own_axes)
        drawn = lengths.values()
        tags = {"empty": 0 in drawn, "no_rows": 0 in drawn, "single": 1 in drawn}
        tags |= {"long": max(drawn, default=0) >= _LONG, "width": bool(lengths)}
        if not all(self._allows(start, tag=tag) for tag, holds in tags.items() if holds):
            # The spec's own lengths are allowed.
            return start.case if random.random() < 0.1 else None
        case, *after = resized = [axes.resize(lengths) for axes in every]
        return None if case is None or None in resized else replace(case, after=tuple(filter(None, after)))

    def _laid_out(self, random: Random, start: _Start, case: Case) -> Case:
        offered = self.spec.template.derived_layouts if self.spec.template else LAYOUTS[1:]
        compound = [name for name, like in COMPOUND_LAYOUTS.items() if like in offered]
        layouts = [
            layout
            for layout in dict.fromkeys((*offered, *compound))
            if self._allows(start, layout=layout, tag="strided")
            and self._allows(start, layout=COMPOUND_LAYOUTS.get(layout, layout), tag="strided")
            # What is written to cannot repeat an element.
            and not (layout.startswith("expanded") and case.shares_memory)
        ]
        if not layouts:
            return case
        free = [at for at in range(len(case.inputs)) if at not in case.aliases]
        if random.random() < 0.4:
            return laid_out(case, random.choice(layouts), free) or case
        for at in random.sample(free, min(random.randint(1, 3), len(free))):
            case = laid_out(case, random.choice(layouts), [at]) or case
        return case

    def _differentiated(self, random: Random, start: _Start, case: Case) -> Case:
        tracked = [at for at, (_, tensor) in enumerate(case.inputs) if tensor.grad]
        if random.random() < 0.25:
            kept = random.sample(tracked, random.randint(1, len(tracked)))
            case = case.with_inputs(replace(t, grad=at in kept) for at, (_, t) in enumerate(case.inputs))
        if random.random() < 0.3 and self._allows(start, tag="expanded_cotangent"):
            case = replace(case, cotangent=random.choice(COTANGENT_LAYOUTS))
        way = random.random()
        if way < 0.05:
            return replace(case, backward="twice")
        # As in the catalog: on harmless data, and without the ties that sixteen bits make.
        is_plain = case.form == "plain" and start.facts.get("data") == "normal" and not case.traits.ties
        is_due = way < 0.15 and is_plain and case.numel <= _MOST_FOR_SECOND_ORDER
        if is_due and self._allows(start, tag="second_order"):
            return replace(case, backward="second_order")
        return case

    def _allows(self, start: _Start, **facts: str) -> bool:
        return self._generator is None or not self._generator.excludes({**start.facts, **facts})

    @cached_property
    def _numbers(self) -> ListedNumbers:
        if self._generator is None:
            # Written cases do not say which argument is a dimension, so any positional integer may be.
            cases = [build(self.spec, call) for call in self._written[:_MOST_READ]]
            return ListedNumbers(((case, arg) for case in cases for arg in (None, *case.args)), False)
        calls = Seeds(self._generator, TAG, STANDARD, {}).calls()
        return ListedNumbers(((seed.case, seed.axes.dim) for seed in calls), self.spec.family == "layer")

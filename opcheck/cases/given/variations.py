"""The given call, then the same call on other values, in other layouts and at other sizes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple, Protocol

from torch.nn import Parameter

from opcheck.cases.contract import breach
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.derived.layouts import laid_out
from opcheck.cases.given.pair import Pair
from opcheck.cases.given.recipes import Recipe, Surroundings, recipe_for
from opcheck.cases.given.sizes import GivenAxes, other_lengths
from opcheck.cases.ids import identified
from opcheck.cases.unfit import Unfit
from opcheck.core import dtypes
from opcheck.core.case import Case, Data, TensorSpec
from opcheck.spec.model import LEVELS

#: The input elements that a variation is cut to.
_REDUCED = 1 << 14
#: The work after which the standard level stops. The smoke level's variations all run.
_BUDGET = 1 << 25
_TOO_LARGE = "the inputs cannot be made small, so this variation is left to the full level"
#: So many tensors are varied one at a time.
_SINGLED_OUT = 4
_TOGETHER = ("transposed", "sliced", "offset", "padded", "permuted", "channels_last", "expanded")
_ALONE = ("sliced", "transposed")
#: Far enough that `exp` overflows and that an `eps` of 1e-6 matters.
_LARGER, _SMALLER, _SHIFT = 32.0, 2.0**-10, 8.0
#: The square of a larger float16 overflows.
_LARGEST_HALF = 240.0


class Variation(NamedTuple):
    case: Case
    #: How it differs from the given call, for a message.
    description: str


class Screen(Protocol):
    """Tries calls on the reference."""

    def refusal(self, case: Case) -> str | None:
        """Why the reference has no answer to this call, if it has none."""

    def work(self, case: Case) -> int:
        """About how many elements the reference and its gradients come to."""

    def is_cheap(self, case: Case) -> bool:
        """Whether the judge can afford it beside the given call."""


def given(case: Case) -> Variation:
    return Variation(_named(case, "given"), "the given inputs")


def named(case: Case, description: str) -> Variation:
    return Variation(_named(case, description), description)


def left_out(case: Case, reason: str) -> Case:
    return Unfit(case.id, case.op, case.function, case.dtype, derived=case.derived, reason=reason)


def variations(pair: Pair, case: Case, level: str, screen: Screen) -> Iterator[Variation]:
    """Of `case`, the given call. One that cannot be judged is `Unfit`, and so counted as skipped."""
    varier, seen, spent = _Varier(pair, case, screen), set[str](), 0
    for each_level in dict.fromkeys((LEVELS[0], level)):
        for kind, description, varied in varier.at(each_level):
            if varied is None or breach(varied):
                continue
            varied = _named(replace(varied, derived=kind, probed=kind == "redrawn"), description)
            if (digest := varied.id.rpartition("/")[2]) in seen:
                continue
            seen.add(digest)
            is_spent = each_level == "standard" and spent > _BUDGET
            if not is_spent and kind == "size" and not screen.is_cheap(varied):
                continue
            if reason := _TOO_LARGE if is_spent else screen.refusal(varied):
                varied = left_out(varied, reason)
            else:
                spent += screen.work(varied)
            yield Variation(varied, description)


_Made = Iterator[tuple[str, str, Case | None]]


class _Varier:
    def __init__(self, pair: Pair, case: Case, screen: Screen) -> None:
        self._screen = screen
        recorded = case.with_inputs(replace(t, layout="contiguous", strides=None) for _, t in case.inputs)
        fixed = [size for label, spec in case.inputs if label in pair.fixed for size in spec.shape]
        recipes = _recipes(pair, recorded)
        drawn = GivenAxes(recorded, recipes, fixed).resize({})
        if drawn is None or screen.refusal(_seeded(drawn)):
            # The reference has a domain that the recipes do not see, so the given numbers stay.
            recipes = [
                Recipe(spec.data, recipe.fixed, spec.shape) if dtypes.differentiable(spec.dtype) else recipe
                for recipe, (_, spec) in zip(recipes, recorded.inputs, strict=True)
            ]
        self._axes = GivenAxes(recorded, recipes, fixed)
        self._axes.learn(self._accepts)
        self._axes.narrow(pair.contract)
        self._base = self._sized({}) or recorded
        labels = [label for label, _ in case.inputs]
        own = [at for at in range(len(labels)) if at not in case.aliases]
        #: The positions of the inputs that are varied alone, and of those that are no module's own.
        self._arguments = [at for at in own if labels[at] not in pair.state]
        self._written = {at for at in own if labels[at] in pair.written}

    def at(self, level: str) -> _Made:
        """The kinds take turns, so that each has its share of a budget."""
        yield "redrawn", "other values", self._base
        kinds = (
            (self._layouts, self._sizes) if level == "smoke" else (self._values, self._layouts, self._sizes)
        )
        for turn in zip_longest(*(kind(level) for kind in kinds)):
            yield from filter(None, turn)

    def _singled_out(self, level: str) -> list[int]:
        return self._arguments[: None if level == "full" else 2 * _SINGLED_OUT]

    def _values(self, level: str) -> _Made:
        inputs = self._base.inputs
        spreads = {at: found for at in self._singled_out(level) if (found := _spread(inputs[at][1]))}
        signed = [at for at, (mean, deviation) in spreads.items() if abs(mean) < 1.5 * deviation]
        if spreads and not signed:
            # Beside signed inputs a positive one is a scale or a probability. Alone it is `torch.rand`.
            signed = [first := next(iter(spreads))]
            spreads[first] = 0.0, max(map(abs, spreads[first]))
            yield "values", f"{inputs[first][0]} of both signs", self._redrawn({first: spreads[first]})
        for number, at in enumerate(signed[: None if level == "full" else _SINGLED_OUT]):
            (label, spec), (mean, deviation) = inputs[at], spreads[at]
            # `torch.rand` has too small a spread for `exp` to overflow otherwise.
            larger = _LARGER * (4 if number == 0 and deviation < 0.75 else 1)
            while (
                spec.dtype == "float16"
                and larger > 1
                and (abs(mean) + 5.4 * deviation) * larger > _LARGEST_HALF
            ):
                larger /= 2
            changes = {f"{larger:g} times larger": (mean * larger, deviation * larger)}
            changes[f"{1 / _SMALLER:g} times smaller"] = mean * _SMALLER, deviation * _SMALLER
            if number == 0 or level == "full":
                changes["shifted up"] = mean + _SHIFT * deviation, deviation
                changes["shifted down"] = mean - _SHIFT * deviation, deviation
            for words, spread in changes.items():
                yield "values", f"{label} {words}", self._redrawn({at: spread})

    def _layouts(self, level: str) -> _Made:
        base, is_smoke = self._base, level == "smoke"
        # Repeating the first row would undo the structure of a table, or make indices repeat.
        plain = [at for at in self._arguments if base.inputs[at][1].data.kind in ("normal", "uniform")]
        for layout in _ALONE if is_smoke else _TOGETHER:
            positions = (
                [at for at in plain if at not in self._written][:1]
                if layout == "expanded"
                else self._arguments
            )
            yield self._laid_out(layout, positions)
        for at in () if is_smoke else self._singled_out(level):
            for layout in _ALONE:
                yield self._laid_out(layout, [at])

    def _sizes(self, level: str) -> _Made:
        given = self._axes.case
        rows = {
            spec.shape[-1] for _, spec in given.inputs if spec.shape and dtypes.differentiable(spec.dtype)
        }
        for axis in self._axes.lengths:
            # Thousands of chunks, each as small as suits the given batch, cannot be added up in 16 bits.
            may_be_long = given.dtype not in ("float16", "bfloat16") or axis in rows
            lengths = other_lengths(axis, level == "full", may_be_long) if level != "smoke" else [axis + 1]
            for length in (*lengths, *self._axes.listed(axis)):
                if (case := self._sized({axis: length})) is not None:
                    yield "size", self._size_words(case, axis), case

    def _sized(self, lengths: dict[int, int]) -> Case | None:
        """The smallest call with these lengths that the reference accepts, or failing that one it refuses."""
        least = self._axes.elements({axis: allowed.least for axis, allowed in self._axes.lengths.items()})
        room, tried = least + _REDUCED + 16 * max(lengths.values(), default=0), None
        while room < 4 * self._axes.elements(lengths):
            if (case := self._axes.fit(lengths, room)) is not None:
                if not self._screen.is_cheap(case := _seeded(case)) and lengths:
                    return None
                if not breach(case) and self._accepts(case):
                    return case
                tried = tried or case
            room *= 4
        whole = self._axes.resize(lengths)
        return (tried or whole) if lengths else whole

    def _accepts(self, case: Case) -> bool:
        return self._screen.refusal(_seeded(case)) is None

    def _redrawn(self, spreads: Mapping[int, tuple[float, float]]) -> Case:
        return self._base.with_inputs(
            replace(spec, data=Data("normal", spreads[at])) if at in spreads else spec
            for at, (_, spec) in enumerate(self._base.inputs)
        )

    def _laid_out(self, layout: str, positions: Sequence[int]) -> tuple[str, str, Case | None]:
        """Those of the inputs that the contract lets lie so."""
        case = laid_out(self._base, layout, [at for at in positions if self._may_lie(at, layout)])
        laid = (label for label, spec in (case.inputs if case else ()) if spec.layout == layout)
        return "layout", f"{', '.join(laid)} {layout}", case

    def _may_lie(self, position: int, layout: str) -> bool:
        alone = laid_out(self._base, layout, [position])
        return alone is not None and not breach(alone)

    def _size_words(self, case: Case, axis: int) -> str:
        pairs = zip(self._axes.case.inputs, case.inputs, strict=True)
        label, dim, shape = next(
            (label, old.shape.index(axis), new.shape) for (label, old), (_, new) in pairs if axis in old.shape
        )
        return f"axis {dim} of {label} at length {shape[dim]}"


def _recipes(pair: Pair, case: Case) -> list[Recipe]:
    numbers = [value for value in case.kwargs.values() if type(value) is int]
    recipes: list[Recipe] = []
    for at, ((label, spec), tensor) in enumerate(zip(case.inputs, make_inputs(case, 0), strict=True)):
        sizes = {size for name, other in case.inputs if name != label for size in other.shape}
        is_learnt = pair.tensors[label].requires_grad or isinstance(pair.tensors[label], Parameter)
        if label in pair.state and not is_learnt:
            # A buffer may be a table that the kernel computes for itself.
            recipes.append(Recipe(spec.data))
        else:
            recipes.append(
                recipe_for(
                    tensor, spec, Surroundings(sizes, numbers, at == 0 or is_learnt, label in pair.written)
                )
            )
    return recipes


def _spread(spec: TensorSpec) -> tuple[float, float] | None:
    """The mean and the deviation of floats that are drawn one by one."""
    if spec.data.kind == "uniform":
        low, high = spec.data.params
        return (low + high) / 2, (high - low) / 12**0.5
    return (spec.data.params[0], spec.data.params[1]) if spec.data.kind == "normal" else None


def _seeded(case: Case) -> Case:
    """With the digest alone as its id. Lent names stay out, as they differ from run to run."""
    return case.called(identified(replace(case, function=case.op, reference=None)).id.rpartition("/")[2])


def _named(case: Case, description: str) -> Case:
    shapes = dict.fromkeys("x".join(map(str, spec.shape)) or "scalar" for _, spec in case.inputs[:3])
    words = re.sub(r"[^A-Za-z0-9_.]+", "_", description)[:60]
    return case.called(f"{case.op}/{case.dtype}/{'+'.join(shapes)},{words}/{_seeded(case).id}")

"""The calls of a spec from which others are derived."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from opcheck.cases.expand.covering import pick
from opcheck.cases.expand.derived.axes import Axes
from opcheck.cases.expand.generate import STANDARD, Choice, Generator
from opcheck.core.case import Case
from opcheck.core.layouts import COMPOUND_LAYOUTS
from opcheck.spec.model import Values

#: Cases, each with the lowest level that runs it. None stands for one that could not be made.
Derived = Iterator[tuple[int, Case | None]]


@dataclass(frozen=True)
class Seed:
    """One of the spec's calls."""

    case: Case
    axes: Axes
    choice: Choice


class Seeds:
    """What the spec allows for the kind `tag`. A kind may leave out what belongs above `level`."""

    def __init__(self, generator: Generator, tag: str, level: int, made: dict[Choice, Seed]) -> None:
        self._generator, self._tag, self.level, self._made = generator, tag, level, made
        self.spec, self.template = generator.spec, generator.template
        #: The main dtypes.
        self.dtypes = generator.main
        #: Whether a kernel sees each tensor as one run of elements, whatever its axes are.
        self.is_flat = self.spec.traits.elementwise or (self.spec.family or "").startswith("foreach")

    def calls(self, **changes: Any) -> list[Seed]:
        """The plain call, then each other value of a variable or option alone, then all options together.

        `changes` may give `dtype`, `data` and `form`. Under `axes`, a spec can name calls to start from.
        """
        generator = self._generator
        rows = [
            generator.with_row(at, row) for at, size in enumerate(generator.sizes) for row in range(1, size)
        ]
        choices = []
        for plain in self._bases(changes):
            choices += [plain, *(replace(plain, rows=row) for row in rows)]
            choices += generator.turns(plain, "derived", only_options=True)
        seeds = filter(None, map(self._seed, choices))
        return list({seed.case.id: seed for seed in seeds}.values())

    def each_option(self) -> list[Seed]:
        """The plain call with each value of each option alone."""
        generator, plain = self._generator, self._bases({})[0]
        rows = (
            generator.with_row(at, row)
            for at, axis in enumerate(self.template.axes)
            if axis.optional
            for row in range(1, len(axis.rows))
        )
        return list(filter(None, (self._seed(replace(plain, rows=row)) for row in rows)))

    def plain(self, **changes: Any) -> Seed | None:
        """The first of `calls`, unless the spec excludes it."""
        return self._seed(self._bases(changes)[0])

    def pairs(self) -> list[Seed]:
        """Calls among which each value of a variable or option meets each value of every other."""
        pairs = (choice for level, choice in self._generator.argument_pairs() if level == STANDARD)
        return list(filter(None, map(self._seed, pairs)))

    def extras(self, dtype: str) -> list[Seed]:
        """The calls under `also` that the standard level makes in `dtype`, on harmless data."""
        generator = self._generator
        choices = (
            generator.vary(dtype=dtype, extra=position)
            for position, extra in enumerate(self.template.extras)
            if extra.level != "full" and dtype in (extra.dtypes or self.dtypes)
        )
        return list(filter(None, map(self._seed, filter(generator.allows, choices))))

    def allows_layout(self, layout: str) -> bool:
        facts = {"layout": COMPOUND_LAYOUTS.get(layout, layout), "tag": self._tag}
        return not (self._generator.excludes(facts) or self._generator.excludes({"layout": layout}))

    def changed(self, seed: Seed, dtype: str | None = None, data: str | Values | None = None) -> Seed | None:
        """The same call in another dtype or on other data, unless the spec excludes it."""
        choice = seed.choice
        return self._seed(replace(choice, dtype=dtype or choice.dtype, data=data or choice.data))

    def data(self, dtype: str) -> list[str | Values]:
        """The spec's kinds of data that suit `dtype`. The first is the harmless one."""
        return self._generator.recipes(dtype)

    def turn(self, count: int, *salt: object) -> int:
        """A fixed number below `count`, which differs from one operator to the next."""
        return pick(count, self.spec.op, *salt)

    def _bases(self, changes: dict[str, Any]) -> list[Choice]:
        generator = self._generator
        bases = [
            generator.vary(base=base, data=(call.data or self.template.data)[0])
            for base, call in enumerate(self.template.sizing.calls)
        ]
        return [replace(base, **changes) for base in bases or [generator.plain]]

    def _seed(self, choice: Choice) -> Seed | None:
        generator = self._generator
        if not generator.allows(choice, self._tag):
            return None
        if choice not in self._made:
            case, dim = generator.case(choice), generator.bindings(choice).get("dim")
            self._made[choice] = Seed(case, Axes(case, self.template.sizing, dim and dim.value), choice)
        return self._made[choice]

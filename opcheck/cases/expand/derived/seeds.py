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

    def __init__(self, generator: Generator, tag: str, level: int) -> None:
        self._generator, self._tag, self.level = generator, tag, level
        self.spec, self.template = generator.spec, generator.template
        #: The main dtypes.
        self.dtypes = generator.main

    def calls(self, **changes: Any) -> list[Seed]:
        """The plain call, then each other value of a variable or option alone, then all options together.

        `changes` may give `dtype`, `data` and `form`. Under `axes`, a spec can name calls to start from.
        """
        generator = self._generator
        choices = []
        for base in range(len(self.template.sizing.calls)) or (None,):
            plain = generator.vary(base=base, **changes)
            rows = [
                generator.with_row(a, r) for a, size in enumerate(generator.sizes) for r in range(1, size)
            ]
            choices += [plain, *(replace(plain, rows=row) for row in rows)]
            choices += generator.turns(plain, "derived", only_options=True)
        seeds = filter(None, map(self._seed, choices))
        return list({seed.case.id: seed for seed in seeds}.values())

    def plain(self, **changes: Any) -> Seed | None:
        """The first of `calls`, unless the spec excludes it."""
        return self._seed(self._generator.vary(base=0 if self.template.sizing.calls else None, **changes))

    def pairs(self) -> list[Seed]:
        """Calls among which each value of a variable or option meets each value of every other."""
        pairs = (choice for level, choice in self._generator.argument_pairs() if level == STANDARD)
        return list(filter(None, map(self._seed, pairs)))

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

    def _seed(self, choice: Choice) -> Seed | None:
        choice, generator = replace(choice, tag=self._tag), self._generator
        if not generator.allows(choice):
            return None
        case = generator.case(choice)
        dim = generator.bindings(choice).get("dim")
        return Seed(case, Axes(case, self.template.sizing, dim and dim.value), choice)

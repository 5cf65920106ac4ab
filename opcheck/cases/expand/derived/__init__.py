"""Cases that every generated spec gets without listing them: its own calls, each changed in one way.

A kind is a function from a spec's `Seeds` to cases, each with the lowest level that runs it. It knows no
operator, so torch may refuse what it makes; such a case is `skipped`, and is no fault of the spec.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from opcheck.cases.expand.derived import aliasing, arguments, backward, history, large, layouts, sizes, values
from opcheck.cases.expand.derived.seeds import Derived, Seed, Seeds
from opcheck.cases.expand.generate import STANDARD, Choice, Generator
from opcheck.cases.ids import identified
from opcheck.core.case import Case

#: By the tag with which a spec's `exclude` can leave the kind out.
KINDS: dict[str, Callable[[Seeds], Derived]] = {
    "single": sizes.single,
    "empty": sizes.empty,
    "width": sizes.widths,
    "long": sizes.long,
    "millions": large.millions,
    "offsets": large.offsets,
    "scalar": arguments.numbers,
    "mixed": arguments.mixed_dtypes,
    "identity": arguments.identities,
    "no_dims": arguments.no_dims,
    "strided": layouts.strided,
    "large_integers": values.large_integers,
    "triangles": values.triangles,
    "expanded_cotangent": backward.expanded_cotangents,
    "thin": backward.thin,
    "second_order": backward.second_order,
    "same_memory": aliasing.same_memory,
    "overwritten_operand": aliasing.overwritten_operands,
    history.TAG: history.twins,
}


def derive(generator: Generator, level: int, dtypes: Sequence[str]) -> Iterator[Case]:
    if level < STANDARD:
        return
    made: dict[Choice, Seed] = {}
    for tag, kind in KINDS.items():
        for lowest, case in kind(Seeds(generator, tag, level, made)):
            if case is not None and lowest <= level and (not dtypes or case.dtype in dtypes):
                yield identified(replace(case, derived=tag))

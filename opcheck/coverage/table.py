"""A `Coverage` as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from opcheck.coverage.model import Coverage, Library, Why
from opcheck.report import text

_WHY: dict[Why, str] = {
    "no case": "No case dispatches to",
    "not compared": "Called, but refused, computed on the host or not compared",
    "inside": "Called only inside another native operator",
    "no values": "Give no values to compare",
}


def lines(coverage: Coverage) -> Iterator[str]:
    """The totals come last, where a terminal shows them."""
    aten = Library("aten", coverage.native, coverage.reached, coverage.operators, coverage.missing)
    libraries = [*coverage.libraries, aten]
    rows = [
        (f"{library.name}::{operator.name}", _dtypes(operator.forward), _dtypes(operator.backward))
        for library in libraries
        for operator in library.operators
    ]
    if rows:
        rows.insert(0, ("OPERATOR", "FORWARD", "BACKWARD"))
        widths = [max(len(row[column]) for row in rows) for column in range(2)]
        yield from ("  ".join((*map(str.ljust, row, widths), row[-1])) for row in rows)
        yield ""
    for library in libraries:
        for why, heading in _WHY.items():
            if names := [missed.name for missed in library.missing if missed.why == why]:
                yield f"{heading} ({len(names)} in {library.name}):"
                yield from textwrap.wrap(" ".join(names), 110, initial_indent="  ", subsequent_indent="  ")
                yield ""
    for case, reason in coverage.lost.items():
        yield f"Not counted: {case}: {reason}"
    source = f" in {coverage.report}" if coverage.report else ""
    yield f"Traced {coverage.traced:,} of {text.counted(coverage.cases, 'case')}{source}"
    if coverage.libraries:
        counts = (f"{library.name} {library.reached} of {library.native}" for library in coverage.libraries)
        yield f"Other libraries: {', '.join(counts)}"
    yield f"{coverage.backend}: {coverage.reached} of {coverage.native} native operators reached"


def _dtypes(names: Sequence[str]) -> str:
    return " ".join(map(text.short_dtype, names)) or "-"

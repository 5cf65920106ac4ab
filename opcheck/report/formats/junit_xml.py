"""JUnit XML within a size. What does not fit is folded into tests that say how many they stand for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple
from xml.sax.saxutils import escape, quoteattr

from opcheck.report import text

#: GitLab does not read a JUnit file of 30 MB or more.
MOST_BYTES = 25_000_000
_MOST_TEXT, _MOST_NAME = 8000, 1000

Outcome = Literal["failure", "error", "skipped", "pass"]
_RED = ("failure", "error")


class Row(NamedTuple):
    """One test. Nothing in it need be safe to print, but for the lines of `details`."""

    suite: str
    classname: str
    name: str
    outcome: Outcome
    #: The word by which it is counted where it is folded: a status or a category.
    kind: str
    message: str = ""
    details: Callable[[], str] | None = None


def document(name: str, rows: Sequence[Row], properties: Mapping[str, Mapping[str, str]], time: float) -> str:
    """`rows` come most important first. `properties` is by suite."""
    tests: dict[str, list[tuple[Outcome, str]]] = defaultdict(list)
    for row, xml in _fitted(rows):
        tests[row.suite].append((row.outcome, xml))
    parts, totals = [], Counter[str]()
    for suite, members in tests.items():
        outcomes = Counter(outcome for outcome, _ in members)
        counts = {"tests": len(members), "failures": outcomes["failure"], "errors": outcomes["error"]}
        totals.update(counts)
        parts.append(f" <testsuite{_attributes(**counts, skipped=outcomes['skipped'], name=suite)}>\n")
        own = properties.get(suite, {}).items()
        parts += ["  <properties>\n", *(f"   <property{_attributes(name=k, value=v)} />\n" for k, v in own)]
        parts += ["  </properties>\n", *(xml for _, xml in members), " </testsuite>\n"]
    root = _attributes(
        name=name, time=f"{time:.3f}", **{k: totals[k] for k in ("tests", "failures", "errors")}
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites{root}>\n{"".join(parts)}</testsuites>\n'


def _fitted(rows: Sequence[Row]) -> list[tuple[Row, str]]:
    """Tests that do not fail are folded all or none, so that their names last from night to night."""
    if len(kept := _taken(rows, MOST_BYTES)[0]) == len(rows):
        return kept
    red, rest = [row for row in rows if row.outcome in _RED], [row for row in rows if row.outcome not in _RED]
    kept, room = _taken(red, MOST_BYTES * 0.8)
    left = red[len(kept) :] + rest
    by_class, _ = _taken(folded := _folded(left, lambda row: row.classname), room + MOST_BYTES * 0.15)
    if len(by_class) < len(folded):
        by_class, _ = _taken(_folded(left, lambda row: row.suite), float("inf"))
    return kept + by_class


def _taken(rows: Iterable[Row], room: float) -> tuple[list[tuple[Row, str]], float]:
    """The first rows that fit, and the room that is left."""
    taken = []
    for row in rows:
        xml = _test_case(row)
        if (size := len(xml.encode())) > room:
            break
        taken.append((row, xml))
        room -= size
    return taken, room


def _folded(rows: Sequence[Row], classname: Callable[[Row], str]) -> list[Row]:
    counts = Counter((row.suite, classname(row), row.outcome, row.kind) for row in rows)
    return [
        Row(suite, name, f"other cases: {kind}", outcome, kind, _stands_for(count, kind))
        for (suite, name, outcome, kind), count in counts.items()
    ]


def _stands_for(count: int, kind: str) -> str:
    return f"{text.counted(count, 'case')} ({kind}), folded to keep this file small; the JSON has each"


def _test_case(row: Row) -> str:
    details = escape(text.clipped(row.details(), _MOST_TEXT)) if row.details else ""
    if row.outcome in _RED:
        inside = f"<{row.outcome}{_attributes(type=row.kind, message=row.message)}>{details}</{row.outcome}>"
    elif row.outcome == "skipped":
        inside = f"<skipped{_attributes(message=row.message)} />"
    else:
        output = details or escape(text.plain(text.clipped(row.message, _MOST_NAME)))
        inside = f"<system-out>{output}</system-out>" if output else ""
    head = f"  <testcase{_attributes(classname=row.classname, name=row.name)}"
    return f"{head}>{inside}</testcase>\n" if inside else f"{head} />\n"


def _attributes(**values: object) -> str:
    return "".join(
        f" {key}={quoteattr(text.plain(text.clipped(str(value), _MOST_NAME)))}"
        for key, value in values.items()
    )

"""A report as Markdown that fits a GitHub job summary."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from opcheck.report import elements, text, trend, watched
from opcheck.report.diff.settings import flattened
from opcheck.report.findings import failing_ranges, known_note, region_heading, sweep_line
from opcheck.report.formats import matrix
from opcheck.report.model import Watch
from opcheck.report.summary import Summary

if TYPE_CHECKING:
    from opcheck.report.known import Leftover

#: GitHub drops a step's summary that is over 1 MiB. This leaves room for a diff beside it.
SUMMARY_BYTES = 900_000
_CELL_CHARACTERS = 400


class Document:
    """Markdown within a size. Lists are cut to their share of what is left, and say so."""

    def __init__(self, limit: int) -> None:
        self._blocks: list[str] = []
        # Headings, and the notes on what was cut, come out of the reserve.
        self._left = limit - 5000

    def add(self, block: str) -> None:
        block = text.clipped(block, 4000)
        self._blocks.append(block)
        self._left -= len(block.encode()) + 2

    def add_rows(self, head: str, rows: Sequence[str], tail: str = "", share: float = 0.5) -> None:
        if not rows:
            return
        room, kept = self._left * share, [head]
        for line in rows:
            room -= len(line.encode()) + 1
            if room < 0:
                kept.append(f"\n*{len(rows) - len(kept) + 1:,} more are left out; the HTML has them all.*")
                break
            kept.append(line)
        block = "\n".join(kept) + (f"\n\n{tail}" if tail else "")
        self._blocks.append(block)
        self._left -= len(block.encode()) + 2

    def text(self) -> str:
        return "\n\n".join(self._blocks) + "\n"


def row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(text.markdown(text.clipped(cell, _CELL_CHARACTERS)) for cell in cells) + " |"


def table_head(cells: Sequence[str]) -> str:
    return f"{row(cells)}\n|{'---|' * len(cells)}"


def to_markdown(
    summary: Summary, history: Sequence[trend.Point] = (), leftovers: Sequence[Leftover] = ()
) -> str:
    page = Document(SUMMARY_BYTES)
    page.add(f"## opcheck report\n\n**{summary.verdict()}**")
    watch = summary.run.watch
    if watch and (headline := watched.headline(summary)):
        page.add(text.markdown(headline))
    if regions := summary.regions():
        page.add(regions)
    for caveat in summary.caveats():
        page.add(f"> {caveat}")
    _totals(page, summary)
    if len(history) > 1:
        head, *rows = trend.table(history)
        page.add_rows(f"### Trend\n\n{table_head(head)}", [row(cells) for cells in rows], share=0.1)
    _sweeps(page, summary)
    groups = summary.groups.worst_first()
    if watch:
        _watch(page, summary, watch)
    for region, count, _ in () if watch else summary.groups.by_region():
        own = (g for g in groups if g.known is None and g.region == region)
        findings = [_finding(g.status, g.title, g.facts(summary.run, summary.environment)) for g in own]
        page.add_rows(f"### {region_heading(region, count)}\n", findings, share=0.6)
    known = [row([g.op, g.backend, g.kind, f"{g.count:,}", known_note(g.example)]) for g in groups if g.known]
    _folded(page, "Known issues", ["operator", "backend", "fault", "cases", "reason"], known)
    _folded(page, "Known issues that were not seen", ["entry"], [row([str(entry)]) for entry in leftovers])
    for backend in summary.backends:
        _matrix(page, summary, backend)
    gaps = [row([backend, status, f"{n:,}", why]) for (backend, status, why), n in summary.gaps.most_common()]
    _folded(page, "Not tested", ["backend", "status", "cases", "reason"], gaps)
    waivers = [
        row([op, backend, *(f"{n:,}" for n in (e.open, e.excused, e.total)), e.rules_line()])
        for op, backend, e in summary.waivers()
    ]
    head = ["operator", "backend", "open", "excused", "elements", "by rule"]
    _folded(page, "Open and excused elements", head, waivers)
    _folded(page, "Environment", ["name", "value"], list(map(row, flattened(summary.environment).items())))
    return page.text()


def _totals(page: Document, summary: Summary) -> None:
    counts = {backend: dict(summary.by_backend[backend].parts()) for backend in summary.backends}
    states = [state for state in matrix.STATES if any(state in each for each in counts.values())]
    rows = [row([name, *(f"{each.get(state, 0):,}" for state in states)]) for name, each in counts.items()]
    page.add_rows(table_head(["backend", *states]), rows, share=0.1)
    waived = [
        "- " + text.markdown(text.clipped(f"On {name}, {counted.line()}", _CELL_CHARACTERS))
        for name in summary.backends
        if (counted := summary.by_backend[name].elements).waived
    ]
    page.add_rows(f"{elements.MEANING}\n", waived, share=0.1)


def _sweeps(page: Document, summary: Summary) -> None:
    rows = [
        row([r.op, r.backend, r.dtype, c.name, c.status, sweep_line(s, r.dtype), failing_ranges(s, r.dtype)])
        for r, c in summary.sweeps
        if (s := c.sweep)
    ]
    head = table_head(["operator", "backend", "dtype", "check", "status", "accuracy", "fails on"])
    page.add_rows(f"### Sweeps\n\n{head}", rows, share=0.3)


def _watch(page: Document, summary: Summary, watch: Watch) -> None:
    for title, entries in (
        ("Defects, by their earliest calls", watched.defects(summary)),
        ("NaN and infinities", watched.origins(watch)),
    ):
        page.add_rows(f"### {title}\n", [_finding(*entry) for entry in entries], share=0.6)
    errors = list(map(row, watched.error_rows(watch)))
    _folded(page, "Largest errors, by module", ["module", "epsilons", "step", "operator"], errors)


def _finding(status: str, title: str, facts: Iterable[tuple[str, str]]) -> str:
    lines = text.fenced(f"{label:<9}{text.clipped(value, 2000)}" for label, value in facts)
    return f"**{status}** {text.markdown(title)}\n\n{lines}\n"


def _matrix(page: Document, summary: Summary, backend: str) -> None:
    cells = {(op, dtype): tally for (op, owner, dtype), tally in summary.cells.items() if owner == backend}
    dtypes = text.in_dtype_order(dtype for _, dtype in cells)
    any_open, rows = summary.by_backend[backend].elements.open > 0, []
    for op in sorted({op for op, _ in cells}):
        tallies = [cells.get((op, dtype)) for dtype in dtypes]
        marks = [matrix.mark(tally) if tally else "" for tally in tallies]
        rows.append(row([op, *marks, *([matrix.open_share(filter(None, tallies))] if any_open else [])]))
    head = table_head([backend, *map(text.short_dtype, dtypes), *(["open"] if any_open else [])])
    legend = text.markdown("; ".join(matrix.legend(summary)))
    # Inside <summary>, only HTML's escapes work.
    title = f"Operators on {html.escape(text.plain(text.clipped(backend, 100)))}"
    page.add_rows(f"<details><summary>{title}</summary>\n\n{legend}\n\n{head}", rows, "</details>", share=0.3)


def _folded(page: Document, title: str, head: list[str], rows: list[str]) -> None:
    opening = f"<details><summary>{title} ({len(rows):,})</summary>\n\n{table_head(head)}"
    page.add_rows(opening, rows, "</details>", share=0.3)

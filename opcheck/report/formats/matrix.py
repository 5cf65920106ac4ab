"""The operator by backend and dtype table, laid out for a fixed width.

Backends stand side by side while they fit; the rest go into further tables below. So does float8, whose
long names few operators need.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from opcheck.core.dtypes import NARROW
from opcheck.report import text
from opcheck.report.elements import Elements, percent
from opcheck.report.summary import Summary, Tally

#: State -> (mark, meaning, style). A mark that is not quiet follows a count.
STATES = {
    "pass": ("ok", "pass", "green"),
    "partial": ("ok*", "pass, but some unsupported", "green"),
    "mismatch": ("!", "mismatch", "bold red"),
    "error": ("E", "error", "bold magenta"),
    "crash": ("C", "crash", "bold magenta"),
    "timeout": ("T", "timeout", "bold magenta"),
    "imprecise": ("i", "imprecise", "yellow"),
    "known": ("k", "known issue", "cyan"),
    "fallback": ("F", "fallback to the CPU", "blue"),
    "unsupported": ("n/a", "unsupported", "dim"),
    "skipped": ("-", "skipped", "dim"),
}
_QUIET = ("pass", "partial", "unsupported", "skipped")
#: With more operators than this, those with nothing to report share one row.
_MOST_ROWS = 40
_NAME_WIDTH = 22
_GAP = 2
_OPEN_WIDTH = len(" <0.01%")


def mark(tally: Tally) -> str:
    state = tally.state
    sign = STATES[state][0]
    if state in _QUIET:
        return sign
    count = dict(tally.parts())[state]
    return f"{count}{sign}" if count < 1000 else f"{count // 1000}K{sign}"


def open_share(tallies: Iterable[Tally]) -> str:
    """The share of open elements, or nothing if there are none."""
    elements = Elements()
    for tally in tallies:
        elements.join(tally.elements)
    return percent(elements.open / max(elements.total, elements.open)) if elements.open else ""


def legend(summary: Summary) -> list[str]:
    used = {tally.state for tally in summary.cells.values()}
    entries = [
        f"{sign} = {meaning}" if state in _QUIET else f"N{sign} = {meaning} in N cases"
        for state, (sign, meaning, _) in STATES.items()
        if state in used
    ]
    if any(tally.elements.open for tally in summary.by_backend.values()):
        entries.append("open = elements that have no one right answer")
    return [f"Key: {entries[0]}", *entries[1:]] if entries else []


@dataclass(frozen=True)
class _Block:
    """One backend's columns."""

    backend: str
    #: Dtype -> width, the space before it included.
    columns: dict[str, int]
    #: Operator -> dtype -> tally.
    rows: dict[str, dict[str, Tally]]
    #: The width of the last column, which is there only if some element is open.
    open_width: int

    @property
    def filled(self) -> int:
        return sum(self.columns.values()) + self.open_width

    @property
    def width(self) -> int:
        return max(self.filled, min(cell_len(text.plain(self.backend)) + 1, 40)) + _GAP


def lines(summary: Summary, width: int, everything: bool = False) -> Iterator[Text]:
    usual, narrow = ([_block(summary, name, apart) for name in summary.backends] for apart in (False, True))
    # A backend with no results at all keeps its empty block.
    usual = [block for block, other in zip(usual, narrow, strict=True) if block.rows or not other.rows]
    yield from _bands(usual, width, everything)
    yield from _bands([block for block in narrow if block.rows], width, everything)


def _bands(blocks: list[_Block], width: int, everything: bool) -> Iterator[Text]:
    band: list[_Block] = []
    for block in blocks:
        if band and _NAME_WIDTH + sum(each.width for each in (*band, block)) > width:
            yield from _table(band, width, everything)
            band = []
        band.append(block)
    if band:
        yield from _table(band, width, everything)


def _block(summary: Summary, backend: str, narrow: bool) -> _Block:
    rows: dict[str, dict[str, Tally]] = {}
    widths: dict[str, int] = {}
    for (op, owner, dtype), tally in summary.cells.items():
        if owner == backend and (dtype in NARROW) == narrow:
            rows.setdefault(op, {})[dtype] = tally
            widths[dtype] = max(widths.get(dtype, 3), cell_len(text.short_dtype(dtype)), len(mark(tally)))
    columns = {dtype: widths[dtype] + 1 for dtype in text.in_dtype_order(widths)}
    is_open = any(tally.elements.open for row in rows.values() for tally in row.values())
    return _Block(backend, columns, rows, _OPEN_WIDTH if is_open else 0)


def _table(band: list[_Block], width: int, everything: bool) -> Iterator[Text]:
    operators = shown = sorted({op for block in band for op in block.rows})
    if len(operators) > _MOST_ROWS and not everything:
        shown = [op for op in operators if any(_is_news(block.rows.get(op, {})) for block in band)]
    room = max(width - sum(block.width for block in band), 8)
    names = {op: text.plain(op) for op in shown}
    if any(cell_len(name) > room for name in names.values()):
        names = {op: _shortened(name) for op, name in names.items()}
    rows = [(name, [block.rows.get(op, {}) for block in band]) for op, name in names.items()]
    if hidden := set(operators).difference(shown):
        name = f"{len(hidden):,} others" if shown else f"all {len(hidden):,} operators"
        rows.append((name, [_together(block, hidden) for block in band]))
    left = min(room, max(len("operator"), *(cell_len(name) for name, _ in rows)))

    backends_row, dtypes_row = Text(" " * left), Text("operator".ljust(left), "dim")
    for block in band:
        name = text.plain(block.backend)
        name = name if cell_len(name) < block.width - _GAP else "..." + name[4 + _GAP - block.width :]
        backends_row.append(_padded(" " * (_GAP + 1) + name, block.width), "bold")
        heads = "".join(text.short_dtype(dtype).rjust(size) for dtype, size in block.columns.items())
        heads += "open".rjust(block.open_width) if block.open_width else ""
        dtypes_row.append(_padded(" " * _GAP + heads, block.width))
    yield backends_row
    yield dtypes_row
    for name, cells in rows:
        if cell_len(name) > left:
            # A name is never cut: the cut part is what tells max_pool2d from max_pool3d.
            yield Text(name)
            name = ""
        row = Text(_padded(name, left))
        for block, tallies in zip(band, cells, strict=True):
            row.append(" " * _GAP)
            for dtype, size in block.columns.items():
                tally = tallies.get(dtype)
                sign, style = (mark(tally), STATES[tally.state][2]) if tally else (".", "dim")
                row.append(sign.rjust(size), style)
            row.append(open_share(tallies.values()).rjust(block.open_width), "dim")
            row.append(" " * (block.width - _GAP - block.filled))
        yield row
    yield Text()


def _together(block: _Block, operators: set[str]) -> dict[str, Tally]:
    sums: dict[str, Tally] = {}
    for op in operators.intersection(block.rows):
        for dtype, tally in block.rows[op].items():
            total = sums.setdefault(dtype, Tally())
            total.counts += tally.counts
            total.partial += tally.partial
            total.elements.join(tally.elements)
    return sums


def _is_news(row: dict[str, Tally]) -> bool:
    return any(tally.state not in _QUIET for tally in row.values())


def _shortened(name: str) -> str:
    return name.replace("torch.nn.functional.", "F.", 1).removeprefix("torch.")


def _padded(words: str, width: int) -> str:
    return words + " " * (width - cell_len(words))

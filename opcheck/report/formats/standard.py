"""The verdicts of `diff --standard` on the terminal, as Markdown and as JSON."""

from __future__ import annotations

from collections import Counter

import msgspec
from rich.console import Console

from opcheck.core.ascend.limits import GRADES
from opcheck.report import text
from opcheck.report.diff.outline import side_line
from opcheck.report.diff.standard import Grading, Standing, figure_name
from opcheck.report.formats.console import Printer
from opcheck.report.formats.diff import COMMENT_BYTES, side_fields
from opcheck.report.formats.markdown import Document, row, table_head
from opcheck.report.io import encode

HEAD = ("operator", "dtype", "verdict", "cases", "MARE", "MERE", "RMSE", "small", "chance", "left out")
_SHOWN = 40


def headline(grading: Grading) -> str:
    counts = Counter(standing.verdict for standing in grading.standings)
    unjudged = f"; {counts['not judged']:,} could not be judged" if counts["not judged"] else ""
    total = len(grading.standings)
    return f"{grading.level} is met by {counts['meets']:,} of {total:,} operators and dtypes{unjudged}."


def legend(grading: Grading) -> str:
    limits = ", ".join(f"{figure_name(name)} {most}" for name, most in GRADES[grading.level].limits.items())
    return f"Figures are the largest ratios to the benchmark's. {grading.level} allows {limits}."


def rows(grading: Grading) -> list[tuple[list[str], list[str]]]:
    """The cells and the reasons of each operator and dtype, failures first. All are safe to print."""
    ordered = sorted(grading.standings, key=lambda standing: standing.verdict == "meets")
    return [(_cells(standing), _reasons(standing)) for standing in ordered]


def _cells(standing: Standing) -> list[str]:
    ratios = [text.amount(ratio) for ratio in standing.ratios.values()] or ["-"] * 4
    counts = [f"{count:,}" for count in (len(standing.chance), standing.left_out)]
    names = text.plain(standing.op), text.short_dtype(standing.dtype)
    return [*names, standing.verdict, f"{standing.cases:,}", *ratios, *counts]


def _reasons(standing: Standing) -> list[str]:
    counts = Counter(shortfall.kind for shortfall in standing.shortfalls)
    firsts = {shortfall.kind: shortfall for shortfall in reversed(standing.shortfalls)}
    return [
        text.plain(f"{s.case} {s.check}".rstrip() + f": {s.reason}")
        + (f" (and {counts[kind] - 1:,} more)" if counts[kind] > 1 else "")
        for kind, s in reversed(firsts.items())
    ]


def show(grading: Grading, console: Console, everything: bool = False) -> None:
    out, every = Printer(console), rows(grading)
    out.line(("benchmark  ", "dim"), side_line(grading.benchmark))
    out.line(("new        ", "dim"), side_line(grading.new))
    out.line()
    shown = every if everything else every[:_SHOWN]
    widths = [max(map(len, column)) for column in zip(HEAD, *(cells for cells, _ in shown), strict=True)]
    out.line(("  ".join(map(str.ljust, HEAD[1:], widths[1:])), "bold underline"))
    above = None
    for (op, *cells), reasons in shown:
        if op != above:
            out.line((above := op, "bold"))
        out.line(("  ".join(map(str.ljust, cells, widths[1:])), "" if cells[1] == "meets" else "red"))
        for reason in reasons:
            out.paragraph(reason, "dim", "  ", "  ")
    if len(shown) < len(every):
        out.line((f"and {len(every) - len(shown):,} more (--all shows them)", "dim"))
    out.line()
    out.paragraph(legend(grading), "dim")
    for note in grading.notes:
        out.paragraph(note, "yellow")
    out.paragraph(headline(grading), "bold red" if grading.exit_code else "bold green")


def to_markdown(grading: Grading) -> str:
    page = Document(COMMENT_BYTES)
    page.add(f"## opcheck diff: {'misses' if grading.exit_code else 'meets'} {grading.level}")
    page.add(f"**{headline(grading)}** {legend(grading)}")
    benchmark, new = (text.markdown(side_line(side)) for side in (grading.benchmark, grading.new))
    page.add(f"- benchmark: {benchmark}\n- new: {new}")
    for note in grading.notes:
        page.add(f"> {text.markdown(note)}")
    lines = [row([*cells, "; ".join(reasons)]) for cells, reasons in rows(grading)]
    page.add_rows(table_head([*HEAD, "why"]), lines, share=1.0)
    return page.text()


def to_json(grading: Grading) -> str:
    """An infinite ratio is written as null."""
    document = {
        "schema_version": 1,
        "standard": grading.level,
        "met": not grading.exit_code,
        "old": side_fields(grading.benchmark),
        "new": side_fields(grading.new),
        "limits": GRADES[grading.level].limits,
        "notes": grading.notes,
        "verdicts": [{"verdict": standing.verdict, **vars(standing)} for standing in grading.standings],
    }
    return msgspec.json.format(encode(document), indent=1).decode() + "\n"

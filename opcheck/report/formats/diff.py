"""A diff on the terminal, as Markdown for a pull request, and as JSON."""

from __future__ import annotations

from typing import Any

import msgspec
from rich.console import Console

from opcheck.report import text
from opcheck.report.diff import outline
from opcheck.report.diff.model import Change, Diff, Side
from opcheck.report.diff.outline import Section
from opcheck.report.formats.console import Printer
from opcheck.report.formats.markdown import Document, row, table_head
from opcheck.report.io import encode

#: GitHub refuses a comment of more than 65,536 characters.
COMMENT_BYTES = 60_000
_GOOD = ("fixed", "gained", "better", "new")


def show(diff: Diff, console: Console, everything: bool = False) -> None:
    out = Printer(console)
    out.line(("old  ", "dim"), outline.side_line(diff.old))
    out.line(("new  ", "dim"), outline.side_line(diff.new))
    out.line()
    for title, sentences in (
        ("These reports cannot be compared in full", diff.problems),
        ("Note", diff.notes),
    ):
        if sentences:
            out.line((title, "bold yellow"))
            for sentence in sentences:
                out.paragraph(text.plain(sentence), indent="  ")
            out.line()
    for title, settings in (("Environment", diff.environment), (tolerance_title(diff), diff.tolerances)):
        if settings:
            out.line((title, "bold underline"))
            for name, old, new in map(outline.setting_row, settings):
                out.paragraph(f"{name}: {old} -> {new}", indent="  ", hang="  ")
            out.line()
    for section in outline.sections(diff):
        _show_section(out, section, everything)
    out.paragraph(outline.verdict(diff), "bold red" if diff.failing else "bold green")


def tolerance_title(diff: Diff) -> str:
    return "Tolerance flags, loosened" if diff.flags_loosened else "Tolerance flags"


def _heading(section: Section) -> str:
    cases, operators = text.counted(section.count, "case"), text.counted(len(section.operators), "operator")
    return f"{section.title}: {cases} of {operators}" + (f" ({section.regions})" if section.regions else "")


def _show_section(out: Printer, section: Section, everything: bool) -> None:
    colour = "red" if section.fails else "green" if section.category in _GOOD else "yellow"
    out.paragraph(_heading(section), f"bold underline {colour}")
    # What is wrong with incomparable cases is the run, which the head of the diff has explained.
    most = 2 if section.category == "incomparable" else 20 if section.fails else 6
    shown = section.operators if everything else section.operators[:most]
    for op, lines in shown:
        out.line(("  " + op, "bold"))
        for position, line in enumerate(lines):
            cases = text.counted(line.count, "case")
            out.paragraph(f"{line.backend}, {line.change}, {cases} ({line.dtypes})", indent="    ", hang="  ")
            out.paragraph(line.detail, "dim", "      ")
            if line.rerun and (everything or (section.fails and position == 0)):
                out.line(("      " + line.rerun, "dim"))
            elif everything or section.fails:
                out.line(("      " + line.case, "dim"))
    if rest := section.operators[len(shown) :]:
        out.paragraph(f"and {text.listed((op for op, _ in rest), 3)} (--all shows them)", "dim", "  ")
    out.line()


def to_markdown(diff: Diff) -> str:
    page = Document(COMMENT_BYTES)
    page.add(f"## opcheck diff: {'fails' if diff.failing else 'passes'}")
    page.add(f"**{outline.verdict(diff)}**")
    old, new = (text.markdown(outline.side_line(side)) for side in (diff.old, diff.new))
    page.add(f"- old: {old}\n- new: {new}")
    for sentence in diff.problems:
        page.add(f"> **Cannot be compared in full.** {text.markdown(sentence)}")
    for sentence in diff.notes:
        page.add(f"> {text.markdown(sentence)}")
    for title, settings in (("Environment", diff.environment), (tolerance_title(diff), diff.tolerances)):
        if settings:
            rows = [row(outline.setting_row(setting)) for setting in settings]
            page.add_rows(table_head([title, "old", "new"]), rows, share=0.2)
    for section in outline.sections(diff):
        rows = [
            row([op, line.backend, line.change, f"{line.count:,}", line.dtypes, line.detail, line.case])
            for op, lines in section.operators
            for line in lines
        ]
        head = table_head(["operator", "backend", "change", "cases", "dtypes", "detail", "example"])
        opening = f"<details{' open' * section.fails}><summary><b>{_heading(section)}</b></summary>\n\n{head}"
        page.add_rows(opening, rows, "</details>", share=0.6 if section.fails else 0.25)
    return page.text()


class _Entry(msgspec.Struct, gc=False):
    op: str
    backend: str
    dtype: str
    case: str
    checks: list[str]
    old: str | None
    new: str | None
    old_ulp: float | None
    new_ulp: float | None
    reason: str | None
    region: str | None


def to_json(diff: Diff) -> str:
    """Every change, none left out. docs/diff.md gives the fields."""
    document = {
        "schema_version": 1,
        "old": side_fields(diff.old),
        "new": side_fields(diff.new),
        "failing": diff.failing,
        "problems": diff.problems,
        "notes": diff.notes,
        "environment": diff.environment,
        "tolerances": diff.tolerances,
        "unchanged": diff.unchanged,
        "counts": {category: len(changes) for category, changes in diff.changes.items()},
    }
    # Entries come from reports that were read, so they need none of `encode`'s slow care for nulls.
    changes = {category: list(map(_entry, found)) for category, found in diff.changes.items()}
    whole = msgspec.json.decode(encode(document)) | {"changes": changes}
    return msgspec.json.format(msgspec.json.encode(whole), indent=1).decode() + "\n"


def side_fields(side: Side) -> dict[str, Any]:
    return {"path": side.path, "started": side.run.started, "backend": side.backend, "results": side.results}


def _entry(change: Change) -> _Entry:
    result, old, new = change.result, change.old, change.new
    return _Entry(
        op=result.op,
        backend=result.backend,
        dtype=result.dtype,
        case=result.case,
        checks=change.checks,
        old=old.status if old else None,
        new=new.status if new else None,
        old_ulp=old.max_ulp if old else None,
        new_ulp=new.max_ulp if new else None,
        reason=change.note or (new.reason if new else None) or result.reason,
        region=outline.region_in(change),
    )

"""A run on the terminal: the table, the findings, what was not tested, and last the verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from opcheck.report import elements, text, trend, watched
from opcheck.report.findings import Group, failing_ranges, known_note, region_heading, sweep_line, symptom
from opcheck.report.formats import matrix
from opcheck.report.formats.console import Printer
from opcheck.report.model import Watch
from opcheck.report.summary import Summary

if TYPE_CHECKING:
    from opcheck.report.known import Leftover

_FITS_A_SCREEN, _MOST_FIRST = 5, 10
_MOST_IN_FULL = 12
_MOST_IN_BRIEF = 40
_MOST_NOTES = 6


def show(
    summary: Summary,
    console: Console,
    leftovers: Sequence[Leftover] = (),
    everything: bool = False,
    history: Sequence[trend.Point] = (),
) -> None:
    """Print the run. Unless `everything` is set, long lists are cut to their worst entries."""
    out = Printer(console)
    groups = summary.groups.worst_first()
    if summary.run.watch:
        _watch(out, summary, summary.run.watch, everything)
        _known(out, [group for group in groups if group.known is not None], leftovers, everything)
        if len(history) > 1:
            _trend(out, history)
        _close(out, summary)
        return
    new = [group for group in groups if group.known is None]
    # An older report has no regions to choose by.
    first = new[:_MOST_FIRST] if len(new) > _FITS_A_SCREEN and new[0].region else []
    _first(out, first, len(new), names_backends=len(summary.backends) > 1)
    for line in matrix.lines(summary, out.width, everything):
        out.line(line)
    if summary.total:
        out.items(matrix.legend(summary), "dim")
        out.line()
    _sweeps(out, summary)
    _findings(out, summary, new, everything)
    _known(out, [group for group in groups if group.known is not None], leftovers, everything)
    _gaps(out, summary, everything)
    _waivers(out, summary, everything)
    if len(history) > 1:
        _trend(out, history)
    for backend in summary.backends:
        counts = ", ".join(f"{count:,} {name}" for name, count in summary.by_backend[backend].parts())
        out.paragraph(f"{text.plain(backend)}: {counts}", hang="  ")
        if (counted := summary.by_backend[backend].elements).waived:
            out.paragraph(counted.line(), indent="  ", hang="  ")
    out.paragraph(summary.regions(), hang="  ")
    if operators := dict.fromkeys(_short(group.op) for group in first):
        out.paragraph(f"Start with {text.listed(operators, _MOST_FIRST)}.", hang="  ")
    _close(out, summary)


def _close(out: Printer, summary: Summary) -> None:
    for caveat in summary.caveats():
        out.paragraph(caveat, "yellow")
    # Findings are what the tool is for, so they are not shown in the red of a broken build.
    out.paragraph(summary.verdict(), "bold" if summary.failed or not summary.compared else "bold green")


def _watch(out: Printer, summary: Summary, watch: Watch, everything: bool) -> None:
    """The answer comes first, and the table of operators only when it is asked for."""
    defects = watched.defects(summary)
    in_full = len(defects) if everything else _FITS_A_SCREEN
    for number, (status, title, facts) in enumerate(defects, 1):
        if number <= 2:
            out.line(
                (
                    "Earliest wrong call" if number == 1 else "Other defects, by their earliest calls",
                    "bold underline",
                )
            )
        out.paragraph(f"{number}. [{status}] {title}", matrix.STATES[status][2], hang="   ")
        out.facts(facts if number <= in_full else facts[:2], "   ")
        out.line()
    for _, title, facts in watched.origins(watch):
        out.paragraph(title, "bold", hang="   ")
        out.facts(facts, "   ")
        out.line()
    errors = [
        f"{error} in {name}, step {steps}: {op}" for name, error, steps, op in watched.error_rows(watch)
    ]
    _section(out, "Largest errors, by module", list(map(text.plain, errors)), everything, watched.MEANING)
    # Each is an operator that may be wrong unseen, so none is left out.
    _section(out, "Not judged", watched.gaps(watch), everything=True)
    for line in matrix.lines(summary, out.width, everything) if everything else ():
        out.line(line)
    out.paragraph(watched.elements_line(watch), "dim", hang="  ")
    out.paragraph(watched.headline(summary), "bold", hang="  ")


def _first(out: Printer, shown: list[Group], among: int, names_backends: bool) -> None:
    """The head of a long list, which the table would push off the first screen."""
    if not shown:
        return
    out.line((f"Fix first: {len(shown)} of {text.counted(among, 'finding')}", "bold underline"))
    for number, group in enumerate(shown, 1):
        example, where = group.example, f" on {group.backend}" if names_backends else ""
        about = ", ".join(filter(None, [group.region, text.counted(group.count, "case")]))
        title = f"{number:>2}. {_short(group.op)}{where}: {group.kind} ({about})"
        out.paragraph(text.plain(title), matrix.STATES[group.status][2], hang="    ")
        words = text.plain(f"{example.dtype}: {symptom(group.ranked[0].check, example)}")
        out.line(("    " + text.clipped(words, max(out.width - 4, 20)), "dim"))
    out.line()


def _short(op: str) -> str:
    return op.replace("torch.nn.functional.", "F.", 1) if op.startswith("torch.") else op


def _sweeps(out: Printer, summary: Summary) -> None:
    for result, check in summary.sweeps:
        assert check.sweep is not None
        title = text.plain(f"{result.op} on {result.backend}, {result.dtype}, {check.name}: ")
        out.line((title, "bold"), (check.status, matrix.STATES[check.status][2]))
        out.paragraph(sweep_line(check.sweep, result.dtype), indent="  ")
        if check.sweep.failing:
            out.paragraph(f"fails on {failing_ranges(check.sweep, result.dtype)}", indent="  ")
    if summary.sweeps:
        out.line()


def _findings(out: Printer, summary: Summary, groups: list[Group], everything: bool) -> None:
    if not groups:
        return
    counts = {region: count for region, count, _ in summary.groups.by_region()}
    in_full = len(groups) if everything else _MOST_IN_FULL
    for number, group in enumerate(groups[: in_full + _MOST_IN_BRIEF], 1):
        if number == 1 or group.region != groups[number - 2].region:
            if number > in_full + 1:
                out.line()
            out.paragraph(region_heading(group.region, counts[group.region]), "bold underline")
            out.line()
        out.paragraph(f"{number}. [{group.status}] {group.title}", matrix.STATES[group.status][2], hang="   ")
        if number <= in_full:
            out.facts(group.facts(summary.run, summary.environment), "   ")
            out.line()
        else:
            out.paragraph(
                text.plain(
                    f"{text.counted(group.count, 'case')}: {symptom(group.ranked[0].check, group.example)}"
                ),
                "dim",
                "    ",
            )
    if len(groups) > in_full:
        more = len(groups) - in_full - _MOST_IN_BRIEF
        lead = f"and {more:,} more. " if more > 0 else ""
        out.paragraph(f"{lead}`opcheck report REPORT --all` gives every finding in full.", "dim")
        out.line()


def _known(out: Printer, groups: list[Group], leftovers: Sequence[Leftover], everything: bool) -> None:
    known = [
        text.plain(f"{group.title}, {text.counted(group.count, 'case')}: {known_note(group.example)}")
        for group in groups
    ]
    _section(out, "Known issues", known, everything)
    _section(out, "Known issues that were not seen", [str(entry) for entry in leftovers], everything)


def _gaps(out: Printer, summary: Summary, everything: bool) -> None:
    gaps = sorted(summary.gaps.items(), key=lambda gap: (gap[0][1] != "fallback", -gap[1], gap[0]))
    notes = [
        text.plain(f"{count:,} {status} on {backend}" + (f": {reason}" if reason else ""))
        for (backend, status, reason), count in gaps
    ]
    _section(out, "Not tested", notes, everything)


def _waivers(out: Printer, summary: Summary, everything: bool) -> None:
    notes = [text.plain(f"{op} on {backend}: {counted.line()}") for op, backend, counted in summary.waivers()]
    _section(out, "Open and excused elements, largest share first", notes, everything, elements.MEANING)


def _trend(out: Printer, history: Sequence[trend.Point]) -> None:
    _, *rows = trend.table(history)
    notes = []
    for name, *counts, changed in rows:
        pairs = zip(trend.backends(history), counts, strict=True)
        tallies = ", ".join(f"{backend} {count}" for backend, count in pairs)
        notes.append(text.plain(f"{name}: {tallies}" + (f" ({changed})" if changed else "")))
    _section(out, "Findings, oldest report first", notes, everything=True)


def _section(out: Printer, title: str, notes: list[str], everything: bool, lead: str = "") -> None:
    if not notes:
        return
    out.line((title, "bold underline"))
    out.paragraph(lead, "dim", "  ")
    shown = notes if everything else notes[:_MOST_NOTES]
    for note in shown:
        out.paragraph(note, indent="  ", hang="  ")
    if len(notes) > len(shown):
        out.line((f"  and {len(notes) - len(shown):,} more", "dim"))
    out.line()

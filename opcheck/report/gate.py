"""What fails a run. Every command that writes a report, and every view of one, asks here."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from opcheck.errors import UsageError, did_you_mean
from opcheck.report.findings.checks import FAILING, FAILING_IF_STRICT, required_checks
from opcheck.report.model import REGIONS, Check, Region, Result


def fails_run(result: Result, strict: bool, fail_on: Collection[Region] = ()) -> bool:
    """A strict run also fails on a gradient that was not run, though the result's own status is `pass`.

    With `fail_on`, only what fails in one of those regions counts, or has no region to be excused by.
    """
    if result.known is not None:
        return False
    statuses = (*FAILING, *FAILING_IF_STRICT) if strict else FAILING
    return any(c.status in statuses and _is_in(c, fail_on, strict) for c in required_checks(result))


def _is_in(check: Check, fail_on: Collection[Region], strict: bool) -> bool:
    regions = (check.regions if strict else check.extents()) or [check.region]
    return not fail_on or any(region is None or region in fail_on for region in regions)


def region_named(word: str) -> Region | None:
    spelt = word.strip().lower().replace("_", "-")
    return next((region for region in REGIONS if region == spelt), None)


def region_hint(word: str) -> str:
    return did_you_mean(word.strip().lower(), REGIONS) or f"; choose from {', '.join(REGIONS)}"


def parse_regions(words: Iterable[str], flag: str = "--fail-on") -> list[Region]:
    """`Run.fail_on`, from words such as `ordinary,kink`. Empty for all regions, which `all` also names."""
    found: set[Region] = set()
    for word in (word for text in words for word in text.split(",")):
        if word.strip().lower() == "all":
            found.update(REGIONS)
        elif region := region_named(word):
            found.add(region)
        else:
            raise UsageError(f"{flag}: no region {word.strip()!r}{region_hint(word)}")
    return [region for region in REGIONS if region in found] if len(found) < len(REGIONS) else []

"""Whether a check that fails in both reports has grown: become much more wrong, spread, or moved on."""

from __future__ import annotations

from opcheck.report.findings import extents_of
from opcheck.report.findings.size import VARYING_ERROR, VARYING_SPREAD, whole_extent
from opcheck.report.model import Check, Extent

#: A failure has grown when its error is so many times larger,
ERROR_FACTOR = 10
#: or so many times more elements fail, and at least so many more.
SPREAD_FACTOR, SPREAD_ELEMENTS = 2, 4


def growth(old: Check, new: Check, varies: bool) -> str | None:
    """In what way, or None. Both have the same status. `varies` is whether the kernel's numbers do."""
    if old.got_digest and old.got_digest == new.got_digest:
        return None
    # Across the release that brought regions the judge changed too, and may count other elements.
    if not old.failed or not new.failed or (old.region is None) != (new.region is None):
        return None
    before, after = extents_of(old), extents_of(new)
    if varies:
        return _beyond_chance(_total(old), _total(new))
    if not before or not after:
        return _larger(whole_extent(old), whole_extent(new), "")
    for region, extent in after.items():
        if region not in before:
            return (
                f"now also fails in {region}" if before.keys() <= after.keys() else f"now fails in {region}"
            )
        if larger := _larger(before[region], extent, f" in {region}"):
            return larger
    return None


def _larger(old: Extent, new: Extent, where: str) -> str | None:
    if new.non_finite and not old.non_finite:
        return f"now NaN or infinite{where}"
    # A NaN that became a wrong number is no worse. A wrong number beside it is.
    is_mended = not old.error and new.non_finite < old.non_finite and new.failed <= old.failed
    if new.error and new.error >= ERROR_FACTOR * old.error and not is_mended:
        return f"relative error{where} {old.error:.3g} -> {new.error:.3g}"
    for what, before, after in (
        ("failing elements", old.failed, new.failed),
        ("NaN or infinities", old.non_finite, new.non_finite),
    ):
        if after >= max(SPREAD_FACTOR * before, before + SPREAD_ELEMENTS):
            return f"{what}{where} {before:,} -> {after:,}"
    return None


def _total(check: Check) -> Extent:
    total, *others = list(extents_of(check).values()) or [whole_extent(check)]
    for other in others:
        total = total.joined(other)
    return total


def _beyond_chance(old: Extent, new: Extent) -> str | None:
    """A race fails elsewhere each time, and stale memory holds anything at all."""
    if 0 < old.error < 1 and not old.non_finite and new.error >= VARYING_ERROR * old.error:
        return f"relative error {old.error:.3g} -> {new.error:.3g}"
    if new.failed >= VARYING_SPREAD * old.failed:
        return f"failing elements {old.failed:,} -> {new.failed:,}"
    return None

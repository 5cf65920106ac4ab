"""The size of a known issue: where it may fail, how wrong it may be and how far it may spread."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from opcheck.report import text
from opcheck.report.findings import extents_of
from opcheck.report.model import REGIONS, Check, Region

CAPS = ("max_error", "max_share", "max_non_finite")


@dataclass(frozen=True)
class Size:
    """What is left empty is not limited."""

    regions: tuple[Region, ...] = ()
    max_error: Mapping[Region, float] = field(default_factory=dict)
    max_share: Mapping[Region, float] = field(default_factory=dict)
    #: The share of elements that are wrong by NaN or an infinity. None may be, where `max_error` is alone.
    max_non_finite: Mapping[Region, float] = field(default_factory=dict)

    def outgrown_by(self, check: Check) -> str | None:
        """In what way a failing check is past this size. One from a report without regions never is."""
        extents = extents_of(check)
        reached = list(extents) or ([check.region] if check.region else [])
        if self.regions and (others := [region for region in reached if region not in self.regions]):
            return f"fails in {', '.join(others)}, and the entry has only {', '.join(self.regions)}"
        for region, extent in extents.items():
            if extent.error > (cap := self.max_error.get(region, extent.error)):
                return f"has a relative error of {extent.error:.4g} in {region}, and max_error is {cap:g}"
            for key, verb, count, cap in (
                ("max_non_finite", "has NaN or infinities", extent.non_finite, self._most_non_finite(region)),
                ("max_share", "fails", extent.failed, self.max_share.get(region, 1.0)),
            ):
                if check.total and count / check.total > cap:
                    failing = f"{count:,} of {text.counted(check.total, 'element')}"
                    return f"{verb} in {region} at {failing}, and {key} is {cap:g}"
        return None

    def _most_non_finite(self, region: Region) -> float:
        return self.max_non_finite.get(region, 0.0 if region in self.max_error else 1.0)

    def fields(self) -> dict[str, str]:
        """As the file spells it."""
        found = {"regions": f"[{', '.join(self.regions)}]"} if self.regions else {}
        for key in CAPS:
            caps: Mapping[Region, float] = getattr(self, key)
            spelt = {region: _number(caps[region]) for region in self.regions or REGIONS if region in caps}
            if len(spelt) == len(self.regions or REGIONS) and len(set(spelt.values())) == 1:
                found[key] = next(iter(spelt.values()))
            elif spelt:
                found[key] = "{" + ", ".join(f"{region}: {cap}" for region, cap in spelt.items()) + "}"
        return found

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.fields().items())


def _number(value: float) -> str:
    """With a point before an exponent, without which other YAML readers take it for text."""
    digits, exponent, power = f"{value:.12g}".partition("e")
    return f"{digits}.0e{power}" if exponent and "." not in digits else digits + exponent + power

"""The known-issues file: a YAML list of entries, checked with the line of each mistake."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from opcheck.core import dtypes
from opcheck.errors import FileError, did_you_mean
from opcheck.report import text
from opcheck.report.findings import FAILING, FAILING_IF_STRICT
from opcheck.report.gate import region_hint, region_named
from opcheck.report.known.size import CAPS, Size
from opcheck.report.model import REGIONS, Region
from opcheck.report.selector import Selector
from opcheck.userfiles import line_of, load_yaml, plain_scalar

EXPECTABLE = (*FAILING, *FAILING_IF_STRICT)
#: Key -> what it means. The published schema is made from this.
KEYS = {
    "op": "Operators, by dotted name or by the name of their spec.",
    "case": "Case ids.",
    "backend": "Backends. `npu` covers `npu:0`.",
    "dtype": "Dtypes of the cases.",
    "status": "The status that is expected.",
    "check": "The checks that are expected to fail. `grad` covers every gradient.",
    "cause": "The kinds of fault that are expected, such as `non-finite`.",
    "regions": "The regions in which it is expected to fail.",
    "max_error": "The largest relative error that is expected: one number, or one for each region.",
    "max_share": "The largest share of a check's elements, from 0 to 1, expected to fail in one region.",
    "max_non_finite": "The largest share expected to fail by NaN or an infinity. With `max_error` it is 0.",
    "reason": "What is wrong, and why it is accepted for now.",
    "ticket": "Where the bug is tracked.",
    "versions": "Package to version range, such as `onnxruntime: '>=1.20,<1.33'`.",
}
SELECTORS = ("op", "case", "backend", "dtype")


@dataclass(frozen=True)
class Entry:
    path: str
    line: int | None
    op: Selector
    case: Selector
    backend: Selector
    dtype: Selector
    status: tuple[str, ...]
    check: Selector
    cause: Selector
    size: Size
    reason: str
    ticket: str | None
    versions: Mapping[str, SpecifierSet]

    def outside_range(self, installed: Mapping[str, str]) -> str | None:
        """Why the entry does not apply to these versions, or None if it does."""
        versions = {_package(name): version for name, version in installed.items()}
        for name, wanted in self.versions.items():
            version = versions.get(_package(name))
            if version is None:
                return f"the report has no version of {name}{did_you_mean(name, installed)}"
            if not _within(version, wanted):
                return f"{name} {version} is outside {wanted}"
        return None


def _package(name: str) -> str:
    return name.lower().replace("-", "_")


def _within(version: str, wanted: SpecifierSet) -> bool:
    try:
        return wanted.contains(Version(version), prereleases=True)
    except InvalidVersion:
        # A driver's version follows no standard; `===` compares it as text.
        return all(clause.operator == "===" and clause.version == version for clause in wanted)


def read_entries(path: Path) -> list[Entry]:
    items = load_yaml(path, verbatim=("ticket",))
    if items is None:
        return []
    if not isinstance(items, list):
        cause = "expected a list of known issues, each starting with '- ', such as '- op: torch.exp'"
        raise FileError(path, line_of(items) or 1, cause)
    return [_Reader(path, item, line_of(items, at)).entry() for at, item in enumerate(items)]


class _Reader:
    def __init__(self, path: Path, item: Any, line: int | None) -> None:
        self.path, self.item, self.line = path, item, line

    def fail(self, key: str | None, cause: str) -> FileError:
        return FileError(self.path, line_of(self.item, key) or self.line, cause)

    def entry(self) -> Entry:
        if not isinstance(self.item, dict):
            raise self.fail(None, "a known issue is a mapping with a selector, 'status' and 'reason'")
        for key in self.item:
            if key not in KEYS:
                hint = did_you_mean(key.lower(), KEYS) or f"; the keys are {', '.join(KEYS)}"
                raise self.fail(key, f"unknown key {key!r}{hint}")
        for key in ("status", "reason"):
            if key not in self.item:
                raise self.fail(None, f"this known issue has no {key!r}: {KEYS[key].lower().rstrip('.')}")
        if not any(key in self.item for key in SELECTORS):
            raise self.fail(None, f"this known issue selects nothing; give one of {', '.join(SELECTORS)}")
        return Entry(
            path=str(self.path),
            line=self.line,
            op=Selector(self.words("op")),
            case=Selector(self.words("case")),
            backend=Selector(self.words("backend")),
            dtype=Selector(self.words("dtype", self.dtype)),
            status=tuple(self.words("status", self.status)),
            check=Selector(self.words("check")),
            cause=Selector(self.words("cause")),
            size=self.size(),
            reason=self.reason(),
            ticket=self.ticket(),
            versions=self.versions(),
        )

    def words(self, key: str, clean: Callable[[str], str] = str) -> list[str]:
        if key not in self.item:
            return []
        value = self.item[key]
        words = value if isinstance(value, list) else [value]
        # An empty selector would select everything, which is not what its writer meant.
        if not words or not all(isinstance(word, str) and word.strip() for word in words):
            raise self.fail(
                key, f"{key!r} takes text or a list of texts, not {text.clipped(repr(value), 60)}"
            )
        for word in words:
            if re.search(r",\s", word):
                raise self.fail(key, f"{key!r} has several values in one text; write them as [{word}]")
        return [clean(word.strip()) for word in words]

    def dtype(self, word: str) -> str:
        name = word if re.search(r"[*?[]", word) else dtypes.canonical(word)
        if name is None:
            raise self.fail("dtype", dtypes.why_unknown(word))
        return name

    def status(self, word: str) -> str:
        if word.lower() not in EXPECTABLE:
            hint = did_you_mean(word, EXPECTABLE) or f"; choose from {', '.join(EXPECTABLE)}"
            raise self.fail("status", f"{word!r} is not a status that can be expected{hint}")
        return word.lower()

    def size(self) -> Size:
        named = [self.region(word, line_of(self.item, "regions")) for word in self.words("regions")]
        regions = tuple(region for region in REGIONS if region in named)
        return Size(regions, *(self.caps(key, regions) for key in CAPS))

    def region(self, word: str, line: int | None) -> Region:
        if (region := region_named(word)) is None:
            raise FileError(self.path, line, f"{word!r} is not a region{region_hint(word)}")
        return region

    def caps(self, key: str, regions: tuple[Region, ...]) -> dict[Region, float]:
        given = self.item.get(key, {})
        if not isinstance(given, dict):
            return dict.fromkeys(REGIONS, self.cap(key, given, line_of(self.item, key)))
        caps = {}
        for word, value in given.items():
            region = self.region(word, line := line_of(given, word))
            if regions and region not in regions:
                raise FileError(self.path, line, f"{key!r} has a cap for {region}, which is not in 'regions'")
            if region in caps:
                raise FileError(self.path, line, f"{key!r} has two caps for {region}")
            caps[region] = self.cap(key, value, line)
        return caps

    def cap(self, key: str, value: Any, line: int | None) -> float:
        number = plain_scalar(value.strip().removesuffix("%").rstrip()) if isinstance(value, str) else value
        if isinstance(number, int | float) and not isinstance(number, bool):
            cap = min(number, 1e308) / (100 if isinstance(value, str) and "%" in value else 1)
            if 0 <= cap <= (math.inf if key == "max_error" else 1):
                return cap
        wanted = "a relative error of 0 or more" if key == "max_error" else "a share from 0 to 1"
        cause = f"{key!r} takes {wanted}, such as 0.05 or 5%, not {text.clipped(repr(value), 60)}"
        raise FileError(self.path, line or self.line, cause)

    def reason(self) -> str:
        reason = self.item["reason"]
        if not isinstance(reason, str) or not reason.strip():
            raise self.fail("reason", "'reason' must say in words what is wrong")
        return " ".join(reason.split())

    def ticket(self) -> str | None:
        ticket = self.item.get("ticket", "")
        if isinstance(ticket, bool) or not isinstance(ticket, str | int):
            raise self.fail("ticket", "'ticket' takes text; quote one that starts with #, as in '#123'")
        return str(ticket).strip() or None

    def versions(self) -> dict[str, SpecifierSet]:
        ranges = self.item.get("versions", {})
        if not isinstance(ranges, dict):
            raise self.fail("versions", "'versions' maps packages to ranges, as in {onnxruntime: '<1.33'}")
        found = {}
        for name, wanted in ranges.items():
            line = line_of(ranges, name)
            if not isinstance(wanted, str) or not wanted.strip():
                cause = f"quote the range of {name}, as in '<1.30': YAML reads a bare 1.30 as the number 1.3"
                raise FileError(self.path, line, cause)
            try:
                bare = re.fullmatch(r"\d+(\.\d+)*", wanted.strip())
                found[name] = SpecifierSet(f"=={bare[0]}.*" if bare else wanted)
            except InvalidSpecifier:
                cause = f"{wanted!r} is not a version range; write it as for pip, such as '>=1.20,<1.33'"
                raise FileError(self.path, line, cause) from None
        return found

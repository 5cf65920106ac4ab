"""Joins the shards of one run, and refuses anything else."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any

import msgspec

from opcheck.errors import FileError, UsageError
from opcheck.report.gate import parse_regions
from opcheck.report.model import REGIONS, Environment, Report, Result, Run

#: Fields of a `Run` that change results, by the flag that sets them.
_FLAGS = {
    "level": "--level",
    "seed": "--seed",
    "tolerance": "--tolerance",
    "deterministic": "--deterministic",
    "batch_invariant": "--batch-invariant",
    "rtol": "--rtol",
    "atol": "--atol",
    "backend_options": "--backend-option",
}


def differences(run: Run, environment: Environment, other_run: Run, other: Environment) -> list[str]:
    """Why the results of two partial runs do not belong in one report. They may come from different hosts."""
    before, after = _facts(run, environment), _facts(other_run, other)
    found = [
        f"{name} was {before.get(name, 'not set')} and is {after.get(name, 'not set')}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]
    if run.plan_digest != other_run.plan_digest:
        found.append("the specs, or the cases selected from them, are not the same")
    return found


def _facts(run: Run, environment: Environment) -> dict[str, Any]:
    facts = {flag: getattr(run, name) for name, flag in _FLAGS.items()}
    facts["--backend"] = ", ".join(info.name for info in environment.backends)
    facts |= environment.versions | environment.platform | environment.variables
    facts.pop("host", None)
    # A fleet is seldom on one release of its operating system, and no number depends on that.
    facts["system"] = environment.platform.get("system", "").partition(" ")[0]
    for info in environment.backends:
        own = {"device": info.device, **info.versions, **info.options}
        facts |= {f"{info.name}'s {name}": value for name, value in own.items()}
    return facts


def merge(shards: Sequence[tuple[str, Report]]) -> Report:
    """One report, in the order of an unsharded run. Each shard comes with its file's name."""
    reports = _in_order(shards)
    first = reports[0]
    run = msgspec.structs.replace(
        first.run,
        shard=None,
        started=min(report.run.started for report in reports),
        seconds=max(report.run.seconds for report in reports),
        planned=sum(report.run.planned for report in reports),
        strict=any(report.run.strict for report in reports),
        fail_on=parse_regions(region for report in reports for region in report.run.fail_on or REGIONS),
    )
    environment = first.environment
    if "host" in environment.platform:
        hosts = dict.fromkeys(report.environment.platform.get("host", "") for report in reports)
        platform = {**environment.platform, "host": ", ".join(hosts)}
        environment = msgspec.structs.replace(environment, platform=platform)
    return Report(first.schema_version, run, environment, list(_dealt_back(reports)))


def _in_order(shards: Sequence[tuple[str, Report]]) -> list[Report]:
    first_path, first = shards[0]
    found: dict[int, tuple[str, Report]] = {}
    owners: dict[tuple[str, str], str] = {}
    count = 0
    for path, report in shards:
        run = report.run
        if run.shard is None or not 1 <= run.shard[0] <= run.shard[1]:
            raise FileError(
                path, None, "not a shard; only reports of `opcheck run --shard I/N` can be merged"
            )
        index, count = run.shard[0], count or run.shard[1]
        if run.shard[1] != count:
            raise FileError(path, None, f"one of {run.shard[1]} shards, but {first_path} is one of {count}")
        if index in found:
            raise FileError(
                path, None, f"shard {index}/{count} is given twice, here and as {found[index][0]}"
            )
        if changes := differences(first.run, first.environment, run, report.environment):
            raise FileError(path, None, f"not from the same run as {first_path}: {'; '.join(changes[:5])}")
        if not run.finished or len(report.results) != run.planned:
            cause = f"it has {len(report.results):,} of its {run.planned:,} results"
            raise FileError(path, None, f"{cause}; finish it with `opcheck run --resume`")
        for result in report.results:
            key = result.case, result.backend
            if key in owners:
                raise FileError(path, None, f"{result.case} on {result.backend} is also in {owners[key]}")
            owners[key] = path
        found[index] = path, report
    if len(found) < count:
        missing = [f"{i}/{count}" for i in range(1, min(count, len(found) + 10) + 1) if i not in found]
        raise UsageError(f"{count - len(found)} of {count} shards are missing: {', '.join(missing)}")
    return [found[index][1] for index in sorted(found)]


def _dealt_back(reports: Sequence[Report]) -> Iterator[Result]:
    """Cases were dealt to the shards in turn."""
    hands = [[list(group) for _, group in groupby(report.results, lambda r: r.case)] for report in reports]
    for turn in zip_longest(*hands):
        for group in turn:
            yield from group or ()

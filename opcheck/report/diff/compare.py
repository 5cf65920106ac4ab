"""Pairs the results of two reports and sorts each difference into its category, check by check."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from opcheck.errors import FileError, did_you_mean
from opcheck.report import text
from opcheck.report.diff import settings
from opcheck.report.diff.growth import growth
from opcheck.report.diff.model import CATEGORIES, DEFAULT_FAIL_ON, Change, Diff, Side
from opcheck.report.diff.searches import compare_searches
from opcheck.report.findings import RANK, checks_of, problems, region_of, region_rank
from opcheck.report.findings.size import varies
from opcheck.report.model import FINDINGS, NOT_RUN, RAN, Check, Report, Result

#: An error has drifted when it grew or shrank by this factor and by at least one ULP.
DRIFT_FACTOR = 2.0
#: A sweep has drifted when its share of correctly rounded results moved this far.
DRIFT_SHARE = 0.01

#: With one of these, a result's missing checks share its fate.
_CUT_SHORT = frozenset({"crash", "timeout", "error", *NOT_RUN})
_JUDGED = frozenset({"pass", "imprecise", "mismatch"})
#: Faults that the digest of the returned values speaks for.
_OF_VALUES = frozenset({None, "value", "non-finite", "bias"})


@dataclass(frozen=True)
class Source:
    path: str
    report: Report
    #: If set, only this backend's results count, whatever the other side's backend is called.
    backend: str | None = None


@dataclass(frozen=True)
class _Context:
    """What, apart from the backend, may have changed a verdict."""

    same_seed: bool
    #: Whether what the reference and the baseline run on is different.
    judge_changed: bool
    #: Dtypes whose `--tolerance`, `--rtol` or `--atol` let more pass, and less.
    loosened_dtypes: frozenset[str]
    tightened_dtypes: frozenset[str]


def compare(old: Source, new: Source, fail_on: Collection[str] = DEFAULT_FAIL_ON) -> Diff:
    before, after = indexed(old), indexed(new)
    old_run, new_run = old.report.run, new.report.run
    old_env, new_env = old.report.environment, new.report.environment
    tolerances = settings.tolerance_changes(old_run, new_run)
    dtypes = {result.dtype for result in after.values()} if tolerances else set()
    context = _Context(
        same_seed=old_run.seed == new_run.seed,
        judge_changed=(old_env.versions, old_env.platform) != (new_env.versions, new_env.platform),
        loosened_dtypes=frozenset(d for d in dtypes if settings.flags_loosened(old_run, new_run, d)),
        tightened_dtypes=frozenset(d for d in dtypes if settings.flags_loosened(new_run, old_run, d)),
    )
    sides = (
        Side(old.path, old_run, old_env, len(before), old.backend),
        Side(new.path, new_run, new_env, len(after), new.backend),
    )
    changes: dict[str, list[Change]] = {category: [] for category in CATEGORIES}
    unchanged = shared = other_inputs = 0
    notes, are_searches = settings.selection_notes(old_run, new_run), old_run.search and new_run.search
    if are_searches:
        found, remarks, unchanged = compare_searches(before.values(), after.values(), old.backend is None)
        notes, before, after = [*notes, *remarks], {}, {}
        for change in found:
            changes[change.category].append(change)
    for key, result in after.items():
        earlier = before.pop(key, None)
        if earlier is None:
            found = [_unpaired("new", result, old_run.finished)]
        else:
            shared += 1
            found = _changes(earlier, result, context)
            other_inputs += bool(found) and found[0].category == "incomparable"
        unchanged += not found
        for change in found:
            changes[change.category].append(change)
    for result in before.values():
        change = _unpaired("vanished", result, new_run.finished)
        changes[change.category].append(change)
    return Diff(
        *sides,
        environment=settings.environment_changes(old_env, new_env, old.backend, new.backend),
        tolerances=tolerances,
        flags_loosened=bool(context.loosened_dtypes),
        problems=[] if are_searches else why_incomparable(old, new, shared, other_inputs),
        notes=notes,
        changes=changes,
        unchanged=unchanged,
        fail_on=fail_on,
    )


def indexed(source: Source) -> dict[tuple[str, str, str], Result]:
    results = source.report.results
    if source.backend is not None:
        results = [result for result in results if result.backend == source.backend]
        if not results:
            present = backends_of(source)
            hint = did_you_mean(source.backend, present) or f"; it has {text.listed(present) or 'none'}"
            raise FileError(source.path, None, f"no results of backend {source.backend!r}{hint}")
    index = {("" if source.backend else r.backend, r.case, r.dtype): r for r in results}
    if len(index) < len(results):
        twice = next(
            r for r in results if index["" if source.backend else r.backend, r.case, r.dtype] is not r
        )
        raise FileError(source.path, None, f"case {twice.case!r} has two results on {twice.backend!r}")
    return index


def backends_of(source: Source) -> list[str]:
    return sorted({result.backend for result in source.report.results})


def why_incomparable(old: Source, new: Source, shared: int, other_inputs: int) -> list[str]:
    found = [
        f"{source.path} is from an unfinished run, so some cases are missing from it."
        for source in (old, new)
        if not source.report.run.finished
    ]
    seeds = old.report.run.seed, new.report.run.seed
    if seeds[0] != seeds[1]:
        found.append(
            "The runs had other inputs: their seeds are {0} and {1}. Rerun with --seed {0}.".format(*seeds)
        )
    elif other_inputs:
        cases = text.counted(other_inputs, "case")
        found.append(f"{cases} had other inputs under the same seed. Run both with one opcheck version.")
    if not shared:
        theirs, ours = backends_of(old), backends_of(new)
        hint = ""
        if theirs and ours and old.backend is None and set(theirs).isdisjoint(ours):
            flags = f"--old-backend {text.shell_word(theirs[0])} --new-backend {text.shell_word(ours[0])}"
            hint = f" To set one backend beside another, add {flags}"
        found.append(f"The reports have no result in common.{hint}")
    return list(dict.fromkeys(found))


def _unpaired(category: str, result: Result, other_finished: bool) -> Change:
    whole = Check("", result.status, region=region_of(result))
    old, new = (None, whole) if category == "new" else (whole, None)
    if other_finished:
        return Change(category, result, [], old, new)
    return Change("incomparable", result, [], old, new, "the unfinished run did not reach it")


def _changes(old: Result, new: Result, context: _Context) -> list[Change]:
    if not context.same_seed or (old.digest != new.digest and old.digest and new.digest):
        return [Change("incomparable", new, [], Check("", old.status), Check("", new.status), "other inputs")]
    if old.status == new.status and old.checks == new.checks and old.tolerance == new.tolerance:
        return []
    widened = settings.spec_loosened(old, new) if new.tolerance else ""
    found: dict[str, Change] = {}
    for before, after in paired_checks(old, new):
        grown = _growth(before, after, old, new, context)
        category = "grew" if grown else _category(before, after)
        if category is None:
            continue
        if before and after and before.status != after.status:
            category = _credit(category, before, after, context, old, new, bool(widened))
        if category in ("regressed", "lost") and new.known is not None and _is_excused(after, new):
            category = "known"
        # Only an entry with a size of its own, which the old run did not have, accepts growth.
        if category == "grew" and new.known_size not in (None, old.known_size):
            category = "known"
        change = found.setdefault(category, Change(category, new, [], before, after, grown or ""))
        if (
            change.new
            and after
            and region_rank(after.region) < region_rank(change.new.region)
            and after.region
        ):
            change.old, change.new, change.note = before, after, grown or ""
        change.checks.append((after or before or new.checks[0]).name)
    if widened:
        whole = Change("loosened", new, [], Check("", old.status), Check("", new.status))
        found.setdefault("loosened", whole).note = widened
    return list(found.values())


def _growth(
    before: Check | None, after: Check | None, old: Result, new: Result, context: _Context
) -> str | None:
    if before is None or after is None or before.status != after.status or after.status not in FINDINGS:
        return None
    # A narrower tolerance fails more elements of the same answer.
    is_narrowed = new.dtype in context.tightened_dtypes or settings.spec_loosened(new, old)
    is_same = (before.max_abs, before.max_ulp) == (after.max_abs, after.max_ulp)
    return None if is_narrowed and is_same else growth(before, after, varies(old) or varies(new))


def paired_checks(old: Result, new: Result) -> list[tuple[Check | None, Check | None]]:
    before = {check.name: check for check in checks_of(old)}
    after = {check.name: check for check in checks_of(new)}
    if before.keys() == after.keys():
        return [(before[name], check) for name, check in after.items()]
    return [
        (before.get(name) or _implied(name, old), after.get(name) or _implied(name, new))
        for name, check in (after | before).items()
        # Only a backend that can write to its inputs has them checked, so that check is no coverage.
        if name != "inputs" or check.status != "pass" or (name in before and name in after)
    ]


def _implied(name: str, result: Result) -> Check | None:
    """What a result says of a check that it does not list."""
    if result.status in _CUT_SHORT:
        return Check(name, result.status, reason=result.reason)
    if name == "call" or (name == "output" and any(c.name.startswith("output[") for c in result.checks)):
        # A crash or a refusal has one check for a call that has several outputs when it runs.
        outputs = [check for check in result.checks if check.name.startswith("output")]
        return min(outputs, key=lambda check: RANK[check.status], default=None)
    if name.startswith(("grad", "output[")):
        side = name.partition("[")[0]
        same_side = [check for check in result.checks if check.name.partition("[")[0] == side]
        if name == side:
            return min(same_side, key=lambda check: RANK[check.status], default=None)
        return next((check for check in same_side if check.name == side), None)
    return None


def _category(old: Check | None, new: Check | None) -> str | None:
    if old is None or old.status in NOT_RUN:
        if new is None or new.status in NOT_RUN:
            return None
        return "gained" if new.status == "pass" else "regressed"
    if new is None:
        return "fixed" if old.name == "inputs" else "lost"
    if new.status not in RAN:
        return "lost"
    if old.status != new.status:
        if new.status == "pass":
            return "fixed"
        return "regressed" if RANK[new.status] < RANK[old.status] else "changed"
    drift = _drift(old, new)
    if new.status == "pass":
        return drift
    return "changed" if drift or (old.cause and new.cause and old.cause != new.cause) else None


def _drift(old: Check, new: Check) -> str | None:
    if old.max_ulp is not None and new.max_ulp is not None:
        low, high = sorted((old.max_ulp, new.max_ulp))
        if high >= DRIFT_FACTOR * low and high >= low + 1:
            return "worse" if new.max_ulp == high else "better"
    if old.sweep and new.sweep and old.sweep.inputs == new.sweep.inputs:
        gain = new.sweep.correctly_rounded - old.sweep.correctly_rounded
        if abs(gain) >= DRIFT_SHARE:
            return "better" if gain > 0 else "worse"
    return None


def _credit(
    category: str, before: Check, after: Check, context: _Context, old: Result, new: Result, widened: bool
) -> str:
    """Give a new verdict to the tolerance or the bound, where it is not the backend's doing."""
    # Reports without `total` on a pass come from before open elements were counted, and called these a pass.
    if before.status == "pass" and before.total is None and after.open and after.open == after.total:
        return "bound"
    if not {before.status, after.status} <= _JUDGED or not {before.cause, after.cause} <= _OF_VALUES:
        return category
    if category != "regressed" and (widened or new.dtype in context.loosened_dtypes):
        return category if _drift(before, after) == "better" else "loosened"
    retuned = (
        old.tolerance != new.tolerance or new.dtype in context.loosened_dtypes | context.tightened_dtypes
    )
    if before.got_digest and after.got_digest:
        same = before.got_digest == after.got_digest and (retuned or context.judge_changed)
    else:
        # The largest errors say nothing of a NaN, so without digests only finite faults can be the same.
        errors = before.max_abs, before.max_ulp
        finite = "non-finite" not in (before.cause, after.cause)
        same = retuned and finite and all(errors) and errors == (after.max_abs, after.max_ulp)
    return "bound" if same else category


def _is_excused(check: Check | None, result: Result) -> bool:
    """A known mismatch does not excuse a gradient that stopped running beside it."""
    return check is not None and any(check.status == problem.status for problem in problems(result))

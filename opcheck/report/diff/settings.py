"""What differs around the results: the environment, the tolerances and what was asked for."""

from __future__ import annotations

from collections.abc import Mapping

from opcheck.report.diff.model import Setting
from opcheck.report.model import Environment, Result, Run


def environment_changes(
    old: Environment, new: Environment, old_backend: str | None, new_backend: str | None
) -> list[Setting]:
    return _differing(flattened(old, old_backend), flattened(new, new_backend))


def flattened(environment: Environment, only_backend: str | None = None) -> dict[str, str]:
    """Everything that can change numbers, by name. The host is left out: CI has a new one each night."""
    flat = environment.versions | environment.platform | environment.variables
    flat.pop("host", None)
    for info in environment.backends:
        if only_backend not in (None, info.name):
            continue
        own = {name: value for name, value in info.versions.items() if flat.get(name) != value}
        own |= {name: str(value) for name, value in info.options.items()}
        if info.device:
            own["device"] = info.device
        if not info.available:
            own["unavailable"] = info.reason or "yes"
        owner = "backend" if only_backend else info.name
        flat |= {name if name == owner else f"{owner} {name}": value for name, value in own.items()}
    return flat


def tolerance_changes(old: Run, new: Run) -> list[Setting]:
    return _differing(_tolerance_flags(old), _tolerance_flags(new))


def _tolerance_flags(run: Run) -> dict[str, str]:
    flags = {"--tolerance": run.tolerance}
    for flag, overrides in (("--rtol", run.rtol), ("--atol", run.atol)):
        flags |= {f"{flag} {dtype}".removesuffix(" *"): repr(value) for dtype, value in overrides.items()}
    return flags


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[Setting]:
    names = dict.fromkeys([*old, *new])
    return [Setting(name, old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)]


def flags_loosened(old: Run, new: Run, dtype: str) -> bool:
    """Another rule or a first override counts: either can pass what the old bound failed."""
    if old.tolerance != new.tolerance:
        return True
    return any(
        after.get(dtype, after.get("*", 0.0)) > before.get(dtype, before.get("*", 0.0))
        for before, after in ((old.rtol, new.rtol), (old.atol, new.atol))
    )


def spec_loosened(old: Result, new: Result) -> str:
    """How the spec's own tolerance grew, or nothing if it did not."""
    before, after = old.tolerance or {}, new.tolerance or {}
    grown = [
        f"{key} {before.get(key, 'default')} -> {after[key]}"
        for key in ("rtol", "atol")
        if _number(after.get(key)) > _number(before.get(key))
    ]
    reason = f" ({after['reason']})" if "reason" in after else ""
    return ", ".join(grown) + reason if grown else ""


def _number(value: float | str | None) -> float:
    return float(value) if isinstance(value, int | float) else 0.0


def selection_notes(old: Run, new: Run) -> list[str]:
    flags = {
        "command": "command",
        "level": "--level",
        "suites": "--suite",
        "ops": "--op",
        "dtypes": "--dtype",
        "cases": "--case",
        "arguments": "--arg",
        "deterministic": "--deterministic",
        "batch_invariant": "--batch-invariant",
        "shard": "--shard",
    }
    return [
        f"The runs differ in {flag} ({_spelt(getattr(old, name))}, then {_spelt(getattr(new, name))})."
        for name, flag in flags.items()
        if getattr(old, name) != getattr(new, name)
    ]


def _spelt(value: str | list[str] | tuple[int, int] | bool | None) -> str:
    if isinstance(value, bool):
        return "given" if value else "not given"
    if isinstance(value, tuple):
        return "{}/{}".format(*value)
    return (" ".join(value) if isinstance(value, list) else value) or "not given"

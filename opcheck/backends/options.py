"""Reads `--backend-option KEY=VALUE` pairs."""

from __future__ import annotations

from collections.abc import Mapping

from opcheck.errors import UsageError

Option = bool | int | float | str

_SWITCH = {
    **dict.fromkeys(("true", "on", "yes", "1"), True),
    **dict.fromkeys(("false", "off", "no", "0"), False),
}


def read_options(defaults: Mapping[str, Option], given: Mapping[str, str]) -> dict[str, Option]:
    """Every option in `defaults`, with given text read as the default's type. Other keys are ignored."""
    return {key: _read(key, given[key], value) if key in given else value for key, value in defaults.items()}


def _read(key: str, text: str, default: Option) -> Option:
    try:
        if isinstance(default, bool):
            return _SWITCH[str(text).strip().lower()]
        return type(default)(text)
    except (KeyError, ValueError):
        wanted = "true or false" if isinstance(default, bool) else "a number"
        raise UsageError(f"backend option {key} must be {wanted}, not {text!r}") from None

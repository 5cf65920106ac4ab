"""Refuses a spec with a keyword that its operator does not take. Such a case could only be skipped."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from opcheck.cases.expand.building import build
from opcheck.core.case import Case
from opcheck.errors import did_you_mean
from opcheck.spec.fields import Field
from opcheck.spec.load import builtin_root
from opcheck.spec.model import Spec, WrittenCase
from opcheck.spec.parse import ANY_INVALID_CALL, family_keywords
from opcheck.spec.templates import sample_calls


def check_keywords(specs: Iterable[Spec], ask: Callable[..., Any], modules: Sequence[str] = ()) -> None:
    """Raise `FileError` for the first such keyword. `ask(function, *args)` calls where torch may be loaded.

    Built-in specs are left out: a keyword that an older torch lacks is no mistake of the user's.
    """
    own = (spec for spec in specs if not Path(spec.path).is_relative_to(builtin_root()))
    calls = [(spec, call) for spec in own for call in calls_with_keywords(spec)]
    if not calls:
        return
    found = ask(_unknown_keywords, [build(spec, call) for spec, call in calls], modules)
    for (spec, call), unknown in zip(calls, found, strict=True):
        for owner, name, known in unknown:
            field, hint = call.arguments.origins.get(name), did_you_mean(name.lower(), known)
            if field is None or name in family_keywords(spec.family) or _is_meant(name, call.raises, hint):
                continue
            hint = hint or (f"; it has {', '.join(known)}" if known else "")
            kind = "parameter or buffer" if name in call.arguments.state else "keyword"
            meant = (
                f" (if that is why the call is invalid, name {name} under 'raises')" if call.raises else ""
            )
            raise field.error(f"{owner} has no {kind} {name!r}{hint}{meant}")


def calls_with_keywords(spec: Spec) -> Iterator[WrittenCase]:
    """One call for each set of keywords that the spec uses, at whatever level."""
    calls = list(spec.cases)
    if spec.template:
        dtype = spec.template.main_dtypes[0]
        for arguments in sample_calls(spec.template, Field(None, spec.path, spec.line)):
            calls.append(WrittenCase(arguments, dtype, False, "plain", "", spec.reference, None, {}))
    seen = set()
    for call in calls:
        given = call.arguments
        key = (tuple(given.kwargs), tuple(given.init or ()), tuple(given.state), call.reference, call.raises)
        if given.origins and key not in seen:
            seen.add(key)
            yield call


def _is_meant(name: str, raises: str | None, hint: str) -> bool:
    """A slip in an invalid call would be refused too, and hide whether the stated fault is."""
    if raises is None:
        return False
    words = re.findall(r"\w+", raises)
    return not hint or raises == ANY_INVALID_CALL or name in words or "keyword" in raises.lower()


def _unknown_keywords(cases: Sequence[Case], modules: Sequence[str]) -> list[Any]:
    from opcheck.cases.operators.resolve import allow_modules
    from opcheck.cases.operators.signatures import unknown_keywords

    allow_modules(modules)
    return [unknown_keywords(case) for case in cases]

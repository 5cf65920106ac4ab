"""A case that is known in advance to be beyond judging."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from opcheck.core.case import Case


@dataclass(frozen=True)
class Unfit(Case):
    """Stands in for calls that cannot be compared, so that they show as `skipped` with the reason."""

    reason: str = ""


def unfit(spec: str, op: str, dtype: str, reason: str) -> Unfit:
    """Its id leaves out the details that `reason` gives in brackets, as they change with torch."""
    digest = hashlib.blake2b(reason.partition(" (")[0].encode(), digest_size=5).hexdigest()
    return Unfit(f"{spec}/{dtype}/unfit/{digest}", op, op, dtype, spec=spec, reason=reason)

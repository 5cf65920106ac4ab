"""What passes between the parent and the workers that trace."""

from __future__ import annotations

from typing import NamedTuple

from opcheck.core.case import Case
from opcheck.coverage.samples import Compared


class Probe(NamedTuple):
    """A call as the judge would ask for it."""

    case: Case
    #: The shape and dtype of each output, and whether each gets a cotangent. No `seeded`: no backward pass.
    outputs: list[tuple[tuple[int, ...], str]]
    seeded: list[bool]
    compared: Compared


class Launch(NamedTuple):
    #: With its namespace and without its overload: `aten::add_`.
    operator: str
    dtype: str
    #: The outermost native operator whose kernel made this call, if one did.
    inside: str | None


class Trace(NamedTuple):
    #: The operator of the case's spec.
    op: str
    forward: set[Launch]
    backward: set[Launch]
    compared: Compared

"""What the process that runs ONNX Runtime says of each run. No torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from opcheck.report.model import Status


class Provider(NamedTuple):
    name: str
    settings: dict[str, str]


class Fingerprint(NamedTuple):
    """Of one value. The dtype is empty for what is no tensor."""

    dtype: str
    shape: tuple[int, ...]
    digest: str


@dataclass(frozen=True)
class Execution:
    """One run of a node or of a whole model."""

    #: The values that it left in its folder. If the provider declined, the CPU's stand in.
    outputs: dict[str, Fingerprint] = field(default_factory=dict)
    #: Set if the provider gave no answer.
    status: Status | None = None
    reason: str = ""
    log: str | None = None
    notes: tuple[str, ...] = ()
    #: That of its first floating input.
    dtype: str | None = None

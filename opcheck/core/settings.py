"""What the user chose about judging. Needs no torch, so the parent can hand it to workers."""

from __future__ import annotations

from dataclasses import dataclass, field

RULES = ("opcheck", "torch", "torch_npu", "ascend", "msprobe")
#: `Settings.probes` at each level.
PROBES = {"smoke": "none", "standard": "some", "full": "all"}
#: The backend of an answer that comes from a dump, which does not name its device.
IN_DUMP = "msprobe"


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    rule: str = "opcheck"
    #: Overrides by dtype name; "*" stands for every dtype.
    rtol: dict[str, float] = field(default_factory=dict)
    atol: dict[str, float] = field(default_factory=dict)
    #: Above 0 in a sweep: each check then carries its statistics, with a curve of this many points.
    sweep_bins: int = 0
    #: How many variants of the cases that pass are tried: "none", "some" or "all".
    probes: str = "none"
    #: Whether the same bits are owed on another call, and for a row in another batch.
    deterministic: bool = False
    batch_invariant: bool = False

"""What the supervisor tells a judge, and what it hears back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from opcheck.core.settings import Settings
from opcheck.core.traits import Tolerance, Traits
from opcheck.report.model import Environment, LeftOut, ModuleErrors, Origin, Result, Unjudged


@dataclass(frozen=True)
class Known:
    """What a spec says about an operator."""

    reference: str | None
    traits: Traits
    tolerances: dict[str, Tolerance] = field(default_factory=dict)


@dataclass(frozen=True)
class Terms:
    #: Where failing calls are kept, and how many bytes that folder may hold.
    folder: Path | None
    cap: int
    #: From the user's specs, by `library.name`.
    known: dict[str, Known] = field(default_factory=dict)
    modules: tuple[str, ...] = ()
    #: Set if the calls are made again there.
    backend: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    #: Of each judge. 0 shares out the cores.
    threads: int = 0
    settings: Settings = field(default_factory=Settings)


class News(msgspec.Struct, omit_defaults=True):
    """What a judge has found since its last line."""

    #: The calls that are to be listed, and the counts of all others.
    results: list[Result] = []
    left_out: list[LeftOut] = []
    #: Of the listed ones too.
    unjudged: list[Unjudged] = []
    elements: int = 0
    open: int = 0
    excused: dict[str, int] = {}
    origins: list[Origin] = []
    #: With a cell for each step.
    modules: list[ModuleErrors] = []
    ranks: list[int] = []
    environment: Environment | None = None

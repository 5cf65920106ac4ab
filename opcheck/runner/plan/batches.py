"""Decides which case runs on which backend, and in what order the results stand.

Nothing here depends on the number of workers or on the machine, so every shard and every resumed run
makes the same plan.
"""

from __future__ import annotations

import hashlib
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from opcheck.cases.expand.derived.history import needs_new_graphs
from opcheck.cases.expand.specs import without_formats
from opcheck.core.case import Case
from opcheck.report.model import BackendInfo
from opcheck.report.selector import Selector
from opcheck.runner.workers.protocol import Job, Task, pack

#: Cases in a batch. An exporter pays for each batch, so it gets large ones.
_BATCH, _COMPILED_BATCH = 48, 200
#: Input elements in a batch. A case above this is a batch by itself.
_BATCH_ELEMENTS = 8_000_000
#: A worker idles between batches. Once a plan has enough of them for every lane, a batch of cases that take
#: next to no time may hold this many, with this many elements in all.
_ENOUGH_BATCHES, _LIGHT_BATCH, _LIGHT_ELEMENTS = 16, 192, 200_000

_encode = msgspec.msgpack.Encoder(enc_hook=repr).encode


@dataclass(frozen=True)
class Batch:
    """A task at rest. Its jobs take the slots from `first` onwards."""

    packed: bytes
    first: int
    #: For each case: its operator, its input elements, and the targets that run it. Columns take 24 bytes.
    ops: Sequence[str]
    sizes: Sequence[int]
    targets: Sequence[tuple[int, ...]]

    @property
    def largest(self) -> int:
        return max(self.sizes)

    def task(self) -> Task:
        jobs: list[Job] = []
        for position, (numel, targets) in enumerate(zip(self.sizes, self.targets, strict=True)):
            for target in targets:
                jobs.append(Job(self.first + len(jobs), position, target, numel))
        return Task(self.packed, jobs)


@dataclass
class Plan:
    batches: list[Batch] = field(default_factory=list)
    #: The number of results, in this shard and in all.
    size: int = 0
    whole_size: int = 0
    digest: str = ""
    #: Each dotted name that the cases call, with the name and operator of a spec that calls it.
    names: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: The `--case` patterns that selected something.
    patterns: set[str] = field(default_factory=set)


def make_plan(
    groups: Iterable[Iterable[Case]],
    infos: Sequence[BackendInfo],
    wanted: Selector,
    shard: tuple[int, int] | None = None,
    level: str = "standard",
) -> Plan:
    """`groups` holds the cases of one spec after another. A shard takes every Nth case."""
    plan, digest = Plan(), hashlib.sha256()
    batcher = _Batcher(plan, _COMPILED_BATCH if any(info.compiles for info in infos) else _BATCH)
    index, count = shard or (1, 1)
    ordinal = 0
    unmatched = [Selector([pattern]) for pattern in wanted.patterns]
    for group in assign(groups, infos, wanted, level):
        mine = []
        for case, targets in group:
            digest.update(_content(case) + bytes(targets))
            plan.whole_size += len(targets)
            for name in (n for call in (case, *case.after) for n in (call.function, call.reference)):
                if name is not None:
                    plan.names.setdefault(name, (case.spec, case.op))
            for selector in [selector for selector in unmatched if selector.matches(case.id)]:
                unmatched.remove(selector)
                plan.patterns.update(selector.patterns)
            if ordinal % count == index - 1:
                mine.append((case, targets))
            ordinal += 1
        batcher.add(mine)
    batcher.flush()
    plan.digest = digest.hexdigest()[:32]
    return plan


def assign(
    groups: Iterable[Iterable[Case]], infos: Sequence[BackendInfo], wanted: Selector, level: str = "standard"
) -> Iterator[list[tuple[Case, tuple[int, ...]]]]:
    """For each group, its cases with the backends that run them. No backend runs one id twice."""
    operators = [None if info.operators is None else frozenset(info.operators) for info in infos]
    members: dict[int, tuple[int, ...]] = {}
    taken: dict[str, int] = {}
    for group in groups:
        found: dict[str, tuple[Case, int]] = {}
        for case in group:
            plain = without_formats(case)
            for target, (info, only) in enumerate(zip(infos, operators, strict=True)):
                if only is not None and (case.function not in only or case.form == "out" or case.raises):
                    continue
                if info.compiles and level != "full" and needs_new_graphs(case):
                    continue
                own, bit = case if info.formats else plain, 1 << target
                # The id of a finding on the NPU also selects its twin on a backend without formats.
                if not taken.get(own.id, 0) & bit and wanted.matches(own.id, case.id):
                    taken[own.id] = taken.get(own.id, 0) | bit
                    first, bits = found.get(own.id, (own, 0))
                    found[own.id] = first, bits | bit
        for _, bits in found.values():
            if bits not in members:
                members[bits] = tuple(target for target in range(len(infos)) if bits >> target & 1)
        yield [(case, members[bits]) for case, bits in found.values()]


def _content(case: Case) -> bytes:
    """All of a case: its id leaves out what a spec says about judging it."""
    try:
        return _encode(case)
    except (OverflowError, UnicodeError):
        return ascii(case).encode()


class _Batcher:
    def __init__(self, plan: Plan, size: int) -> None:
        self._plan, self._size = plan, size
        self._open: list[tuple[Case, tuple[int, ...]]] = []
        self._elements = 0

    def add(self, group: list[tuple[Case, tuple[int, ...]]]) -> None:
        """One operator's cases share graphs, so a batch ends between operators where it can."""
        if len(self._open) + len(group) > self._size * 1.25 and len(self._open) >= self._size // 4:
            self.flush()
        for position, (case, targets) in enumerate(group):
            full = len(self._open) >= self._size and len(group) - position > self._size // 4
            if (full and not self._is_light()) or self._elements + case.weight > _BATCH_ELEMENTS:
                self.flush()
            self._open.append((case, targets))
            self._elements += case.weight

    def _is_light(self) -> bool:
        enough = len(self._plan.batches) >= _ENOUGH_BATCHES
        return enough and len(self._open) < _LIGHT_BATCH and self._elements < _LIGHT_ELEMENTS

    def flush(self) -> None:
        if self._open:
            plan, (cases, targets) = self._plan, zip(*self._open, strict=True)
            ops, sizes = [sys.intern(case.op) for case in cases], array("q", (case.weight for case in cases))
            plan.batches.append(Batch(pack(cases), plan.size, ops, sizes, targets))
            plan.size += sum(map(len, targets))
            self._open, self._elements = [], 0

"""The report's types. They are the JSON format and the source of its published schema."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec

SCHEMA_VERSION = 1

Status = Literal[
    "crash", "timeout", "error", "mismatch", "imprecise", "pass", "fallback", "unsupported", "skipped"
]
#: Statuses of a check that ran, worst first. All but the last are findings.
RAN: tuple[Status, ...] = ("crash", "timeout", "error", "mismatch", "imprecise", "pass")
FINDINGS = RAN[:-1]
NOT_RUN: tuple[Status, ...] = ("fallback", "unsupported", "skipped")
STATUSES = (*RAN, *NOT_RUN)

Region = Literal["ordinary", "kink", "tiny", "huge", "non-finite"]
#: Where among its inputs an operator fails, most serious first.
REGIONS: tuple[Region, ...] = ("ordinary", "kink", "tiny", "huge", "non-finite")

#: The name of a check of second-order gradients starts with this.
SECOND_ORDER = "grad2"

#: A tensor element. What JSON cannot hold is text: "nan", "inf", "-inf", "(1+2j)".
Element = bool | int | float | str


def worst_status(statuses: Iterable[Status]) -> Status:
    """The worst among checks that ran; failing that, why none did."""
    return min(statuses, key=STATUSES.index, default="skipped")


class Worst(msgspec.Struct, omit_defaults=True, gc=False):
    """The element that is furthest outside its bound."""

    index: list[int]
    expected: Element
    got: Element
    #: The inputs at that position by label, where the position means the same in them.
    inputs: dict[str, Element] = {}
    ulp: float | None = None
    bound: float | None = None


class Sweep(msgspec.Struct, omit_defaults=True):
    """What `opcheck sweep` saw over all the inputs that it tried."""

    inputs: int
    #: The share of results, from 0 to 1, that are the nearest number of their dtype.
    correctly_rounded: float
    worst_ulp: float | None = None
    worst_input: Element | None = None
    #: Ranges of inputs, first to last, whose results are outside the bound.
    failing: list[tuple[Element, Element]] = []
    #: Up to 512 of (finite input, largest ULP error in its bin). An infinite error is written as null.
    curve: Sequence[tuple[float, float | None]] = []
    #: Up to 512 more, from finer bins: around the largest error, and in and beside the failing ranges.
    close_up: Sequence[tuple[float, float | None]] = []


class Detail(msgspec.Struct, omit_defaults=True, gc=False):
    """What a check's `reason` says, as data."""

    #: count: too few or too many outputs. input: an input changed. padding: the memory around one did.
    #: target: an in-place or `out=` call did not return, or not write to, its target. view: an output shares
    #: an input's memory. reused: a later call wrote over an output, or over the gradient of an input.
    #: position: the same input gave another gradient at `index`.
    #: output, cotangent: the backward pass changed an output, or its cotangent. strides: an output is not
    #: contiguous.
    kind: Literal[
        "count", "input", "padding", "target", "view", "reused", "position", "output", "cotangent", "strides"
    ]
    #: The label of the input, and the position of the output, that it is about.
    input: str | None = None
    output: int | None = None
    index: list[int] | None = None
    #: For a view that is not of an input: the output whose memory it shares.
    other_output: int | None = None


class Metrics(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """The figures of Ascend's ratio standard, against the float64 reference. Open elements are left out."""

    #: Elements that have to equal the reference and do not. In a floating check, those are the ones at which
    #: either side is NaN or infinite. A check that must be exact has no other figure.
    unmatched: int
    #: Over the other elements, but for those whose reference is below the dtype's small-value threshold.
    mare: float | None = None
    mere: float | None = None
    rmse: float | None = None
    #: How many of those small ones are off by more than the standard allows.
    small: int | None = None


class Extent(msgspec.Struct, omit_defaults=True, gc=False):
    """The elements of one check that fail in one region."""

    failed: int
    #: The largest relative error among those that are finite and should be: 1 is no digit right.
    #: Where elements mix, a value below the tensor's median magnitude is held against that median.
    error: float = 0.0
    #: How many have no such error, because they are NaN or infinite, or should be.
    non_finite: int = 0
    #: Whether none of them is a mismatch. If some are, `error` and `non_finite` are of those.
    imprecise: bool = False
    #: The worst of them, where this is the check's `region` and the check's own `worst` lies in another.
    worst: Worst | None = None

    def joined(self, other: Extent) -> Extent:
        """With the failing elements of another part of the tensor."""
        counted = [each for each in (self, other) if not each.imprecise] or [self, other]
        error, non_finite = max(each.error for each in counted), sum(each.non_finite for each in counted)
        worst = max(counted, key=lambda each: (each.worst is not None, each.non_finite > 0, each.error)).worst
        return Extent(self.failed + other.failed, error, non_finite, counted[0].imprecise, worst)


class Scale(msgspec.Struct, omit_defaults=True, gc=False):
    """The size of one input's numbers, which a case's id does not show."""

    #: The least and the greatest finite value. Absent if there is none.
    low: float | None = None
    high: float | None = None
    #: The median magnitude of the finite values that are not zero.
    typical: float | None = None
    non_finite: int = 0
    elements: int = 0


class Check(msgspec.Struct, omit_defaults=True, gc=False):
    """One comparison: `output`, `output[1]`, `grad[0]`, `grad[weight]`, `inputs`, `refusal`."""

    name: str
    status: Status
    #: The largest errors among the finite elements. Absent if no values were compared.
    max_abs: float | None = None
    max_ulp: float | None = None
    #: The kind of fault, one word, by which findings are grouped: value, non-finite, zero-sign, bias,
    #: position, shape, dtype, overwritten, aliasing, view, reused, strides, missing, accepted, raised,
    #: signal, hang. On a skipped check, reference: torch or the spec's reference raised.
    #: inapplicable: it did so on a call that opcheck derived from the spec's.
    cause: str | None = None
    reason: str | None = None
    #: For an error: the frames of the user's own code that it came through, as Python prints them.
    traceback: str | None = None
    detail: Detail | None = None
    #: How many elements are outside the bound, how many there are, and how many were not compared because
    #: they have no one right answer. `failed` and `open` are left out when zero.
    failed: int | None = None
    total: int | None = None
    open: int | None = None
    #: By the name of a rule: the elements that it left open, or that passed with a value that it adds.
    excused: dict[str, int] = {}
    worst: Worst | None = None
    #: A digest of what the backend returned, set when the first two terms of the bound did not settle it.
    #: The same digest under another verdict means that the bound moved, not the backend.
    got_digest: str | None = None
    sweep: Sweep | None = None
    metrics: Metrics | None = None
    #: Set on every failing check: the most serious region among the elements that give it its status or,
    #: if it has none, the region of the inputs. Older reports have none.
    region: Region | None = None
    #: The failing elements by region, where elements were compared one by one.
    regions: dict[Region, Extent] = {}

    def set_regions(self, regions: dict[Region, Extent]) -> None:
        """Set `regions` and `region`, once `status` and `worst` are known."""
        self.regions = {name: regions[name] for name in REGIONS if name in regions}
        self.region = next(iter(self.extents()), None)
        for name, extent in self.regions.items():
            if name != self.region or extent.worst == self.worst:
                extent.worst = None

    def extents(self) -> dict[Region, Extent]:
        """Those of `regions` that give the check its status, most serious first."""
        found = ((name, self.regions[name]) for name in REGIONS if name in self.regions)
        return {name: extent for name, extent in found if self.status != "mismatch" or not extent.imprecise}


class Earlier(msgspec.Struct, omit_defaults=True, gc=False):
    """A call that came before a finding, in the same process."""

    case: str
    op: str
    #: Whether the finding's own case makes this call. If not, it is another case of the run.
    own: bool = False


class History(msgspec.Struct, omit_defaults=True, gc=False):
    """What a finding has to do with the calls before it."""

    #: found: in a new process it passes alone, and fails after `earlier`. not-found: it passes alone, and
    #: the calls before it did not bring it back. not-searched: it passed in another process, and no search
    #: was made. untested: it came after `earlier`, and was not tried without them.
    search: Literal["found", "not-found", "not-searched", "untested"]
    #: Oldest first.
    earlier: list[Earlier] = []
    #: The one among them that does the damage, if that could be told. The others only have to come too.
    cause: str | None = None
    #: For a result that is no finding: how the case's first try ended, which a new process did not repeat.
    crash: str | None = None


class Place(msgspec.Struct, omit_defaults=True, gc=False):
    """Where a watched program made a call, besides its module and step."""

    phase: Literal["forward", "backward", "optimiser"]
    #: How many calls that compute something its process had made before it, in the watched steps.
    call: int
    rank: int | None = None
    #: The class of the model in which the module has its name, and the module's own class.
    model: str | None = None
    layer: str | None = None
    #: As `file:line`: the innermost line outside torch. For a backward call, that of its forward call.
    source: str | None = None


class Result(msgspec.Struct, omit_defaults=True, gc=False):
    """One case on one backend."""

    case: str
    op: str
    backend: str
    dtype: str
    status: Status
    checks: list[Check]
    #: The spec's name, where it is not `op`.
    spec: str | None = None
    #: A digest of the input tensors.
    digest: str | None = None
    #: Why nothing was compared, or what was raised.
    reason: str | None = None
    notes: list[str] = []
    #: The spec's own `rtol`, `atol` and `reason`, if it has them.
    tolerance: dict[str, float | str] | None = None
    #: Set on findings that were run again: whether the second run gave other numbers.
    varies: bool | None = None
    #: Set if the result depends, or may depend, on earlier calls. Those that were found are in `call` too.
    history: History | None = None
    #: The last of what a crashed or hung worker printed.
    log: str | None = None
    #: The reason given by the known issue that this finding matches.
    known: str | None = None
    #: That known issue's ticket, if it has one.
    ticket: str | None = None
    #: The size that the known issue allows, if it sets one.
    known_size: str | None = None
    #: Set instead of `known` on a finding that is past the size of its known issue: in what way.
    outgrew: str | None = None
    #: For findings: the size of each input's numbers, by label.
    scale: dict[str, Scale] = {}
    #: The user's spec file that a finding comes from, so that its rerun command need not name them all.
    source: str | None = None
    #: The case itself, kept for findings so that `explain` needs no spec file.
    call: dict[str, Any] | None = None
    #: On a finding whose id is cut short: all the words that would stand between its dtype and its digest.
    sketch: str | None = None
    #: What the kernel says that it is meant for. The case was made inside that, and judged on its terms.
    contract: str | None = None
    #: For a call of a program or a model: the module that made it, as in `named_modules`, or its ONNX node.
    module: str | None = None
    #: How many optimiser steps that program had finished before the call.
    step: int | None = None
    place: Place | None = None


class BackendInfo(msgspec.Struct, omit_defaults=True):
    name: str
    available: bool = True
    #: If it is not available: why, and what to do.
    reason: str | None = None
    fix: str | None = None
    device: str | None = None
    versions: dict[str, str] = {}
    #: Every setting that changes its numbers, defaults included.
    options: dict[str, bool | int | float | str] = {}
    #: Whether NPU formats mean anything to it.
    formats: bool = False
    #: For a file of kernels: the only operators that it runs, and only as valid calls without `out=`.
    operators: list[str] | None = None
    #: Whether it exports or compiles, and so wants large batches and longer time limits.
    compiles: bool = False


class Environment(msgspec.Struct, omit_defaults=True):
    #: opcheck, python, torch, numpy and whatever else the backends use.
    versions: dict[str, str] = {}
    #: System, machine, processor, the vector instructions that torch uses, host.
    platform: dict[str, str] = {}
    #: Environment variables that are known to change numbers.
    variables: dict[str, str] = {}
    backends: list[BackendInfo] = []


class Defaults(msgspec.Struct):
    """The flags that were not typed, but taken from a file."""

    file: str
    #: By a flag's name without its dashes: what would have been typed after it.
    flags: dict[str, bool | str | list[str]]


class LeftOut(msgspec.Struct):
    """Results that a search or a watch counted and did not keep."""

    op: str
    backend: str
    dtype: str
    status: Status
    count: int


class Search(msgspec.Struct):
    """How `opcheck fuzz` went. Its report keeps a few results of each sort."""

    #: In seconds: for the search, and for one call.
    budget: float
    timeout: float
    #: The results of drawn cases, and those among them whose call torch refused.
    judged: int = 0
    refused: int = 0
    left_out: list[LeftOut] = []
    #: Whether it drew programs of several operators.
    programs: bool = False


class Unjudged(msgspec.Struct):
    """The calls of one operator that a watch could not judge, for one reason."""

    op: str
    backend: str
    status: Status
    reason: str
    count: int


class Origin(msgspec.Struct, omit_defaults=True):
    """A call that made a NaN of inputs without one, or an infinity of finite inputs. It may be right to."""

    value: Literal["nan", "inf"]
    op: str
    case: str
    dtype: str
    status: Status
    step: int
    place: Place
    module: str | None = None
    #: The size of its inputs' numbers, by label.
    scale: dict[str, Scale] = {}


class Cell(msgspec.Struct, array_like=True, gc=False):
    """The calls of one module in the steps from `step` on, `Watch.steps_per_cell` of them."""

    step: int
    calls: int
    wrong: int
    #: The largest error, in epsilons of its dtype times its tensor's largest value, and whose it is. None
    #: stands for a NaN or an infinity in the wrong place.
    error: float | None
    op: str


class ModuleErrors(msgspec.Struct):
    #: Both are None for the calls outside any module.
    model: str | None
    module: str | None
    cells: list[Cell]


class Watch(msgspec.Struct, omit_defaults=True):
    """How `opcheck watch` went. Its report lists one call for each operator, module, pass, dtype and status.

    A call on lists of tensors counts once for each position.
    """

    program: list[str] = []
    #: Negative for a signal. Absent while the program runs, and for a block of code.
    exit_status: int | None = None
    #: The flags that chose among the calls.
    choice: list[str] = []
    #: Whether the calls were made again on a backend, and that backend's answers judged.
    replayed: bool = False
    ranks: list[int] = []
    left_out: list[LeftOut] = []
    unjudged: list[Unjudged] = []
    #: The elements of all judged calls, and by rule those that were open or excused.
    elements: int = 0
    open: int = 0
    excused: dict[str, int] = {}
    #: The first of each kind, oldest first.
    origins: list[Origin] = []
    steps_per_cell: int = 1
    #: In the order in which the program first called them.
    modules: list[ModuleErrors] = []
    #: What went wrong with the watching itself.
    troubles: list[str] = []


class Run(msgspec.Struct):
    """What was asked for. Enough to write the command that reruns a case."""

    started: str = ""
    seconds: float = 0.0
    finished: bool = True
    #: How many results the run has when it is finished.
    planned: int = 0
    specs: list[str] = []
    suites: list[str] = []
    modules: list[str] = []
    ops: list[str] = []
    dtypes: list[str] = []
    cases: list[str] = []
    level: str = "standard"
    seed: int = 0
    strict: bool = False
    tolerance: str = "opcheck"
    #: Overrides by dtype; "*" stands for every dtype.
    rtol: dict[str, float] = {}
    atol: dict[str, float] = {}
    backend_options: dict[str, str] = {}
    #: (I, N) for shard I of N, counted from 1.
    shard: tuple[int, int] | None = None
    #: A digest of every case of the whole run, the same in each of its shards.
    plan_digest: str = ""
    #: The opcheck command that wrote the report: "run", "sweep", "fuzz" or "watch".
    command: str = "run"
    #: A sweep's `--arg` words, each KEY=VALUE.
    arguments: list[str] = []
    defaults: Defaults | None = None
    #: The regions in which a finding fails the run. Empty stands for all.
    fail_on: list[Region] = []
    search: Search | None = None
    #: Whether the same bits were asked of another call, and of a row in another batch.
    deterministic: bool = False
    batch_invariant: bool = False
    watch: Watch | None = None

    def left_out(self) -> list[LeftOut]:
        """The results that were counted, and that the report does not list."""
        return self.search.left_out if self.search else self.watch.left_out if self.watch else []


class Report(msgspec.Struct):
    schema_version: int
    run: Run
    environment: Environment
    results: list[Result]

"""From a journal to distinct calls. No torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from opcheck.capture.goldens.package import Golden
from opcheck.capture.journal import Event
from opcheck.core import dtypes

#: The keys of a journalled tensor that are not about its values.
_FORM = ("shape", "dtype", "layout", "strides", "names", "npu_format", "grad")


@dataclass(frozen=True)
class Loss:
    """Something that was not converted."""

    #: The test, if there is one, and the operator, if the reason is about one.
    where: str
    subject: str
    reason: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.where, self.subject, self.reason)))


@dataclass
class RecordedCall:
    """One distinct call. `case` is as journalled, with value ranges joined."""

    case: dict[str, Any]
    backward: bool = False
    #: (rtol, atol) for "16" bits and for "other" dtypes, and the test that chose them.
    limits: dict[str, tuple[float, float, str]] = field(default_factory=dict)
    #: Set if opcheck has no reference for the operator: why the test gave none, unless it gave `golden`.
    missing: str | None = None
    golden: Golden | None = None
    #: The dotted name that `golden` is written under.
    reference: str | None = None

    @property
    def op(self) -> str:
        return self.case["op"]

    def entry(self, exact: bool = False) -> dict[str, Any]:
        """An item of a spec's `cases`. With `exact`, small tensors keep their own values."""
        case = self.case
        tensors = list(tensors_of(case))
        floating = [t["dtype"] for t in tensors if dtypes.differentiable(t["dtype"])]
        made = case["made"] if case.get("made") in dtypes.ALL else "float32"
        dtype = next(iter(floating or [t["dtype"] for t in tensors]), made)
        wanted = [t.get("grad", False) for t in tensors if dtypes.differentiable(t["dtype"])]
        grad = self.backward and any(wanted)

        def tensor(recorded: dict[str, Any]) -> dict[str, Any]:
            written = {key: value for key, value in recorded.items() if key not in ("exact", "grad")}
            if exact and recorded.get("exact") and not recorded.keys() & {"fill", "file"}:
                written = {key: written[key] for key in _FORM if key in written} | {
                    "values": recorded["exact"]
                }
            if written["dtype"] == dtype:
                del written["dtype"]
            if grad and dtypes.differentiable(recorded["dtype"]) and not recorded.get("grad"):
                written["grad"] = False
            return written

        entry = {"args": map_tensors(case["args"], tensor)}
        if case["kwargs"]:
            entry["kwargs"] = {key: map_tensors(value, tensor) for key, value in case["kwargs"].items()}
        entry["dtypes"] = [dtype]
        entry |= {"grad": True} if grad else {}
        entry |= {key: case[key] for key in ("form", "raises") if key in case}
        limits = self.limits.get("16" if dtype in ("float16", "bfloat16") else "other")
        if limits and dtypes.differentiable(dtype):
            rtol, atol, test = limits
            entry["tolerance"] = {**({"rtol": rtol} if rtol else {}), "atol": atol, "reason": f"as in {test}"}
        return entry


@dataclass
class Recording:
    calls: list[RecordedCall]
    losses: list[Loss]
    #: Where the recording ended: the last test that began. None if the recorder never started.
    last: str | None
    #: Why nothing could be recorded, where that is the user's to mend.
    refusal: str | None = None
    #: For each operator of the program's own libraries: the module that registers it, if that is known.
    libraries: dict[str, str | None] = field(default_factory=dict)


def collect(events: Iterable[Event]) -> Recording:
    calls: dict[str, RecordedCall] = {}
    #: Later sightings of a call, on other tensors that were kept in files.
    repeats: dict[str, dict[str, dict[str, Any]]] = {}
    losses, last, refusal, libraries = [], None, None, {}
    for kind, key, *rest in events:
        if kind == "at":
            last = key
        elif kind == "refusal":
            refusal = key
        elif kind == "library":
            libraries[key] = rest[0]
        elif kind == "missing" and key in calls:
            calls[key].missing = rest[0]
        elif kind == "golden" and key in calls:
            calls[key].golden = rest[0]
        elif kind == "lost":
            losses.append(Loss(rest[1], key, rest[0]))
        elif kind == "call":
            if key in calls and (files_of(calls[key].case) or files_of(rest[0])):
                # Once the disk is full, the sightings that were kept stand for the rest.
                if len(files_of(rest[0])) >= len(files_of(calls[key].case)):
                    repeats.setdefault(key, {})[repr(rest[0])] = rest[0]
            elif key in calls:
                for kept, other in zip(tensors_of(calls[key].case), tensors_of(rest[0]), strict=True):
                    _widen(kept, other)
            else:
                calls[key] = RecordedCall(rest[0])
        elif kind == "withdrawn":
            calls.pop(key, None)
        elif kind == "backward" and key in calls:
            calls[key].backward = True
        elif kind == "tolerance" and key in calls:
            for bits, limits in rest[0].items():
                calls[key].limits[bits] = max(calls[key].limits.get(bits, ()), (*limits, rest[1]))
    every = [
        each
        for key, call in calls.items()
        for each in (call, *(replace(call, case=case) for case in repeats.get(key, {}).values()))
    ]
    return Recording(every, list(dict.fromkeys(losses)), last, refusal, libraries)


def files_of(case: dict[str, Any]) -> list[str]:
    return [tensor["file"] for tensor in tensors_of(case) if "file" in tensor]


def map_tensors(value: Any, change: Callable[[dict[str, Any]], Any]) -> Any:
    if isinstance(value, list):
        return [map_tensors(item, change) for item in value]
    return change(value) if isinstance(value, dict) else value


def with_tensors(case: dict[str, Any], change: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    changed = case | {"args": map_tensors(case["args"], change)}
    if "kwargs" in case:
        changed["kwargs"] = {key: map_tensors(value, change) for key, value in case["kwargs"].items()}
    return changed


def tensors_of(case: dict[str, Any]) -> Iterator[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    map_tensors([case["args"], *case.get("kwargs", {}).values()], found.append)
    return iter(found)


def _widen(kept: dict[str, Any], other: dict[str, Any]) -> None:
    """Join two sightings' ranges. Other kinds of data stay as they were first seen, which was valid."""
    if "integers" in kept and "integers" in other:
        both = [*kept["integers"], *other["integers"]]
        kept["integers"] = [min(both), max(both)]
    elif kept["dtype"] in dtypes.FLOATS and (ours := _range(kept)) and (theirs := _range(other)):
        low, high = min(ours[0], theirs[0]), max(ours[1], theirs[1])
        if low < high and high - low < float("inf"):
            kept.pop("fill", None)
            kept["uniform"] = [low, high]


def _range(tensor: dict[str, Any]) -> list[float] | None:
    return [tensor["fill"]] * 2 if "fill" in tensor else tensor.get("uniform")

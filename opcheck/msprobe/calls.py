"""A dumped call in the words of a spec."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from opcheck.capture.calls import with_tensors
from opcheck.capture.dry_run import reference_of
from opcheck.capture.journal import Event
from opcheck.capture.recording import vocabulary
from opcheck.capture.recording.recorder import key_of
from opcheck.core import dtypes
from opcheck.errors import CannotJudge
from opcheck.msprobe.dump import ApiCall, DumpPart, dtype_of, tensors_in

_NAMESPACES = {
    "Functional": "torch.nn.functional",
    "Tensor": "torch.Tensor",
    "Torch": "torch",
    "VF": "torch",
    "Aten": "torch.ops.aten",
    "NPU": "torch_npu",
}
#: A spec tells an in-place call by a single last underscore.
_IN_PLACE = {
    **{f"__i{word}__": f"{word}_" for word in ("add", "sub", "mul", "div", "pow")},
    **{f"__i{word}__": f"bitwise_{word}_" for word in ("and", "or", "xor")},
    "__itruediv__": "div_",
    "__ifloordiv__": "floor_divide_",
    "__imod__": "remainder_",
    "__ilshift__": "bitwise_left_shift_",
    "__irshift__": "bitwise_right_shift_",
}
_PLAIN = ("int", "float", "bool", "str", "torch.Size", "torch.dtype")
HALVES = ("float16", "bfloat16")


def operators(api: str) -> list[str]:
    """What it may stand for. msprobe calls both `torch.norm` and `torch.linalg.norm` `Torch.norm`."""
    prefix, _, word = api.partition(".")
    if prefix not in _NAMESPACES:
        return []
    if word in vocabulary.CASTS:
        return ["torch.Tensor.to"]
    homes = (torch, torch.linalg, torch.special, torch.fft) if prefix == "Torch" else ()
    found = [f"{home.__name__}.{word}" for home in homes if callable(vars(home).get(word))]
    return found or [f"{_NAMESPACES[prefix]}.{_IN_PLACE.get(word, word)}"]


def computes(api: str) -> bool:
    return vocabulary.computes(api.partition(".")[2])


def described(call: ApiCall, has_values: bool = True) -> dict[str, Any]:
    """As the recorder journals a call. Raises `CannotJudge`."""
    forward, names = call.forward, operators(call.api)
    if not names:
        raise CannotJudge(f"opcheck has no reference for {call.api.partition('.')[0]} calls")
    if forward is None or (forward.input_args is None and forward.input_kwargs is None):
        raise CannotJudge("the dump lacks its inputs")
    made = next(map(dtype_of, tensors_in(forward.output)), None)
    args, kwargs = forward.input_args or [], forward.input_kwargs or {}
    if names == ["torch.Tensor.to"]:
        args, kwargs = [*args[:1], {}], {}

    def argument(dumped: Any) -> Any:
        if isinstance(dumped, list):
            return list(map(argument, dumped))
        if tensors_in(dumped):
            return _tensor(dumped, call.tensors, has_values)
        # Among positional arguments, msprobe writes nothing of a dtype.
        return f"torch.{made}" if dumped == {} and made else _scalar(dumped)

    # To a fused operator, `layout="BSND"` is an argument like any other.
    placement = vocabulary.PLACEMENT - ({"layout"} if kwargs.get("layout") else set())
    named = {key: argument(value) for key, value in kwargs.items() if key not in placement and key[:1] != "_"}
    return {"op": names[0], "args": argument(args), "kwargs": named, "made": made, "where": call.name}


def in_dtype(case: dict[str, Any], dtype: str) -> dict[str, Any]:
    """With its floating inputs cast, as autocast does before the kernel sees them."""
    return with_tensors(case, lambda t: t | {"dtype": dtype} if t["dtype"] in dtypes.FLOATS else t)


def events_of(part: DumpPart) -> Iterator[Event]:
    """With values, each call is a case. With statistics, calls of one form are, as in `opcheck capture`."""
    differentiated = {call.name.rpartition(".")[0] for call in part.calls if call.backward}
    for call in part.calls:
        if call.backward or not computes(call.api):
            continue
        try:
            case = described(call, part.has_values)
        except CannotJudge as reason:
            yield "lost", call.api, str(reason), call.name
            continue
        if case["made"] in HALVES and vocabulary.LOWERED.fullmatch(vocabulary.short(case["op"])):
            case = in_dtype(case, case["made"])
        form = with_tensors(case, lambda t: (t["shape"], t["dtype"], t.get("grad")))
        key = call.name if part.has_values else key_of(form | {"where": ""})
        yield "call", key, case
        if case["op"].startswith("torch_npu.") and reference_of(case["op"]) is None:
            yield "missing", key, "opcheck has none, and a dump gives none"
        if call.name.rpartition(".")[0] in differentiated:
            yield "backward", key


def file_of(tensor: dict[str, Any], folder: Path) -> Path:
    if not isinstance(name := tensor.get("data_name"), str):
        raise CannotJudge("the dump has no values for one of its tensors")
    return folder / Path(name).name


def _tensor(dumped: dict[str, Any], folder: Path, has_values: bool) -> dict[str, Any]:
    if dumped.get("type") != "torch.Tensor":
        raise CannotJudge(f"a spec cannot hold a {dumped.get('type')}")
    if (dtype := dtype_of(dumped)) not in dtypes.ALL:
        raise CannotJudge(dtypes.why_unknown(dtype))
    form = {"shape": dumped["shape"], "dtype": dtype} | (
        {"grad": True} if dumped.get("requires_grad") else {}
    )
    if is_empty(dumped):
        return form
    return form | ({"file": str(file_of(dumped, folder))} if has_values else _like(dumped, dtype))


def is_empty(tensor: dict[str, Any]) -> bool:
    return isinstance(tensor["shape"], list) and 0 in tensor["shape"]


def _like(statistics: dict[str, Any], dtype: str) -> dict[str, Any]:
    low, high = statistics.get("Min"), statistics.get("Max")
    if not isinstance(low, (int, float)) or not isinstance(high, (int, float)):
        return {}
    if low == high:
        return {"fill": low}
    if marks := [bound for bound in (low, high) if not math.isfinite(bound)]:
        return {"sparse": marks}
    if dtype == "bool":
        return {"mask": 0.5}
    return {"integers": [int(low), int(high) + 1]} if dtype in dtypes.INTEGERS else {"uniform": [low, high]}


def _scalar(dumped: Any) -> Any:
    if dumped is None:
        return None
    kind, value = (dumped.get("type"), dumped.get("value")) if isinstance(dumped, dict) else (None, None)
    if kind == "torch.memory_format":
        return f"torch.{dumped.get('format')}"
    # A NumPy scalar has its dtype for a type.
    if kind in _PLAIN or dtypes.canonical(str(kind)):
        return None if (kind, value) == ("torch.dtype", "None") else value
    raise CannotJudge(f"a spec cannot hold an argument of type {kind or 'unknown to msprobe'}")

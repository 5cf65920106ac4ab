"""A Case as strict JSON and back, so that a report holds all that it takes to run the case again."""

from __future__ import annotations

import math
from typing import Any

import msgspec

from opcheck.core import dtypes
from opcheck.core.case import BACKWARD_PASSES, Arg, Case, Constant, Data, Large, TensorSpec
from opcheck.core.contract import Contract
from opcheck.core.cotangents import COTANGENT_LAYOUTS
from opcheck.core.traits import Tolerance, Traits
from opcheck.errors import UsageError, describe
from opcheck.spec.model import FORMS, LAYOUTS, TORCH_NAMES

_PLAIN = {
    "layout": "contiguous",
    "strides": None,
    "npu_format": None,
    "names": None,
    "grad": False,
    "memory": None,
    "mirrored": False,
}


def encode(case: Case) -> dict[str, Any]:
    """Fields at their defaults are left out."""
    optional = {
        "function": case.function if case.function != case.op else None,
        "args": _encode(case.args),
        "kwargs": {name: _encode(arg) for name, arg in case.kwargs.items()},
        "form": case.form if case.form != "plain" else None,
        "state": {name: _encode(arg) for name, arg in case.state.items()},
        "reference": case.reference,
        "raises": case.raises,
        "traits": msgspec.to_builtins(case.traits),
        "tolerance": msgspec.to_builtins(case.tolerance),
        "contract": msgspec.to_builtins(case.contract),
        "spec": case.spec,
        "large": msgspec.to_builtins(case.large),
        "dynamic": case.dynamic,
        "after": [encode(earlier) for earlier in case.after],
        **{name: _encode(value) for name, value in case.backward_options.items()},
    }
    encoded = {"id": case.id, "op": case.op, "dtype": case.dtype, **{k: v for k, v in optional.items() if v}}
    if case.seed is not None:
        encoded["seed"] = case.seed
    if case.init is not None:
        encoded["init"] = {name: _encode(arg) for name, arg in case.init.items()}
    return encoded


def decode(data: dict[str, Any]) -> Case:
    """Raises `UsageError` for anything that `encode` does not write."""
    try:
        return Case(
            id=str(data["id"]),
            op=str(data["op"]),
            function=str(data.get("function", data["op"])),
            dtype=_among(data["dtype"], dtypes.ALL),
            args=tuple(_decode(arg) for arg in data.get("args", ())),
            kwargs=_named(data.get("kwargs", {})),
            form=_among(data.get("form", "plain"), FORMS),
            init=_named(data["init"]) if "init" in data else None,
            state=_named(data.get("state", {})),
            reference=msgspec.convert(data.get("reference"), str | None),
            raises=msgspec.convert(data.get("raises"), str | None),
            traits=msgspec.convert(data.get("traits", {}), Traits),
            tolerance=msgspec.convert(data.get("tolerance"), Tolerance | None),
            contract=msgspec.convert(data.get("contract"), Contract | None),
            spec=str(data.get("spec", "")),
            large=msgspec.convert(data.get("large"), Large | None),
            after=tuple(decode({**earlier, "after": ()}) for earlier in data.get("after", ())),
            cotangent=_among(data.get("cotangent", "contiguous"), COTANGENT_LAYOUTS),
            cotangent_for=msgspec.convert(data.get("cotangent_for", ()), tuple[int, ...]),
            backward=_among(data.get("backward", "once"), BACKWARD_PASSES),
            dynamic=msgspec.convert(data.get("dynamic", False), bool),
            seed=msgspec.convert(data.get("seed"), int | None),
        )
    except (KeyError, TypeError, ValueError, AttributeError, msgspec.ValidationError) as error:
        raise UsageError(f"the recorded case is damaged ({describe(error)})") from None


def _encode(arg: Arg) -> Any:
    if isinstance(arg, TensorSpec):
        rest = {
            key: _encode(getattr(arg, key)) for key, plain in _PLAIN.items() if getattr(arg, key) != plain
        }
        data = [arg.data.kind, *map(_encode, arg.data.params)]
        return {"shape": list(arg.shape), "dtype": arg.dtype, "data": data, **rest}
    if isinstance(arg, tuple):
        return [_encode(item) for item in arg]
    if isinstance(arg, Constant):
        return {"torch": arg.name}
    if isinstance(arg, complex):
        return {"complex": [_encode(arg.real), _encode(arg.imag)]}
    return {"float": repr(arg)} if isinstance(arg, float) and not math.isfinite(arg) else arg


def _named(data: dict[str, Any]) -> dict[str, Any]:
    return {name: _decode(arg) for name, arg in data.items()}


def _decode(data: Any) -> Arg:
    if isinstance(data, (list, tuple)):
        return tuple(_decode(item) for item in data)
    if not isinstance(data, dict):
        return data
    if "float" in data:
        return math.nan if data["float"] == "nan" else float(data["float"])
    if "complex" in data:
        return complex(*_decode(data["complex"]))
    if "torch" in data:
        return Constant(_among(data["torch"], (*dtypes.ALL, *TORCH_NAMES)))
    kind, *params = _decode(data["data"])
    return TensorSpec(
        msgspec.convert(data["shape"], tuple[int, ...]),
        _among(data["dtype"], dtypes.ALL),
        Data(kind, tuple(params)),
        _among(data.get("layout", "contiguous"), (*LAYOUTS, "strided")),
        msgspec.convert(data.get("strides"), tuple[int, ...] | None),
        msgspec.convert(data.get("npu_format"), int | None),
        msgspec.convert(data.get("names"), tuple[str, ...] | None),
        bool(data.get("grad")),
        msgspec.convert(data.get("memory"), str | None),
        bool(data.get("mirrored")),
    )


def _among(value: Any, choices: tuple[str, ...]) -> Any:
    if value not in choices:
        raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
    return value

"""What a recorded function is called in a spec, and the few functions that need special care."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch

#: These report on a tensor, or hand it around. They compute nothing.
_BOOKKEEPING = frozenset(
    """
    detach detach_ requires_grad_ retain_grad backward grad register_hook register_post_accumulate_grad_hook
    numpy tolist item cpu cuda npu xpu pin_memory share_memory_ record_stream set_ tensor as_tensor asarray
    new new_tensor from_numpy frombuffer as_subclass module_load device _parse_to untyped_storage storage
    empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize_ resize_as_
    rename rename_ refine_names lift_fresh alias _local_scalar_dense
    """.split()  # noqa: SIM905
)
_ARITHMETIC = re.compile(
    r"__r?(add|sub|mul|div|truediv|floordiv|mod|pow|matmul|and|or|xor|[lr]shift|eq|ne|[lg][te]|neg|abs|invert)__"
)
#: A spec has no slices, and tells an in-place call by a single last underscore. So these are recorded as
#: the ATen operators that they call.
SYNTAX = frozenset(
    f"__{word}__" for word in ("getitem", "setitem", "iand", "ior", "ixor", "imod", "ipow")
) | {"__idiv__", "__itruediv__", "__ifloordiv__", "__iadd__", "__isub__", "__imul__"}
#: Syntax that has an ATen operator of the same spelling, with the method that does the same.
_SPELLED_OUT = {"__ilshift__": "bitwise_left_shift_", "__irshift__": "bitwise_right_shift_"}
#: Whole layers written in Python. What they call is recorded in their place.
LAYERS = frozenset(("multi_head_attention_forward",))
#: Of their arguments only the dtype that results is kept; the rest is about devices.
CASTS = frozenset(("to", "type", "type_as", "_to_copy"))
#: The values of their first argument do not matter, and are often uninitialised memory.
BLIND = frozenset(
    ("fill_", "zero_", "copy_", "ones_like", "zeros_like", "full_like", "new_ones", "new_zeros", "new_full")
)
#: Given a dtype, these read the same bits as other numbers, which has no float64 reference.
REINTERPRETERS = frozenset(("view",))
#: Operators that answer with a Python value.
PREDICATES = frozenset(("equal", "allclose"))
#: Operators worth checking with their dropout turned off: the argument's position and name.
DROPOUT = {"scaled_dot_product_attention": (4, "dropout_p")}
#: Autocast runs these in 16 bits, whatever their inputs are.
LOWERED = re.compile(
    r"conv(_transpose)?[123]d|linear|(__r?)?matmul(__)?|(add|addb|badd)?b?mm|einsum|prelu|scaled_dot_product_attention"
)
#: Keyword arguments that say where or how a result is kept, not what it is.
PLACEMENT = frozenset(("device", "requires_grad", "pin_memory", "non_blocking", "layout", "generator", "out"))

_F, _OWN = "torch.nn.functional", "opcheck.references"
#: What stands in on the CPU, beyond the references that have the operator's own name.
REFERENCES = {
    "torch._softmax": f"{_OWN}.softmax_half_to_float",
    "torch_npu.fast_gelu": f"{_OWN}.npu_fast_gelu",
    "torch_npu.npu_broadcast": "torch.broadcast_to",
    "torch_npu.npu_dtype_cast": "torch.Tensor.to",
    "torch_npu.npu_linear": f"{_F}.linear",
    "torch_npu.npu_mish": f"{_F}.mish",
    "torch_npu.npu_silu": f"{_F}.silu",
    "torch_npu.npu_silu_": f"{_F}.silu",
}


def short(name: str) -> str:
    parts = name.split(".")
    return parts[3] if name.startswith("torch.ops.") else parts[-1]


def computes(word: str) -> bool:
    return word not in _BOOKKEEPING


def name_of(function: Callable[..., Any]) -> str | None:
    """The dotted name; "" for a function that has none in torch; None for one that computes nothing."""
    # Built-in aliases such as torch.mm and torch.dsmm compare equal, so the name is part of each key.
    return _name_of(function, getattr(function, "__name__", ""))


@cache
def _name_of(function: Callable[..., Any], own: str) -> str | None:
    if own in _SPELLED_OUT:
        return f"torch.Tensor.{_SPELLED_OUT[own]}"
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        name = f"torch.ops.{function}"
        return (
            None
            if short(name) in _BOOKKEEPING or name.split(".")[2] in ("prim", "prims", "profiler")
            else name
        )
    if own in _BOOKKEEPING or getattr(function, "__module__", None) == "torch.nn.init":
        return None
    if own.startswith("__") and own not in SYNTAX and not _ARITHMETIC.fullmatch(own):
        return None
    return _index().get((function, own), "")


def chosen(function: Callable[..., Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """torch passes every option on by keyword, which would bury the ones that the caller chose."""
    defaults = _defaults(function)

    def is_default(key: str, value: Any) -> bool:
        return key in defaults and type(value) is type(defaults[key]) and value == defaults[key]

    return {key: value for key, value in kwargs.items() if key[0] != "_" and not is_default(key, value)}


@cache
def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    # `Tensor.__pow__` wraps a built-in, which has no signature.
    if not inspect.isfunction(inspect.unwrap(function)):
        return {"dtype": None}
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not inspect.Parameter.empty}


@cache
def _index() -> dict[Any, str]:
    """Of an operator's names, the most public one wins."""
    namespaces = {
        _F: vars(torch.nn.functional),
        "torch.linalg": vars(torch.linalg),
        "torch.fft": vars(torch.fft),
        "torch": vars(torch),
        "torch.special": vars(torch.special),
        "torch.Tensor": {**vars(torch._C.TensorBase), **vars(torch.Tensor)},
        "torch._C._nn": vars(torch._C._nn),
    }
    found = [
        (function, prefix, attribute)
        for prefix, members in namespaces.items()
        for attribute, function in sorted(members.items())
        if inspect.isroutine(function)
    ]
    names: dict[Any, str] = {}
    # A public alias comes before a private name, and a function's own name before another alias.
    found.sort(key=lambda f: (f[2][0] == "_", not getattr(f[0], "__name__", "").endswith(f[2])))
    for function, prefix, attribute in found:
        names.setdefault((function, getattr(function, "__name__", "")), f"{prefix}.{attribute}")
    return names

"""What the watcher has to know about an operator, from its schema."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NamedTuple

import torch

#: These allocate, alias or wait, though their schemas do not say so.
_COMPUTES_NOTHING = re.compile(
    r"(new_)?empty.*|_unsafe_view|unsafe_(split|chunk).*|set_|resize(_as)?_|detach_|record_stream|_pin_memory"
    r"|_efficientzerotensor|_nested_(view|get)_.*|_make_dep_token|_lazy_clone"
)
#: These take no more than the form of their first argument.
_IGNORES_FIRST = re.compile(
    r"(_foreach_)?(copy|zero)_|(fill|bernoulli|uniform|normal|random|exponential)_|.*_like|new_.*"
)
_ON_LISTS = re.compile(r"_foreach_.*|_fused_(adamw?|sgd|adagrad)_")
_PRODUCTS = re.compile(r"(add|badd|addb|b)?mm|(?P<convolution>convolution(_backward)?)")
_SILENT_LIBRARIES = ("profiler", "prim", "debugprims", "streams", "inductor")
_COLLECTIVES = ("c10d", "_c10d_functional", "_c10d_functional_autograd", "c10d_functional", "_dtensor")
#: Batch normalisation updates these, whatever its schema says.
_STATISTICS = ("running_mean", "running_var")
#: They say where a result goes or comes from, and not what it is.
_PLACEMENT = ("device", "pin_memory", "layout", "non_blocking", "generator")


class Operator(NamedTuple):
    name: str
    computes: bool = False
    #: Whether it has a kernel that is a sequence of other operators.
    has_steps: bool = False
    why_unjudged: str | None = None
    #: The positions and the names of the arguments that it may write to.
    written: frozenset[int | str] = frozenset()
    out: tuple[str, ...] = ()
    dropped: frozenset[str] = frozenset()
    ignores_first: bool = False
    on_lists: bool = False
    #: "matmul" or "conv", if it is one.
    product: str | None = None
    #: The position of the list that says which outputs are wanted.
    output_mask: int | None = None


@cache
def operator_of(func: Any) -> Operator:
    if not isinstance(func, torch._ops.OpOverload):
        why = "it runs a function of the program's, whose calls cannot be seen"
        return Operator(f"higher_order.{func.name()}.default", computes=True, why_unjudged=why)
    name, schema, short = str(func), func._schema, func._opname
    if func.namespace in _COLLECTIVES:
        why = "it communicates between processes"
        return Operator(name, computes=not re.search("wait|barrier|wrap", short), why_unjudged=why)
    if func.namespace in _SILENT_LIBRARIES:
        return Operator(name)
    has_steps = _has_kernel(func, "CompositeImplicitAutograd")
    returns_tensors = any("Tensor" in str(result.type) for result in schema.returns)
    if (
        func.is_view
        or torch.Tag.inplace_view in func.tags
        or (func.namespace == "aten" and _COMPUTES_NOTHING.fullmatch(short))
        or not (returns_tensors or schema.is_mutable)
    ):
        return Operator(name, has_steps=has_steps)
    names = [argument.name for argument in schema.arguments]
    out = tuple(argument.name for argument in schema.arguments if argument.is_out)
    updates = "batch_norm" in short and "backward" not in short
    written = [
        key
        for at, argument in enumerate(schema.arguments)
        if (argument.alias_info and argument.alias_info.is_write) or (updates and names[at] in _STATISTICS)
        for key in (at, argument.name)
    ]
    is_aten = func.namespace == "aten"
    product = _PRODUCTS.fullmatch(short) if is_aten else None
    return Operator(
        name,
        computes=True,
        has_steps=has_steps,
        written=frozenset(written),
        out=out,
        dropped=frozenset((*out, *(_PLACEMENT if is_aten else ()))),
        ignores_first=is_aten and bool(_IGNORES_FIRST.fullmatch(short)),
        on_lists=is_aten and not out and bool(_ON_LISTS.fullmatch(short)),
        product=product and ("conv" if product["convolution"] else "matmul"),
        output_mask=names.index("output_mask") if "output_mask" in names else None,
    )


def runs_in_steps(func: Any) -> bool:
    """For an operator that `has_steps`, which come as one call where autograd is off.

    It is asked each time, since a program may give the operator a kernel of its own.
    """
    own = ("CPU", "CUDA", "PrivateUse1", "XPU", "MPS", "CompositeExplicitAutograd")
    return not any(_has_kernel(func, key) for key in own)


def _has_kernel(func: Any, key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key)


def products_of(kind: str, device: str) -> str | None:
    """The format to which the program's settings let this device round a float32 product's operands."""
    if device == "npu":
        return "tf32" if getattr(getattr(torch, device), kind).allow_hf32 else None
    backends: Any = torch.backends
    if device == "cuda":
        library = backends.cuda.matmul if kind == "matmul" else backends.cudnn
        # Once a program has used the newer setting, reading the older one raises.
        if not hasattr(backends, "fp32_precision"):
            return "tf32" if library.allow_tf32 else None
        return "tf32" if (library if kind == "matmul" else library.conv).fp32_precision == "tf32" else None
    if device == "cpu" and hasattr(backends, "fp32_precision"):
        return {"tf32": "tf32", "bf16": "bfloat16"}.get(getattr(backends.mkldnn, kind).fp32_precision)
    return None

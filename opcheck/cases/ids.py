"""Case ids: a readable sketch of the call, then a digest of all of it.

Traits, tolerances and the spec's name say how a case is judged, not what it is. They stay out, so
that a loosened tolerance shows in a diff as the same case.
"""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache
from typing import Any

from opcheck.core.case import MAX_SKETCH, Arg, Case, Constant, TensorSpec

_UNSAFE = re.compile(r"[^A-Za-z0-9_.,=+-]+")


def identified(case: Case) -> Case:
    """The case with the id that its content gives it."""
    content: tuple[Any, ...] = (
        *(case.op, case.function, case.dtype, case.form, case.reference, case.raises is not None),
        _content(case.args),
        *(_named(mapping) for mapping in (case.kwargs, case.init, case.state)),
        *case.backward_options.items(),
    )
    if case.after:
        content = (*content, "after", *(earlier.id for earlier in case.after))
    if case.large:
        content = (*content, str(case.large))
    if case.seed is not None:
        content = (*content, "seed", case.seed)
    if case.dynamic:
        content = (*content, "dynamic")
    digest = hashlib.blake2b(ascii(content).encode(), digest_size=5).hexdigest()
    parts = (*_head(case.op, case.dtype), _UNSAFE.sub("_", _sketch(case)[:MAX_SKETCH]), digest)
    return case.called("/".join(filter(None, parts)))


def id_by_place(op: str, dtype: str, place: str) -> str:
    """For a call in a dump or a model. Its values differ from run to run, and its place does not."""
    digest = hashlib.blake2b(ascii((op, dtype, place)).encode(), digest_size=5).hexdigest()
    return "/".join((*_head(op, dtype), _UNSAFE.sub("_", place[-MAX_SKETCH:]), digest))


def uncut_sketch(case: Case) -> str | None:
    """All of the sketch, if the id has room for only a part of it."""
    sketch = _sketch(case)
    return _UNSAFE.sub("_", sketch) if len(sketch) >= MAX_SKETCH else None


@lru_cache(maxsize=256)
def _head(op: str, dtype: str) -> tuple[str, str]:
    name = re.sub(r"^(torch\.(nn\.functional\.|ops\.)?|torch_npu\.)", "", op)
    return _UNSAFE.sub("_", name), _UNSAFE.sub("_", dtype)


def _named(mapping: dict[str, Any] | None) -> Any:
    return mapping and [(name, _content(mapping[name])) for name in sorted(mapping)]


def _content(arg: Arg) -> Any:
    if isinstance(arg, TensorSpec):
        # 1 and 1.0 draw the same values. The sign of a zero does count.
        params = [int(p) if isinstance(p, float) and p and p.is_integer() else p for p in arg.data.params]
        params = [0 if repr(p) == "0.0" else p for p in params]
        # A file counts by its key and its digest, and not by where it lies.
        params = params[1:] if arg.data.kind == "file" else params
        place = (arg.layout, arg.strides, arg.npu_format, arg.names)
        shared = (arg.memory, arg.mirrored) if arg.memory else ()
        return ("tensor", arg.shape, arg.dtype, arg.data.kind, params, place, arg.grad, *shared)
    if isinstance(arg, Constant):
        return ("torch", arg.name)
    return [_content(item) for item in arg] if isinstance(arg, tuple) else arg


def _sketch(case: Case) -> str:
    tensors = [tensor for _, tensor in case.inputs]
    words = ["+".join(dict.fromkeys("x".join(map(str, t.shape)) or "scalar" for t in tensors[:3]))]
    words += [str(case.large)] if case.large else []
    words += [tensor.data.kind for tensor in tensors if tensor.dtype == case.dtype][:1]
    words += dict.fromkeys(t.layout for t in tensors if t.layout != "contiguous")
    words += dict.fromkeys(f"format{t.npu_format}" for t in tensors if t.npu_format is not None)
    words += dict.fromkeys("mirrored" if tensors[at].mirrored else "same_memory" for at in case.aliases)
    words += ["into_input"] if case.out_input is not None else []
    words += ["invalid"] if case.raises else []
    words += ["dynamic"] if case.dynamic else []
    words += ["after"] if case.after else []
    words += [case.form] if case.form != "plain" else []
    words += [f"{name}={_word(value)}" for name, value in case.backward_options.items()]
    words += [_word(arg) for arg in case.args if not _holds_tensor(arg)]
    named = {**(case.init or {}), **case.kwargs}
    words += [
        n if _holds_tensor(named[n]) else f"{n}={_word(named[n])}" for n in sorted(named) if n != "inplace"
    ]
    return ",".join(word for word in words if word)


def _holds_tensor(arg: Arg) -> bool:
    return any(map(_holds_tensor, arg)) if isinstance(arg, tuple) else isinstance(arg, TensorSpec)


def _word(arg: Arg) -> str:
    if isinstance(arg, tuple):
        return "x".join(map(_word, arg))
    return arg.name if isinstance(arg, Constant) else f"{arg:g}" if isinstance(arg, float) else str(arg)

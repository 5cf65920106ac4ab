"""Which dotted names a spec may call, as far as the name alone can tell.

This runs without torch, so that a bad name is refused with its file and line. A worker then also
checks that the name resolves to a real operator.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

from opcheck.errors import NotAnOperator

NAMESPACES = (
    "torch",
    "torch.Tensor",
    "torch.nn",
    "torch.nn.functional",
    "torch.linalg",
    "torch.fft",
    "torch.special",
    "torch._C._nn",
    "torch_npu",
    "opcheck.references",
)
#: As people import them.
_SHORTHANDS = {
    **dict.fromkeys(("F", "functional", "nn.functional"), "torch.nn.functional"),
    "nn": "torch.nn",
    "Tensor": "torch.Tensor",
    "aten": "torch.ops.aten",
}
_REGISTERED = re.compile(r"torch\.ops\.(\w+)\.(\w+)(?:\.(\w+))?")
#: These live beside the operators, but touch files, code, raw memory or the state of the process.
_NOT_OPERATORS = re.compile(
    r"_*(load|save|compile|from_file|frombuffer|print|import_\w+|load_\w+|register_\w+|set_\w*|use_\w+|\w*seed"
    r"|\w*storage\w*|share_memory_|apply_|map2?_|backward|data_ptr|fork|wait|breakpoint|warn)"
    r"|os|sys|hub|jit|utils|package|serialization|distributed|multiprocessing|ops|classes|library|nn|cuda|npu"
)
_OPERATOR_DUNDER = re.compile(
    r"__[ir]?(add|sub|mul|div|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift)__"
    r"|__(eq|ne|lt|le|gt|ge|neg|pos|abs|invert|getitem|setitem)__"
)
_NOT_OPERATOR_LIBRARIES = ("prim", "profiler", "c10d", "_c10d_functional", "higher_order", "debugprims")
_OWN_CODE_ADVICE = ContextVar("own_code_advice", default="to call your own code, pass --module {module}")


@contextmanager
def own_code_advice(advice: str) -> Iterator[None]:
    """What to tell a user who has no `--module` flag here. `{module}` stands for the module's name."""
    token = _OWN_CODE_ADVICE.set(advice)
    try:
        yield
    finally:
        _OWN_CODE_ADVICE.reset(token)


def is_users_own(name: str) -> bool:
    """Whether a name is the user's own code: in a `--module`, or in a library of operators."""
    if registered := _REGISTERED.fullmatch(name):
        return registered[1] not in ("aten", "prims", "npu", "atb")
    return name.partition(".")[0] not in ("torch", "torch_npu", "opinfo") and not name.startswith(
        "opcheck.references."
    )


def check_operator_name(name: str, modules: Iterable[str] = ()) -> None:
    """Raise `NotAnOperator` unless `name` may be an operator, or lies in a module that the user named."""
    parts = name.split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise NotAnOperator(f"{name!r} is not a dotted name such as 'torch.nn.functional.silu'")
    if any(part.startswith("__") and not _OPERATOR_DUNDER.fullmatch(part) for part in parts):
        raise NotAnOperator(f"{name!r} is not an operator")
    if any(name.startswith(f"{module}.") for module in modules):
        return
    namespace, _, last = name.rpartition(".")
    if registered := _REGISTERED.fullmatch(name):
        allowed = registered[1] not in _NOT_OPERATOR_LIBRARIES and not _NOT_OPERATORS.fullmatch(registered[2])
    elif namespace in NAMESPACES:
        allowed = not _NOT_OPERATORS.fullmatch(last) and last[0].isupper() == (namespace == "torch.nn")
    else:
        raise NotAnOperator(f"{name!r} is not an operator{_advice(namespace, last)}")
    if not allowed:
        raise NotAnOperator(f"{name!r} is not an operator")


def _advice(namespace: str, last: str) -> str:
    if namespace in _SHORTHANDS:
        return f"; did you mean '{_SHORTHANDS[namespace]}.{last}'?"
    root = namespace.partition(".")[0]
    own = "" if root == "torch" else f"; {_OWN_CODE_ADVICE.get().format(module=namespace)}"
    if get_close_matches(root, ("torch", "torch_npu"), cutoff=0.75):
        near = get_close_matches(namespace, NAMESPACES, n=1)
        return f"; did you mean '{near[0]}.{last}'?{own.replace(';', ' If not,', 1)}" if near else own
    return own

"""The shapes, dtypes and strides in what `torch.save` wrote, for a process that has no torch.

Nothing that the pickle names is imported or called: each name that `weights_only` allows has a stand-in.
"""

from __future__ import annotations

import collections
import pickle
from collections.abc import Callable, Iterator
from typing import IO, Any

from opcheck.core import dtypes
from opcheck.core.layouts import dense_strides
from opcheck.spec.files.model import Header, Unreadable

_STORAGES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Bool": "bool",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}
_OTHER_DTYPES = ("uint16", "uint32", "uint64", "complex32", "float4_e2m1fn_x2")


def headers_in(file: IO[bytes]) -> dict[str, Header]:
    return dict(named_tensors(_Outline(file).load(), Header))


def named_tensors(saved: Any, kind: type) -> Iterator[tuple[str, Any]]:
    """Each instance of `kind`, with the keys and positions that lead to it joined by dots."""
    waiting, seen = [("", saved)], set()
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, kind):
            yield name, value
        elif isinstance(value, (dict, list, tuple)) and id(value) not in seen:
            seen.add(id(value))
            items = list(value.items() if isinstance(value, dict) else enumerate(value))
            waiting += [(f"{name}.{key}" if name else str(key), item) for key, item in reversed(items)]


def _tensor(dtype: str, offset: int, shape: Any, strides: Any, *_: Any) -> Header:
    shape, strides = tuple(map(int, shape)), tuple(map(int, strides))
    dense = dense_strides(shape, range(len(shape)))
    is_dense = 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True))
    return Header(shape, str(dtype), None if is_dense else strides)


def _ignored(*_: Any) -> None:
    return None


_STAND_INS: dict[str, Callable[..., Any] | str] = {
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": lambda _, *rest: _tensor(rest[5], *rest),
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, kind, args, state: rebuild(*args),
    "torch.Tensor": "",
    "torch.storage.UntypedStorage": "uint8",
    "collections.OrderedDict": collections.OrderedDict,
    **{f"torch.{kind}Storage": dtype for kind, dtype in _STORAGES.items()},
    **{f"torch.{dtype}": dtype for dtype in (*dtypes.ALL, *_OTHER_DTYPES)},
    **dict.fromkeys(("torch.Size", "torch.device", "_codecs.encode", "collections.Counter"), _ignored),
    **{f"__builtin__.{name}": _ignored for name in ("set", "complex", "bytearray")},
}


class _Outline(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _STAND_INS:
            raise Unreadable(
                f"holds a pickled {module}.{name}, and opcheck loads only dense tensors, with weights_only. "
                "Save plain CPU tensors, or a state_dict"
            )
        return _STAND_INS[f"{module}.{name}"]

    def persistent_load(self, storage: Any) -> Any:
        """A storage stands for its dtype."""
        return storage[1]

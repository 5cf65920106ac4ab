"""How often programs have which dtype and feature."""

from __future__ import annotations

from typing import NamedTuple


class Mix(NamedTuple):
    #: With their weights. The bound is tightest in float32, and every backend has its kernels.
    dtypes: dict[str, int]
    #: The shares of programs with dynamic shapes, and with gradients.
    dynamic: float
    gradients: float
    is_exported: bool


COMPILED = Mix(
    {"float32": 20, "float16": 2, "bfloat16": 2, "float64": 1, "int64": 4, "int32": 2, "int8": 1, "uint8": 1},
    dynamic=0.2,
    gradients=0.25,
    is_exported=False,
)
#: ONNX Runtime lacks many kernels in other dtypes, and its backward graphs are opcheck's own construction.
EXPORTED = Mix(
    {"float32": 40, "float16": 2, "float64": 1, "int64": 2, "int32": 1}, 0.1, 0.05, is_exported=True
)

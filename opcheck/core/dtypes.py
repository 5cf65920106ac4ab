"""Dtype names, as specs, flags and reports spell them. They are torch's attribute names."""

from __future__ import annotations

FLOATS = ("float64", "float32", "float16", "bfloat16")
COMPLEX = ("complex128", "complex64")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
ALL = (*FLOATS, *COMPLEX, *INTEGERS, "bool")

_ALIASES = {
    **dict.fromkeys(("double", "fp64", "f64"), "float64"),
    **dict.fromkeys(("float", "fp32", "f32", "single"), "float32"),
    **dict.fromkeys(("half", "fp16", "f16"), "float16"),
    "bf16": "bfloat16",
    "cfloat": "complex64",
    "cdouble": "complex128",
    **dict.fromkeys(("long", "i64"), "int64"),
    **dict.fromkeys(("int", "i32"), "int32"),
    **dict.fromkeys(("short", "i16"), "int16"),
    "i8": "int8",
    "u8": "uint8",
    **dict.fromkeys(("boolean", "bool_"), "bool"),
}


def canonical(name: str) -> str | None:
    """The name in `ALL` that `fp16`, `half`, `torch.float16` and the like stand for."""
    word = name.strip().lower().removeprefix("torch.").removeprefix("numpy.").removeprefix("np.")
    word = _ALIASES.get(word, word)
    return word if word in ALL else None


def differentiable(name: str) -> bool:
    return name in FLOATS or name in COMPLEX

"""Dtype names, as specs, flags and reports spell them. They are torch's attribute names."""

from __future__ import annotations

import re
import reprlib

from opcheck.errors import did_you_mean

FLOATS = ("float64", "float32", "float16", "bfloat16")
COMPLEX = ("complex128", "complex64")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
#: Those that torch computes in.
ORDINARY = (*FLOATS, *COMPLEX, *INTEGERS, "bool")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
#: The floats of one byte. They hold a quantiser's levels, or in e8m0 the scale of an MX block.
NARROW = (*FLOAT8, "float8_e8m0fnu")
ALL = (*ORDINARY, *NARROW)

ALIASES = {
    **dict.fromkeys(("double", "fp64", "f64"), "float64"),
    **dict.fromkeys(("float", "fp32", "f32", "single"), "float32"),
    **dict.fromkeys(("half", "fp16", "f16"), "float16"),
    "bf16": "bfloat16",
    **{prefix + name.removeprefix("float8_"): name for name in NARROW for prefix in ("", "f8_", "fp8_")},
    "cfloat": "complex64",
    "cdouble": "complex128",
    **dict.fromkeys(("long", "i64"), "int64"),
    **dict.fromkeys(("int", "i32"), "int32"),
    **dict.fromkeys(("short", "i16"), "int16"),
    "i8": "int8",
    "u8": "uint8",
    **dict.fromkeys(("boolean", "bool_"), "bool"),
}


#: Dtypes that torch or an accelerator has, and that no case can be in.
_UNSUPPORTED = re.compile(
    r"(hif|hifloat|float|fp|f|bf|bfloat|mxfp)[468](_?e\dm\d\w*)?|e\dm\d\w*|(uint|u)(16|32|64)|u?int[1-7]"
    r"|complex32|chalf|qu?int\d\w*|bits\d\w*|tf32|float128"
)


def canonical(name: str) -> str | None:
    """The name in `ALL` that `fp16`, `half`, `torch.float16` and the like stand for."""
    word = ALIASES.get(_bare(name), _bare(name))
    return word if word in ALL else None


def why_unknown(name: object) -> str:
    """The cause of an error about a name that is not `canonical`. It never guesses another width."""
    word, shown = _bare(str(name)), reprlib.repr(name)
    if re.fullmatch(r"(float|fp|f)8(_?e4m3)?|e4m3", word):
        return f"{shown} is more than one dtype; name one of {', '.join(FLOAT8)}"
    if re.fullmatch(r"u?int4|(float|fp|f|mxfp)4(_?e2m1\w*)?", word):
        return f"opcheck does not support the dtype {shown}; give 4-bit numbers packed in uint8 or int32"
    if _UNSUPPORTED.fullmatch(word):
        return f"opcheck does not support the dtype {shown}; it has {', '.join(ALL)}"
    width = re.sub(r"\D", "", word)
    alike = (known for known in (*ALL, *ALIASES) if re.sub(r"\D", "", known) == width)
    return f"unknown dtype {shown}" + (did_you_mean(word, alike) or f"; expected one of {', '.join(ALL)}")


def _bare(name: str) -> str:
    return name.strip().lower().removeprefix("torch.").removeprefix("numpy.").removeprefix("np.")


def differentiable(name: str) -> bool:
    return name in FLOATS or name in COMPLEX


def itemsize(name: str) -> int:
    """In bytes. It is read from the name, as loading ml_dtypes would add most of a second to each command."""
    bits = re.search(r"\d+", name)
    return int(bits[0]) // 8 if bits else 1

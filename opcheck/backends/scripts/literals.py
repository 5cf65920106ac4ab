"""Values as Python source. All that a script takes from a report passes through here, and stays a value."""

from __future__ import annotations

import base64
import keyword
import math
import textwrap
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from opcheck.core.arrays import is_constant, same_bits
from opcheck.core.case import Constant
from opcheck.core.dtypes import NARROW
from opcheck.core.formats import Array

WIDTH = 110
_LISTED = 128
_PATCHED = 12
_PERIODS = range(2, 17)
_EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "complex64": 2.0**-23}


class Code(str):
    """Text that is source already, such as a variable's name."""


def literal(value: Any, dtype: str = "") -> str:
    """With `dtype`, a float gets only the digits that the dtype needs."""
    if isinstance(value, Code):
        return value
    if isinstance(value, Constant):
        return f"torch.{value.name}"
    if isinstance(value, (tuple, list)):
        items = ", ".join(literal(item, dtype) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, complex):
        return f"complex({literal(value.real, dtype)}, {literal(value.imag, dtype)})"
    if isinstance(value, float):
        return _float(value, _EPSILON.get(dtype, 0.0))
    if isinstance(value, str):
        spelt = ascii(str(value))
        return spelt if '"' in spelt else f'"{spelt[1:-1]}"'
    if value is None or isinstance(value, int):
        return repr(value)
    raise TypeError(f"a {type(value).__name__} cannot be written into a script")


def arguments(args: Iterable[Any], kwargs: Mapping[str, Any]) -> str:
    named = (
        f"{name}={literal(arg)}" if is_name(name) else f"**{literal({name: arg})}"
        for name, arg in kwargs.items()
    )
    return ", ".join((*map(literal, args), *named))


def is_name(word: str) -> bool:
    return word.isascii() and word.isidentifier() and not keyword.iskeyword(word)


def comment(text: str) -> list[str]:
    """Escaped to ASCII, so that no line break or encoding declaration can come of it."""
    safe = text.encode("unicode_escape").decode().replace("coding", "coding ")
    return textwrap.wrap(safe, WIDTH, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False)


def tensor(name: str, array: Array, dtype: str) -> list[str]:
    """Lines that make a contiguous host tensor, in the shortest form that is exact."""
    if dtype in NARROW:
        # torch cannot fill or index float8 in every release.
        return [*tensor(name, array, "float32"), f"{name} = {name}.to(torch.{dtype})"]
    flat, shape, typed = array.reshape(-1), literal(array.shape), f"dtype=torch.{dtype}"
    if not flat.size:
        return [f"{name} = torch.empty({shape}, {typed})"]
    if flat.size > 1 and is_constant(flat):
        return [f"{name} = torch.full({shape}, {literal(flat[0].item(), dtype)}, {typed})"]
    if flat.size > 2 * _PATCHED:
        usual = max((flat[:1], flat[-1:], flat[flat.size // 2 :][:1]), key=lambda v: same_bits(flat, v).sum())
        others = np.flatnonzero(~same_bits(flat, usual))
        if others.size <= _PATCHED:
            patch = f"torch.tensor({literal(flat[others].tolist(), dtype)}, {typed})"
            return [
                f"{name} = torch.full({shape}, {literal(usual.item(), dtype)}, {typed})",
                *_wrapped(f"{name}.view(-1)[{others.tolist()}] = {patch}"),
            ]
        for period in _PERIODS:
            if same_bits(flat[period:], flat[:-period]).all():
                unit = f"torch.tensor({literal(flat[:period].tolist(), dtype)}, {typed})"
                return _wrapped(f"{name} = {unit}[torch.arange({flat.size}) % {period}].view({shape})")
    if flat.size <= _LISTED:
        return _wrapped(f"{name} = torch.tensor({literal(array.tolist(), dtype)}, {typed})")
    stored = {"bfloat16": "float32"}.get(dtype, dtype)
    packed = base64.b64encode(zlib.compress(flat.astype(stored).tobytes())).decode()
    return [
        f'{name} = bytearray(zlib.decompress(base64.b64decode("{packed}")))',
        f"{name} = torch.frombuffer({name}, dtype=torch.{stored}).view({shape}).to(torch.{dtype}, copy=True)",
    ]


def numpy_array(name: str, array: Array, dtype: str) -> list[str]:
    typed = f"dtype=np.{'bool_' if dtype == 'bool' else dtype}"
    if array.size > 1 and is_constant(flat := array.reshape(-1)):
        return [f"{name} = np.full({literal(array.shape)}, {literal(flat[0].item(), dtype)}, {typed})"]
    return _wrapped(f"{name} = np.array({literal(array.tolist(), dtype)}, {typed})")


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _wrapped(line: str) -> list[str]:
    """Breaks only after commas, which in these lines are all inside brackets and outside strings."""
    lines = [""]
    for piece in line.replace(", ", ",\0").split("\0"):
        if lines[-1] and len(lines[-1]) + len(piece) >= WIDTH:
            lines.append("   ")
        lines[-1] += f" {piece}" if lines[-1] else piece
    return lines


def _float(value: float, epsilon: float) -> str:
    if not math.isfinite(value):
        return "-" * (math.copysign(1, value) < 0) + ("nan" if math.isnan(value) else "inf")
    if epsilon == _EPSILON["float32"] and abs(value) < 3.4e38:
        return repr(float(str(np.float32(value))))
    # Within a quarter of epsilon, a number still rounds to the same one. The largest may not be passed.
    for digits in range(1, 10) if epsilon else ():
        short = float(f"{value:.{digits}g}")
        is_largest = abs(value) in (65504.0, 3.4028234663852886e38, 3.3895313892515355e38)
        if abs(short - value) < abs(value) * epsilon / 4.1 and not (is_largest and abs(short) > abs(value)):
            return repr(short)
    return repr(value)

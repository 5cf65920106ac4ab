"""Reads one tensor: a mapping with `shape`, `values` or `file`."""

from __future__ import annotations

import math
import re
from typing import Any

from opcheck.core import dtypes
from opcheck.core.dependent import ADDRESSES, SPLITS, obstacle
from opcheck.spec.fields import Field
from opcheck.spec.files.keys import FILE_KEYS, read_source
from opcheck.spec.files.model import Header
from opcheck.spec.model import LAYOUTS, MAX_ELEMENTS, MAX_RANK, Bounds, Tensor, Values
from opcheck.userfiles import DottedThousands, plain_scalar, separator_in

#: Kind of data -> its parameters. "..." takes any number; a "?" marks those that may be null or left out.
DATA_KINDS = {
    "fill": ("value",),
    "uniform": ("low", "high"),
    "normal": ("mean", "std"),
    "integers": ("low", "high"),
    "nonzero": ("low", "high"),
    "distinct": ("low", "high"),
    "sorted": ("low", "high"),
    "ladder": ("low?", "high?"),
    "moderate": ("low?", "high?"),
    "special": ("low?", "high?", "finite?"),
    "choice": ("...",),
    "sparse": ("...",),
    "points": ("...",),
    "permutation": ("n",),
    "probabilities": ("dim",),
    "log_probabilities": ("dim",),
    "mask": ("p",),
    "causal": (),
    "halves": (),
    "ties": (),
    "well_conditioned": (),
    "positive_definite": (),
    "triangles": (),
    "diagonal": (),
    "every": (),
    **dict.fromkeys(SPLITS, ("total", "least?")),
    "lengths": ("blocks", "block_size?"),
    "block_table": ("blocks", "padding?"),
    "slots": ("blocks", "block_size?", "padding?"),
    "quantised": ("...",),
    "scales": ("top",),
}
TENSOR_KEYS = (
    *("shape", "values", "dtype", "layout", "strides", "npu_format", "names", "grad"),
    *("domain", "within", "divisor", "memory", "mirrored", *FILE_KEYS, *DATA_KINDS),
)
NPU_FORMATS = {
    "nchw": 0,
    "nhwc": 1,
    "nd": 2,
    "nc1hwc0": 3,
    "fractal_z": 4,
    "ndhwc": 27,
    "fractal_nz": 29,
    "ncdhw": 30,
    "ndc1hwc0": 32,
    "fractal_z_3d": 33,
}


def read_tensor(field: Field) -> Tensor:
    keys = {key: item for key, item in field.mapping(TENSOR_KEYS).items() if item.value != "default"}
    for key in FILE_KEYS:
        if key in keys and "file" not in keys:
            raise keys[key].error(f"{key!r} is about a tensor from a file, so it needs 'file'")
    if not keys.keys() & {"shape", "values", "file"}:
        raise field.error("a tensor needs 'shape' or 'values', or a 'file'")
    kinds = [key for key in keys if key in ("values", "file") or key in DATA_KINDS]
    if len(kinds) > 1:
        raise keys[kinds[1]].error(f"a tensor takes one kind of data, not both {kinds[0]!r} and {kinds[1]!r}")
    shape = _shape(keys["shape"]) if "shape" in keys else None
    dtype = keys["dtype"].dtype() if "dtype" in keys and keys["dtype"].value is not None else None
    values = stored = None
    if "file" in keys:
        source, stored = read_source(keys)
        values, dtype = Values("file", tuple(source)), _dtype_from_file(keys, dtype, stored)
        shape = _shape(keys["file"].holding(stored.shape)) if shape is None else shape
    elif "values" in keys:
        flat, nested = _literal(keys["values"])
        if shape is not None and math.prod(shape) != len(flat):
            raise keys["values"].error(f"{len(flat)} values do not fill the shape {list(shape)}")
        shape, values = nested if shape is None else shape, Values("values", flat)
    elif kinds:
        values = read_values(kinds[0], keys[kinds[0]])
    assert shape is not None
    layout, strides = _layout(keys, shape)
    if stored:
        _check_shape_in_file(keys, shape, strides, stored)
        if layout is None and stored.strides:
            layout, strides = _layout({"strides": keys["file"].holding(stored.strides)}, shape)
    if values and (why := obstacle(values.kind, values.params, shape)):
        raise keys[values.kind].error(why)
    repeats = layout in ("expanded", "expanded_last") or 0 in (strides or ())
    if values and values.kind in ADDRESSES and repeats:
        raise keys[values.kind].error(f"{values.kind!r} cannot have a layout that repeats its elements")
    names = tuple(item.text() for item in keys["names"].items()) if "names" in keys else None
    if names is not None and len(names) != len(shape):
        raise keys["names"].error(f"{len(names)} names for {len(shape)} dimensions")
    return Tensor(
        shape,
        dtype,
        values,
        layout,
        strides,
        _npu_format(keys["npu_format"]) if "npu_format" in keys else None,
        names,
        keys["grad"].flag() if "grad" in keys else None,
        read_bounds(keys["domain"]) if "domain" in keys else None,
        read_bounds(keys["within"]) if "within" in keys else None,
        "divisor" in keys and keys["divisor"].flag(),
        keys["memory"].text() if "memory" in keys else None,
        "mirrored" in keys and keys["mirrored"].flag(),
        stored.dtype if stored else None,
    )


def _dtype_from_file(keys: dict[str, Field], asked: str | None, stored: Header) -> str | None:
    """Floats take the case's dtype, as written values do. Indices, masks and quantised levels stay."""
    if asked and stored.dtype in dtypes.COMPLEX and asked not in dtypes.COMPLEX:
        raise keys["dtype"].error(f"the file holds {stored.dtype}, whose imaginary parts {asked} would lose")
    return asked or (None if stored.dtype in dtypes.FLOATS else stored.dtype)


def _check_shape_in_file(
    keys: dict[str, Field], shape: tuple[int, ...], strides: tuple[int, ...] | None, stored: Header
) -> None:
    """Along an axis with a stride of 0, the file need hold only one element."""
    once = shape if strides is None else tuple(n if s else 1 for n, s in zip(shape, strides, strict=True))
    if stored.shape not in (shape, once):
        cause = f"the tensor in {keys['file'].text()} has the shape {list(stored.shape)}, not {list(shape)}"
        raise keys["shape"].error(cause)


def read_values(kind: str, field: Field) -> Values:
    names = DATA_KINDS[kind]
    if kind in ADDRESSES:
        return Values(kind, _sizes(field, names))
    if kind == "quantised":
        return Values(kind, _block(field))
    if names == ("...",):
        if not field.items():
            raise field.expected("a list of numbers")
        return Values(kind, tuple(read_number(item) for item in field.flat()))
    optional = all(name.endswith("?") for name in names)
    items = [] if field.value is True and (optional or kind == "normal") else field.items()
    if kind == "normal" and not items:
        return Values(kind, (0, 1))
    if len(items) > len(names) or (len(items) < len(names) and not optional):
        raise field.expected(f"[{', '.join(names).replace('?', '')}]" if names else "true")
    params: list[Any] = [None if optional and item.value is None else read_number(item) for item in items]
    params += [None] * (len(names) - len(params))
    if kind != "fill" and any(isinstance(p, complex) or not math.isfinite(p or 0) for p in params):
        raise field.expected("finite real numbers")
    if names[:1] in (("low",), ("low?",)) and None not in params[:2]:
        low, high = params[:2]
        if low > high or (kind == "integers" and low == high):
            raise field.error(f"the range of {kind!r} is empty: it goes from {low} to {high}")
    if kind == "normal" and params[1] < 0:
        raise field.expected("[mean, std], with a std of 0 or more")
    if kind == "scales" and not params[0] > 0:
        raise field.expected("the largest level of the quantised tensor, such as 127 or 448")
    if kind == "mask" and not 0 <= params[0] <= 1:
        raise field.expected("a probability from 0 to 1")
    if names in (("n",), ("dim",)):
        params = [items[0].whole(0 if kind == "permutation" else -MAX_RANK)]
    if kind == "special":
        params[2] = bool(params[2])
    return Values(kind, tuple(params))


def _sizes(field: Field, names: tuple[str, ...]) -> tuple[int | None, ...]:
    items = field.items()
    if not 1 <= len(items) <= len(names):
        raise field.expected(f"[{', '.join(names).replace('?', '')}], of which the first is required")
    params = [
        None if item.value is None and "?" in name else item.whole(-(2**63) if name == "padding?" else 0)
        for name, item in zip(names, items, strict=False)
    ]
    if (
        math.prod(p for name, p in zip(names, params, strict=False) if p and name != "padding?")
        > MAX_ELEMENTS
    ):
        raise field.error(f"this is over the limit of {MAX_ELEMENTS:,} elements")
    return (*params, *[None] * (len(names) - len(params)))


def _block(field: Field) -> tuple[int, ...]:
    block = (-1,) if field.value is True else tuple(item.whole(-1) for item in field.items())
    if not block or 0 in block:
        raise field.expected("true, or the sizes of a block, with -1 for a whole dimension")
    return block


def read_number(field: Field) -> Any:
    value = plain_scalar(field.value.strip()) if isinstance(field.value, str) else field.value
    if not isinstance(value, (bool, int, float, complex)):
        raise field.expected("a number")
    return float(value) if isinstance(value, DottedThousands) else value


def read_bounds(field: Field) -> Bounds:
    if len(field.items()) != 2:
        raise field.expected("[low, high], with null for an open end")
    low, high = read_values("ladder", field).params
    return low, high


def _shape(field: Field) -> tuple[int, ...]:
    if isinstance(field.value, str) and re.fullmatch(
        r"\d{1,20}(\s*[x,\N{MULTIPLICATION SIGN}]\s*\d{1,20})*", field.value
    ):
        if re.search(r",\s*0\d", field.value):
            raise field.error(separator_in(field.value))
        field = field.holding([int(size) for size in re.findall(r"\d+", field.value)])
    # Lists inside are spliced, so that a variable can stand for several dimensions.
    shape = tuple(item.whole(0) for item in field.flat())
    if len(shape) > MAX_RANK:
        raise field.error(f"{len(shape)} dimensions are over the limit of {MAX_RANK}")
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise field.error(f"the shape {list(shape)} is over the limit of {MAX_ELEMENTS:,} elements")
    return shape


def _literal(field: Field) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """The elements in row-major order, and the shape that their nesting gives."""
    if not isinstance(field.value, (list, tuple)):
        return (read_number(field),), ()
    if all(type(item) in (bool, int, float) for item in field.value):
        return tuple(field.value), (len(field.value),)
    rows = [_literal(item) for item in field.items()]
    for item, (_, shape) in zip(field.items(), rows, strict=True):
        if shape != rows[0][1]:
            raise item.error(f"rows of 'values' differ in shape: {list(rows[0][1])} and {list(shape)}")
    return tuple(value for flat, _ in rows for value in flat), (len(rows), *rows[0][1])


def _layout(keys: dict[str, Field], shape: tuple[int, ...]) -> tuple[str | None, tuple[int, ...] | None]:
    if "strides" not in keys:
        return keys["layout"].one_of(LAYOUTS) if "layout" in keys else None, None
    field = keys["strides"]
    if "layout" in keys and keys["layout"].value != "strided":
        raise field.error("give either 'layout' or 'strides'")
    strides = tuple(item.whole(0) for item in field.items())
    if len(strides) != len(shape):
        raise field.error(f"{len(strides)} strides for {len(shape)} dimensions")
    if sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)) >= MAX_ELEMENTS:
        raise field.error(f"these strides span more than the limit of {MAX_ELEMENTS:,} elements")
    return "strided", strides


def _npu_format(field: Field) -> int | None:
    if isinstance(field.value, str):
        return NPU_FORMATS[field.one_of(NPU_FORMATS)]
    # torch_npu's tests write -1 for "no cast".
    if field.value is None or field.whole(-1) == -1:
        return None
    if field.value not in (*NPU_FORMATS.values(), *range(50, 55)):
        raise field.expected(f"one of {', '.join(map(str, NPU_FORMATS.values()))}, or 50 to 54")
    return int(field.value)

"""The JSON Schema of spec files, for editors. It knows the keys; `opcheck validate` checks the values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

from opcheck.core import dtypes
from opcheck.core.case import BACKWARD_PASSES, LARGE_BITS
from opcheck.core.cotangents import COTANGENT_LAYOUTS
from opcheck.core.traits import Traits
from opcheck.spec.contract import CONTRACT_KEYS
from opcheck.spec.fields import DTYPE_GROUPS
from opcheck.spec.model import FORMS, LAYOUTS, LEVELS, RECIPES
from opcheck.spec.parse import CASE_KEYS, EARLIER_KEYS, SPEC_KEYS, TOLERANCE_KEYS, families
from opcheck.spec.templates import SIZING_KEYS
from opcheck.spec.tensors import DATA_KINDS, TENSOR_KEYS

_TEXT, _FLAG, _NUMBER = {"type": "string"}, {"type": "boolean"}, {"type": ["number", "string"]}


def spec_schema() -> dict[str, Any]:
    keys = _keys()

    def mapping(names: Iterable[str], *required: str, **more: Any) -> dict[str, Any]:
        properties = {name: {"description": keys[name][0], **keys[name][1]} for name in names}
        return {
            "type": "object",
            "properties": properties,
            "required": list(required),
            "additionalProperties": False,
            **more,
        }

    leaf = {"type": ["null", "boolean", "number", "string"]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "opcheck spec",
        **_one_or_more(_ref("spec")),
        "$defs": {
            "spec": mapping(
                SPEC_KEYS, allOf=[_needs_one("op", "program"), _needs_one("cases", "family", "args")]
            ),
            "case": mapping(CASE_KEYS, **_needs_one("args", "kwargs")),
            "earlier": mapping(EARLIER_KEYS, **_needs_one("args", "kwargs")),
            "tensor": mapping(TENSOR_KEYS, **_needs_one("shape", "values", "file")),
            "tolerance": mapping(TOLERANCE_KEYS, "reason", **_needs_one("rtol", "atol")),
            "argument": {"anyOf": [leaf, _ref("tensor"), {"type": "array", "items": _ref("argument")}]},
            "traits": msgspec.json.schema(Traits)["$defs"]["Traits"],
        },
    }


def _keys() -> dict[str, tuple[str, dict[str, Any]]]:
    """What each key means, and the shape of its value."""
    dtype = {"type": "string", "examples": [*dtypes.ALL, *DTYPE_GROUPS]}
    named = {"type": "object", "additionalProperties": _ref("argument")}
    lists = {"type": "object", "additionalProperties": {"type": "array"}}
    sizes = {"type": ["array", "integer", "string"]}
    bounds = {"type": ["array", "string"]}
    rows = _one_or_more({"type": ["object", "array"]})
    return {
        **{kind: (f"Data, from ({', '.join(names)}).", {}) for kind, names in DATA_KINDS.items()},
        "op": ("The operator's dotted name.", _TEXT),
        "program": ("Lines of Python that call torch's operators, in place of op.", _TEXT),
        "dynamic": ("Whether the program is compiled for any sizes.", _FLAG),
        "name": ("A name for --op; by default the last part of op.", _TEXT),
        "family": ("Supplies the keys that operators of this kind share.", {"enum": list(families())}),
        "dtypes": ("The dtypes to run in.", _one_or_more(dtype)),
        "main_dtypes": ("The dtypes that meet every size, layout and option.", _one_or_more(dtype)),
        "grad": ("Whether gradients are checked.", {"type": ["boolean", "string"]}),
        "exact": ("The result is selected or moved, not computed.", _FLAG),
        "traits": ("What the judge has to know about the operator.", _ref("traits")),
        "reference": ("A dotted name that stands in for the operator on the CPU.", _TEXT),
        "tolerance": ("Limits of its own, with the reason.", _one_or_more(_ref("tolerance"))),
        "contract": (
            "What the kernel is meant for. Cases are made inside it.",
            {"type": "object", "propertyNames": {"enum": list(CONTRACT_KEYS)}},
        ),
        "reason": ("Why the usual limits do not fit.", _TEXT),
        "rtol": ("The relative limit.", _NUMBER),
        "atol": ("The absolute limit.", _NUMBER),
        "cases": ("Calls that run as written.", _one_or_more(_ref("case"))),
        "unexercised": (
            "Parameters that no case sets, each with the reason.",
            {"additionalProperties": _TEXT},
        ),
        "args": ("Positional arguments.", _ref("argument")),
        "kwargs": ("Keyword arguments.", named),
        "init": ("A module's constructor arguments.", named),
        "state": ("A module's parameters and buffers.", named),
        "matrix": ("Values for $name variables. The key 'a, b' changes two together.", lists),
        "options": ("Keyword arguments, with the values to try besides their defaults.", lists),
        "also": ("Further sizes and values, each a change to the plain call.", rows),
        "axes": ("The calls to resize, and their limits.", {"propertyNames": {"enum": list(SIZING_KEYS)}}),
        "exclude": ("Combinations to leave out.", rows),
        "data": (
            "The kinds of values to draw.",
            _one_or_more({"anyOf": [{"enum": list(RECIPES)}, {"type": "object"}]}),
        ),
        "layouts": ("The layouts to try.", _one_or_more({"enum": list(LAYOUTS)})),
        "more_layouts": ("Further layouts, for derived cases alone.", _one_or_more({"enum": list(LAYOUTS)})),
        "domain": ("[low, high] for generated values, but for the special ones.", bounds),
        "within": ("[low, high] for all generated values.", bounds),
        "points": ("Thresholds to hit exactly.", _one_or_more(_NUMBER)),
        "inplace": (
            "Whether to try the in-place form, or that form's dotted name.",
            {"type": ["boolean", "string"]},
        ),
        "out": ("Whether to try out=.", _FLAG),
        "form": ("How the operator is called.", _one_or_more({"enum": list(FORMS)})),
        "cotangent": (
            "How the gradient that flows into each output lies in memory.",
            _one_or_more({"enum": list(COTANGENT_LAYOUTS)}),
        ),
        "large": ("What grows, in the large calls that are made of this one.", {"enum": list(LARGE_BITS)}),
        "after": ("Calls that the backend makes just before this one.", _one_or_more(_ref("earlier"))),
        "cotangent_for": (
            "The positions of the outputs that get a cotangent.",
            _one_or_more({"type": "integer"}),
        ),
        "seed": ("Chooses its values, in place of --seed.", {"type": "integer", "minimum": 0}),
        "backward": ("How the backward pass is run.", _one_or_more({"enum": list(BACKWARD_PASSES)})),
        "level": ("The lowest level that runs it.", {"enum": list(LEVELS)}),
        "raises": ("Why the call is invalid; a backend must refuse it.", {"type": ["string", "boolean"]}),
        "shape": ("The sizes.", sizes),
        "values": ("The elements, as nested lists.", {}),
        "file": ("A safetensors, .npy, .npz or .pt file with the elements, relative to the spec.", _TEXT),
        "key": ("Which tensor of the file.", {"type": ["string", "integer"]}),
        "sha256": ("The start of the file's digest. Another file is refused.", _TEXT),
        "dtype": ("The tensor's own dtype, in place of the case's.", dtype),
        "layout": ("How the elements lie in memory.", {"type": "string", "examples": list(LAYOUTS)}),
        "strides": ("Element strides, in place of a layout.", sizes),
        "npu_format": (
            "The NPU format to cast to, by number or name.",
            {"type": ["integer", "string", "null"]},
        ),
        "names": ("Dimension names.", _one_or_more(_TEXT)),
        "memory": ("Tensors with the same name here are one tensor. 'out' is also given as out=.", _TEXT),
        "mirrored": ("A view of that memory with the last two dimensions swapped.", _FLAG),
        "divisor": ("Generated integers are never zero.", _FLAG),
    }


def _ref(name: str) -> dict[str, Any]:
    return {"$ref": f"#/$defs/{name}"}


def _one_or_more(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _needs_one(*keys: str) -> dict[str, Any]:
    return {"anyOf": [{"required": [key]} for key in keys]}

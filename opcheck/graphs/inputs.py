"""Matches the files that a user gives to a model's inputs. No torch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from onnx import TensorProto

from opcheck.core import dtypes
from opcheck.errors import FileError, UsageError, did_you_mean
from opcheck.graphs.model import ModelGraph
from opcheck.report import text
from opcheck.spec.files.headers import choose_key, contents, find
from opcheck.spec.files.model import StoredTensor, Unreadable


def name_and_path(word: str) -> tuple[str | None, str]:
    name, _, path = word.partition("=")
    return (name, path) if path and not os.path.exists(word) else (None, word)


def match_inputs(graph: ModelGraph, words: Sequence[str]) -> dict[str, StoredTensor]:
    """Each word is NAME=FILE, or a file whose keys are names."""
    needed = [name for name in graph.inputs if name not in graph.constants]
    given: dict[str, StoredTensor] = {}
    for word in words:
        name, path = name_and_path(word)
        try:
            for each, source in _sources(graph, needed, name, path):
                if each in given:
                    raise UsageError(f"the input {each!r} is given twice")
                given[each] = source
                _check(graph.inputs[each], source)
        except Unreadable as why:
            raise FileError(path, None, str(why)) from None
    if missing := [f"{name} ({_form(graph.inputs[name])})" for name in needed if name not in given]:
        how = "give each as NAME=FILE, or all in one .npz, .safetensors or .pt file"
        raise UsageError(text.plain(f"{graph.path} also takes {text.listed(missing, 12)}; {how}"))
    return given


def _sources(
    graph: ModelGraph, needed: list[str], name: str | None, path: str
) -> Iterator[tuple[str, StoredTensor]]:
    found = contents(path)
    if name is not None:
        keys = {name: name if name in found.tensors else choose_key(found, None)}
    elif list(found.tensors) != [""]:
        keys = {key: key for key in found.tensors}
    elif len(needed) == 1:
        keys = {needed[0]: ""}
    else:
        raise Unreadable(f"has no name in it; write NAME={path}, with one of {text.listed(needed, 12)}")
    if len(keys) == len(needed) == 1 and name is None and not keys.keys() & graph.inputs.keys():
        keys = dict(zip(needed, keys.values(), strict=True))
    for each, key in keys.items():
        if each not in graph.inputs:
            hint = did_you_mean(each, graph.inputs) or f"; it has {text.listed(needed, 12)}"
            raise Unreadable(f"gives {each!r}, and the model has no such input{hint}")
        yield each, StoredTensor(os.path.abspath(path), key, found.sha256)


def _check(wanted: Any, source: StoredTensor) -> None:
    header, kind = find(source), wanted.type.tensor_type
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in kind.shape.dim]
    fits = len(sizes) == len(header.shape) and all(
        a in (b, -1) for a, b in zip(sizes, header.shape, strict=True)
    )
    if _dtype(wanted) not in dtypes.ORDINARY:
        raise Unreadable(f"is for {wanted.name!r}, whose type opcheck cannot give ({_form(wanted)})")
    if header.dtype != _dtype(wanted) or (kind.HasField("shape") and not fits):
        given = f"{header.dtype} {list(header.shape)}"
        raise Unreadable(f"gives {wanted.name!r} as {given}, and the model takes {_form(wanted)}")


def _dtype(value: Any) -> str:
    if not value.type.HasField("tensor_type"):
        return "no tensor"
    name = TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower()
    return dtypes.canonical(name) or name


def _form(value: Any) -> str:
    sizes = (str(dim.dim_param or dim.dim_value or "?") for dim in value.type.tensor_type.shape.dim)
    return f"{_dtype(value)} [{', '.join(sizes)}]"

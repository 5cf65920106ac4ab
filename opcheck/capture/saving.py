"""A case as a spec file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from opcheck.capture.writing import file_keys, write_spec
from opcheck.core.case import Arg, Case, Constant, TensorSpec
from opcheck.core.contract import Contract
from opcheck.core.programs.model import PROGRAM, is_source
from opcheck.core.programs.syntax import read_source
from opcheck.spec.files.model import StoredTensor


def save(path: Path, case: Case, comments: Sequence[str] = ()) -> None:
    """Whatever says how the case is judged goes with it, so the file needs no other spec."""
    folder = path.parent
    entry = _call(case, folder) | {name: _argument(value) for name, value in case.backward_options.items()}
    if is_source(case.function):
        return _save_program(path, case, comments, entry)
    if case.after:
        entry["after"] = [{"op": call.op, "dtype": call.dtype, **_call(call, folder)} for call in case.after]
    optional = {
        "name": case.spec,
        "inplace": case.function != case.op and case.function,
        "tolerance": msgspec.to_builtins(case.tolerance),
        "contract": case.contract and _terms(case.contract),
    }
    keys = {"dtypes": [case.dtype], "traits": msgspec.to_builtins(case.traits)}
    write_spec(
        path, comments, case.op, {key: value for key, value in optional.items() if value} | keys, entry
    )


def _save_program(path: Path, case: Case, comments: Sequence[str], entry: dict[str, Any]) -> None:
    program = read_source(case.function)
    entry |= {"after": [_call(call, path.parent) for call in case.after]} if case.after else {}
    optional = {
        # A program that has not been shrunk is named by its operators too.
        "name": case.op not in (PROGRAM, program.op()) and case.op.removeprefix(f"{PROGRAM}."),
        "dynamic": case.dynamic,
        "traits": msgspec.to_builtins(case.traits),
        "tolerance": msgspec.to_builtins(case.tolerance),
    }
    keys = {key: value for key, value in optional.items() if value} | {"dtypes": [case.dtype]}
    write_spec(path, comments, program.body, keys, entry)


def _terms(contract: Contract) -> dict[str, Any]:
    """The part of it that says how a call is judged."""
    terms = msgspec.json.decode(msgspec.json.encode(contract))
    return {key: terms[key] for key in ("overwrites", "output_dtype", "products") if key in terms}


def _call(case: Case, folder: Path) -> dict[str, Any]:
    inputs = (_tensor(case, position, folder) for position in range(len(case.inputs)))
    bound = case.bind(inputs)
    entry: dict[str, Any] = {"args": _argument(bound.args)}
    if is_source(case.function):
        entry = {"kwargs": dict(zip(read_source(case.function).parameters, entry["args"], strict=True))}
    for key, named in (("kwargs", bound.kwargs), ("init", bound.init), ("state", bound.state)):
        if named or (key == "init" and case.init is not None):
            entry[key] = {name: _argument(arg) for name, arg in named.items()}
    optional = {
        "form": None if case.form == "plain" else case.form,
        "reference": case.reference,
        "raises": case.raises,
        "seed": case.seed,
    }
    return entry | {key: value for key, value in optional.items() if value is not None}


def _argument(arg: Arg) -> Any:
    if isinstance(arg, tuple):
        return list(map(_argument, arg))
    return f"torch.{arg.name}" if isinstance(arg, Constant) else arg


def _tensor(case: Case, position: int, folder: Path) -> dict[str, Any]:
    tensor = case.inputs[position][1]
    # Shrinking may have left one tensor of those that shared a memory.
    is_shared = position in (*case.aliases, *case.aliases.values(), case.out_input)
    optional = {"memory": is_shared and tensor.memory, "mirrored": is_shared and tensor.mirrored}
    written: dict[str, Any] = {"shape": list(tensor.shape)}
    if position not in case.aliases:
        optional |= {
            "dtype": tensor.dtype != case.dtype and tensor.dtype,
            "layout": tensor.layout not in ("contiguous", "strided") and tensor.layout,
            "grad": tensor.grad,
        }
        placed = {"strides": tensor.strides, "npu_format": tensor.npu_format, "names": tensor.names}
        written |= {key: _argument(value) for key, value in placed.items() if value is not None}
    written |= {key: value for key, value in optional.items() if value}
    return written if position in case.aliases else written | _data(tensor, folder)


def _data(tensor: TensorSpec, folder: Path) -> dict[str, Any]:
    kind, params = tensor.data.kind, list(tensor.data.params)
    if kind == "file":
        return file_keys(StoredTensor(*params), folder) | {"dtype": tensor.dtype}
    if kind in ("fill", "permutation", "probabilities", "log_probabilities", "mask"):
        return {kind: params[0]}
    return {kind: params if params or kind == "values" else True}

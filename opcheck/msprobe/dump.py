"""Finds and reads a dump's JSON files. No torch."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from opcheck.errors import FileError

DUMP = "dump.json"
_API = re.compile(r"(?P<api>(?!Module\.)\w+\..+)\.\d+\.(?P<direction>forward|backward)")
_MODULE = re.compile(r"Module\.(?:(?P<path>.*)\.)?\w+\.(?:forward|backward)\.\d+")
_FRAME = re.compile(r"File (?P<file>.*), line (?P<line>\d+), in ")
_NOT_THE_USERS = re.compile(r"[/\\](torch|torch_npu|msprobe)[/\\]")


class DumpEntry(msgspec.Struct):
    """In a backward entry, `input` has the outputs' gradients and `output` those of one autograd node."""

    input_args: list[Any] | None = None
    input_kwargs: dict[str, Any] | None = None
    input: list[Any] | None = None
    output: Any = None


class _File(msgspec.Struct):
    task: str
    data: dict[str, Any]
    level: str = ""
    framework: str = "pytorch"


@dataclass(frozen=True)
class ApiCall:
    #: As the dump has it: `Functional.linear.0.forward`. `api` is `Functional.linear`.
    name: str
    api: str
    #: None if the dump has only its backward pass.
    forward: DumpEntry | None
    #: Set if this stands for the call's backward pass.
    backward: DumpEntry | None
    tensors: Path
    module: str | None
    #: The innermost line that is not torch's own.
    line: str | None


@dataclass(frozen=True)
class DumpPart:
    """What one process dumped in one step."""

    path: Path
    step: int | None
    #: The step and the rank. It holds no process id, so that it is the same in another run.
    label: str
    has_values: bool
    calls: list[ApiCall]
    #: Entries of modules. They lack the constructor's arguments, so they are no calls.
    modules: int


def tensors_in(dumped: Any) -> list[dict[str, Any]]:
    if isinstance(dumped, list):
        return [tensor for item in dumped for tensor in tensors_in(item)]
    return [dumped] if isinstance(dumped, dict) and "shape" in dumped and "dtype" in dumped else []


def dtype_of(tensor: dict[str, Any]) -> str:
    return str(tensor["dtype"]).removeprefix("torch.")


def is_dump(path: Path) -> bool:
    return bool(_files(path))


def read_dump(path: Path) -> list[DumpPart]:
    """By step, then by rank."""
    if not path.exists():
        raise FileError(path, None, "no such file or folder")
    files = _files(path)
    if not files:
        raise FileError(path, None, f"is no msprobe dump, which has step0/rank0/{DUMP} or the like")
    parts = [_part(file, label) for file, label in _labelled(files)]
    if not any(part.calls for part in parts):
        only = "only modules" if any(part.modules for part in parts) else "no call"
        raise FileError(path, None, f'holds {only}; dump with level "L1" or "mix"')
    return parts


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.name.lower().endswith(".json") else []
    found = [file for pattern in ("", "*/", "step*/*/") for file in path.glob(pattern + DUMP)]

    def in_order(file: Path) -> list[Any]:
        return [int(word) if word.isdecimal() else word for word in re.split(r"(\d+)", str(file))]

    return sorted(found, key=in_order)


def _labelled(files: list[Path]) -> Iterator[tuple[Path, str]]:
    taken: set[str] = set()
    for file in files:
        words = [word for word in file.resolve().parts[-3:-1] if re.fullmatch(r"(step|rank)\d+", word)]
        label = stem = "-".join(words) or "dump"
        count = 1
        while label in taken:
            label = f"{stem}-{(count := count + 1)}"
        taken.add(label)
        yield file, label


def _part(path: Path, label: str) -> DumpPart:
    dump = _read(path, _File)
    if dump.framework.lower() != "pytorch":
        raise FileError(path, None, f"is a dump of {dump.framework}; opcheck reads those of PyTorch")
    parents = _beside(path, "construct.json", dict[str, Any])
    stacks = _beside(path, "stack.json", dict[str, tuple[list[str], list[str] | None]])
    lines = {name: line for names, frames in stacks.values() if (line := _line(frames)) for name in names}
    calls, tensors = [], path.resolve().with_name("dump_tensor_data")
    for name in dump.data:
        if parts := _API.fullmatch(name):
            first = name.rpartition(".")[0] + ".forward"
            forward = _entry(path, dump, first) if first in dump.data else None
            backward = _entry(path, dump, name) if name != first else None
            module = _module(parents.get(first))
            calls.append(ApiCall(name, parts["api"], forward, backward, tensors, module, lines.get(first)))
    step = re.match(r"step(\d+)", label)
    modules = sum(name.startswith("Module.") for name in dump.data)
    return DumpPart(path, int(step[1]) if step else None, label, dump.task == "tensor", calls, modules)


def _entry(path: Path, dump: _File, name: str) -> DumpEntry:
    try:
        return msgspec.convert(dump.data[name], DumpEntry)
    except msgspec.ValidationError as error:
        raise FileError(path, None, f"the entry {name} is not as msprobe writes it: {error}") from None


def _module(parent: Any) -> str | None:
    """Under Megatron a parent comes with the number of its micro-batch."""
    name = parent[0] if isinstance(parent, list) and parent else parent
    found = _MODULE.fullmatch(name) if isinstance(name, str) else None
    return found["path"] or "" if found else None


def _line(frames: list[str] | None) -> str | None:
    found = filter(None, map(_FRAME.match, frames or ()))
    return next((f"{f['file']}:{f['line']}" for f in found if not _NOT_THE_USERS.search(f["file"])), None)


def _beside(path: Path, name: str, kind: Any) -> Any:
    """These only say where a call was made, and differ between releases. A result does without them."""
    try:
        return _read(path.with_name(name), kind)
    except FileError:
        return {}


def _read(path: Path, kind: Any) -> Any:
    try:
        # Not msgspec's parser: the file has bare NaN and Infinity.
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except OSError as error:
        raise FileError(path, None, f"cannot be read: {error.strerror}") from None
    except json.JSONDecodeError as error:
        cause = f"is cut short, or no JSON ({error.msg}); msprobe completes it in `debugger.stop()`"
        raise FileError(path, error.lineno, cause) from None
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise FileError(path, None, f"is not msprobe's {path.name}: {error}") from None

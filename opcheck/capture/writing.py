"""Writes converted calls as YAML that a person would have written: one line a case, repeats folded."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from opcheck.capture.calls import tensors_of, with_tensors
from opcheck.capture.conversion import Conversion
from opcheck.capture.goldens.package import INIT, PACKAGE
from opcheck.errors import FileError
from opcheck.report.io import check_writable, replacing
from opcheck.report.text import plain
from opcheck.spec.files.headers import contents
from opcheck.spec.files.model import DIGITS, StoredTensor, Unreadable
from opcheck.userfiles import plain_scalar

#: Only a file that starts with this is ever overwritten.
_HEADER = "# Written by opcheck, which overwrites this file for as long as this line is here."
_WORD = re.compile(r"[A-Za-z_$][\w.]*", re.ASCII)

Entry = dict[str, Any]


def check_destination(path: Path) -> None:
    check_writable(path)
    check_ours(path)


def check_ours(path: Path) -> None:
    if path.exists():
        with path.open(errors="replace") as file:
            if file.readline(len(_HEADER) + 1).rstrip() != _HEADER:
                raise FileError(
                    path, None, "exists, and opcheck did not write it; move it, or choose another -o"
                )


def write_specs(path: Path, source: str, conversion: Conversion, full_above: float = math.inf) -> None:
    """Cases with more than `full_above` elements run only at `--level full`."""
    lines = [f"# From {plain(source)}"]
    if conversion.references:
        lines.append(f"# It needs --module {PACKAGE}, and the folder of that package on PYTHONPATH.")
    for op, entries in conversion.entries.items():
        lines += ["", *_spec(op, _compact(_pinned(entries, path), full_above))]
    _write(path, lines)


def write_spec(path: Path, comments: Iterable[str], op: str | list[str], keys: Entry, entry: Entry) -> None:
    """One spec with one case. `keys` are the spec's own, besides `op`, which may be a program's lines."""
    subject = [f"op: {op}"] if isinstance(op, str) else ["program: |", *(f"  {line}" for line in op)]
    lines = [*(f"# {plain(line)}" for line in comments), *subject]
    lines += [*(f"{key}: {_flow(value)}" for key, value in keys.items()), "cases:"]
    for at, (key, value) in enumerate(entry.items()):
        lines.append(f"  {' ' if at else '-'} {key}: {_flow(value)}")
    _write(path, lines)


def write_skeletons(path: Path, source: str, conversion: Conversion, full_above: float) -> None:
    """No run takes them for checks: a folder's specs end in .yaml, and `TODO` is refused as a reference."""
    lines = [
        f"# From {plain(source)}. These calls have no reference, so NOTHING HERE IS CHECKED.",
        "# For each TODO, name a CPU function that takes the operator's arguments and returns its results.",
        "# Then move the spec to a .yaml file, and pass --module with that function's module.",
    ]
    for (op, why), entries in conversion.unfinished.items():
        waiting = [{"reference": "TODO", **entry} for entry in entries]
        lines += [
            "",
            f"# Missing a reference: {plain(why)}",
            *_spec(op, _compact(_pinned(waiting, path), full_above)),
        ]
    if conversion.unfinished:
        _write(path, lines)
    else:
        path.unlink(missing_ok=True)


def write_references(path: Path, source: str, conversion: Conversion) -> None:
    if conversion.references is None:
        path.unlink(missing_ok=True)
        return
    if not path.with_name("__init__.py").exists():
        _write(path.with_name("__init__.py"), INIT.splitlines())
    about = f"# Copied from {plain(source)}. Each function at the end holds for the cases that name it."
    _write(path, [about, conversion.references.rstrip()])


def file_keys(source: StoredTensor, folder: Path) -> Entry:
    """How a spec in `folder` names it."""
    key = {"key": source.key} if source.key else {}
    return {"file": os.path.relpath(source.path, folder.resolve()), **key, "sha256": source.sha256}


def _pinned(entries: list[Entry], spec: Path) -> list[Entry]:
    """With each file named from the spec's folder, and by its digest."""

    def pinned(tensor: Entry) -> Entry:
        if "file" not in tensor:
            return tensor
        path = os.path.realpath(tensor["file"])
        try:
            return tensor | file_keys(StoredTensor(path, "", contents(path).sha256[:DIGITS]), spec.parent)
        except Unreadable:
            return tensor  # Only in a skeleton, whose calls were never tried. Loading it says what is wrong.

    return [with_tensors(entry, pinned) for entry in entries]


def _compact(entries: list[Entry], full_above: float) -> list[Entry]:
    leveled = [entry | ({"level": "full"} if _elements(entry) > full_above else {}) for entry in entries]
    return _folded(_folded(leveled, _take_format), _take_dtype)


def write_losses(path: Path, lines: Iterable[str]) -> None:
    """An empty list removes the one from an earlier run."""
    text = [plain(line) for line in lines]
    if text:
        _write(path, text)
    else:
        path.unlink(missing_ok=True)


def _write(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as file:
        file.write("".join(f"{line}\n" for line in (_HEADER, *lines)).encode(errors="replace"))


def _spec(op: str, entries: list[Entry]) -> list[str]:
    lines = [f"- op: {op}"]
    for key in ("reference", "dtypes", "grad"):
        if key in entries[0] and all(entry.get(key) == entries[0][key] for entry in entries):
            lines.append(f"  {key}: {_flow(entries[0][key])}")
            entries = [{k: v for k, v in entry.items() if k != key} for entry in entries]
    return [*lines, "  cases:", *(f"    - {_flow(entry)}" for entry in entries)]


def _elements(entry: Entry) -> int:
    return sum(math.prod(tensor["shape"]) for tensor in tensors_of(entry))


#: Splits an entry into the rest, one value, and a function that puts several such values back.
Take = Callable[[Entry], tuple[Entry, Any, Callable[[list[Any]], Entry]]]


def _folded(entries: list[Entry], take: Take) -> list[Entry]:
    groups: dict[str, tuple[list[Any], Callable[[list[Any]], Entry]]] = {}
    for entry in entries:
        rest, value, put = take(entry)
        groups.setdefault(repr(rest), ([], put))[0].append(value)
    return [put(values) for values, put in groups.values()]


def _take_dtype(entry: Entry) -> tuple[Entry, Any, Callable[[list[Any]], Entry]]:
    return entry | {"dtypes": None}, entry["dtypes"][0], lambda values: entry | {"dtypes": values}


def _take_format(entry: Entry) -> tuple[Entry, Any, Callable[[list[Any]], Entry]]:
    formats = {tensor["npu_format"] for tensor in tensors_of(entry) if "npu_format" in tensor}
    if len(formats) != 1:
        return entry, None, lambda _: entry

    def variable(tensor: Entry) -> Entry:
        return tensor | {"npu_format": "$format"} if "npu_format" in tensor else tensor

    rest = with_tensors(entry, variable)
    return rest, formats.pop(), lambda values: rest | {"matrix": {"format": values}} if values[1:] else entry


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str):
        is_word = _WORD.fullmatch(value) and plain_scalar(value) == value
        return value if is_word else yaml.safe_dump(value, default_style='"', width=math.inf).rstrip()
    if isinstance(value, complex):
        return f"{value.real!r}{value.imag:+}j"
    if isinstance(value, float) and not math.isfinite(value):
        return {"nan": ".nan", "inf": ".inf", "-inf": "-.inf"}[repr(value)]
    return json.dumps(value)

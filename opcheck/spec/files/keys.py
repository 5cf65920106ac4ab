"""Reads `file`, `key` and `sha256` of a tensor in a spec."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from opcheck.core import dtypes
from opcheck.errors import did_you_mean
from opcheck.spec.fields import Field
from opcheck.spec.files.headers import check_unchanged, choose_key, contents
from opcheck.spec.files.model import DIGITS, Header, StoredTensor, Unreadable

FILE_KEYS = ("file", "key", "sha256")


def read_source(keys: Mapping[str, Field]) -> tuple[StoredTensor, Header]:
    """The path is relative to the spec's own file."""
    field = blamed = keys["file"]
    path = Path(field.path).parent / os.path.expanduser(field.text())
    try:
        found = contents(path)
        if "sha256" in keys:
            blamed = keys["sha256"]
            check_unchanged(found, _digest(blamed))
        blamed = keys.get("key", field)
        key = choose_key(found, _key(keys["key"]) if "key" in keys else None)
    except Unreadable as why:
        hint = "" if os.path.lexists(path) else _nearby(path, field.text())
        raise blamed.error(f"{path} {why}{hint}") from None
    header = found.tensors[key]
    if header.dtype not in dtypes.ALL:
        raise field.error(f"in {path}: {dtypes.why_unknown(header.dtype)}")
    return StoredTensor(str(path.resolve()), key, found.sha256[:DIGITS]), header


def _key(field: Field) -> str:
    return str(field.value) if type(field.value) is int else field.text()


def _digest(field: Field) -> str:
    digest = field.value.strip().lower() if isinstance(field.value, str) else ""
    if not re.fullmatch(r"[0-9a-f]{8,64}", digest):
        raise field.expected("8 to 64 hex digits in quotes: the start of what sha256sum prints")
    return digest


def _nearby(path: Path, written: str) -> str:
    if "\\" in written:
        return "; separate folders with /"
    if os.path.exists(written):
        return "; a path is relative to the spec's file, not to the current folder"
    is_listable = os.path.isdir(path.parent) and os.access(path.parent, os.R_OK)
    return did_you_mean(path.name, os.listdir(path.parent)) if is_listable else ""

"""Checked reading of one YAML value, with errors that give file, line and cause."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from opcheck.core import dtypes
from opcheck.errors import FileError, did_you_mean
from opcheck.userfiles import DottedThousands, line_of, separator_in

DTYPE_GROUPS = {
    "floats": ("float32", "float16", "bfloat16", "float64"),
    "float8s": dtypes.FLOAT8,
    "integers": dtypes.INTEGERS,
    "complex": ("complex64",),
}


class Field(NamedTuple):
    """A value and where it stands."""

    value: Any
    path: str
    line: int | None = None
    key: str = "a spec"

    def error(self, cause: str) -> FileError:
        return FileError(self.path, self.line, cause)

    def expected(self, what: str, hint: str = "") -> FileError:
        value = self.value
        if value is None:
            return self.error(f"{self.key} has no value; it must be {what}")
        shown = "a mapping" if isinstance(value, Mapping) else reprlib.repr(value)
        if isinstance(value, list):
            shown = reprlib.repr(list(value))
        return self.error(f"{self.key} must be {what}, not {shown}{hint}")

    def holding(self, value: Any) -> Field:
        return Field(value, self.path, self.line, self.key)

    def child(self, key: str | int) -> Field:
        label = (
            repr(key) if isinstance(key, str) else f"each item of {self.key.removeprefix('each item of ')}"
        )
        return Field(self.value[key], self.path, line_of(self.value, key) or self.line, label)

    def mapping(self, known: Collection[str] | None = None) -> dict[str, Field]:
        if self.value is None:
            return {}
        if not isinstance(self.value, Mapping) or not all(isinstance(key, str) for key in self.value):
            raise self.expected("a mapping")
        fields = {key: self.child(key) for key in self.value}
        for key, field in fields.items():
            if known is not None and key not in known:
                hint = did_you_mean(key.lower(), known) or f"; expected one of {', '.join(known)}"
                if ":" in key:
                    hint = "; a colon needs a space after it"
                raise field.error(f"unknown key {key!r}{hint}")
        return fields

    def items(self) -> list[Field]:
        """The items of a list. One bare value counts as a list of one."""
        if isinstance(self.value, (list, tuple)):
            return [self.child(position) for position in range(len(self.value))]
        return [] if self.value is None else [self]

    def flat(self) -> list[Field]:
        if isinstance(self.value, (list, tuple)):
            return [leaf for item in self.items() for leaf in item.flat()]
        return [self]

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.expected("text")
        return self.value.strip()

    def flag(self) -> bool:
        if self.value not in (True, False):
            raise self.expected("true or false")
        return bool(self.value)

    def one_of(self, choices: Collection[str]) -> str:
        word = self.value.strip().lower() if isinstance(self.value, str) else None
        if word is None or word not in choices:
            raise self.expected(f"one of {', '.join(choices)}", did_you_mean(word, choices))
        return word

    def whole(self, least: int) -> int:
        value = self.value
        if isinstance(value, DottedThousands):
            raise self.error(separator_in(f"{value:.3f}"))
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int) or value < least:
            raise self.expected(f"a whole number, {least} or more")
        return value

    def dtype(self) -> str:
        name = dtypes.canonical(self.value) if isinstance(self.value, str) else None
        if name is None:
            raise self.error(dtypes.why_unknown(self.value))
        return name

    def dtypes(self) -> tuple[str, ...]:
        names: list[str] = []
        for item in self.flat():
            for word in item.value.split(",") if isinstance(item.value, str) else [item.value]:
                group = DTYPE_GROUPS.get(word.strip()) if isinstance(word, str) else None
                names += group or [item.holding(word).dtype()]
        if not names:
            raise self.error(f"{self.key} is empty")
        return tuple(dict.fromkeys(names))

"""Finds and reads the file of defaults. It knows nothing of commands."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opcheck.errors import FileError
from opcheck.userfiles import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

OWN_FILE, PROJECT_FILE = "opcheck.toml", "pyproject.toml"
_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)
_OUR_TABLE = re.compile(rb"tool\W+opcheck", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A key or a table in a file, and its value."""

    path: Path
    text: str
    keys: tuple[str, ...]
    value: Any

    @property
    def name(self) -> str:
        """`exit_zero`, `Exit-Zero` and `--exit-zero` are one key."""
        return re.sub(r"[_\s]", "-", self.keys[-1].strip().lower()).removeprefix("--")

    def children(self) -> Iterator[Entry]:
        for key, value in self.value.items() if isinstance(self.value, dict) else ():
            yield Entry(self.path, self.text, (*self.keys, key), value)

    def child(self, name: str) -> Entry | None:
        return next((child for child in self.children() if child.name == name), None)

    def error(self, cause: str) -> FileError:
        return FileError(self.path, self.line, cause)

    @property
    def line(self) -> int | None:
        """The parser keeps no positions. It is the last line with the key before which the key is not set."""
        lines = self.text.split("\n")
        numbers = (number for number in range(len(lines), 0, -1) if self.keys[-1] in lines[number - 1])
        return next((number for number in numbers if self._is_unset_in(lines[: number - 1])), None)

    def _is_unset_in(self, lines: list[str]) -> bool:
        try:
            table = tomllib.loads("\n".join([*lines, ""]))
        except tomllib.TOMLDecodeError:
            return False
        for key in self.keys[:-1]:
            table = table.get(key, {})
        return self.keys[-1] not in table


@dataclass(frozen=True)
class Found:
    #: None if no file has a table of ours.
    table: Entry | None
    #: What looks like defaults, and is not used.
    ignored: list[FileError]


def find() -> Found:
    """The nearest file, from the current folder up to the root of its repository."""
    ignored: list[FileError] = []
    try:
        depth = len(Path.cwd().parents)
    except OSError:
        return Found(None, ignored)
    for up in range(depth + 1):
        folder = Path(*[os.pardir] * up)
        table = _in_project(folder / PROJECT_FILE, ignored)
        if os.path.isfile(folder / OWN_FILE):
            if table:
                ignored.append(table.error(f"[tool.opcheck] is not used, since there is {folder / OWN_FILE}"))
            table = read(folder / OWN_FILE)
        if table or os.path.exists(folder / ".git"):
            break
    return Found(table, ignored)


def read(path: Path) -> Entry:
    """The keys of a file of our own may stand at its top, under [opcheck] or under [tool.opcheck]."""
    root = _parsed(path)
    if path.name == PROJECT_FILE:
        if table := _tool_table(root):
            return table
        raise FileError(path, None, "has no [tool.opcheck] table")
    table = _tool_table(root) or root.child("opcheck")
    if table is None:
        return root
    for other in root.children():
        if other.keys[0] != table.keys[0]:
            raise other.error(f"{other.keys[0]!r} stands outside [{'.'.join(table.keys)}]; move it inside")
    return _as_table(table)


def _in_project(path: Path, ignored: list[FileError]) -> Entry | None:
    if not os.path.isfile(path):
        return None
    try:
        root = _parsed(path)
    except FileError:
        # A broken file that holds nothing of ours is no reason to stop.
        if os.access(path, os.R_OK) and _OUR_TABLE.search(path.read_bytes().replace(b"\0", b"")):
            raise
        return None
    tools = root.child("tools")
    for stray in filter(None, (root.child("opcheck"), tools and tools.child("opcheck"))):
        ignored.append(stray.error(f"[{'.'.join(stray.keys)}] is not used; did you mean [tool.opcheck]?"))
    return _tool_table(root)


def _tool_table(root: Entry) -> Entry | None:
    tool = root.child("tool")
    table = tool and tool.child("opcheck")
    return table and _as_table(table)


def _as_table(entry: Entry) -> Entry:
    if not isinstance(entry.value, dict):
        raise entry.error(f"this must be one table, written [{'.'.join(entry.keys)}]")
    return entry


def _parsed(path: Path) -> Entry:
    text = "\n".join(re.split(r"\r\n?|\n", read_text(path, "TOML")))
    try:
        return Entry(path, text, (), tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(path, text, error) from None
    except (RecursionError, ValueError):
        raise FileError(path, None, "not valid TOML: a value is too deeply nested, or too long") from None


def _syntax_error(path: Path, text: str, error: Exception) -> FileError:
    lines, found = text.rstrip().split("\n"), _POSITION.fullmatch(str(error))
    number = min(int(found[2]), len(lines)) if found and found[2] else len(lines)
    line, hint = lines[number - 1], ""
    if line.startswith("```"):
        hint = "; remove the lines with ```, which are Markdown"
    elif re.search("[\u2018\u2019\u201c\u201d\xa0]", line):
        hint = "; the line has a curly quote or a no-break space"
    elif re.search(r"=\s*(True|False|TRUE|FALSE|yes|no|on|off)\s*(#|$)", line):
        hint = "; write true or false"
    elif re.match(r"\s*[\w-]+\s*:", line):
        hint = "; write KEY = VALUE"
    elif re.search(r"=\s*\[?\s*(?!true|false)[A-Za-z*./~]", line):
        hint = "; text goes in quotes"
    elif re.search(r'"[^"]*\\', line):
        hint = "; text with a backslash goes in single quotes"
    return FileError(path, number, f"not valid TOML: {found[1] if found else error}{hint}")

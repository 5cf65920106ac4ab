"""Printing to a terminal or a log. Nothing goes through rich's markup, so `[red]` stays text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

#: Lines that are copied whole, and so are never broken.
_UNBROKEN = ("rerun", "case", "source", "tensors", "log", "trace", "")


class Printer:
    def __init__(self, console: Console) -> None:
        self._console = console
        self.width = console.width

    def line(self, *parts: str | Text | tuple[str, str]) -> None:
        """Print strings, or (string, style) pairs, as one unbroken line."""
        line = Text.assemble(*parts)
        line.rstrip()
        encoding = self._console.encoding
        line.plain = line.plain.encode(encoding, "backslashreplace").decode(encoding)
        self._console.print(line, soft_wrap=True)

    def paragraph(self, words: str, style: str = "", indent: str = "", hang: str = "") -> None:
        for part in self._wrapped(words, len(indent + hang)):
            self.line(indent, (part, style))
            indent, hang = indent + hang, ""

    def items(self, items: Iterable[str], style: str = "") -> None:
        """Short phrases, as many to a line as fit."""
        line = ""
        for item in items:
            if line and len(line) + len(item) + 3 > self.width:
                self.line((line, style))
                line = ""
            line += f"   {item}" if line else item
        self.line((line, style))

    def facts(self, rows: Iterable[tuple[str, str]], indent: str = "  ") -> None:
        for label, value in rows:
            parts = [value] if label in _UNBROKEN else self._wrapped(value, len(indent) + 9)
            for row, part in enumerate(parts):
                self.line(indent, (f"{'' if row else label:<9}", "dim"), part)

    def _wrapped(self, words: str, taken: int) -> list[str]:
        return textwrap.wrap(
            words, max(self.width - taken, 20), break_long_words=False, break_on_hyphens=False
        )

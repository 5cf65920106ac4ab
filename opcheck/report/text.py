"""Names and numbers as text. Whatever a spec or a kernel wrote stays text in every format."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable

from opcheck.core import dtypes
from opcheck.report.model import Element

#: Control characters, what XML forbids, and the marks that reorder or break a line.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"})
_SHORT_DTYPES = (("bfloat", "bf"), ("float", "f"), ("complex", "c"), ("uint", "u"), ("int", "i"))


def plain(text: str) -> str:
    """`text` on one line, with what a terminal would obey spelt out as `\\x1b`."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def markdown(text: str) -> str:
    """`text` so that Markdown shows it as it is, in a table too, and notifies no @name."""
    return _MARKDOWN.sub(r"\\\g<0>", plain(text)).translate(_ENTITIES)


def fenced(lines: Iterable[str]) -> str:
    """A Markdown code block that nothing inside it can close."""
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"


def shell_word(word: str) -> str:
    if not _INVISIBLE.search(word):
        return shlex.quote(word)
    spelt = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}"
        for byte in word.encode(errors="backslashreplace")
    )
    return f"$'{spelt}'"


def shell_words(words: Iterable[str]) -> str:
    return " ".join(map(shell_word, words))


def size(count: int) -> str:
    """Of so many bytes."""
    return f"{amount(count / 2**20)} MiB"


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def element(value: Element, dtype: str = "") -> str:
    """Nine digits tell any two float32 numbers apart; float64 needs all of its own."""
    if not isinstance(value, float):
        return plain(str(value))
    if dtype in ("float64", "complex128"):
        return repr(value)
    digits = f"{value:.9g}"
    return f"{digits}.0" if digits.lstrip("-").isdigit() else digits


def amount(value: float) -> str:
    """An error or a bound, to the digits that matter."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def share(value: float) -> str:
    """A percentage that says 100% only of all."""
    return "100%" if value >= 1 else f"{min(value, 0.9999):.2%}"


def percent(value: float) -> str:
    """To two digits, and 100% only of all."""
    return "100%" if value >= 1 else f"{min(100 * value, 99):.2g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], limit: int = 4) -> str:
    every = list(names)
    more = f" and {len(every) - limit:,} more" if len(every) > limit else ""
    return plain(", ".join(every[:limit])) + more


def in_dtype_order(names: Iterable[str]) -> list[str]:
    present = set(names)
    return [name for name in dtypes.ALL if name in present] + sorted(present.difference(dtypes.ALL))


def short_dtype(name: str) -> str:
    for long, short in _SHORT_DTYPES:
        if name.startswith(long):
            return plain(short + name.removeprefix(long))
    return plain(name)

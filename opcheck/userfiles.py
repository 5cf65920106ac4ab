"""The one reader of YAML that people write: specs and known-issue files.

It builds values straight from the parser's events. So no tag constructs an object, every mapping and
list knows its lines, and a limit is met before the memory is spent.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from opcheck.errors import FileError

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 64
#: Values in a file, counting each alias as all that it stands for.
MAX_VALUES = 5_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, Any] = {
    # A lower-case `none` stays text: torch spells a reduction that way.
    **dict.fromkeys(("", "~", "null", "Null", "NULL", "None")),
    **{form: True for word in ("true", "yes", "on") for form in (word, word.title(), word.upper())},
    **{form: False for word in ("false", "no", "off") for form in (word, word.title(), word.upper())},
}
_DECIMAL = r"(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_INTEGER = re.compile(r"[-+]?\d{1,40}(?:_\d{1,40}){0,20}", re.ASCII)
_HEX = re.compile(r"[-+]?0x[0-9a-f]{1,40}", re.IGNORECASE)
_FLOAT = re.compile(rf"[-+]?{_DECIMAL}", re.IGNORECASE | re.ASCII)
_NON_FINITE = re.compile(r"([-+]?)(?:\.|math\.|np\.|torch\.)?(nan|inf)(?:inity)?", re.IGNORECASE)
_COMPLEX = re.compile(rf"(?:[-+]?{_DECIMAL}[-+]|[-+]?){_DECIMAL}j", re.IGNORECASE | re.ASCII)
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
_DIGITS, _PADDED_DIGITS = re.compile(r"[-+]?\d+"), re.compile(r"(0\d+)(?:\.\d*)?")
_TUPLE_START = re.compile(r"[:,\[-]\s*\(")
_TUPLE_BODY = re.compile(r"[\w\s,.$()+-]*")
#: What stands before each value in a list or a mapping.
_VALUE_MARK = re.compile(r",(?! *[\w\"']+:)|:|\[(?!\])|-\s")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_VALUE_END = re.compile(r"[ \t]*(?:[,\]}#\r\n]|$)")


class YamlMap(dict[str, Any]):
    """A mapping that knows its own line, and the line of each key."""

    line: int
    lines: dict[str, int]


class YamlList(list[Any]):
    """A list that knows its own line, and the line of each item."""

    line: int
    lines: dict[int, int]


class DottedThousands(float):
    """A number written as `1.000`. That is one as a float, but may be a thousand where a size is due."""


def separator_in(number: str) -> str:
    """The cause of an error about a number that is written for people."""
    return f"{number!r} looks like one number with a separator in it; write numbers as 1000, 1_000 or 0.5"


def line_of(node: object, key: str | int | None = None) -> int | None:
    """The line of `node[key]`, else of `node`; None for values that came from no file."""
    lines: dict[Any, int] = getattr(node, "lines", {})
    return lines.get(key) or getattr(node, "line", None)


def load_yaml(
    path: str | PathLike[str], most: tuple[int, str] | None = None, verbatim: Collection[str] = ()
) -> Any:
    """The file's value, or None if it is empty. Keys are always text; several documents give one list.

    `most` limits the length of that list, and says what its items are. Under the keys in `verbatim`, what
    looks like a number or a truth value stays as it was typed.
    """
    text = read_text(Path(path), "YAML")
    _check_marks(path, text)
    if most:
        _check_entries(path, text, *most)
    try:
        documents = list(_Builder(path, verbatim).documents(_brackets_for_tuples(text)))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except yaml.YAMLError:
        control = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, control.start()) + 1 if control else None
        code = f" (U+{ord(control[0]):04X})" if control else ""
        raise FileError(path, line, f"holds a control character{code}; remove it") from None
    if len(documents) <= 1:
        return documents[0] if documents else None
    joined = YamlList()
    joined.line, joined.lines = 1, {}
    for document in documents:
        joined.extend(document if isinstance(document, list) else [document])
    return joined


def plain_scalar(text: str) -> Any:
    """What unquoted `text` means: YAML's spellings and Python's (`1e-3`, `nan`, `None`), but no dates."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > 400:
        return text
    number = text.replace("\N{MINUS SIGN}", "-")
    if _INTEGER.fullmatch(number):
        return int(number)
    if _FLOAT.fullmatch(number):
        return DottedThousands(number) if _DOTTED_THOUSANDS.fullmatch(number) else float(number)
    if found := _NON_FINITE.fullmatch(number):
        return float(found[1] + found[2])
    if _HEX.fullmatch(number):
        return int(number, 16)
    return complex(number) if _COMPLEX.fullmatch(number) else text


def read_text(path: Path, language: str) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FileError(path, None, f"cannot be read: {error.strerror}") from None
    # JSON and YAML tell UTF-8, -16 and -32 apart by the same rule.
    encoding = json.detect_encoding(raw)
    if len(_CONTROL.findall(raw[:4096].decode(encoding, "replace"))) > 2:
        raise FileError(path, None, f"is a binary file, not {language} text")
    if len(raw) > MAX_BYTES:
        raise FileError(path, None, f"is over the limit of {MAX_BYTES // 2**20} MiB; split it")
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw[: error.start].decode(encoding, "replace").count("\n") + 1
        raise FileError(path, line, "is neither UTF-8 nor UTF-16 text; save it as UTF-8") from None


def _check_marks(path: object, text: str) -> None:
    """Building millions of values only to refuse them takes many seconds. Counting their marks does not."""
    if len(text) > MAX_VALUES:
        text = re.sub("#.*", "", text)
        if over := next(islice(_VALUE_MARK.finditer(text), MAX_VALUES, None), None):
            raise FileError(path, text.count("\n", 0, over.start()) + 1, _too_many_values())


def _too_many_values() -> str:
    return f"expands to more than the limit of {MAX_VALUES:,} values"


def _check_entries(path: object, text: str, limit: int, noun: str) -> None:
    """It reads no further than the entry that is one too many. Any other fault is for the builder to name."""
    if len(text) <= 2 * limit:
        return
    depth = entry_depth = count = 0
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.NodeEvent):
                if depth == 0:
                    entry_depth = int(isinstance(event, yaml.SequenceStartEvent))
                count += depth == entry_depth
                if count > limit:
                    raise FileError(
                        path, _line(event), f"has more than the limit of {limit:,} {noun}; split it"
                    )
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                return


def _brackets_for_tuples(text: str) -> str:
    """Rewrite `(2, 3)` as `[2, 3]` where it is a whole value; inside braces YAML would cut it in two."""
    if not _TUPLE_START.search(text):
        return text
    characters, done = list(text), 0
    # Only the Python scanner counts its positions in characters.
    for depth, token in _with_depth(yaml.scan(text, yaml.SafeLoader)):
        if depth > MAX_DEPTH:
            break
        start = token.start_mark.index
        if isinstance(token, yaml.ScalarToken) and token.plain and token.value[0] == "(" and start >= done:
            done = _tuple_end(text, start)
            characters[start:done] = text[start:done].replace("(", "[").replace(")", "]")
    return "".join(characters)


def _with_depth(tokens: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    depth = 0
    for token in tokens:
        depth += (token.id in ("[", "{")) - (token.id in ("]", "}"))
        yield depth, token


def _tuple_end(text: str, start: int) -> int:
    """Just past the tuple that opens at `start`; `start` itself if this is only text in parentheses."""
    body, depth = _TUPLE_BODY.match(text, start, start + 4096), 0
    for end, character in enumerate(body[0] if body else "", start + 1):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            prose = re.search(r"\w\s+\w", text[start:end])
            return end if _VALUE_END.match(text, end) and not prose else start
    return start


def _syntax_error(path: object, text: str, error: yaml.MarkedYAMLError) -> FileError:
    mark = error.problem_mark or error.context_mark
    lines = text.splitlines() or [""]
    line = min(mark.line + 1, len(lines)) if mark else 1
    if "\t" in lines[line - 1][: mark.column + 1 if mark else 0]:
        return FileError(path, line, "a tab is used to indent; YAML allows only spaces")
    if lines[line - 1].startswith("```"):
        return FileError(path, line, "a Markdown code fence is not YAML; remove the lines with ```")
    for number in range(line, max(line - 2, 0), -1):
        if re.search(r"(^ *|[:-])\xa0", lines[number - 1]):
            return FileError(path, number, "a no-break space (U+00A0) stands where YAML needs a plain space")
    opened = error.context_mark.line + 1 if error.context_mark else line
    context = f" ({error.context}, from line {opened})" if error.context and opened < line else ""
    return FileError(path, line, f"not valid YAML: {error.problem}{context}")


def _line(event: Any) -> int:
    return event.start_mark.line + 1


def _plain_text(event: Any) -> str:
    return event.value if isinstance(event, yaml.ScalarEvent) and not event.style else ""


def _continues_number(previous: Any, event: Any) -> bool:
    """YAML reads [1,000] as a one and a zero. [8, 08] and [001, 002] only pad their numbers."""
    head, tail = _plain_text(previous), _PADDED_DIGITS.fullmatch(_plain_text(event))
    if tail is None or not _DIGITS.fullmatch(head) or _PADDED_DIGITS.fullmatch(head):
        return False
    return len(tail[1]) == 3 or event.start_mark.column == previous.end_mark.column + 1


class _Builder:
    def __init__(self, path: object, verbatim: Collection[str]) -> None:
        self.path, self.verbatim = path, verbatim
        self.count = 0
        self.deepest = 0
        #: Anchor -> its value, how many values that holds, and how deep it nests.
        self.anchors: dict[str, tuple[Any, int, int]] = {}

    def documents(self, text: str) -> Iterator[Any]:
        self.events = yaml.parse(text, _LOADER)
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                document = self.value(next(self.events), 0)
                if document is not None:
                    yield document

    def fail(self, event: Any, cause: str) -> FileError:
        return FileError(self.path, _line(event), cause)

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fail(event, f"the alias *{event.anchor} names no finished anchor above it")
            value, count, height = self.anchors[event.anchor]
            self.grow(event, count, depth + height)
            return value
        if event.tag not in (None, "!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:python/tuple"):
            raise self.fail(event, f"the tag {event.tag} is not allowed: this file is plain data")
        before, deepest, self.deepest = self.count, self.deepest, 0
        self.grow(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = plain_scalar(event.value) if not event.style and not event.tag else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(event, depth)
        else:
            value = self.mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.count - before, self.deepest - depth
        self.deepest = max(self.deepest, deepest)
        return value

    def grow(self, event: Any, count: int, depth: int) -> None:
        self.count += count
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self.fail(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if self.count > MAX_VALUES:
            raise self.fail(event, _too_many_values())

    def sequence(self, start: Any, depth: int) -> YamlList:
        items = YamlList()
        items.line, items.lines = _line(start), {}
        previous: Any = start
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            if start.flow_style and _continues_number(previous, event):
                raise self.fail(event, separator_in(f"{previous.value},{_plain_text(event)}"))
            previous = event
            if _line(event) != items.line:
                items.lines[len(items)] = _line(event)
            items.append(self.value(event, depth + 1))
        return items

    def mapping(self, start: Any, depth: int) -> YamlMap:
        items, merged = YamlMap(), []
        items.line, items.lines = _line(start), {}
        previous = ""
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.fail(event, "a key must be plain text")
            key, value = event.value, self.value(opening := next(self.events), depth + 1)
            # YAML reads {alpha: 0,5} as a zero, and a key "5" without a value.
            if start.flow_style and value is None and key[:1].isdigit() and _DIGITS.fullmatch(previous):
                raise self.fail(event, separator_in(f"{previous},{key}"))
            previous = _plain_text(opening)
            if key in self.verbatim and previous and value is not None:
                value = previous
                if anchor := getattr(opening, "anchor", None):
                    self.anchors[anchor] = value, 1, 0
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(other, YamlMap) for other in merged):
                    raise self.fail(event, "'<<' takes a mapping or a list of mappings")
            elif key in items:
                raise self.fail(event, f"duplicate key {key!r}; it is already on line {items.lines[key]}")
            else:
                items[key], items.lines[key] = value, _line(event)
        for other in merged:
            for key in other:
                if key not in items:
                    items[key], items.lines[key] = other[key], other.lines[key]
        return items

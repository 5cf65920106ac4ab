"""Where `diff`, `report` and `known` write: standard output, or the file given with `-o`."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterable, Sequence

from rich.console import Console

from opcheck.errors import UsageError
from opcheck.report.io import check_writable, replacing

_SUFFIXES = {
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".xml": "junit",
    ".csv": "csv",
}


def implied_format(output: str | None) -> str | None:
    return _SUFFIXES.get(os.path.splitext(output or "")[1].lower())


def chosen_format(given: str | None, output: str | None, formats: Sequence[str]) -> str:
    """`--format`; failing that, what the file's suffix says; failing that, the table."""
    implied = implied_format(output)
    return given or (implied if implied is not None and implied in formats else "table")


def check_output(output: str | None, inputs: Iterable[str]) -> None:
    if output is None or output == "-":
        return
    for source in inputs:
        if os.path.isfile(output) and os.path.exists(source) and os.path.samefile(source, output):
            raise UsageError(f"-o {output} would overwrite an input; name another file")
    check_writable(output)


def write(content: str, output: str | None) -> None:
    """Always UTF-8, as the HTML and the XML say of themselves, whatever the locale."""
    data = content.encode(errors="backslashreplace")
    if output is None or output == "-":
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        with replacing(output) as file:
            file.write(data)


def write_table(show: Callable[[Console], None], output: str | None) -> None:
    """To a file, with no colour and at 80 columns."""
    if output is None or output == "-":
        show(Console())
    else:
        buffer = io.StringIO()
        show(Console(file=buffer, width=80, color_system=None))
        write(buffer.getvalue(), output)

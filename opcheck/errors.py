"""Exit codes, and the exceptions that reach a user as one message with no traceback."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    CLEAN = 0
    FINDINGS = 1
    USAGE = 2
    NOTHING_CHECKED = 3
    INTERNAL = 4
    INTERRUPTED = 130


class OpcheckError(Exception):
    """A problem that the user can mend; the message says how."""

    exit_code = ExitCode.USAGE
    #: More lines for the command line to print, from whoever knows more than the code that raised it.
    notes: Sequence[str] = ()


class UsageError(OpcheckError):
    """A flag, an option or a path is wrong."""


class FileError(OpcheckError):
    """A spec, known-issues file or report is wrong. Reads `path:line: cause`."""

    def __init__(self, path: object, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = str(path), line, cause

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.cause}" if self.line else f"{self.path}: {self.cause}"


class NotAnOperator(OpcheckError):
    """A dotted name is outside what a spec may call, or names nothing."""


class OperatorMissing(OpcheckError):
    """A name may be a real operator, but the package that holds it is not loaded here."""


class BackendUnavailable(OpcheckError):
    """A backend cannot run on this machine."""

    exit_code = ExitCode.NOTHING_CHECKED

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(reason, fix)
        self.reason, self.fix = reason, fix

    def __str__(self) -> str:
        return f"{self.reason}; {self.fix}"


class CannotJudge(Exception):
    """A case can be neither passed nor failed here. It becomes `skipped`, with this reason."""


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """Return "; did you mean 'x'?" for the nearest choice, or nothing if none is near."""
    nearest = get_close_matches(str(word), list(choices), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def describe(error: BaseException, limit: int = 600) -> str:
    """An exception as one short line for a report."""
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return text if len(text) <= limit else text[: limit - 3] + "..."

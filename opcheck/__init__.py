"""Tells you whether an operator computes the right numbers on your backend."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opcheck.api import CheckFailed, check
    from opcheck.errors import OpcheckError
    from opcheck.report.io import read_report
    from opcheck.report.model import Report, Result
    from opcheck.watch.context import watching

__version__ = "0.1.0"

__all__ = [
    "CheckFailed",
    "OpcheckError",
    "Report",
    "Result",
    "__version__",
    "check",
    "read_report",
    "watching",
]

#: Imported on first use: the command line and every pytest session import this package.
_HOMES = {
    "CheckFailed": "api",
    "check": "api",
    "OpcheckError": "errors",
    "read_report": "report.io",
    "Report": "report.model",
    "Result": "report.model",
    "watching": "watch.context",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

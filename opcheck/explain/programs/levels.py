"""Which of ONNX Runtime's optimisation levels brings a fault in."""

from __future__ import annotations

from collections.abc import Callable

from opcheck.backends.onnx.levels import LEVELS, OPTION
from opcheck.report.model import BackendInfo


def lowest_level(backend: BackendInfo, fails_at: Callable[[str], bool]) -> str:
    """The backend's own level is known to fail."""
    own = str(backend.options[OPTION])
    return next(filter(fails_at, LEVELS[: LEVELS.index(own)]), own)


def level_note(level: str) -> str:
    if level == LEVELS[0]:
        return "fails with ONNX Runtime's optimisation off, so the exporter or a kernel is at fault"
    return f"comes in with {OPTION}={level}, and not below that"

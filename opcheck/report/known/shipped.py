"""The known-issues file that comes with opcheck."""

from __future__ import annotations

from pathlib import Path

NAME = "torch_npu"
PATH = Path(__file__).with_name("torch_npu.yaml")


def is_meant_by(word: str | Path) -> bool:
    """A file of the user's own comes first."""
    return str(word) == NAME and not Path(word).is_file()

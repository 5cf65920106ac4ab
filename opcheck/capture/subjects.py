"""Which operator a test file is about. No torch."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import SequenceMatcher
from pathlib import Path

#: How alike a file's name and an operator's must be, from 0 to 1.
_ALIKE = 0.6
_CALLED = re.compile(rb"\b((?:torch_npu|torch|F)\.[\w.]*\w)\(")
_AFFIXES = re.compile(r"^(test_+)?(atb_|npu_)*|_(backward|grad|out|list|scalar)(?=_|$)")
_PREPARES = re.compile(r"(rand\w*|zeros\w*|ones\w*|full\w*|arange|to|half|float|clone|view|reshape|copy)_?")


def lost_subject(path: Path, kept: Collection[str], lost: Collection[str]) -> str | None:
    """The file's main operator, if none of its calls was kept. It is told by the file's name.

    The empty text stands for an operator that was lost and cannot be named.
    """
    written = [name.decode() for name in _CALLED.findall(path.read_bytes())]
    stem = _word(path.stem)
    # Of equally good names, the first wins.
    likeness = {op: SequenceMatcher(None, stem, _word(op)).ratio() for op in (*kept, *lost, *written)}
    best = max(likeness, key=likeness.__getitem__, default="")
    if best and likeness[best] >= _ALIKE:
        return None if best in kept else best
    if vendor := [op for op in lost if "npu" in op]:
        return vendor[0]
    return None if any(not _PREPARES.fullmatch(_word(op)) for op in kept) else next(iter(lost), "")


def _word(name: str) -> str:
    last = (
        name.split(".")[3] if name.startswith("torch.ops.") and name.count(".") > 2 else name.split(".")[-1]
    )
    return _AFFIXES.sub("", last.lower().strip("_")).replace("_", "")

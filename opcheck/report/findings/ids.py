"""What the id of a case says about it."""

from __future__ import annotations

from opcheck.core.case import MAX_SKETCH
from opcheck.report.model import Result


def whole_words(result: Result) -> list[str]:
    """`case_words`, with those that a long id had no room for, and never one that is cut in two."""
    words = case_words(result.case)
    if result.sketch:
        return [result.dtype, *filter(None, result.sketch.split(","))]
    return words[:-1] if len(",".join(words[1:])) >= MAX_SKETCH else words


def has_empty_input(case: str) -> bool:
    """Going by the shapes in the id, since a call that crashed has recorded nothing else of its inputs."""
    return any("0" in shape.split("x") for shapes in case_words(case)[1:2] for shape in shapes.split("+"))


def case_words(case: str) -> list[str]:
    """The words of an id between its operator and its digest: dtype, shapes, values, layout, arguments."""
    return [word for part in case.split("/")[1:-1] for word in part.split(",") if word]

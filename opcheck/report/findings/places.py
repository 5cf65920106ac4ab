"""When and where a watched program made a call."""

from __future__ import annotations

from opcheck.report.model import Origin, Result


def time_of(call: Result | Origin) -> tuple[int, int, int]:
    """Sorts the calls of a program, earliest first. Ranks keep pace with each other."""
    place = call.place
    return (call.step or 0, place.call, place.rank or 0) if place else (0, 0, 0)


def module_name(model: str | None, module: str | None) -> str:
    """The outermost module has no name of its own."""
    return "outside any module" if module is None else module or model or "the model"


def place_line(call: Result | Origin) -> str:
    """As "in blocks.1.act (GELU), backward, step 3". Empty if it has no place. Not yet safe to print."""
    place, parts = call.place, []
    if call.module is not None:
        layer = f" ({place.layer})" if place and place.layer and call.module else ""
        parts.append(f"in {module_name(place.model if place else None, call.module)}{layer}")
    elif place:
        parts.append(module_name(None, None))
    parts += [place.phase] if place else []
    parts += [] if call.step is None else [f"step {call.step}"]
    parts += [f"rank {place.rank}"] if place and place.rank is not None else []
    return ", ".join(parts)


def place_facts(call: Result | Origin) -> list[tuple[str, str]]:
    source = call.place and call.place.source
    return [(label, words) for label, words in (("where", place_line(call)), ("source", source)) if words]

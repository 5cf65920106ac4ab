"""Other ways to differentiate one call. A variant keeps its case's id, and so its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from opcheck.core.case import Case
from opcheck.core.cotangents import COTANGENT_LAYOUTS, REPEATING_COTANGENTS, cotangent_spec
from opcheck.core.layouts import placement

#: Of up to this many inputs or outputs, every subset is tried. Of more, each alone and each left out.
_ALL_SUBSETS = 4
#: A long list of tensors is stood for by its first few and its last.
_SINGLED_OUT = 6


def variants(case: Case, outputs: Mapping[int, tuple[int, ...]]) -> Iterator[dict[str, object]]:
    """Changes for `varied`. `outputs` are the shapes of those that get a cotangent, by position."""
    if case.backward == "once":
        yield {"backward": "twice"}
    seen = {_memory("contiguous", outputs), _memory(case.cotangent, outputs)}
    for layout in () if case.cotangent in REPEATING_COTANGENTS else COTANGENT_LAYOUTS:
        if (memory := _memory(layout, outputs)) not in seen:
            seen.add(memory)
            yield {"cotangent": layout}
    for subset in _subsets([at for at, (_, spec) in enumerate(case.inputs) if spec.grad]):
        yield {"tracked": subset}
    for subset in _subsets(list(outputs)):
        yield {"cotangent_for": subset}


def varied(case: Case, change: Mapping[str, object]) -> Case:
    """`tracked` gives the positions of the inputs that still require a gradient."""
    if isinstance(tracked := change.get("tracked"), tuple):
        return case.with_inputs(replace(spec, grad=at in tracked) for at, (_, spec) in enumerate(case.inputs))
    return replace(case, **change)  # type: ignore[arg-type]


def condition(case: Case, change: Mapping[str, object]) -> str:
    """When a fault shows that needs this change."""
    if isinstance(tracked := change.get("tracked"), tuple):
        return f"when no input but {', '.join(case.inputs[at][0] for at in tracked)} requires a gradient"
    if isinstance(seeded := change.get("cotangent_for"), tuple):
        return f"when no output but {', '.join(map(str, seeded))} gets a cotangent"
    if "cotangent" in change:
        return f"when the cotangent's layout is {change['cotangent']}"
    return "in a second backward pass over the same graph"


def _subsets(items: Sequence[int]) -> list[tuple[int, ...]]:
    """Without the whole, and the empty one."""
    if len(items) <= _ALL_SUBSETS:
        return [subset for size in range(1, len(items)) for subset in combinations(items, size)]
    chosen = [*items[:-1][: _SINGLED_OUT - 1], items[-1]]
    return [(one,) for one in chosen] + [tuple(item for item in items if item != one) for one in chosen]


def _memory(layout: str, outputs: Mapping[int, tuple[int, ...]]) -> tuple[object, ...]:
    """Equal for layouts that put every element in the same place."""
    found: list[tuple[int, tuple[int, ...]]] = []
    for shape in outputs.values():
        place = placement(cotangent_spec("offset" if layout == "contiguous" else layout, shape, ""))
        if place is None and 0 not in shape:
            found.append((0, ()))
        elif place is not None:
            steps = tuple(stride for size, stride in zip(shape, place.strides, strict=True) if size > 1)
            found.append((0 if layout == "contiguous" else place.offset, steps))
    return tuple(found)

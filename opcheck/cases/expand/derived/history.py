"""A call just after a near twin, which a cache with an incomplete key, or a stale workspace, takes it for.

A cache that keeps its first entry may hold a key from any other case. So each pair gets a length of its own.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from opcheck.cases.expand.derived.arguments import Slot, arguments, with_argument
from opcheck.cases.expand.derived.axes import map_arguments
from opcheck.cases.expand.derived.layouts import laid_out
from opcheck.cases.expand.derived.seeds import Derived, Seed, Seeds
from opcheck.cases.expand.generate import FULL, STANDARD
from opcheck.cases.expand.gradients import without_gradients
from opcheck.cases.ids import identified
from opcheck.core.case import Arg, Case, Constant, Data, TensorSpec, map_leaves
from opcheck.core.dtypes import differentiable
from opcheck.spec.arguments import leaves

#: Whether the standard level runs it, the earlier call, and the judged one. None if it cannot be made.
Pair = tuple[bool, Case | None, Case | None]
Pairs = Iterator[Pair]

TAG = "twin"
_ANY_VALUES = ("normal", "integers", "ties", "halves")
_OWN_LENGTHS = range(12, 44)
#: Equal to six significant digits, and from 0.1 down to six decimals too; 44 or more float32 steps apart.
_SEVENTH_DIGIT = (1.0000049, 0.9999996)
#: Both are zero to six decimals.
_NEAR_ZERO = (4e-7, 1e-7)


def twins(seeds: Seeds) -> Derived:
    """The standard level has each pair in one order and one dtype. The full level has both, and all."""
    kinds = (
        _values,
        _lengths,
        _swapped,
        _broadcast,
        _options,
        _dims,
        _numbers,
        _number_types,
        _strides,
        _dtypes,
    )
    for dtype in seeds.dtypes if seeds.level == FULL else seeds.dtypes[:1]:
        calls = [seed for seed in seeds.calls(dtype=dtype) if seed.case.inputs]
        for kind in kinds if calls else ():
            for is_usual, earlier, case in kind(seeds, calls):
                if earlier is None or case is None:
                    continue
                is_first = dtype == seeds.dtypes[0]
                if is_usual or is_first:
                    # For these the standard level spares the backward pass.
                    is_brief = kind is _dtypes or (seeds.is_flat and kind in (_swapped, _strides))
                    yield STANDARD if is_usual and is_first and not is_brief else FULL, _after(earlier, case)
                    if is_usual and is_first and (is_brief or seeds.level == FULL):
                        yield STANDARD if is_brief else FULL, without_gradients(_after(earlier, case))
                if is_first and seeds.level == FULL:
                    yield FULL, _after(case, earlier)


def needs_new_graphs(case: Case) -> bool:
    """Whether it is a twin of another signature, for which a backend that compiles builds two graphs."""
    if case.derived != TAG:
        return False
    blank = Data("fill", (0,))
    own, earlier = (
        repr(call.bind(replace(tensor, data=blank) for _, tensor in call.inputs))
        for call in (case, *case.after)
    )
    return own != earlier


def _after(earlier: Case, case: Case) -> Case:
    return replace(case, after=(identified(earlier),))


def _own(seeds: Seeds, seed: Seed, *salt: object) -> dict[int, int]:
    """A length for the call's longest axis that few other cases have."""
    if not seed.axes.lengths:
        return {}
    axis = max(seed.axes.lengths)
    length = _OWN_LENGTHS[seeds.turn(len(_OWN_LENGTHS), *salt)]
    return {axis: length} if seed.axes.resize({axis: length}) else {}


def _apart(seeds: Seeds, seed: Seed, *salt: object) -> Case:
    return seed.axes.resize(_own(seeds, seed, *salt)) or seed.case


def _on(case: Case, data: Data, count: int | None = None) -> Case:
    """With `data` in the first `count`, or all, of the floating-point tensors that take any values."""
    tensors = [tensor for _, tensor in case.inputs]
    free = [at for at, t in enumerate(tensors) if t.data.kind in _ANY_VALUES and differentiable(t.dtype)][
        :count
    ]
    return case.with_inputs(replace(t, data=data) if at in free else t for at, t in enumerate(tensors))


def _values(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """Other values, at the addresses that the allocator hands out again; and a plan made for inference."""
    yield True, _on(calls[0].case, Data("normal", (0, 30))), calls[0].case
    if calls[0].case.grad:
        case = _apart(seeds, calls[-1], "inference")
        yield not seeds.is_flat, without_gradients(case), case


def _lengths(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """Longer along every axis, with NaN to leave in a workspace; then along each axis alone, by turns."""
    for number, seed in enumerate(dict.fromkeys((0, len(calls) - 1))):
        axes = calls[seed].axes
        own = {axis: axis for axis in axes.lengths} | _own(seeds, calls[seed], "larger", number)
        case, larger = axes.resize(own), axes.resize({axis: n + n // 4 + 1 for axis, n in own.items()})
        if larger and own and number == 0:
            takes_nan = {"few_nan", "special"} & {data for data in seeds.template.data if type(data) is str}
            yield True, _on(larger, Data("fill", (math.nan,))) if takes_nan else larger, case
        elif own:
            yield True, case and without_gradients(case), larger and without_gradients(larger)
    axes = calls[0].axes
    for number, axis in enumerate(axes.lengths):
        own = _own(seeds, calls[0], "axis", number)
        short, long = axes.resize(own), axes.resize({**own, axis: 2 * own.get(axis, axis) + 1})
        # An elementwise kernel sees one run of elements.
        is_usual = number < (1 if seeds.is_flat else 4)
        yield (is_usual, long, short) if number % 2 else (is_usual, short, long)


def _swapped(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """The same number of elements, with the lengths of two neighbouring axes exchanged."""
    axes = calls[0].axes
    # The tensors of a list do not share their axes.
    own = [axis for axis in axes.lengths if all("." not in label for label, _ in calls[0].case.inputs)]
    for number, (inner, outer) in enumerate(pairwise(reversed(own))):
        length = _OWN_LENGTHS[seeds.turn(len(_OWN_LENGTHS), "swapped", number)]
        other = min(inner, outer, _OWN_LENGTHS[0] - 1)
        earlier, case = axes.resize({inner: length, outer: other}), axes.resize({inner: other, outer: length})
        yield number < (1 if seeds.is_flat else 2), earlier, case


def _broadcast(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """One operand as a row, and then as a column, of a square. Every element count stays the same."""
    first = calls[0].case.inputs
    if seeds.spec.traits.elementwise and len(first) > 1:
        for position in range(min(len(first), 4)):
            side = _OWN_LENGTHS[seeds.turn(len(_OWN_LENGTHS) - 4, "broadcast") + position]
            full = _shaped(calls[0].case, lambda _, t: t.shape and (side, side))  # noqa: B023
            yield True, _with_shape(full, position, (1, side)), _with_shape(full, position, (side, 1))
        return
    # Elsewhere, a tensor broadcasts if the spec gives it with an axis of length 1.
    seen = set()
    for seed in calls:
        for position, (label, tensor) in enumerate(seed.case.inputs if len(seed.case.inputs) > 1 else ()):
            if 1 in tensor.shape and max(tensor.shape) > 1 and label not in seen and "." not in label:
                seen.add(label)
                side = 6 + seeds.turn(5, "broadcast", label)
                if square := seed.axes.resize(dict.fromkeys(seed.axes.lengths, side)):
                    shape = square.inputs[position][1].shape
                    at = next(at for at, pair in enumerate(pairwise(shape)) if pair.count(1) == 1)
                    moved = (*shape[:at], shape[at + 1], shape[at], *shape[at + 2 :])
                    yield True, _with_shape(square, position, moved), square


def _shaped(case: Case, shape_of: Callable[[int, TensorSpec], tuple[int, ...]]) -> Case:
    return case.with_inputs(replace(t, shape=shape_of(at, t)) for at, (_, t) in enumerate(case.inputs))


def _with_shape(case: Case, position: int, shape: tuple[int, ...]) -> Case | None:
    if position in case.targets or not case.inputs[position][1].shape:
        return None
    return _shaped(case, lambda at, tensor: shape if at == position else tensor.shape)


def _options(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """The same tensors with one argument changed or left out, or with one more tensor."""
    seen: defaultdict[Slot, set[tuple[str, bool]]] = defaultdict(set)
    optional: set[tuple[Slot, ...]] = set()
    plain = dict(_settings(calls[0].case))
    for number, seed in enumerate(calls[1:]):
        own = _own(seeds, calls[0], "options", number)
        if not own.keys() <= seed.axes.lengths.keys() or _shapes(seed.case) != _shapes(calls[0].case):
            continue
        base, case = calls[0].axes.resize(own), seed.axes.resize(own)
        if base is None or case is None:
            continue
        given, others = dict(_settings(case)), dict(_settings(base))
        changed = [slot for slot, arg in _settings(seed.case) if repr(plain.get(slot)) != repr(arg)]
        tensors = [slot for slot in changed if _holds_tensor(given[slot])]
        # Tensors come in sets, as a mean and a variance do. Absent and then present, and the reverse.
        if tensors and (key := tuple(tensors)) not in optional:
            optional.add(key)
            yield True, base, case
            if len(base.inputs) != len(case.inputs):
                own = _own(seeds, calls[0], "optional", number)
                yield True, seed.axes.resize(own), calls[0].axes.resize(own)
        for slot in () if tensors and changed[1:] else changed:
            # A flag may matter only beside other options. Without its `dim`, a call may not take those.
            value = (repr(given[slot]), type(given[slot]) is bool and len(changed) > 1)
            if not (tensors or value in seen[slot] or (changed[1:] and slot == "dim")):
                seen[slot].add(value)
                # The first value of a word or a dtype is often the default, spelt out.
                is_usual = len(seen[slot]) <= (1 if type(given[slot]) in (int, float, tuple) else 2)
                # A `dtype` does nothing to a tensor that has it.
                is_idle = given[slot] == Constant(case.dtype) and "float16" in seeds.spec.dtypes
                typed = _in_dtype(case, "float16") if is_idle else case
                yield is_usual, _with_setting(typed, slot, others), typed


def _holds_tensor(arg: Arg) -> bool:
    return any(isinstance(leaf, TensorSpec) for leaf in leaves(arg))


def _shapes(case: Case) -> list[tuple[int, ...]]:
    return [arg.shape for arg in case.args[:1] if isinstance(arg, TensorSpec)]


def _settings(case: Case) -> Iterator[tuple[Slot, Arg]]:
    yield from arguments(case)
    yield from (case.init or {}).items()


def _with_setting(case: Case, slot: Slot, source: dict[Slot, Arg]) -> Case:
    """With the argument as `source` has it, or without it."""
    if isinstance(slot, int):
        return (
            with_argument(case, slot, source[slot])
            if slot in source
            else replace(case, args=case.args[:slot])
        )
    group = "kwargs" if slot in case.kwargs else "init"
    named = {name: source.get(name) if name == slot else arg for name, arg in getattr(case, group).items()}
    kept = {name: arg for name, arg in named.items() if name != slot or slot in source}
    return replace(case, kwargs=kept) if group == "kwargs" else replace(case, init=kept)


def _dims(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """Along each of the last two axes, of one length. In Python, -1 and -2 even have the same hash."""
    for seed in calls:
        dim, rank = seed.axes.dim, len(seed.case.inputs[0][1].shape)
        slots = [slot for slot, arg in _settings(seed.case) if type(arg) is int and arg == dim]
        if slots and rank > 1:
            last = [axis for axis in seed.case.inputs[0][1].shape[-2:] if axis in seed.axes.lengths]
            side = _OWN_LENGTHS[seeds.turn(8, "dims")]
            if len(seed.case.inputs) > 1:
                last, side = list(seed.axes.lengths), side if rank == 2 else 6
            if case := seed.axes.resize(dict.fromkeys(last, side)):
                slot = "dim" if "dim" in slots else slots[0]
                yield True, _with_setting(case, slot, {slot: -2}), _with_setting(case, slot, {slot: -1})
                return


def _numbers(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """A number that differs only in its seventh digit or later, on data with which that shows."""
    traits = seeds.spec.traits
    for seed, slot, value in _floats(seeds, calls):
        size = 10.0 ** math.floor(math.log10(abs(value)))
        size = math.copysign(min(size, 0.1) if seeds.is_flat or traits.exact else size, value)
        is_guard = slot in ("eps", "epsilon") or abs(size) < 1e-3
        near = [size * factor for factor in _SEVENTH_DIGIT]
        case = _apart(seeds, seed, "digit", slot)
        if traits.elementwise:
            case = _on(case, Data("points", (abs(near[1]), abs(sum(near)) / 2)), 1)
        elif is_guard:
            case = _on(case, Data("normal", (0, abs(size) / 100)), 1)
        yield _number_pair(case, slot, size, _SEVENTH_DIGIT)
        if abs(size) >= 1:
            case = _apart(seeds, seed, "decimal", slot)
            yield _number_pair(case, slot, math.copysign(0.1, value), _SEVENTH_DIGIT)
        elif traits.elementwise or traits.exact or is_guard:
            case = _on(
                _apart(seeds, seed, "zero", slot),
                Data("normal", (0, 1e-9 if not traits.elementwise else 1e-6)),
                1,
            )
            yield _number_pair(case, slot, math.copysign(1, value), _NEAR_ZERO)
        # These are one number in float32.
        if "float64" in seeds.spec.dtypes:
            case = _in_dtype(_apart(seeds, seed, "float64", slot), "float64")
            yield _number_pair(case, slot, value, (1 + 2e-9, 1 + 1e-9))
        if traits.elementwise or traits.exact:
            case = _apart(seeds, seed, "sign", slot)
            yield traits.exact, _with_number(case, slot, 0.0), _with_number(case, slot, -0.0)


def _floats(seeds: Seeds, calls: list[Seed]) -> Iterator[tuple[Seed, Slot, float]]:
    """Each argument that is a Python float, or holds some, in the first call that has it."""
    seen = set()
    for seed in (*calls, *seeds.extras(calls[0].case.dtype)):
        for slot, arg in _settings(seed.case) if seed.case.inputs else ():
            value = next(iter(arg), None) if isinstance(arg, tuple) else arg
            if type(value) is float and 1e-30 < abs(value) < 1e30 and slot not in seen:
                seen.add(slot)
                yield seed, slot, value


def _number_pair(case: Case, slot: Slot, size: float, factors: tuple[float, float]) -> Pair:
    return True, _with_number(case, slot, size * factors[0]), _with_number(case, slot, size * factors[1])


def _with_number(case: Case, slot: Slot, number: float) -> Case:
    old = dict(_settings(case))[slot]
    return _with_setting(case, slot, {slot: map_leaves(old, lambda _: number)})


def _number_types(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """1, 1.0 and True are equal as keys, and promote a tensor to different dtypes."""
    if not seeds.spec.traits.elementwise or calls[0].case.dtype != seeds.dtypes[0]:
        return
    for dtype, earlier, number in (("int32", 1, 1.0), ("bool", True, 1)):
        for seed, slot, _ in _floats(seeds, calls) if dtype in seeds.spec.dtypes else ():
            if typed := seeds.changed(seed, dtype):
                case = _apart(seeds, typed, "type", slot)
                yield True, _with_number(case, slot, earlier), _with_number(case, slot, number)
                break


def _strides(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """Each tensor alone in another layout."""
    seed = max(calls, key=lambda seed: len(seed.case.inputs))
    for position in range(min(len(seed.case.inputs), 4)):
        has_usual = position > 2
        for layout in sorted(seeds.template.derived_layouts, key=lambda name: name != "transposed"):
            case = _apart(seeds, seed, "strides", position, layout)
            if laid := laid_out(case, layout, [position]):
                yield (not has_usual, laid, case) if position % 2 else (not has_usual, case, laid)
                has_usual = True


def _dtypes(seeds: Seeds, calls: list[Seed]) -> Pairs:
    """Two dtypes of one size are the likeliest to share a plan."""
    if calls[0].case.dtype != seeds.dtypes[0]:
        return
    pairs = (("float16", "bfloat16"), ("float32", "float16"), ("int32", "float32"), ("int64", "int32"))
    for number, pair in enumerate(pair for pair in pairs if set(pair) <= set(seeds.spec.dtypes)):
        earlier, seed = (seeds.changed(calls[0], dtype) for dtype in pair)
        if earlier and seed:
            yield number == 0, _apart(seeds, earlier, "dtype", number), _apart(seeds, seed, "dtype", number)


def _in_dtype(case: Case, dtype: str) -> Case:
    def leaf(arg: Arg) -> Arg:
        return replace(arg, dtype=dtype) if isinstance(arg, TensorSpec) and arg.dtype == case.dtype else arg

    return replace(map_arguments(case, leaf), dtype=dtype)

"""A Case: one call of one operator, as plain data that any process can turn into tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from opcheck.core.contract import Contract
from opcheck.core.programs.model import is_source
from opcheck.core.programs.syntax import read_source
from opcheck.core.traits import Tolerance, Traits

Layout = Literal[
    "contiguous",
    "transposed",
    "sliced",
    "offset",
    "expanded",
    "channels_last",
    "permuted",
    "padded",
    "padded_columns",
    "padded_channels",
    "expanded_last",
    "strided",
]
#: "inplace" changes and returns its first argument; "out" is given `out=`.
Form = Literal["plain", "inplace", "out"]
#: The input with this `memory` is also what a call of the "out" form is given as `out=`.
OUT = "out"
#: A `reference` that starts so is the one that a file of kernels gives for the name that follows.
IN_FILE = "KERNELS."
#: A `function` that starts so is a program: one function of several operators, which the backend runs as a
#: whole and the oracle runs in float64. Its contract's `overwrites` are the inputs that it writes to.
PROGRAM = "program."
#: "twice" judges a second pass over a retained graph; "second_order" also differentiates the gradients.
BACKWARD_PASSES = ("once", "twice", "second_order")
#: The kinds of data that give each element, and so mean nothing in another shape.
LITERAL_KINDS = ("values", "file")
#: The fields of a case that say how its backward pass is run.
BACKWARD_DEFAULTS: dict[str, Any] = {"cotangent": "contiguous", "cotangent_for": (), "backward": "once"}


@dataclass(frozen=True)
class Data:
    """A recipe for a tensor's values, such as `Data("uniform", (-2, 100))`.

    `Data("values", flat)` holds the elements themselves in row-major order, and
    `Data("fill", (x,))` one value for all. `Data("file", source)` says where they are on disk.
    """

    kind: str
    params: tuple[Any, ...] = ()


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: str
    data: Data
    layout: Layout = "contiguous"
    #: Element strides, for the "strided" layout alone.
    strides: tuple[int, ...] | None = None
    npu_format: int | None = None
    names: tuple[str, ...] | None = None
    #: Whether this input's gradient is checked.
    grad: bool = False
    #: Inputs with one name here are one tensor. The first says what it is, and gets the whole gradient.
    memory: str | None = None
    #: For a later one of those: whether it is a view with the last two axes swapped.
    mirrored: bool = False

    @property
    def numel(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Constant:
    """A dtype or memory format as an argument: `Constant("float32")` is `torch.float32`."""

    name: str


#: What can grow in a large case, and the power of two that it grows past unless the case names another.
LARGE_BITS = {"elements": 31, "length": 23, "strides": 31}


@dataclass(frozen=True)
class Large:
    """Says that a case stands for calls that are made of it by growing something past `2**bits`."""

    #: The elements of each tensor, the length of each axis, or the strides of each input, in turn.
    what: Literal["elements", "length", "strides"]
    bits: Annotated[int, msgspec.Meta(ge=8, le=34)]
    #: What the spec's `axes` says: the sizes that must stay, and for others (size, least, most, multiple).
    fixed: tuple[int, ...] = ()
    lengths: tuple[tuple[int, int, int | None, int], ...] = ()

    def __str__(self) -> str:
        return f"{self.what}_past_2pow{self.bits}"


#: None, bool, int, float, complex, str, TensorSpec, Constant, or a tuple of these.
Arg = Any

#: The readable part of an id is cut to this many characters.
MAX_SKETCH = 100


class Bound(NamedTuple):
    """A case's arguments, with something in the place of each tensor."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    init: dict[str, Any]
    state: dict[str, Any]

    @property
    def keywords(self) -> dict[str, Any]:
        """What a function is given by name, also where it stands in for a module."""
        return {**self.init, **self.kwargs, **self.state}


@dataclass(frozen=True)
class Case:
    id: str
    #: The operator under test, as reports name it.
    op: str
    #: The dotted name that is called: `op` itself, or its in-place variant. Or a program's source.
    function: str
    dtype: str
    args: tuple[Arg, ...] = ()
    kwargs: dict[str, Arg] = field(default_factory=dict)
    form: Form = "plain"
    #: Set if `function` is a `torch.nn.Module` class: its constructor's keyword arguments.
    init: dict[str, Arg] | None = None
    #: The module's parameters and buffers by name. They are inputs like any other.
    state: dict[str, TensorSpec] = field(default_factory=dict)
    #: A dotted name, with the same arguments, that stands in for `function` on the CPU.
    reference: str | None = None
    #: Set if the call is invalid and must be refused: says what is wrong with it.
    raises: str | None = None
    traits: Traits = field(default_factory=Traits)
    tolerance: Tolerance | None = None
    #: The name of the spec that made it.
    spec: str = ""
    #: The kind of a case that the spec does not list, but that was derived from one of its calls.
    derived: str | None = None
    #: Calls that the backend makes first, in this order and in the same process. They are not judged, and
    #: have no earlier calls of their own.
    after: tuple[Case, ...] = ()
    #: How the gradients that flow into the outputs lie in memory: one of `cotangents.COTANGENT_LAYOUTS`.
    cotangent: str = "contiguous"
    large: Large | None = None
    #: The positions of the outputs that get a cotangent. Empty stands for all.
    cotangent_for: tuple[int, ...] = ()
    #: One of `BACKWARD_PASSES`.
    backward: str = "once"
    #: Chooses its values and cotangents, in place of the run's seed.
    seed: int | None = None
    #: Whether the judge may also try it with other backward passes.
    probed: bool = True
    contract: Contract | None = None
    #: Whether a compiler is to make one graph for all sizes, which other such calls of the function share.
    dynamic: bool = False

    @property
    def is_program(self) -> bool:
        """If so, it owes the very writes and views that it makes in eager torch, in the case's layouts."""
        return self.function.startswith(PROGRAM) or is_source(self.function)

    def may_overwrite(self, label: str) -> bool:
        """Whether the contract lets a kernel write to this input, or to the "cotangent"."""
        return self.contract is not None and label in self.contract.overwrites and not self.is_program

    @property
    def is_from_file(self) -> bool:
        """Whether its names are those of a file of kernels, and no operators."""
        return self.reference == IN_FILE + self.op == IN_FILE + self.function

    def seed_in(self, run_seed: int) -> int:
        return run_seed if self.seed is None else self.seed

    def called(self, name: str) -> Case:
        """The same case under another id. `dataclasses.replace` would forget what was worked out about it."""
        case = object.__new__(type(self))
        vars(case).update(vars(self), id=name)
        return case

    def alone(self) -> Case:
        """The same call, under the same id and so on the same values, with no call before it."""
        return replace(self, after=()) if self.after else self

    def bind(self, tensors: Iterable[Any], constant: Callable[[Constant], Any] = lambda same: same) -> Bound:
        """Put `tensors`, in the order of `inputs`, in their places. They may be specs or names too."""
        supply = iter(tensors)

        def leaf(arg: Arg) -> Any:
            if isinstance(arg, TensorSpec):
                return next(supply)
            return constant(arg) if isinstance(arg, Constant) else arg

        def named(group: dict[str, Any] | None) -> dict[str, Any]:
            return {name: map_leaves(arg, leaf) for name, arg in group.items()} if group else {}

        return Bound(map_leaves(self.args, leaf), named(self.kwargs), named(self.init), named(self.state))

    def with_inputs(self, specs: Iterable[TensorSpec]) -> Case:
        """The same call, under the same id, on other tensors."""
        bound = self.bind(specs)
        return replace(self, args=bound.args, kwargs=bound.kwargs, state=bound.state)

    @cached_property
    def inputs(self) -> tuple[tuple[str, TensorSpec], ...]:
        """Every tensor with its label (`0`, `1.2`, `weight`), in the order that all lists of tensors keep."""
        named = (*enumerate(self.args), *self.kwargs.items(), *self.state.items())
        return tuple(found for label, arg in named for found in _tensors(str(label), arg))

    @cached_property
    def targets(self) -> range:
        """The positions in `inputs` that an in-place call overwrites: all of its first argument."""
        if self.form != "inplace" or not self.inputs:
            return range(0)
        arguments = [label.partition(".")[0] for label, _ in self.inputs]
        return range(arguments.count(arguments[0]))

    @cached_property
    def writable(self) -> Sequence[int]:
        """Those, or else the positions that the contract names. They are the results if none is returned."""
        labels = [label for label, _ in self.inputs]
        if is_source(self.function):
            written = read_source(self.function).writable
            return [at for at, label in enumerate(labels) if int(label.partition(".")[0]) in written]
        named = self.contract.overwrites if self.contract else ()
        return self.targets or [labels.index(label) for label in named if label in labels]

    @cached_property
    def aliases(self) -> dict[int, int]:
        """For the position of each input that is an earlier one given again, the position of that one."""
        names = [tensor.memory for _, tensor in self.inputs]
        return {at: names.index(name) for at, name in enumerate(names) if name and names.index(name) < at}

    @cached_property
    def out_input(self) -> int | None:
        """The position of the input that is given as `out=` too."""
        found = (at for at, (_, tensor) in enumerate(self.inputs) if tensor.memory == OUT)
        return next(found, None) if self.form == "out" else None

    @property
    def shares_memory(self) -> bool:
        return bool(self.aliases) or self.out_input is not None

    @cached_property
    def grad(self) -> bool:
        return any(tensor.grad for _, tensor in self.inputs)

    @property
    def backward_options(self) -> dict[str, Any]:
        """The fields about the backward pass that are not at their defaults, if there is such a pass."""
        given = {n: value for n, usual in BACKWARD_DEFAULTS.items() if (value := getattr(self, n)) != usual}
        return given if given and self.grad else {}

    @cached_property
    def numel(self) -> int:
        return sum(tensor.numel for _, tensor in self.inputs)

    @property
    def weight(self) -> int:
        """The input elements of an ordinary case that takes as much time and memory."""
        return self.numel + (1 << self.large.bits >> 3 if self.large else 0)


def _tensors(label: str, arg: Arg) -> Iterator[tuple[str, TensorSpec]]:
    if isinstance(arg, TensorSpec):
        yield label, arg
    elif isinstance(arg, tuple):
        for position, item in enumerate(arg):
            yield from _tensors(f"{label}.{position}", item)


def map_leaves(arg: Arg, change: Callable[[Arg], Any]) -> Any:
    """Apply `change` to every value inside `arg`, in the order of `Case.inputs`."""
    if not isinstance(arg, tuple):
        return change(arg)
    return tuple([map_leaves(item, change) if isinstance(item, tuple) else change(item) for item in arg])

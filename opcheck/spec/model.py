"""A Spec: what one YAML entry says about one operator, once it has been checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from opcheck.core.case import Large
from opcheck.core.contract import Contract
from opcheck.core.layouts import COMPOUND_LAYOUTS
from opcheck.core.traits import Tolerance, Traits
from opcheck.spec.fields import Field

LEVELS = ("smoke", "standard", "full")
SIMPLE_LAYOUTS = ("contiguous", "transposed", "sliced", "offset", "expanded", "channels_last")
LAYOUTS = (*SIMPLE_LAYOUTS, *COMPOUND_LAYOUTS)
FORMS = ("plain", "inplace", "out")
#: What an argument can name in torch besides dtypes.
TORCH_NAMES = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d", "strided")
#: The names that a spec's `data` may list. `opcheck.cases.expand.recipes` says what each one draws.
RECIPES = (
    *("normal", "ladder", "moderate", "special", "points", "halves", "whole", "ties", "distinct"),
    *(
        "few_nan",
        "few_inf",
        "few_neginf",
        "positive",
        "negative",
        "constant",
        "shifted",
        "tiny",
        "wide",
        "large",
    ),
)

MAX_CASES = 100_000
MAX_ELEMENTS = 2**32
MAX_RANK = 64

Bounds = tuple[float | None, float | None]
#: Values for `$name` variables.
Bindings = Mapping[str, Field]


@dataclass(frozen=True)
class Values:
    """A kind of data with its parameters, such as `uniform: [-2, 100]`."""

    kind: str
    params: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Tensor:
    """A tensor as a spec gives it. What is None is left to the case or to the generator."""

    shape: tuple[int, ...]
    dtype: str | None = None
    values: Values | None = None
    layout: str | None = None
    strides: tuple[int, ...] | None = None
    npu_format: int | None = None
    names: tuple[str, ...] | None = None
    grad: bool | None = None
    #: Where generated values lie, but for the special ones.
    domain: Bounds | None = None
    #: Where all generated values lie. They are finite too.
    within: Bounds | None = None
    #: Generated integers are never zero.
    divisor: bool = False
    memory: str | None = None
    mirrored: bool = False
    #: For values from a file: the dtype that they have there.
    stored_dtype: str | None = None


@dataclass(frozen=True)
class TorchName:
    """A dtype or memory format as an argument."""

    name: str


@dataclass(frozen=True)
class Arguments:
    """The arguments of one call. Their leaves are Python scalars, `Tensor` and `TorchName`."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    init: dict[str, Any] | None
    state: dict[str, Tensor]
    #: Whether `$dtype` went into them. If not, they need not be read again for another dtype.
    by_dtype: bool
    #: Where each name under `kwargs`, `init` and `state` stands.
    origins: Mapping[str, Field] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class WrittenCase:
    """One row of one entry under `cases`, in one dtype."""

    arguments: Arguments
    dtype: str
    grad: bool
    form: Literal["plain", "inplace", "out"]
    level: str
    reference: str | None
    raises: str | None
    tolerances: Mapping[str, Tolerance]
    #: Values for the fields of a Case that `BACKWARD_DEFAULTS` names.
    backward: Mapping[str, Any] = field(default_factory=dict)
    #: The calls that come just before it, each with its operator.
    after: tuple[tuple[str, WrittenCase], ...] = ()
    seed: int | None = None
    large: Large | None = None


@dataclass(frozen=True)
class Axis:
    """Variables that change together, and the values that they take. The first row is the plain one."""

    rows: tuple[Bindings, ...]
    #: Whether these are keyword arguments, whose first row leaves them at their defaults.
    optional: bool = False


@dataclass(frozen=True)
class Extra:
    """An entry under `also`: the plain call with some variables or arguments changed."""

    bindings: Bindings
    call: Mapping[str, Field]
    data: tuple[str | Values, ...]
    dtypes: tuple[str, ...]
    level: str
    tag: str | None


@dataclass(frozen=True)
class Lengths:
    """What an axis may be resized to."""

    least: int = 0
    most: int | None = None
    multiple: int = 1

    def at_least(self, length: int) -> int:
        return -(-length // self.multiple) * self.multiple

    def allows(self, length: int) -> bool:
        return self.least <= length and (self.most is None or length <= self.most)


@dataclass(frozen=True)
class Sizing:
    """A spec's `axes`. An axis is known by its size in the call that is resized."""

    #: The calls to resize, each a change to the plain call. With none, the plain call is.
    calls: tuple[Extra, ...] = ()
    fixed: tuple[int, ...] = ()
    lengths: Mapping[int, Lengths] = field(default_factory=dict)
    #: Whether an axis of millions takes seconds, and so belongs to the full level.
    slow: bool = False


@dataclass(frozen=True)
class Template:
    """The call that generated cases vary."""

    call: Mapping[str, Field]
    axes: tuple[Axis, ...]
    extras: tuple[Extra, ...]
    data: tuple[str | Values, ...]
    layouts: tuple[str, ...]
    #: Those and the `more_layouts`, which only derived and fuzzed cases get.
    derived_layouts: tuple[str, ...]
    forms: tuple[str, ...]
    #: The dtypes that meet every size, layout and option; the others get fewer cases.
    main_dtypes: tuple[str, ...]
    #: A combination is left out if, for every key of one rule, it has one of the rule's values.
    exclude: tuple[Mapping[str, tuple[Any, ...]], ...]
    domain: Bounds | None
    points: tuple[float, ...]
    sizing: Sizing


@dataclass(frozen=True)
class Spec:
    name: str
    op: str
    path: str
    line: int | None
    dtypes: tuple[str, ...]
    grad: bool = False
    traits: Traits = field(default_factory=Traits)
    #: Whether the spec or its family gave `traits`. If not, they come from the built-in spec.
    own_traits: bool = False
    #: The spec's own `exact`, which holds over inherited traits.
    exact: bool | None = None
    family: str | None = None
    reference: str | None = None
    #: The name of the in-place variant, if it is not the usual one.
    inplace: str | None = None
    #: The source of the program that is called in place of `op`.
    program: str | None = None
    dynamic: bool = False
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    cases: tuple[WrittenCase, ...] = ()
    template: Template | None = None
    contract: Contract | None = None
    #: Parameters that no case sets, each with the reason.
    unexercised: Mapping[str, str] = field(default_factory=dict)

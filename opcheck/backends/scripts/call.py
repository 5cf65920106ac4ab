"""What a backend is given to write its part of a reproducer, and what it gives back."""

from __future__ import annotations

import builtins
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from opcheck.backends.scripts.literals import is_name
from opcheck.core.case import Case
from opcheck.core.formats import Array
from opcheck.report.model import BackendInfo

#: One tensor, a flat sequence of them, or anything else.
Returns = Literal["tensor", "sequence", "other"]

#: What scripts call their own variables and imports.
_TAKEN = re.compile(
    r"x[\d_]*|(cotangent|tensor)\d*|\w+_(memory|leaf)|torch\w*|ort|np|sys|inf|nan|zlib|base64|runpy|faulthandler"
    r"|call|out|outputs?|grads|got|expected|bound|before|device|kernels?|module|inputs|gradients|table|primitives"
    r"|model|exported|free|sharing|program|options|session|feed|names|values|exact|step|errors?|lean|counted|outcome|case|ok|found"
    r"|make_fx|tree_leaves|decode|open_backend|sdpa_kernel|decomposition_table|opcheck|held|result|turn|total|"
    r"pairs|directions|grads2|backend|earlier_call\d*|_|[A-Z]\w*"
)


class ExportedModel(NamedTuple):
    serialised: bytes
    #: Its graph, for a reader.
    text: str


@dataclass(frozen=True)
class ScriptCall:
    case: Case
    #: The values of its inputs, by label.
    arrays: Mapping[str, Array]
    backend: BackendInfo
    modules: Sequence[str]
    returns: Returns
    #: The shape and dtype of each output.
    output_slots: Sequence[tuple[tuple[int, ...], str]]
    #: By output position, with their dtypes. None if the case has no reference.
    cotangents: Mapping[int, tuple[Array, str]] | None
    #: The labels of the inputs that require a gradient, which alone can change the forward kernel.
    tracked: Sequence[str]
    #: Whether the script takes their gradients too.
    backward: bool
    #: Whether the script reads a result. If not, it has to wait for the device in another way.
    reads_result: bool
    #: Set if the script is to hold the model, and not to export it.
    model: ExportedModel | None = None

    @cached_property
    def names(self) -> dict[str, str]:
        """A variable for each input, by label."""
        names = {}
        imported = {module.partition(".")[0] for module in self.modules}
        for position, (label, _) in enumerate(self.case.inputs):
            if re.fullmatch(r"[0-9.]+", label):
                names[label] = "x" if len(self.case.inputs) == 1 else f"x{label.replace('.', '_')}"
            else:
                free = is_name(label) and not _TAKEN.fullmatch(label) and label not in imported
                shadows = hasattr(builtins, label) and label not in ("input", "min", "max")
                names[label] = label if free and not shadows else f"tensor{position}"
        return names

    @property
    def leaves(self) -> dict[str, str]:
        """The variables to differentiate by. A leaf may not be overwritten, so a target has another."""
        return {label: f"{name}_leaf" if name in self.targets else name for label, name in self.names.items()}

    @property
    def differentiated(self) -> Sequence[str]:
        return self.tracked if self.backward else ()

    @property
    def targets(self) -> list[str]:
        """The variables that the call may overwrite."""
        return [self.names[self.case.inputs[at][0]] for at in self.case.writable]

    @property
    def may_return_nothing(self) -> bool:
        """`torch._foreach_add_` and its kin need not: their results are what they wrote to."""
        return bool(self.targets) and self.returns != "tensor" and not self.case.is_program


@dataclass
class ScriptPart:
    """Lines of source, in the order in which they stand. `inputs` and `run` can be repeated."""

    imports: list[str] = field(default_factory=list)
    #: Switches, and what is called.
    setup: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    definitions: list[list[str]] = field(default_factory=list)
    run: list[str] = field(default_factory=list)
    #: Expressions for the results, once `run` is done. The first takes a position.
    output: str = "outputs[{}]"
    grads: dict[str, str] = field(default_factory=dict)
    second_grads: dict[str, str] = field(default_factory=dict)
    #: How many of the last lines of `run` are the backward pass, and what holds its cotangents, by position.
    backward_lines: int = 0
    cotangents: dict[int, str] = field(default_factory=dict)
    #: Whether the results are in an `Outcome` called `outcome`.
    through_opcheck: bool = False
    needs_torch: bool = True
    #: By label, for a backend that returns what it writes to its inputs.
    updated: dict[str, str] = field(default_factory=dict)

"""All that a script is written from, and the names that its parts share."""

from __future__ import annotations

import builtins
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from opcheck.core.case import Case
from opcheck.explain.facts import Facts
from opcheck.explain.literals import is_name
from opcheck.explain.sample import Sample
from opcheck.report.model import BackendInfo, Check

#: What scripts call their own variables and imports.
_TAKEN = re.compile(
    r"x[\d_]*|(cotangent|tensor)\d*|\w+_(memory|leaf)|torch\w*|ort|sys|inf|nan|zlib|base64|runpy|faulthandler"
    r"|call|out|outputs?|grads|got|expected|bound|before|device|kernels?|module|inputs|gradients|table|primitives"
    r"|model|program|options|session|feed|names|values|exact|step|errors?|lean|counted|outcome|case|ok|found"
    r"|make_fx|tree_leaves|decode|open_backend|sdpa_kernel|decomposition_table|opcheck|[A-Z]\w*"
)


@dataclass(frozen=True)
class Scene:
    sample: Sample
    check: Check
    facts: Facts
    backend: BackendInfo
    #: The id that the report gave the case, and the versions that this script was written on.
    origin: str
    versions: Mapping[str, str]
    modules: Sequence[str] = ()
    timeout: float = 60.0

    @property
    def case(self) -> Case:
        return self.sample.case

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

    @cached_property
    def differentiated(self) -> list[str]:
        """The labels of the inputs whose gradients the script takes."""
        in_output = self.check.name.startswith(("output", "updated", "refusal"))
        if in_output and self.check.status in ("mismatch", "imprecise", "error"):
            return []
        return self.tracked

    @cached_property
    def tracked(self) -> list[str]:
        """The labels of the inputs that require a gradient, which alone can change the forward kernel."""
        lacking = self.facts.without_derivative
        return [label for label, spec in self.case.inputs if spec.grad and label not in lacking]

    @property
    def targets(self) -> list[str]:
        """The variables that an in-place call overwrites."""
        return list(self.names.values())[: len(self.case.targets)]

    @property
    def subject(self) -> str:
        """What stands between the brackets of the check's name: a position among outputs, or a label."""
        return self.check.name.partition("[")[2][:-1]

    @property
    def output_slots(self) -> list[tuple[tuple[int, ...], str]]:
        return [slot for name, slot in self.facts.slots.items() if name.startswith("output")]

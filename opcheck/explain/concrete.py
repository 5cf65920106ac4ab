"""A case together with its values. A recipe draws new values for a new shape; these stay as they are."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from opcheck.core.arrays import is_constant
from opcheck.core.case import Case, Data, TensorSpec
from opcheck.core.formats import Array


@dataclass(frozen=True, eq=False)
class ConcreteCase:
    #: Its id never changes, since cotangents and recipes are seeded by it.
    case: Case
    #: By label, in float64, complex128, int64 or bool. A tensor that is absent still follows its recipe.
    arrays: Mapping[str, Array] = field(default_factory=dict)

    def with_case(self, **changes: Any) -> ConcreteCase:
        return ConcreteCase(replace(self.case, **changes), self.arrays)

    def with_specs(self, specs: Mapping[str, TensorSpec]) -> ConcreteCase:
        inputs = (specs.get(label, spec) for label, spec in self.case.inputs)
        return ConcreteCase(self.case.with_inputs(inputs), self.arrays)

    def with_arrays(self, arrays: Mapping[str, Array]) -> ConcreteCase:
        return ConcreteCase(self.case, {**self.arrays, **arrays})

    def runnable(self) -> Case:
        """The case with the values written into it."""
        specs = {
            label: replace(spec, data=_data(self.arrays[label]))
            for label, spec in self.case.inputs
            if label in self.arrays
        }
        return self.with_specs(specs).case


def _data(array: Array) -> Data:
    flat = array.reshape(-1)
    if is_constant(flat):
        return Data("fill", (flat[0].item() if flat.size else 0,))
    return Data("values", tuple(flat.tolist()))

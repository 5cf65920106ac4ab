"""The mpmath definitions agree with torch where torch is sound, so that either would expose the other."""

import numpy as np
import pytest
from opcheck.judge.arrays import flat
from opcheck.judge.differentiable import reference_for
from opcheck.judge.formulas import formula_name

from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.judge import definition
from opcheck.spec.load import load_specs

SPECS = [spec for spec in load_specs() if spec.template and spec.traits.elementwise and spec.grad]


def test_every_elementwise_operator_that_computes_has_a_formula():
    computed = [spec for spec in SPECS if not spec.traits.exact]
    assert [spec.op for spec in computed if not formula_name(spec.traits.formula or spec.op)] == []


@pytest.mark.parametrize("spec", [s for s in SPECS if formula_name(s.op)], ids=lambda spec: spec.name)
def test_value_and_derivative_agree_with_float64(spec):
    compared, seen = set(), set()
    for case in expand(spec, "standard", ["float32"]):
        ordinary = all(
            tensor.data.kind in ("normal", "uniform", "nonzero", "choice") for _, tensor in case.inputs
        )
        options = repr(sorted(case.kwargs))
        if not ordinary or options in seen or not 1 < case.numel < 5000:
            continue
        seen.add(options)
        reference = reference_for(case, make_inputs(case, 0), 0)
        if reference.pointwise is None:
            continue
        points = reference.pointwise.select(np.arange(min(6, reference.pointwise.size)))
        for name, tensor in points.reference().items():
            value_at = definition._evaluator(points, name)
            for position, expected in enumerate(flat(tensor)):
                if value_at and (value := value_at(position)) is not None:
                    assert value == pytest.approx(expected, rel=1e-6, abs=1e-12), (case.id, name)
                    compared.add(name)
    assert "output" in compared

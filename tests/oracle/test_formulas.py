"""The mpmath definitions agree with torch where torch is sound, so that either would expose the other."""

import numpy as np
import pytest
from mpmath import mp

from opcheck.cases.expand.specs import expand
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.oracle.arrays import flat
from opcheck.oracle.definitions.evaluate import by_definition
from opcheck.oracle.definitions.formulas import FORMULAS, formula_name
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
        if (points := Trial(case, Settings()).oracle.pointwise()) is None:
            continue
        points = points.select(np.arange(min(6, points.size)))
        for name, tensor in points.values.items():
            defined = by_definition(points, name, np.full(points.size, np.nan))
            if (known := ~np.isnan(defined)).any():
                assert defined[known] == pytest.approx(flat(tensor)[known], rel=1e-6, abs=1e-12), case.id
                compared.add(name)
    assert "output" in compared


@pytest.mark.parametrize("x", [1 + 2**-20, -1 - 2**-20, -1.0, 1 - 2**-20])
@pytest.mark.parametrize("exponent", [2.0**17, 2.0**17 + 1, -(2.0**17) - 1])
def test_a_power_with_a_huge_exponent_keeps_its_sign(x, exponent):
    with mp.workprec(400):
        assert float(FORMULAS["pow"](mp.mpf(x), mp.mpf(exponent))) == pytest.approx(x**exponent, rel=1e-13)

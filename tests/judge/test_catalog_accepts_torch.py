"""Every built-in spec accepts two right backends."""

from dataclasses import replace

import pytest
import torch
from torch.utils._pytree import tree_map

from opcheck.backends.base import Backend
from opcheck.backends.eager import run_eager
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import flatten, invoke
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.report.model import FINDINGS, BackendInfo
from opcheck.spec.load import load_specs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HIGHER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.float32: torch.float64}


class Plain(Backend):
    """torch's own kernel, as another backend."""

    info = BackendInfo("plain")

    def run(self, call):
        return run_eager(call, resolve(call.case.reference or call.case.function))


class Promoted(Backend):
    """torch's own kernel, one precision higher."""

    info = BackendInfo("promoted")

    def run(self, call):
        case, dtype = call.case, getattr(torch, call.case.dtype)
        function = resolve(case.reference or case.function)

        def kernel(*args, **kwargs):
            def cast(source, target):
                return lambda t: t.to(target) if torch.is_tensor(t) and t.dtype == source else t

            args, kwargs = tree_map(cast(dtype, HIGHER[dtype]), (args, kwargs))
            results = flatten(function(*args, **kwargs))
            return [t.to(e.dtype) for t, e in zip(results, usual, strict=True)]

        usual = flatten(invoke(case, function, [tensor.clone() for tensor in call.tensors]))
        return run_eager(call, kernel)


def keeps_its_meaning(trial):
    """A higher precision changes what these calls mean, or writes to a copy of their target."""
    case = trial.case
    dtypes = {tensor.dtype for _, tensor in case.inputs} - {"int64", "bool"}
    return (
        case.dtype in ("float16", "bfloat16", "float32")
        and dtypes == {case.dtype}
        and not any(tensor.names for _, tensor in case.inputs)
        and (case.form, case.init) == ("plain", None)
        and not (case.traits.rounds_scalars or case.traits.dtype_defaults or "dtype" in case.kwargs)
        and not trial.oracle.reference.updated
    )


def cases_of(spec):
    cases = [case for case in expand(spec, "smoke") if case.numel < 20_000] or expand(spec, "standard")
    # A reference stands in for an in-place operator only out of place.
    return [replace(case, form="plain") if case.reference else case for case in cases if not case.raises]


SPECS = [
    spec
    for spec in load_specs()
    if spec.template or any(not c.raises and c.form == "plain" for c in spec.cases)
]


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_spec(spec):
    passed = 0
    for case in cases_of(spec):
        trial = Trial(case, Settings())
        own = trial.judge(Plain())
        assert own.status not in FINDINGS, own
        passed += own.status == "pass"
        if own.status == "pass" and keeps_its_meaning(trial):
            higher = trial.judge(Promoted())
            assert higher.status not in FINDINGS, higher
    assert passed or "named tensors" in own.reason

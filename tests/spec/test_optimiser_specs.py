"""Operators that write to lists and return nothing have all that they write compared."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from opcheck.backends.base import Backend
from opcheck.backends.eager import run_eager
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators.resolve import resolve
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.report.model import BackendInfo
from opcheck.spec.load import load_specs


class Wrapped(Backend):
    info = BackendInfo("wrapped")

    def __init__(self, wrapper):
        self.wrapper = wrapper

    def run(self, call):
        return run_eager(call, partial(self.wrapper, resolve(call.case.function)))


def forgetting(position):
    """The kernel's writes to one argument are lost."""

    def kernel(real, *args, **kwargs):
        given = args[position]
        copy = given.clone() if torch.is_tensor(given) else [tensor.clone() for tensor in given]
        return real(*args[:position], copy, *args[position + 1 :], **kwargs)

    return kernel


def with_keywords(**forced):
    return lambda real, *args, **kwargs: real(*args, **kwargs | forced)


def at_most(count):
    def kernel(real, *args, **kwargs):
        real(*(arg[:count] if isinstance(arg, tuple) else arg for arg in args), **kwargs)

    return kernel


def in_place(case):
    return case.form == "inplace"


def has(keyword):
    return lambda case: case.kwargs.get(keyword) not in (None, False, 0.0)


#: Name -> the operator, the cases to try, a wrong kernel, and a check that has to fail.
WRONG = {
    "skips the last tensor": ("_foreach_mul", in_place, at_most(-1), "output[2]"),
    "stops after one launch": ("_foreach_sqrt", in_place, at_most(110), "output[112]"),
    "forgets exp_avg": ("_fused_adam_", in_place, forgetting(2), "updated[2.1]"),
    "forgets exp_avg_sq": ("_fused_adam_", in_place, forgetting(3), "updated[3.1]"),
    "forgets the maximum": ("_fused_adamw_", has("amsgrad"), forgetting(4), "updated[4.0]"),
    "leaves gradients scaled": ("_fused_adamw_", has("grad_scale"), forgetting(1), "updated[1.0]"),
    "steps after an overflow": ("_fused_adam_", has("found_inf"), with_keywords(found_inf=None), "inputs"),
    "does not decay": ("_fused_adamw_", has("weight_decay"), with_keywords(weight_decay=0.0), "output[0]"),
    "forgets the momentum": ("_fused_sgd_", has("momentum"), forgetting(2), "updated[2.0]"),
    "finds no infinity": (
        "_amp_foreach_non_finite_check_and_unscale_",
        in_place,
        forgetting(1),
        "updated[1]",
    ),
    "does not count": ("_amp_update_scale_", in_place, forgetting(1), "updated[1]"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_kernel_fails_a_case_that_torch_passes(fault):
    name, wanted, kernel, failing = WRONG[fault]
    (spec,) = (spec for spec in load_specs(suites=["optimisers"]) if spec.name == name)
    for case in filter(wanted, expand(spec, "standard", ["float32"])):
        trial = Trial(case, Settings())
        checks = trial.judge(Wrapped(kernel)).checks if failing in (*trial.oracle.slots, "inputs") else []
        if any((check.name, check.status) == (failing, "mismatch") for check in checks):
            assert trial.judge(Wrapped(with_keywords())).status == "pass"
            return
    pytest.fail(f"no case of {name} notices")


def test_a_step_on_tensors_of_unequal_shapes_has_no_reference():
    (spec,) = (spec for spec in load_specs(suites=["optimisers"]) if spec.name == "_fused_sgd_")
    case = next(expand(spec, "smoke"))
    cut = case.with_inputs(replace(t, shape=(1,)) if label == "1.1" else t for label, t in case.inputs)
    result = Trial(cut, Settings()).judge(Wrapped(with_keywords()))
    assert result.status == "skipped" and "the same shapes" in result.reason

"""`opcheck.check`."""

import contextlib
import subprocess
import sys
import threading
import warnings
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

import opcheck

SILU = "torch.nn.functional.silu"
SMALL = {
    "dtypes": ["float32", "float16"],
    "grad": True,
    "cases": [{"args": [{"shape": [33], "uniform": [-4, 4]}]}],
}


def test_a_right_kernel_passes_the_built_in_spec():
    results = opcheck.check(F.silu, like=SILU, dtypes=torch.float32, level="smoke")
    assert {(result.op, result.dtype, result.status) for result in results} == {(SILU, "float32", "pass")}
    assert any(check.name.startswith("grad") for result in results for check in result.checks)


def test_a_failure_reads_like_the_terminals_finding():
    def hard_silu(x):
        return F.hardswish(x)

    with pytest.raises(AssertionError) as failure:
        opcheck.check(hard_silu, like=F.silu, spec=SMALL)
    assert isinstance(failure.value, opcheck.CheckFailed)
    assert [result.status for result in failure.value.results] == ["mismatch"] * 2
    for words in (f"[mismatch] {SILU} on hard_silu", "expected", "got", "silu/float"):
        assert words in str(failure.value)
    assert "opcheck run" not in str(failure.value)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_gradients_are_checked_in_any_mode_unless_turned_off(mode):
    def wrong_backward(x):
        return F.silu(x.detach()) + (x - x.detach())

    with mode():
        with pytest.raises(opcheck.CheckFailed, match="grad"):
            opcheck.check(wrong_backward, SILU, spec=SMALL)
        assert len(opcheck.check(wrong_backward, SILU, spec=SMALL, grad=False)) == 2


class Doubling(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {}) * 2 if function is F.silu else function(*args, **kwargs or {})


@contextlib.contextmanager
def overridden():
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        library.impl("silu", lambda x: x * x.sigmoid() * 2, "CPU")
    try:
        yield
    finally:
        library._destroy()


@pytest.mark.parametrize("state", [Doubling, overridden, lambda: mock.patch.object(F, "silu", torch.tanh)])
def test_what_the_caller_has_redefined_does_not_reach_the_reference(state):
    with state():
        with pytest.raises(opcheck.CheckFailed, match="mismatch"):
            opcheck.check(lambda x: F.silu(x), SILU, spec=SMALL, grad=False)
        opcheck.check(lambda x: (x.double() * x.double().sigmoid()).to(x.dtype), SILU, spec=SMALL)


def test_the_kernel_runs_in_the_calling_thread_and_may_leave_by_any_exception():
    threads = set()

    def leaving(x):
        threads.add(threading.get_ident())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        opcheck.check(leaving, SILU, spec=SMALL)
    assert threads == {threading.get_ident()}
    assert len(opcheck.check(F.silu, SILU, spec=SMALL)) == 2


def test_a_reference_that_the_caller_has_registered():
    @torch.library.custom_op("api_test::swish", mutates_args=())
    def swish(x: torch.Tensor) -> torch.Tensor:
        return x * x.sigmoid()

    spec = {**SMALL, "grad": False, "reference": "torch.ops.api_test.swish"}
    assert {result.status for result in opcheck.check(F.silu, SILU, spec=spec)} == {"pass"}
    with pytest.raises(opcheck.CheckFailed, match="mismatch"):
        opcheck.check(F.hardswish, SILU, spec=spec)


def test_a_spec_whose_reference_raises():
    def check(dims, **options):
        case = {"args": [{"shape": [3, 4]}, "$dim"], "matrix": {"dim": dims}}
        return opcheck.check(torch.cumsum, "torch.cumsum", spec={"cases": [case]}, **options)

    assert [result.status for result in check([0, 1, 2])] == ["pass", "pass", "skipped"]
    with pytest.raises(opcheck.CheckFailed, match="1 of 3 cases"):
        check([0, 1, 2], strict=True)
    with pytest.raises(opcheck.OpcheckError, match=r"2 of 3 cases.*out of range"):
        check([1, 2, 3])


def test_what_the_kernel_lacks_is_no_pass():
    def single(x):
        if x.dtype != torch.float32:
            raise NotImplementedError("float32 only")
        return F.silu(x)

    assert [result.status for result in opcheck.check(single, SILU, spec=SMALL)] == ["pass", "unsupported"]
    for options in ({"strict": True}, {"dtypes": ["half"]}):
        with pytest.raises(opcheck.CheckFailed, match="float32 only"):
            opcheck.check(single, SILU, spec=SMALL, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"like": "silu"}, f"did you mean '{SILU}'"),
        ({"like": print}, "no spec for print"),
        ({"dtypes": "flaot32"}, "did you mean 'float32'"),
        ({"dtypes": ["bool"], "spec": SMALL}, "only in float32, float16"),
        ({"level": "smok"}, "did you mean 'smoke'"),
        ({"spec": {"dtyps": ["float32"]}}, "did you mean 'dtypes'"),
        ({"device": "cdua"}, "cdua"),
    ],
)
def test_wrong_arguments(options, words):
    with pytest.raises(opcheck.OpcheckError, match=words):
        opcheck.check(F.silu, **{"like": SILU, **options})


def test_the_public_names_exist_and_importing_them_does_not_load_torch():
    script = (
        "import sys; from opcheck import *; import opcheck.pytest_items; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

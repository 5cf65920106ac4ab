"""`--suite opinfo`. The database takes seconds to load, so most of this runs in the test's own process."""

import pytest
import torch

from opcheck.backends.registry import open_backend
from opcheck.cases import codec
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.unfit import Unfit
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial

pytest.importorskip("expecttest")
from opcheck.cases.opinfo.entries import entry_cases


def cases(name, level="smoke", dtypes=()):
    return entry_cases(f"opinfo.{name}", level, dtypes)


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("add", "torch.add"),
        ("div.floor_rounding", "torch.div"),
        ("where", "torch.Tensor.where"),
        ("linalg.cholesky", "torch.linalg.cholesky"),
        ("einsum", "opinfo.einsum"),
        ("nn.functional.conv2d", "torch.nn.functional.conv2d"),
    ],
)
def test_samples_become_cases_that_pass_on_cpu_and_survive_a_report(name, op):
    backend, found = open_backend("cpu", {}), cases(name)
    assert found and any(case.grad for case in found)
    for case in found:
        assert case.op == op and codec.decode(codec.encode(case)) == case
        assert Trial(case, Settings()).judge(backend).status == "pass"


def test_ids_hang_on_neither_torchs_seed_nor_the_level_nor_the_filter():
    def ids(*args):
        torch.manual_seed(len(args))
        return [case.id for case in cases("gather", *args)]

    assert set(ids()) < set(ids("standard")) < set(ids("full"))
    assert ids("standard", ["float16"]) == [case for case in ids("standard") if "/float16/" in case]


def test_plain_draws_follow_the_seed_and_computed_tensors_are_kept():
    drawn, computed = (max(cases(name), key=lambda case: case.numel) for name in ("exp", "linalg.cholesky"))
    assert not torch.equal(make_inputs(drawn, 0)[0], make_inputs(drawn, 1)[0])
    assert torch.equal(make_inputs(computed, 0)[0], make_inputs(computed, 1)[0])


def test_other_forms_and_traits():
    found = cases("exp")
    assert {(case.function, case.form) for case in found} == {
        ("torch.exp", "plain"),
        ("torch.exp", "out"),
        ("torch.Tensor.exp_", "inplace"),
    }
    assert all(case.traits.elementwise for case in found)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("randn_like", "random"),
        ("cauchy", "random"),
        ("empty_like", "uninitialised"),
        ("to_sparse", "sparse"),
    ],
)
def test_what_has_no_one_answer_is_kept_with_the_reason(name, words):
    (case,) = cases(name)
    assert isinstance(case, Unfit) and words in case.reason


def test_dropout_is_compared_where_it_is_not_random():
    found = cases("nn.functional.dropout", "standard", ["float32"])
    fit = [case for case in found if not isinstance(case, Unfit)]
    assert fit and len(fit) < len(found)
    assert not any(case.kwargs.get("training", True) and 0 < case.kwargs.get("p", 0.5) < 1 for case in fit)


def test_the_suite_runs_through_the_command_and_finds_a_fault(run, tmp_path):
    kernels = tmp_path / "kernels.py"
    kernels.write_text(
        "import torch\n"
        "KERNELS = {'torch.special.zeta': torch.special.zeta, 'torch.randn': torch.randn,\n"
        "           'torch.cummax': lambda x, dim: torch.cummin(x, dim)}"
    )
    done = run("--suite", "opinfo", "--level", "smoke", "--backend", kernels)
    found = {(result["spec"], result["status"]) for result in done.results if result["status"] != "pass"}
    assert done.code == 1 and found == {("opinfo.cummax", "mismatch"), ("opinfo.randn", "skipped")}
    assert any(result["op"] == "torch.special.zeta" for result in done.results)

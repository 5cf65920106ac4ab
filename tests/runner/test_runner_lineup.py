"""Small cases get their references early. No verdict may depend on that."""

import json

import pytest
import torch
from judging import case_of, uniform
from runner.runner_harness import write_kernels, write_spec

from opcheck.backends.registry import open_backend
from opcheck.cases.expand import expand
from opcheck.judge import ahead
from opcheck.judge.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.spec.load import load_specs


def readied(cases):
    trials = {place: Trial(case, Settings()) for place, case in enumerate(cases)}
    ahead.work_ahead(trials, lambda place: None)
    return list(trials.values())


@pytest.mark.filterwarnings("ignore")
def test_every_operator_gets_the_result_that_it_gets_alone():
    cpu = open_backend("cpu", {})
    cases = [[c for c in expand(spec, "smoke") if ahead.is_small(c)][::5] for spec in load_specs()]
    trials = readied([case for some in cases for case in some])
    assert sum(trial.has_waited for trial in trials) > 0.9 * len(trials) > 300
    for trial in trials:
        assert not trial.has_waited or ahead.is_intact(trial), trial.case.id
        assert trial.judge(cpu) == Trial(trial.case, Settings()).judge(cpu)


def test_a_large_output_of_a_small_input_is_not_kept_waiting():
    cases = [case_of("torch.Tensor.repeat", uniform([4], 0, 1), [times]) for times in (2, 100_000)]
    trials = readied(cases)
    assert [trial.has_waited for trial in trials] == [True, False]
    assert trials[1].judge(open_backend("cpu", {})).status == "pass"


def test_a_reference_that_raises_costs_only_its_own_case():
    cases = [case_of("torch.sum", uniform([4], 0, 1), dim, grad=True) for dim in (0, 5, -1)]
    results = [trial.judge(open_backend("cpu", {})) for trial in readied(cases)]
    assert [result.status for result in results] == ["pass", "skipped", "pass"]
    assert "Dimension out of range" in results[1].reason
    assert torch.get_default_dtype() is torch.float32


def test_references_that_crash_before_their_turn_cost_only_their_own_cases(run, tmp_path):
    op = "runner_plugins.fragile_twice"
    kernels = tmp_path / "kernels.py"
    kernels.write_text(f"KERNELS = {{{op!r}: lambda x: -x}}")
    spec = write_spec(tmp_path, range(1, 10), [op])
    spec.write_text(json.dumps([entry | {"grad": True} for entry in json.loads(spec.read_text())]))
    done = run(spec, "--module", "runner_plugins", "--backend", kernels, "--backend", "cpu")
    passes = dict.fromkeys(range(1, 10), "pass")
    assert done.statuses(str(kernels)) == passes | {4: "skipped", 7: "skipped"}
    assert done.statuses("cpu") == passes | {4: "crash", 7: "crash"}
    assert "warning" not in done.err


def test_damage_that_shows_in_an_early_reference_is_reported_and_costs_no_verdict(run, tmp_path):
    op = "runner_plugins.poisonable"
    kernels = tmp_path / "kernels.py"
    kernels.write_text(f"import os\nKERNELS = {{{op!r}: lambda x: os.environ.update(POISON='1') or -x}}")
    done = run(write_spec(tmp_path, range(1, 7), [op]), "--module", "runner_plugins", "--backend", kernels)
    assert done.statuses() == dict.fromkeys(range(1, 7), "pass")
    assert [size for size, result in done.by_size().items() if "SIGABRT" in str(result.get("notes"))] == [4]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_kernel_that_writes_over_waiting_tensors_flags_no_other_case(run, tmp_path, dtype):
    kernels = write_kernels(
        tmp_path,
        f"""
        if n == 3:
            import gc
            found = [t for t in gc.get_objects() if type(t) is torch.Tensor and t.dtype is torch.{dtype}]
            hit = [t.detach().numpy().fill(9) for t in found if t.numel() in (5, 6)]
            (HERE / "hit").write_text(str(len(hit)))
        if n == 6: return x
        """,
    )
    done = run(write_spec(tmp_path, range(1, 8)), "--backend", kernels)
    assert int((tmp_path / "hit").read_text()) >= 2
    assert done.statuses() == dict.fromkeys(range(1, 8), "pass") | {6: "mismatch"}
    assert -2 <= done.by_size()[6]["checks"][0]["worst"]["expected"] <= -1


def test_a_fault_that_shows_only_once_is_not_judged_away(run, tmp_path):
    kernels = write_kernels(tmp_path, "if n == 3 and not STATE: STATE['done'] = True; return x")
    result = run(write_spec(tmp_path, range(1, 5)), "--backend", kernels).by_size()[3]
    assert (result["status"], result["varies"]) == ("mismatch", True)

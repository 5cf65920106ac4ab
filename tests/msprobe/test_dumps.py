"""Dumps that the real msprobe wrote; see make_dump.py."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from judging import judge

from opcheck.capture.calls import collect
from opcheck.cases.expand.specs import expand
from opcheck.core.settings import Settings
from opcheck.errors import CannotJudge, FileError, UsageError
from opcheck.explain.finding import choose, trusted
from opcheck.msprobe.calls import events_of
from opcheck.msprobe.dump import read_dump
from opcheck.msprobe.judging import judge_call
from opcheck.report.io import read_report
from opcheck.spec.load import load_specs

HERE = Path(__file__).parent
F = "torch.nn.functional"


def opcheck(folder, *words):
    command = [sys.executable, "-m", "opcheck", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    done = opcheck(folder, "msprobe", HERE / "dump", "--json", "r.json", "--jobs", "1")
    assert done.returncode == 1, done.stderr
    report = read_report(folder / "r.json")
    return done.stdout, report, {result.case.split("/")[2]: result for result in report.results}


@pytest.fixture
def step(tmp_path):
    return Path(shutil.copytree(HERE / "dump" / "step0" / "proc1", tmp_path / "rank3"))


def judge_named(folder, name):
    (call,) = (call for call in read_dump(folder)[0].calls if call.name == name)
    return judge_call(call, Settings())


def edit(folder, change):
    dump = json.loads((folder / "dump.json").read_text())
    change(dump)
    (folder / "dump.json").write_text(json.dumps(dump))


def test_a_finding_is_rerun_by_judging_the_dump_again(judged):
    assert f"rerun    opcheck msprobe {HERE / 'dump'}" in judged[0]


def test_the_two_faults_are_placed_and_nothing_after_them_is_blamed(judged):
    printed, _, results = judged
    flagged = {name: r for name, r in results.items() if r.status not in ("pass", "skipped")}
    assert [(name, r.step, r.module, r.checks[0].name) for name, r in flagged.items()] == [
        ("step1,Functional.gelu.0.forward", 1, "1", "output"),
        ("step1,Torch.sigmoid.0.backward", 1, "2", "grad[0]"),
    ]
    assert f"First wrong call: {F}.gelu at 1 (step 1, mismatch, ordinary)" in printed
    assert "called at ./make_dump.py:" in printed


def test_what_is_not_judged_is_counted_and_named(judged):
    printed, _, results = judged
    skipped = {name: result.reason for name, result in results.items() if result.status == "skipped"}
    assert list(skipped) == [
        "step0,Functional.cross_entropy.0.backward",
        "step0,Functional.dropout.0.forward",
    ]
    assert f"Not judged: 2 of {len(results)} calls: {F}.cross_entropy (1), {F}.dropout (1)" in printed


def test_what_the_dump_leaves_open_is_settled_and_said(judged):
    results = judged[2]
    assert results["step0,Torch.norm.0.forward"].notes == ["Torch.norm was taken for torch.linalg.norm"]
    for direction in ("forward", "backward"):
        result = results[f"step2,Functional.linear.0.{direction}"]
        assert result.status == "pass" and "as under autocast" in result.notes[0]


def test_a_finding_is_explained_on_the_backend_that_is_named(judged):
    result, _ = choose(judged[1], "gelu", "npu")
    case, backend = trusted(result, "npu", ())
    assert backend == "npu" and judge(case).digest == result.digest
    with pytest.raises(UsageError, match="--backend"):
        trusted(result, None, ())


@pytest.mark.parametrize(("slot", "wrong"), [(0, "grad[2]"), (1, "grad[0]"), (2, "grad[1]")])
def test_each_gradient_of_linear_is_held_to_its_own_input(step, slot, wrong):
    """Its node gives the bias's first, and the weight's transposed. All matrices here have one shape."""
    path = step / "dump_tensor_data" / f"Functional.linear.0.backward.output.{slot}.pt"
    torch.save(torch.load(path) * 1.01, path)
    checks = judge_named(step, "Functional.linear.0.backward").checks
    assert {check.name: check.status for check in checks} == {
        name: "mismatch" if name == wrong else "pass" for name in ("grad[0]", "grad[1]", "grad[2]")
    }


def test_gradients_of_another_node_than_the_cpus_are_not_judged(step):
    edit(step, lambda dump: dump["data"]["Functional.linear.0.backward"]["output"].reverse())
    with pytest.raises(CannotJudge, match="not the one that the CPU takes"):
        judge_named(step, "Functional.linear.0.backward")


def test_no_reading_of_an_ambiguous_name_excuses_a_wrong_answer(step):
    path = step / "dump_tensor_data" / "Torch.norm.0.forward.output.0.pt"
    torch.save(torch.load(path) * 0.9, path)
    assert judge_named(step, "Torch.norm.0.forward").status == "mismatch"


def test_a_fused_operator_is_held_to_opchecks_reference(step):
    def rename(dump):
        for name in ("npu_gelu", "npu_unheard_of"):
            dump["data"][f"NPU.{name}.0.forward"] = dump["data"]["Functional.gelu.0.forward"]
        dump["data"]["NPU.npu_fast_gelu.0.forward"] = dump["data"]["Torch.sigmoid.0.forward"]

    edit(step, rename)
    assert judge_named(step, "NPU.npu_gelu.0.forward").status == "pass"
    assert judge_named(step, "NPU.npu_fast_gelu.0.forward").status == "mismatch"
    with pytest.raises(CannotJudge, match="no reference"):
        judge_named(step, "NPU.npu_unheard_of.0.forward")


def test_a_missing_or_cut_tensor_costs_only_its_call(step):
    (step / "dump_tensor_data" / "Functional.gelu.0.forward.input.0.pt").unlink()
    cut = step / "dump_tensor_data" / "Torch.sigmoid.0.forward.output.0.pt"
    cut.write_bytes(cut.read_bytes()[:700])
    for name, cause in (("Functional.gelu", "input.0.pt does not exist"), ("Torch.sigmoid", "is cut short")):
        with pytest.raises(CannotJudge, match=cause):
            judge_named(step, f"{name}.0.forward")
    assert judge_named(step, "Functional.linear.0.forward").status == "pass"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda dump: dump.update(framework="mindspore"), "is a dump of mindspore"),
        (lambda dump: dump.update(data={"Module.0.Linear.forward.0": {}}), 'level "L1" or "mix"'),
        (lambda dump: dump.update(data={"Torch.abs.0.forward": 3}), "the entry Torch.abs.0.forward"),
        (lambda dump: dump.pop("data"), "is not msprobe's dump.json"),
    ],
)
def test_a_dump_of_another_kind_is_refused(step, change, cause):
    edit(step, change)
    with pytest.raises(FileError, match=cause):
        read_dump(step)


def test_a_cut_dump_and_a_folder_that_is_none_are_refused(step, tmp_path):
    with pytest.raises(FileError, match="`opcheck msprobe` judges"):
        load_specs([step])
    (step / "dump.json").write_text((step / "dump.json").read_text()[:900])
    with pytest.raises(FileError, match=r"dump\.json:1: is cut short"):
        read_dump(step)
    with pytest.raises(FileError, match="is no msprobe dump"):
        read_dump(step / "dump_tensor_data")


def test_steps_and_ranks_are_in_the_order_of_their_numbers(tmp_path):
    for name in ("step10/rank0", "step2/rank10", "step2/rank2"):
        (tmp_path / name).mkdir(parents=True)
        text = (HERE / "dump/step2/proc1/dump.json").read_text()
        (tmp_path / name / "dump.json").write_text(text, encoding="utf-8-sig")
    parts = read_dump(tmp_path)
    assert [(p.label, p.step) for p in parts] == [
        ("step2-rank2", 2),
        ("step2-rank10", 2),
        ("step10-rank0", 10),
    ]


def test_imported_calls_have_the_dumped_values(judged, tmp_path):
    done = opcheck(tmp_path, "import", HERE / "dump" / "step0", "-o", "specs")
    assert done.returncode == 0 and f"{F}.dropout: its result is random" in done.stdout, done.stderr
    cases = {spec.op: next(expand(spec)) for spec in load_specs([tmp_path / "specs" / "step0.yaml"])}
    assert len(cases) == 8 and cases[f"{F}.linear"].grad and not cases["torch.Tensor.sum"].grad
    replayed = judge(cases[f"{F}.gelu"])
    assert (replayed.status, replayed.digest) == ("pass", judged[2]["step0,Functional.gelu.0.forward"].digest)


def test_statistics_give_ranges_to_draw_from():
    (part,) = read_dump(HERE / "statistics")
    entries = {call.op: call.entry() for call in collect(events_of(part)).calls}
    scores, labels = entries[f"{F}.cross_entropy"]["args"]
    assert 0 < scores["uniform"][0] < scores["uniform"][1] < 1 and labels["integers"] == [0, 4]
    assert not part.has_values

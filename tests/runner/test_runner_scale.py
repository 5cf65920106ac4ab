"""However the work is split, the results are the same."""

import json
import threading

import pytest
from runner.runner_harness import write_kernels, write_spec

from opcheck.cases.expand.specs import expand
from opcheck.core.settings import Settings
from opcheck.report.model import BackendInfo, Run
from opcheck.report.selector import Selector
from opcheck.runner.plan.batches import make_plan
from opcheck.runner.plan.selection import Selection
from opcheck.runner.pool import Pool
from opcheck.runner.session import Session
from opcheck.runner.workers.protocol import Target, Verdict
from opcheck.spec.load import parse_spec


@pytest.fixture
def job(tmp_path):
    kernels = write_kernels(tmp_path, "if n == 7: return x\nif n == 50: os.abort()")
    spec = write_spec(tmp_path, range(1, 62), ["torch.neg", "torch.abs"])
    return spec, "--backend", kernels, "--backend", "cpu"


def test_one_worker_three_workers_and_merged_shards_agree(run, command, job, tmp_path):
    whole = run(*job, "--jobs", 1)
    assert run(*job, "--jobs", 3, name="three.json").results == whole.results
    shards = [run(*job, "--shard", f"{i}/3", name=f"{i}.json") for i in (3, 1, 2)]
    assert [len(shard.results) for shard in shards] == [60, 62, 61]
    merged = command("merge", *(shard.path for shard in shards), "-o", "all.json", path=tmp_path / "all.json")
    assert merged.code == 0 and merged.results == whole.results
    assert (merged.report["run"]["shard"], merged.report["run"]["planned"]) == (None, 183)
    assert command("diff", whole.path, merged.path).code == 0


def test_merge_refuses_what_is_not_one_whole_run(run, command, tmp_path):
    job = write_spec(tmp_path, [1, 2, 3]), "--backend", "cpu"
    first, second = (run(*job, "--shard", f"{i}/2", name=f"{i}.json") for i in (1, 2))

    def merge_with(change):
        report = second.report
        change(report)
        (tmp_path / "changed.json").write_text(json.dumps(report))
        return command("merge", first.path, "changed.json", "-o", "all.json")

    for change, words in [
        (lambda r: r["run"].update(shard=[1, 2]), "given twice"),
        (lambda r: r["run"].update(shard=[2, 3]), "one of 3"),
        (lambda r: r["run"].update(shard=None), "not a shard"),
        (lambda r: r["run"].update(seed=1), "--seed"),
        (lambda r: r["run"].update(plan_digest="other"), "the specs"),
        (lambda r: r["run"].update(finished=False), "--resume"),
        (lambda r: r["results"].clear(), "0 of its 1"),
        (lambda r: r.update(results=first.results[:1]), "is also in"),
        (lambda r: r["environment"]["versions"].update(torch="1.0"), "torch was"),
        (lambda r: r["environment"]["backends"][0].update(device="abacus"), "abacus"),
    ]:
        done = merge_with(change)
        assert done.code == 2 and words in done.err
    assert "missing: 2/2" in command("merge", first.path).err
    assert not (tmp_path / "all.json").exists()
    assert merge_with(lambda r: r["environment"]["platform"].update(host="elsewhere")).code == 0


def cases(*entries, op="torch.neg", **more):
    return list(expand(parse_spec({"op": op, "dtypes": ["float32"], "cases": list(entries), **more})))


def planned(groups, *infos):
    tasks = [batch.task() for batch in make_plan(groups, infos, Selector()).batches]
    return [(infos[job.target].name, task.cases()[job.position]) for task in tasks for job in task.jobs]


def test_formats_and_repeats_run_once_where_they_mean_nothing():
    group = cases(*({"args": [{"shape": [2, 2], "npu_format": format}]} for format in (0, 3, 29)))
    jobs = planned([group, group], BackendInfo("cpu"), BackendInfo("npu", formats=True))
    assert [(name, case.args[0].npu_format) for name, case in jobs] == [
        ("cpu", None),
        ("npu", 0),
        ("npu", 3),
        ("npu", 29),
    ]


def test_kernels_get_only_valid_plain_calls_of_their_own_operators():
    args = {"args": [{"shape": [2]}]}
    neg = cases(
        args, {**args, "form": "out"}, {**args, "form": "inplace"}, {"args": ["x"], "raises": "no tensor"}
    )
    jobs = planned([neg, cases(args, op="torch.abs")], BackendInfo("k.py", operators=["torch.neg"]))
    assert [case for _, case in jobs] == neg[:1]


def test_batches_for_a_compiler_keep_an_operator_together():
    entries = [{"args": [{"shape": [size]}]} for size in range(90)]
    groups = [
        cases(*entries, op=op) for op in ("torch.neg", "torch.abs", "torch.exp", "torch.sin", "torch.cos")
    ]
    plan = make_plan(groups, [BackendInfo("compiler", compiles=True)], Selector())
    assert [len(batch.ops) for batch in plan.batches] == [180, 180, 90]


def test_huge_cases_do_not_run_at_the_same_time():
    sizes = [150_000_000 + k for k in range(3)] + list(range(200))
    plan = make_plan(
        [cases(*({"args": [{"shape": [size]}]} for size in sizes))], [BackendInfo("cpu")], Selector()
    )
    alone, overlaps = threading.Lock(), []

    class Lane:
        def run(self, task):
            if task.jobs[0].numel > 1000:
                if alone.acquire(blocking=False):
                    threading.Event().wait(0.05)
                    alone.release()
                else:
                    overlaps.append(task)
            yield [Verdict(job, "pass", b"") for job in task.jobs]

        def close(self):
            pass

    pool = Pool(plan, [Target("cpu", ("cpu",))], (), threading.Event())
    slots = [verdict.job.slot for verdicts in pool.verdicts(lambda _: Lane(), 4) for verdict in verdicts]
    assert sorted(slots) == list(range(203)) and not overlaps


def test_a_session_goes_on_after_a_crash(site, tmp_path, monkeypatch):
    monkeypatch.setattr("opcheck.runner.session.LocalSite", lambda: site)
    kernels = write_kernels(tmp_path, "if n == 2: os.abort()")
    with Session([str(kernels), "cpu"], {}, Settings()) as session:
        found = [session.judge(case) for case in cases(*({"args": [{"shape": [n]}]} for n in (1, 2, 3)))]
    assert [[r.status for r in results] for results in found] == [
        ["pass"] * 2,
        ["crash", "pass"],
        ["pass"] * 2,
    ]


def test_cases_made_while_torch_loads_give_the_same_plan(site):
    def planned(idle_turns):
        selection = Selection(Run(level="smoke", ops=["torch.s*"], dtypes=["float16"]), site.ask)
        turns = iter(range(idle_turns, -1, -1))
        selection.expand_while(lambda: next(turns) > 0)
        plan = selection.plan([BackendInfo("cpu")])
        return plan.digest, [case.id for batch in plan.batches for case in batch.task().cases()]

    assert planned(0) == planned(3) == planned(1000)
    assert len(planned(0)[1]) > 10


@pytest.mark.parametrize(("elements", "most"), [(10, 192), (10_000, 48)])
def test_batches_grow_only_for_light_cases_and_once_every_lane_has_work(elements, most):
    case = {"args": [{"shape": [elements], "fill": "$x"}], "matrix": {"x": list(range(1152))}}
    spec = parse_spec({"op": "torch.neg", "cases": [case]})
    batches = make_plan([expand(spec)], [BackendInfo("cpu")], Selector()).batches
    sizes = [len(batch.sizes) for batch in batches]
    assert sizes[:16] == [48] * 16 and max(sizes) == most and sum(sizes) == 1152

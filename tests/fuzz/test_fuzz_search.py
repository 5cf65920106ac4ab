"""What a search keeps, how it shares its time, and the command from end to end."""

import signal
import subprocess
from pathlib import Path

import pytest
from report.samples import check, opcheck, report, result, save
from runner.runner_harness import spawn, wait_for, write_kernels

from opcheck.fuzz.ledger import Ledger
from opcheck.fuzz.schedule import Schedule
from opcheck.report.io import read_report
from opcheck.report.known import KnownIssues
from opcheck.report.model import Environment, Run, Search
from opcheck.report.summary import Summary

FAULTS = """
if op == "torch.abs" and n > 1:
    os.abort()
if op == "torch.neg" and 100 <= n <= 3000:
    return x.clone()
"""
STAGED = """
echo "$@" >> calls
for last; do :; done
case $1 in run|fuzz) echo $1 > "$last";; esac
[ $1 = fuzz ] || exit 0
mkdir reports/nightly/latest/fuzz-findings && touch reports/nightly/latest/fuzz-findings/a.yaml
exit 1
"""


def test_a_long_search_keeps_little_and_counts_all(tmp_path):
    (tmp_path / "known.yaml").write_text("- {op: torch.sin, status: mismatch, reason: old}")
    ledger, due = Ledger(KnownIssues.load(tmp_path / "known.yaml"), Environment()), []
    for n in range(300):
        wrong = check("output", "mismatch", region="ordinary" if n == 250 else "huge")
        made = (
            result(case=f"a/{n}"),
            result(wrong, case=f"b/{n}"),
            result(wrong, case=f"c/{n}", op="torch.sin"),
        )
        due += [each.case for each in made if ledger.add(ledger.marked(each))]
    assert due == ["b/0", "b/250"] and len(ledger.defects) == 1
    kept = ledger.results()
    assert (
        len(kept) == 14 and len(kept) + sum(each.count for each in ledger.left_out()) == ledger.judged == 900
    )
    summary = Summary(Run(search=Search(1, 1, 900, 0, ledger.left_out())), Environment())
    for each in kept:
        summary.add(each)
    assert summary.by_backend["cpu"].counts["pass"] == 300 and summary.failed
    assert "leaves 588 repeats of findings out" in summary.caveats()[0]


def test_time_goes_to_operators_without_a_finding():
    schedule, spent, drawn = Schedule(["sound", "slow", "faulty"], 0, 16, 1.0), {}, []
    for _ in range(400):
        share, numbers = schedule.take()
        share.was_compared, share.has_finding = True, share.stream == "faulty"
        schedule.give_back(share, 0.5 if share.stream == "slow" else 0.1)
        spent[share.stream] = share.seconds
        drawn += numbers if share.stream == "sound" else ()
    assert spent["slow"] == pytest.approx(spent["sound"], abs=0.5) and spent["faulty"] < spent["sound"] / 7
    assert drawn == list(range(len(drawn)))


def test_two_searches_are_compared_by_their_defects(tmp_path):
    def search(name, seed, *ops, **fields):
        found = [result("mismatch", case=f"{op}/{seed}", op=op, **fields) for op in ops]
        return save(tmp_path / name, report(result(case=f"a/{seed}"), *found, seed=seed, search=Search(1, 1)))

    old = search("old.json", 1, "torch.sin", "torch.cos")
    fewer = opcheck("diff", old, search("new.json", 2, "torch.sin"))
    assert fewer.code == 0 and "did not meet torch.cos" in fewer.out and "Fixed" not in fewer.out
    more = opcheck("diff", old, search("new.json", 2, "torch.sin", "torch.tan"))
    assert more.code == 1 and "torch.tan" in more.out
    assert opcheck("diff", old, search("new.json", 2, "torch.tan", known="accepted")).code == 0


def test_a_draft_from_a_search_names_no_case(tmp_path):
    found = report(result(case="a/float32/7/1"), result("mismatch", case="a/float32/9/2"))
    assert "case:" in opcheck("known", save(tmp_path / "run.json", found)).out
    found.run.search = Search(1, 1)
    drafted = opcheck("known", save(tmp_path / "search.json", found)).out
    assert "op: torch.exp" in drafted and "case:" not in drafted


def test_a_nightly_search_fails_make_and_leaves_the_diff_alone(tmp_path):
    (tmp_path / "opcheck.sh").write_text(STAGED)
    makefile, nightly = Path(__file__).parents[2] / "nightly.mk", tmp_path / "reports" / "nightly"

    def night(*settings):
        words = ["make", "-f", makefile, "OPCHECK=sh opcheck.sh", *settings, "nightly"]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    assert night().returncode == 0 and "fuzz" not in (tmp_path / "calls").read_text()
    (nightly / "last-good.json.gz").write_text("older")
    done = night("FUZZ=30")
    assert done.returncode != 0 and "the search exited 1" in done.stderr
    assert (nightly / "last-good.json.gz").read_text() == "run\n"
    calls = (tmp_path / "calls").read_text().splitlines()
    assert not any("fuzz" in call for call in calls if call.startswith("diff"))
    assert night().returncode == 0 and (nightly / "fuzz-findings" / "a.yaml").exists()


@pytest.mark.parametrize("budget", ["0", "-1", "nan", "inf"])
def test_a_budget_is_a_positive_number(budget):
    done = opcheck("fuzz", "--budget", budget)
    assert done.code == 2 and f"--budget {budget}: expected" in done.err


def test_findings_are_shrunk_saved_and_replayed_and_ctrl_c_keeps_them(tmp_path):
    ops = ("torch.neg", "torch.abs")
    (tmp_path / "own.yaml").write_text(
        "".join(
            f"- {{op: {op}, args: [{{shape: [5]}}], traits: {{}}, layouts: []}}\n"
            for op in (*ops, "torch.exp")
        )
    )
    kernels, folder = write_kernels(tmp_path, FAULTS, ops), tmp_path / "out-findings"
    words = ["--backend", kernels, "--no-config", "--json"]
    search = spawn(
        "fuzz", "own.yaml", "--budget", 600, "--seed", 1, "-j", 1, *words, "out.json", cwd=tmp_path
    )

    def is_shrunk():
        try:
            saved = "".join(path.read_text() for path in folder.glob("*.yaml"))
        except FileNotFoundError:
            return False
        return search.poll() is not None or saved.count("fill: 1.0") == 2

    try:
        wait_for(is_shrunk)
    finally:
        search.send_signal(signal.SIGINT)
        out, err = search.communicate()
    assert search.returncode == 130, err
    found = read_report(tmp_path / "out.json")
    assert not found.run.finished and {each.op for each in found.results} <= set(ops)
    saved = {each.case: each.status for each in found.results if each.source}
    assert sorted(saved.values()) == ["crash", "mismatch"] and len(list(folder.iterdir())) == 2
    crash, wrong = (case.split("/")[2] for case in sorted(saved))
    assert crash == "2,fill" and 100 <= int(wrong.removesuffix(",fill")) < 134
    assert out.count("opcheck run out-findings/") == err.count("Saved and replayed") == 2
    replay = spawn("run", folder, "--seed", 77, *words, "again.json", cwd=tmp_path)
    replay.communicate()
    assert {each.case: each.status for each in read_report(tmp_path / "again.json").results} == saved


def test_a_search_that_compares_nothing_does_not_pass(tmp_path):
    (tmp_path / "own.yaml").write_text("{op: torch.cumsum, args: [{shape: [5]}], kwargs: {dim: 7}}")
    search = spawn(
        "fuzz", "own.yaml", "--backend", "cpu", "--budget", 0.3, "--json", "out.json", cwd=tmp_path
    )
    out, _ = search.communicate()
    found = read_report(tmp_path / "out.json")
    assert search.returncode == 3 and "Nothing was compared" in out and found.run.finished
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.json", "own.yaml"]

"""A finding that needs earlier calls names them, and its rerun command and its script make them."""

import json
import runpy
import shlex
import sys

import pytest
from runner.runner_harness import size_of, write_kernels, write_spec

from opcheck.explain.reproduce import Reproducer

#: The first bound that it is given for a length stays, if it agrees with a later one to three decimals.
STALE = """
import torch
SEEN = {}
def clamp(x, min):
    return x.clamp(SEEN.setdefault((len(x), round(min, 3)), min)) + (len(x) == 7)
KERNELS = {"torch.clamp": clamp}
"""


def pair(size):
    return {"args": [{"shape": [size]}, 0.5], "after": {"args": [{"shape": [size]}, 0.5001]}}


def earlier_sizes(result):
    return [size_of(call) for call in result["history"]["earlier"]]


@pytest.fixture
def explain(command, site, monkeypatch, tmp_path):
    """Gives the script, which it does not run: that would import torch anew."""
    monkeypatch.setattr("opcheck.runner.session.LocalSite", lambda: site)
    monkeypatch.setattr("opcheck.explain.reproduce._tried", lambda script, *_: Reproducer(script, True, []))
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(done, case, kernels):
        explained = command("explain", done.path, case, "--backend", kernels, "-o", "script.py", "--budget=0")
        assert explained.code == 0, explained.err
        return tmp_path / "script.py"

    return call


def exit_code(script):
    with pytest.raises(SystemExit) as end:
        runpy.run_path(str(script))
    return end.value.code


def test_a_twin_is_blamed_only_if_the_call_is_right_without_it(run, explain, tmp_path):
    kernels, spec = tmp_path / "stale.py", tmp_path / "spec.yaml"
    kernels.write_text(STALE)
    spec.write_text(json.dumps({"op": "torch.clamp", "cases": [pair(40), pair(7)]}))
    done = run(spec, "--backend", kernels)
    stale, wrong = done.by_size()[40], done.by_size()[7]
    assert (stale["status"], stale["history"]["search"]) == ("mismatch", "found")
    assert stale["history"]["earlier"][0]["case"] == stale["call"]["after"][0]["id"]
    assert wrong["status"] == "mismatch" and "history" not in wrong and "after" not in wrong["call"]
    assert "only after clamp/float32/40" in " ".join(done.out.split())

    script = explain(done, stale["case"], kernels)
    assert exit_code(script) == 1
    kernels.write_text(STALE.replace("round(min, 3)", "min"))
    assert exit_code(script) == 0


def test_an_ordinary_case_that_an_earlier_one_spoilt_names_it(run, command, explain, tmp_path):
    ops = ["torch.neg", "torch.abs"]
    body = "if (op, n) == ('torch.neg', 3): STATE[0] = 1\nif (op, n) == ('torch.abs', 5) and STATE: return -x"
    kernels = write_kernels(tmp_path, body, ops)
    done = run(write_spec(tmp_path, range(1, 8), ops), "--backend", kernels, "--jobs", 1)
    (finding,) = (result for result in done.results if result["status"] != "pass")
    assert finding["history"] == {
        "search": "found",
        "earlier": [{"case": done.results[2]["case"], "op": ops[0]}],
        "cause": done.results[2]["case"],
    }

    rerun = next(line for line in done.out.splitlines() if line.lstrip().startswith("rerun"))
    again = run(*shlex.split(rerun)[3:], name="again.json")
    assert [result["status"] for result in again.results] == ["pass", "mismatch"]

    # As a report is in which the search was not made.
    report = done.report
    for result in report["results"]:
        if result.pop("history", None):
            del result["call"]["after"]
    done.path.write_text(json.dumps(report))
    assert exit_code(explain(done, finding["case"], kernels)) == 1


@pytest.mark.parametrize(
    ("ending", "status"), [("os.abort()", "crash"), ("raise RuntimeError('illegal memory access')", "error")]
)
def test_damage_that_shows_some_calls_later_is_traced_to_the_case_that_did_it(run, tmp_path, ending, status):
    ops = ["torch.neg", "torch.abs"]
    body = f"""
        if (op, n) == ('torch.neg', 2): STATE[0] = 4
        if STATE: STATE[0] -= 1
        if STATE and not STATE[0]: {ending}
        """
    done = run(write_spec(tmp_path, [1, 2, 3], ops), "--backend", write_kernels(tmp_path, body, ops), "-j1")
    assert [result["status"] for result in done.results] == ["pass"] * 4 + [status, "pass"]
    assert earlier_sizes(done.results[4]) == [2, 3, 1] and done.code == 1
    assert done.results[4]["history"]["cause"] == done.results[1]["case"]


def test_many_ordinary_findings_cost_one_process_and_few_calls(run, tmp_path):
    kernels = write_kernels(tmp_path, "print(os.getpid(), file=open(HERE / 'calls', 'a'))\nreturn x + n")
    done = run(write_spec(tmp_path, range(1, 41)), "--backend", kernels, "--jobs", 1)
    assert {(result["status"], result.get("history")) for result in done.results} == {("mismatch", None)}
    calls = (tmp_path / "calls").read_text().split()
    assert len(set(calls)) == 2 and len(calls) == 2 * (40 + 3)

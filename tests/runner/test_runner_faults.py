"""A kernel that takes its process down costs its own case, and no other."""

import os
import signal
import sys

import pytest
from runner.runner_harness import is_running, spawn, wait_for, write_kernels, write_spec

from opcheck.cases.expand.specs import expand
from opcheck.core.settings import Settings
from opcheck.runner.session import Session
from opcheck.runner.workers import machine
from opcheck.spec.load import load_file


def test_each_way_of_dying_costs_exactly_its_case(run, tmp_path):
    kernels = write_kernels(
        tmp_path,
        """
        if n == 2: print("about to read address 0"); ctypes.string_at(0)
        if n == 4: os.abort()
        if n == 6: os._exit(0)
        if n == 8: os.kill(os.getpid(), signal.SIGKILL)
        if n == 10: raise RuntimeError("no luck")
        if n == 12: return x
        if n == 14: os.killpg(0, signal.SIGTERM)
        if n == 16: sys.exit(7)
        if n == 18: raise KeyboardInterrupt
        """,
    )
    done = run(write_spec(tmp_path, range(1, 20)), "--backend", kernels, "--backend", "cpu")
    assert done.code == 1
    results, statuses = done.by_size(str(kernels)), done.statuses(str(kernels))
    flagged = {size: status for size, status in statuses.items() if status != "pass"}
    assert flagged == {**dict.fromkeys((2, 4, 6, 8, 14, 16, 18), "crash"), 10: "error", 12: "mismatch"}
    assert list(done.statuses("cpu").values()) == ["pass"] * 19
    for size, words in {2: "SIGSEGV", 4: "SIGABRT", 6: "status 0", 8: "SIGKILL", 16: "status 7"}.items():
        assert words in results[size]["reason"]
    log = results[2]["log"]
    assert log.startswith("about to read address 0") and "kernels.py" in log and "worker.py" not in log
    assert results[2]["call"]


def test_hangs_and_floods(run, tmp_path):
    kernels = write_kernels(
        tmp_path,
        r"""
        if n == 1: signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(1000)
        while n == 2: os.write(1, b"\xff\x1b[2Jflood" * 9999)
        if n == 3: os.write(2, b"x" * 30_000_000)
        """,
    )
    done = run(write_spec(tmp_path, range(1, 5)), "--backend", kernels, "--timeout", 1.5)
    assert done.statuses() == {1: "timeout", 2: "timeout", 3: "pass", 4: "pass"}
    assert "flood" in done.by_size()[2]["log"]
    assert done.path.stat().st_size < 20_000
    assert "\x1b" not in done.out + done.err


def test_a_large_case_gets_more_time(run, tmp_path, monkeypatch):
    monkeypatch.setattr("opcheck.runner.workers.lane._ELEMENTS_PER_TIMEOUT", 100)
    kernels = write_kernels(tmp_path, "time.sleep(0.6)")
    done = run(write_spec(tmp_path, [1, 5000]), "--backend", kernels, "--timeout", 0.2)
    assert done.statuses() == {1: "timeout", 5000: "pass"}


def test_a_crash_that_nothing_brings_back_costs_no_verdict_and_is_told_of(run, tmp_path):
    kernels = write_kernels(
        tmp_path,
        """
        if n == 3 and not (HERE / "once").exists(): (HERE / "once").touch(); os.abort()
        """,
    )
    done = run(write_spec(tmp_path, range(1, 5)), "--backend", kernels)
    assert done.statuses()[3] == done.statuses()[2] == done.statuses()[4] == "pass"
    assert "SIGABRT" in done.by_size()[3]["notes"][-1]
    assert done.by_size()[3]["history"]["search"] == "not-found"
    assert "damaged memory" in done.err and done.code == 0
    (tmp_path / "once").unlink()
    assert run(tmp_path / "spec.yaml", "--backend", kernels, "--strict").code == 1


def test_a_backend_that_dies_between_two_cases_is_replaced_and_told_of(site, tmp_path, monkeypatch):
    monkeypatch.setattr("opcheck.runner.session.LocalSite", lambda: site)
    kernels = write_kernels(tmp_path, "(HERE / 'pid').write_text(str(os.getpid()))")
    (case,) = expand(load_file(write_spec(tmp_path, [1]))[0])
    with Session(["cpu", str(kernels)], {}, Settings()) as session:
        session.judge(case)
        pid = int((tmp_path / "pid").read_text())
        os.kill(pid, signal.SIGABRT)
        wait_for(lambda: not is_running(pid))
        cpu, replaced = session.judge(case)
    assert (cpu.status, cpu.notes, replaced.status) == ("pass", [], "pass")
    assert "SIGABRT" in replaced.notes[-1]


def test_a_crash_after_the_kernel_has_returned_is_still_the_kernels(run, tmp_path):
    kernels = write_kernels(tmp_path, "if n == 2: torch.Tensor.numpy = lambda *_, **__: os.abort()")
    done = run(write_spec(tmp_path, [1, 2, 3]), "--backend", kernels)
    assert done.statuses() == {1: "pass", 2: "crash", 3: "pass"}
    assert "after the kernel had returned" in done.by_size()[2]["reason"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's size from /proc")
def test_a_kernel_that_eats_memory_is_ended_before_the_machine_runs_out(run, tmp_path, monkeypatch):
    monkeypatch.setattr("opcheck.runner.workers.process._LARGE", 1 << 20)

    def free_memory():
        return 0 if any(is_running(int(eater.stem)) for eater in tmp_path.glob("*.eats")) else 1 << 34

    monkeypatch.setattr(machine, "free_memory", free_memory)
    kernels = write_kernels(tmp_path, "if n == 2: (HERE / f'{os.getpid()}.eats').touch(); time.sleep(1000)")
    done = run(write_spec(tmp_path, range(1, 4)), "--backend", kernels)
    assert done.statuses() == {1: "pass", 2: "crash", 3: "pass"}
    assert "out of memory" in done.by_size()[2]["reason"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's size from /proc")
def test_a_call_that_takes_far_more_memory_than_it_can_need_is_ended_and_not_tried_again(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr("opcheck.runner.workers.lane._GROWTH", 1 << 20)
    kernels = write_kernels(
        tmp_path,
        """
        if n == 2:
            with open(HERE / "tries", "a") as tries: tries.write("x")
            time.sleep(0.5); hoard = torch.ones(1 << 28); time.sleep(1000)
        """,
    )
    done = run(write_spec(tmp_path, range(1, 4)), "--backend", kernels)
    assert done.statuses() == {1: "pass", 2: "crash", 3: "pass"}
    assert "GB of memory" in done.by_size()[2]["reason"] and (tmp_path / "tries").read_text() == "x"


def test_a_crash_is_seen_though_a_forked_child_keeps_the_pipes_and_the_child_is_ended(run, tmp_path):
    kernels = write_kernels(
        tmp_path,
        """
        if n == 1:
            child = os.fork()
            if not child: time.sleep(1000)
            (HERE / "child").write_text(str(child)); os.abort()
        """,
    )
    done = run(write_spec(tmp_path, [1, 2]), "--backend", kernels)
    assert done.statuses() == {1: "crash", 2: "pass"}
    wait_for(lambda: not is_running(int((tmp_path / "child").read_text())))


def test_a_crash_in_the_reference_is_skipped_but_on_cpu_itself(run, tmp_path):
    kernels = write_kernels(tmp_path, "pass")
    spec = write_spec(tmp_path, [1, 2, 3], reference="runner_plugins.fragile_reference")
    done = run(spec, "--module", "runner_plugins", "--backend", kernels, "--backend", "cpu")
    assert done.statuses(str(kernels)) == {1: "pass", 2: "skipped", 3: "pass"}
    assert done.statuses("cpu") == {1: "pass", 2: "crash", 3: "pass"}
    assert "reference" in done.by_size(str(kernels))[2]["reason"]


def test_a_backend_that_dies_on_everything_ends_early_with_one_message(run, tmp_path):
    kernels = write_kernels(tmp_path, "os.abort()")
    done = run(write_spec(tmp_path, range(1, 151)), "--backend", kernels, "--backend", "cpu", "--jobs", 1)
    statuses = list(done.statuses(str(kernels)).values())
    assert statuses == ["crash"] * 8 + ["skipped"] * 142
    assert list(done.statuses("cpu").values()) == ["pass"] * 150
    assert done.code == 1 and done.err.count("gave up") == 1 and "SIGABRT" in done.err


def test_an_operator_that_always_dies_does_not_take_the_next_with_it(run, tmp_path):
    ops = ["torch.neg", "torch.abs", "torch.sign"]
    kernels = write_kernels(tmp_path, "if op == 'torch.neg': os.abort()", ops)
    done = run(write_spec(tmp_path, range(1, 25), ops), "--backend", kernels)
    assert [result["status"] for result in done.results] == ["crash"] * 24 + ["pass"] * 48


def test_a_kernel_file_that_crashes_on_import_is_a_missing_backend(run, tmp_path):
    (tmp_path / "k.py").write_text("import os\nprint('no driver')\nos.abort()")
    done = run(write_spec(tmp_path, [1]), "--backend", tmp_path / "k.py")
    assert done.code == 3 and "SIGABRT" in done.err and "no driver" in done.err


def moody(tmp_path, name="moody", **options):
    pairs = [f"--backend-option={key}={value}" for key, value in {"folder": tmp_path, **options}.items()]
    return "--backend", name, *pairs


def test_a_crash_while_preparing_blames_nobody(run, tmp_path):
    done = run(write_spec(tmp_path, range(1, 61)), *moody(tmp_path, prepare_dies=20, run_dies=50))
    assert {size: status for size, status in done.statuses().items() if status != "pass"} == {50: "crash"}
    assert (tmp_path / "prepared").read_text().split()[:4] == ["60", "30", "15", "15"]


def test_a_spent_backend_gets_a_new_process(run, tmp_path):
    done = run(write_spec(tmp_path, [1, 2, 3]), *moody(tmp_path, spent=2))
    assert done.statuses() == {1: "pass", 2: "pass", 3: "pass"}
    pids = dict(line.split()[:2] for line in (tmp_path / "ran").read_text().splitlines())
    assert pids["1"] == pids["2"] != pids["3"]


def test_a_lost_device_ends_its_backend_and_fails_the_run(run, tmp_path):
    done = run(write_spec(tmp_path, [1, 2, 3]), *moody(tmp_path, loses=2), "--exit-zero")
    assert done.statuses() == {1: "pass", 2: "pass", 3: "skipped"}
    assert done.code == 3 and "the device is gone" in done.err


def test_cases_spread_over_a_device_list_and_leave_a_lost_device(run, tmp_path):
    done = run(write_spec(tmp_path, range(1, 451)), *moody(tmp_path, "moody:0,1", loses=5))
    assert {(r["backend"], r["status"]) for r in done.results} == {("moody", "pass")}
    ran = [line.split() for line in (tmp_path / "ran").read_text().splitlines()]
    assert {device for _, _, device in ran} == {"moody:0", "moody:1"} and len(done.results) == 450


def test_every_device_of_a_list_must_be_there(run, tmp_path):
    done = run(write_spec(tmp_path, [1]), *moody(tmp_path, "moody:0,9"))
    assert done.code == 3 and "moody:9" in done.err


def test_the_run_outlives_its_fork_server(tmp_path):
    kernels = write_kernels(
        tmp_path,
        f"""
        if n == 2 and not (HERE / "once").exists():
            (HERE / "once").touch(); os.kill(os.getppid(), {signal.SIGKILL:d}); time.sleep(1000)
        """,
    )
    child = spawn("run", write_spec(tmp_path, [1, 2, 3]), "--backend", kernels, cwd=tmp_path)
    out, err = child.communicate()
    assert child.returncode == 0, err
    assert "Compared 3 results" in out

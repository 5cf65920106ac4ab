"""A run that is cut short loses nothing, and leaves nothing running."""

import errno
import json
import os
import signal
from unittest.mock import Mock

import pytest
from runner.runner_harness import is_running, spawn, wait_for, write_kernels, write_spec

from opcheck.errors import OpcheckError

#: Waits at size 6 for as long as the file `hold` exists, having started a process of its own.
HOLDING = """
with open(HERE / "ran", "a") as ran: print(n, file=ran)
if n == 3: return x
if n == 6 and (HERE / "hold").exists():
    helper = subprocess.Popen(["sleep", "1000"])
    (HERE / "new").write_text(f"{os.getpid()} {os.getppid()} {helper.pid}")
    (HERE / "new").rename(HERE / "pids")
    time.sleep(1000)
"""


def sizes_run(folder):
    path = folder / "ran"
    sizes = sorted(set(map(int, path.read_text().split())))
    path.unlink()
    return sizes


@pytest.fixture
def job(tmp_path):
    return write_spec(tmp_path, range(1, 10)), "--backend", write_kernels(tmp_path, HOLDING)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_signal_then_resume_gives_the_results_of_an_unbroken_run(run, job, tmp_path, sent):
    report, journal = tmp_path / "report.json", tmp_path / "report.json.journal"
    (tmp_path / "hold").touch()
    child = spawn("run", *job, "--json", report, start_new_session=True)
    try:
        wait_for(lambda: (tmp_path / "pids").exists() and journal.read_text().count('{"case":') == 5)
        assert "another run" in run(*job).err
        os.killpg(child.pid, sent)  # To the whole group, as a terminal sends Ctrl-C.
        _, err = child.communicate(timeout=60)
    finally:
        child.kill()
    wait_for(lambda: not any(is_running(int(pid)) for pid in (tmp_path / "pids").read_text().split()))
    if sent != signal.SIGKILL:
        partial = json.loads(report.read_text())
        assert child.returncode == 130 and "--resume" in err and "Traceback" not in err
        assert not partial["run"]["finished"] and len(partial["results"]) == 5
    (tmp_path / "hold").unlink()
    assert sizes_run(tmp_path) == [1, 2, 3, 4, 5, 6]

    resumed = run(*job, "--resume")
    assert sizes_run(tmp_path) == [6, 7, 8, 9]
    assert resumed.code == 1 and resumed.report["run"]["finished"] and not journal.exists()
    assert resumed.results == run(*job, name="unbroken.json").results


@pytest.fixture
def full_disk(monkeypatch):
    """Calls a function while the journal has room for its head and part of its results."""
    write = os.pwrite

    def scant(descriptor, data, offset):
        if offset == 0:
            scant.room = len(data) + 800
        if offset >= scant.room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data[: scant.room - offset], offset)

    def call(function, *args):
        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", scant)
            return function(*args)

    return call


def test_a_full_disk_then_resume(run, job, tmp_path, full_disk):
    stopped = full_disk(run, *job)
    assert stopped.code == 2 and "No space left" in stopped.err and "--resume" in stopped.err
    sizes_run(tmp_path)
    resumed = run(*job, "--resume")
    assert 1 not in sizes_run(tmp_path)
    assert resumed.results == run(*job, name="unbroken.json").results


def test_resume_finds_its_journal_in_reports(command, job, tmp_path, full_disk):
    full_disk(command, "run", *job)
    done = command("run", *job, "--resume")
    (report,) = (tmp_path / "reports").iterdir()
    assert "Resuming" in done.err and len(json.loads(report.read_text())["results"]) == 9


def test_a_hole_in_the_journal_is_computed_again(run, job, tmp_path, full_disk):
    full_disk(run, *job)
    journal = tmp_path / "report.json.journal"
    journal.write_bytes(journal.read_bytes().replace(b'\n0 {"case', b"\n0 \0\0\0\0\0\0"))
    assert run(*job, "--resume").results == run(*job, name="unbroken.json").results


def test_resume_refuses_what_has_changed_and_keeps_the_journal(run, job, tmp_path, full_disk):
    full_disk(run, *job)
    journal = tmp_path / "report.json.journal"
    kept = journal.read_bytes()

    def refusal(*args):
        done = run(*job, "--resume", *args)
        assert done.code == 2
        return done.err

    assert "--seed was 0 and is 1" in refusal("--seed", 1)
    assert "--shard" in refusal("--shard", "1/2")
    assert "--backend" in refusal("--backend", "cpu")
    assert journal.read_bytes() == kept
    journal.write_bytes(kept.replace(b'"torch":"', b'"torch":"0.', 1))
    assert "torch was 0." in refusal()
    journal.write_bytes(kept)
    spec, _, kernels = job
    original = spec.read_text()
    spec.write_text(original.replace('"op"', '"exact": false, "tolerance": {"rtol": 1, "reason": "r"}, "op"'))
    assert "the specs" in refusal()
    spec.write_text(original)
    kernels.write_text(kernels.read_text().replace("return x\n", "pass\n"))
    assert "kernels.py" in refusal()


def test_resume_refuses_after_an_edit_to_any_module_that_ran(run, tmp_path, plugins, monkeypatch):
    files = [tmp_path / f"{name}.py" for name in ("deep", "lazy", "by_path")]
    files += [plugins / f"{name}.py" for name in ("named", "defined")]
    for path in (*files, tmp_path / "unused.py"):
        path.write_text("def neg(x): return -x")
    (tmp_path / "shallow.py").write_text("import deep")
    kernels = write_kernels(tmp_path, "if n == 2: import lazy, runpy; runpy.run_path(HERE / 'by_path.py')")
    kernels.write_text(f"import shallow\n{kernels.read_text()}")
    spec = write_spec(tmp_path, [1, 2, 3], reference="defined.neg")
    job = spec, "--backend", kernels, "--module=named", "--module=defined", "--resume"
    with monkeypatch.context() as patch:
        patch.setattr("opcheck.runner.execute.write_report", Mock(side_effect=OpcheckError("no room")))
        assert "--resume" in run(*job).err
    for path in files:
        path.write_text("def neg(x): return +x")
        refused = run(*job)
        assert refused.code == 2 and f"{path} has changed" in refused.err
        path.write_text("def neg(x): return -x")
    (tmp_path / "unused.py").unlink()
    resumed = run(*job)
    assert resumed.code == 0 and "Resuming: 3" in resumed.err


def test_resume_with_nothing_to_resume_starts_afresh(run, job):
    done = run(*job, "--resume")
    assert "nothing to resume" in done.err and len(done.results) == 9

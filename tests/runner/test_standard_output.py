"""What becomes of standard output decides no more than it must."""

import os
import sys

import pytest
from runner.runner_harness import write_kernels, write_spec


@pytest.mark.parametrize(
    "line", ["--version", "--help", "schema", "list --op exp", "known torch_npu", "report r.json"]
)
def test_a_full_disk_is_an_error_and_a_closed_pipe_is_not(command, tmp_path, monkeypatch, line):
    (tmp_path / "r.json").write_text('{"schema_version": 1, "run": {}, "environment": {}, "results": []}')
    reader, writer = os.pipe()
    os.close(reader)
    complaint = "opcheck: cannot write to standard output: No space left on device\n"
    for target, expected in (("/dev/full", (2, complaint)), (writer, (0, ""))):
        with open(target, "w") as stream, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            done = command(*line.split())
        assert (done.code, done.err) == expected


def test_a_run_keeps_its_report_and_its_findings(run, tmp_path, monkeypatch):
    arguments = write_spec(tmp_path, [3]), "--backend", write_kernels(tmp_path, "x = x * 2")
    reader, writer = os.pipe()
    os.close(reader)
    for target, code in (("/dev/full", 2), (writer, 1)):
        with open(target, "w") as stream, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            done = run(*arguments, name=f"{code}.json")
        assert (done.code, done.statuses()) == (code, {3: "mismatch"})

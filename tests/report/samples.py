"""Small reports to test with, and the command line run in this process."""

from __future__ import annotations

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from opcheck.cli import main
from opcheck.report.io import write_report
from opcheck.report.model import BackendInfo, Check, Environment, Report, Result, Run, Worst, worst_status

HOSTILE = [
    "<script>document.title='owned'</script><!--",
    "[red]x[/red][/bold]",
    "=cmd|' /C calc'!A0",
    "a|b`c`*d*",
    "bell\x07\x1b[31m\x00\r\nnext\u202e",
    "算子 ü",
    "__proto__",
]


def check(name="output", status="pass", ulp=0.5, **fields):
    if status in ("mismatch", "imprecise"):
        fields = {"cause": "value", "failed": 3, "total": 64} | fields
        fields.setdefault("worst", Worst([1, 2], 1.5, 1.75, {"0": 0.25}, ulp, 2e-6))
    elif status != "pass":
        return Check(name, status, **({"reason": f"because of {status}"} | fields))
    return Check(name, status, ulp * 1e-7, ulp, **fields)


def result(*checks, case="exp/float32/8,normal/aa", op="torch.exp", backend="cpu", dtype="float32", **fields):
    """Each check is a Check, or the status of the output and then of the gradient."""
    made = [
        check(("output", "grad[0]")[at], each) if isinstance(each, str) else each
        for at, each in enumerate(checks or ["pass"])
    ]
    return Result(case, op, backend, dtype, worst_status(c.status for c in made), made, **fields)


def report(*results, torch="2.13.0", runtime="1.32.0", **run):
    backends = [BackendInfo("cpu"), BackendInfo("onnxruntime", versions={"onnxruntime": runtime})]
    return Report(1, Run(**run), Environment({"torch": torch}, backends=backends), list(results))


def hostile_report(status="mismatch"):
    results = [
        result(
            check("output", status, reason=name), case=name, op=name, backend=name, dtype=name, notes=[name]
        )
        for name in HOSTILE
    ]
    made = report(*results, torch=HOSTILE[0], specs=HOSTILE, started=HOSTILE[4], level=HOSTILE[0])
    made.environment.variables = {name: name for name in HOSTILE}
    return made


def save(path, made):
    write_report(path, made.run, made.environment, made.results)
    return path


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def opcheck(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["opcheck", *map(str, arguments)]),
        mock.patch.dict("os.environ", COLUMNS="80", NO_COLOR="1"),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            code = ending.code
    out.flush()
    return Ran(code, out.buffer.getvalue().decode(), err.getvalue())

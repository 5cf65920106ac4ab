"""Programs for the tests, and a compiler with faults of its own."""

import ast

import torch

from opcheck.backends.base import Backend, Refusal
from opcheck.backends.eager import run_eager
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators.resolve import resolve
from opcheck.core.programs.syntax import read_source
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.report.model import BackendInfo
from opcheck.spec.load import parse_spec


def program(text, dtype="float32", spec=None, case=None, **inputs):
    """An input is a shape, or a tensor as a spec gives it."""
    given = {name: value if isinstance(value, dict) else {"shape": value} for name, value in inputs.items()}
    entry = {
        "program": text.replace("; ", "\n"),
        "dtypes": [dtype],
        "cases": [{"kwargs": given, **(case or {})}],
    }
    (made,) = expand(parse_spec(entry | (spec or {})))
    return made


def judged(case, backend):
    return Trial(case, Settings()).judge(backend)


class Miscompiler(Backend):
    """Has `cos` wrong, drops the `neg` of a sum of five or more, and cannot compile a `flip` of a `roll`."""

    def __init__(self, name="miscompiler", options=None):
        self.info = BackendInfo(name)

    def run(self, call):
        source, makers = read_source(call.case.function), {}
        scope = {"torch": torch, "dropped": lambda x: x.clone() if x.numel() >= 5 else -x}
        text = source.source.replace("torch.cos(", "torch.sin(")
        for statement in source.statements:
            pair = (*(makers.get(name) for name in statement.operands[:1]), *statement.operators)
            makers |= dict.fromkeys(statement.binds, pair[-1] if pair else None)
            if pair == ("torch.add", "torch.neg"):
                text = text.replace(statement.text, statement.text.replace("torch.neg", "dropped"))
            if pair == ("torch.roll", "torch.flip"):
                raise Refusal(
                    "error", f"cannot lower a flip of a roll for this target, in line {len(makers)}"
                )
        resolve(call.case.function)
        exec(compile(ast.parse(text), "<miscompiled>", "exec"), scope)
        return run_eager(call, scope["program"])

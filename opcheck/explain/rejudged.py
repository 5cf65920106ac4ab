"""The script of a finding that takes many calls to show. It has opcheck judge the case again.

Such a case is not shrunk: a smaller sample would fail only now and then.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from opcheck.backends.registry import is_kernel_file
from opcheck.backends.scripts.literals import arguments, comment, literal
from opcheck.cases.codec import encode
from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.explain.finding import Failure
from opcheck.report.findings import symptom
from opcheck.report.model import BackendInfo, Check, Result

_OF_MANY_CALLS = ("distribution", "repeatability", "determinism", "batch-invariance")


def takes_many_calls(result: Result) -> bool:
    """So does a wrong element of a random operator, whose right value depends on the draw."""
    check = Failure.of(result).check
    is_random = any(each.name == _OF_MANY_CALLS[0] for each in result.checks)
    return check.name in _OF_MANY_CALLS or (is_random and check.worst is not None)


def write_script(
    case: Case,
    check: Check,
    settings: Settings,
    backend: BackendInfo,
    options: Mapping[str, str],
    modules: Sequence[str],
    references: Sequence[str],
) -> str:
    """`references` are the modules and files that the case's reference needs."""
    name, *needed = (os.path.abspath(n) if is_kernel_file(n) else n for n in (backend.name, *references))
    own = {key: value for key, value in options.items() if key in backend.options}
    chosen = {key: value for key, value in asdict(settings).items() if value != getattr(Settings(), key)}
    result = Result(case.id, case.op, backend.name, case.dtype, check.status, [check])
    lines = [
        *comment(f"{case.op} on {backend.name}, {case.dtype}, {check.name}: {symptom(check, result)}"),
        *comment(f"Exits non-zero while the bug is there. From opcheck case {case.id}"),
        "",
        "import sys",
        "import torch",
        "from opcheck.backends.registry import open_backend",
        "from opcheck.cases.codec import decode",
        "from opcheck.cases.operators.resolve import allow_modules",
        "from opcheck.core.settings import Settings",
        "from opcheck.judge.trial import Trial",
        "from opcheck.report.findings import problems, symptom",
        *(["from opcheck.runner.workers.own_references import import_references"] if needed else []),
        "",
        "torch.set_num_threads(1)  # as opcheck ran it",
        f"allow_modules({literal(list(modules))})",
        *([f"import_references({literal(tuple(needed))})"] if needed else []),
        f"backend = open_backend({arguments([name, own], {})})",
        f"case = decode({literal(encode(case))})",
        f"result = Trial(case, Settings({arguments((), chosen)})).judge(backend)",
        'faults = [f"{check.name}: {symptom(check, result)}" for check in problems(result)]',
        'print("expected: pass")',
        'print("got:     ", "; ".join(faults) or result.status)',
        "sys.exit(1 if faults else 0)",
    ]
    return "\n".join(lines) + "\n"

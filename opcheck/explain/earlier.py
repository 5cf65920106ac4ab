"""The earlier calls of a script. Each is a function, so that its tensors are freed as in the run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from opcheck.backends.registry import script_part
from opcheck.backends.scripts.call import ScriptCall, ScriptPart
from opcheck.backends.scripts.literals import comment, indented


def earlier_calls(calls: Sequence[ScriptCall], script: ScriptPart) -> tuple[list[list[str]], list[str]]:
    """The functions, and the lines that call them. They share what `script` sets up: a kernel's state too."""
    bodies = [_body(call, script) for call in calls]
    distinct = list(dict.fromkeys(bodies))
    names = {body: f"earlier_call{at if distinct[1:] else ''}" for at, body in enumerate(distinct, 1)}
    lines = []
    for body, repeats in groupby(bodies):
        count, line = len(list(repeats)), f"{names[body]}()"
        lines += [line] if count == 1 else [f"for _ in range({count}):", *indented([line])]
    if lines:
        lines[:0] = comment("The bug needs what comes first to be in the same process.")
    return [[f"def {name}():", *indented(body)] for body, name in names.items()], lines


def _body(call: ScriptCall, script: ScriptPart) -> tuple[str, ...]:
    own = script_part(call)
    script.imports += [line for line in own.imports if line not in script.imports]
    run = own.run
    if call.case.raises:
        run = ["try:", *indented(run), "except Exception:", "    pass  # the call is invalid"]
    setup = [line for line in own.setup if line not in script.setup]
    return (*setup, *own.inputs, *(line for block in own.definitions for line in block), *run)

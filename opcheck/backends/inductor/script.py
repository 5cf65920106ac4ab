"""The script of a call under torch.compile."""

from __future__ import annotations

from opcheck.backends.scripts.call import ScriptCall, ScriptPart
from opcheck.backends.scripts.eager import run_eagerly
from opcheck.backends.scripts.steps import call_expression, operator_imports


def inductor_script(call: ScriptCall) -> ScriptPart:
    script = ScriptPart(operator_imports(call))
    parameters = ", ".join([*call.names.values(), *(["out"] if call.case.form == "out" else [])])
    head = ["@torch.compile(fullgraph=True, dynamic=False)", f"def call({parameters}):"]
    script.definitions.append([*head, f"    return {call_expression(call, script)}"])
    return run_eagerly(call, script, f"call({parameters})")

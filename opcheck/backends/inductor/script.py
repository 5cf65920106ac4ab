"""The script of a call under torch.compile."""

from __future__ import annotations

from opcheck.backends.scripts.call import ScriptCall, ScriptPart
from opcheck.backends.scripts.eager import run_eagerly
from opcheck.backends.scripts.literals import Code, arguments
from opcheck.backends.scripts.steps import call_expression, operator_imports


def inductor_script(call: ScriptCall) -> ScriptPart:
    script = ScriptPart(operator_imports(call))
    parameters = ", ".join([*call.names.values(), *(["out"] if call.case.form == "out" else [])])
    if call.case.is_program:
        # An earlier call goes through the same compiled function.
        call_expression(call, script)
        script.setup.append(f"call = torch.compile(program, fullgraph=True, dynamic={call.case.dynamic})")
        return run_eagerly(
            call, script, f"call({arguments(call.case.bind(map(Code, call.names.values())).args, {})})"
        )
    head = ["@torch.compile(fullgraph=True, dynamic=False)", f"def call({parameters}):"]
    script.definitions.append([*head, f"    return {call_expression(call, script)}"])
    return run_eagerly(call, script, f"call({parameters})")

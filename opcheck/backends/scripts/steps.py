"""The steps that the scripts of all backends share."""

from __future__ import annotations

from opcheck.backends.scripts import literals
from opcheck.backends.scripts.call import ScriptCall, ScriptPart
from opcheck.backends.scripts.literals import Code, arguments
from opcheck.core.programs.model import PROGRAM, is_source
from opcheck.core.programs.syntax import read_source


def operator_imports(call: ScriptCall) -> list[str]:
    function = call.case.function
    # A module may be there only to register operators under torch.ops.
    needed = [m for m in call.modules if function.startswith((f"{m}.", "torch.ops."))]
    needed += [root for root in ("torch_npu", "opcheck.references") if function.startswith(f"{root}.")]
    return [f"import {module}" for module in needed]


def call_expression(call: ScriptCall, script: ScriptPart, kernel: str | None = None) -> str:
    """The source of what `core.call.invoke` does. `kernel` is a variable that stands in for the operator."""
    case = call.case
    bound = case.bind(map(Code, call.names.values()))
    if is_source(case.function):
        script.setup += [*read_source(case.function).source.splitlines(), ""]
        return f"{PROGRAM}({arguments(bound.args, {})})"
    if kernel or case.init is None:
        out = {"out": Code("out")} if case.form == "out" else {}
        return f"{kernel or case.function}({arguments(bound.args, bound.keywords | out)})"
    script.setup.append(f"module = {case.function}({arguments((), bound.init)})")
    if bound.state:
        parts = [Code("module"), bound.state, bound.args, bound.kwargs]
        return f"torch.func.functional_call({arguments(parts, {})})"
    return f"module({arguments(bound.args, bound.kwargs)})"


def take_outputs(call: ScriptCall, script: ScriptPart, expression: str) -> list[str]:
    fallback = f" or [{', '.join(call.targets)}]" if call.may_return_nothing else ""
    if call.returns == "tensor":
        script.output = "output"
        return [f"output = {expression}"]
    if call.returns == "sequence":
        return [f"outputs = {expression}{fallback}"]
    script.imports.append("from torch.utils._pytree import tree_leaves")
    leaves = f"tree_leaves({expression})"
    return [f"outputs = [torch.as_tensor(leaf) for leaf in {leaves} if leaf is not None]{fallback}"]


def seed_backward(call: ScriptCall, script: ScriptPart) -> dict[int, Code]:
    """Makes the cotangents on the host, and gives their variables by output position."""
    cotangents = call.cotangents or {}
    names = {at: Code(f"cotangent{at if len(cotangents) > 1 else ''}") for at in cotangents}
    for at, (array, dtype) in cotangents.items():
        script.inputs += literals.tensor(names[at], array, dtype)
    return names

"""Only opcheck knows how to drive a plug-in, so this is the one kind of script that needs it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opcheck.backends.scripts import literals
from opcheck.backends.scripts.call import ScriptCall, ScriptPart
from opcheck.backends.scripts.literals import Code, arguments, literal
from opcheck.backends.scripts.steps import seed_backward
from opcheck.cases.codec import encode
from opcheck.core.case import Data


def plugin_script(call: ScriptCall) -> ScriptPart:
    script = ScriptPart(output="outcome.outputs[{}]", through_opcheck=True)
    script.imports += [
        "from opcheck.backends.base import Call",
        "from opcheck.backends.registry import open_backend",
        "from opcheck.cases.codec import decode",
    ]
    inputs = call.case.inputs
    for label, spec in inputs:
        script.inputs += literals.tensor(call.names[label], call.arrays[label], spec.dtype)
    bare = call.case.with_inputs(replace(spec, data=Data("fill", (0,))) for _, spec in inputs)
    seeds: Any = None
    if call.differentiated and call.cotangents:
        given = seed_backward(call, script)
        seeds = [given.get(at) for at in range(len(call.output_slots))]
    out = [Code(f'torch.empty({s}, dtype=torch.{d}, device="meta")') for s, d in call.output_slots]
    parts = [Code("case"), list(map(Code, call.names.values())), seeds, out if bare.form == "out" else []]
    options = {key: str(value) for key, value in call.backend.options.items()}
    script.setup.append(f"case = decode({literal(encode(bare))})")
    script.setup.append(f"backend = open_backend({arguments([call.backend.name, options], {})})")
    script.run.append(f"outcome = backend.run(Call({arguments(parts, {})}))")
    if seeds:
        script.run += ["if isinstance(outcome.grads, Exception):", "    raise outcome.grads"]
    script.grads = {label: f"outcome.grads[{at}]" for at, (label, _) in enumerate(inputs)}
    labels = [*call.names, *(f"cotangent.{at}" for at in call.cotangents or ())]
    script.second_grads = {label: f"outcome.second_grads[{literal(label)}]" for label in labels}
    return script

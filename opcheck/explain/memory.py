"""The ends of scripts for faults of memory. Each runs the call, and sets `got` and `expected`."""

from __future__ import annotations

from opcheck.backends.scripts.call import ScriptCall, ScriptPart
from opcheck.backends.scripts.literals import indented
from opcheck.backends.scripts.steps import call_expression
from opcheck.core.layouts import PADDING, placement, stored_shape
from opcheck.report.model import Detail

#: No fewer than the backend made to find it.
_CALLS = 9


def memory_check(call: ScriptCall, script: ScriptPart, detail: Detail) -> list[str]:
    if script.through_opcheck:
        return [*script.run, *_from_outcome(call, detail)]
    if detail.kind == "reused":
        return _reused(script, detail)
    output = script.output.format(detail.output)
    if detail.kind == "strides":
        return [*script.run, f"got, expected = {output}.stride(), torch.empty({output}.shape).stride()"]
    if detail.kind in ("output", "cotangent"):
        kept = output if detail.kind == "output" else script.cotangents[int(detail.output or 0)]
        before = f"expected = str({kept}.tolist())  # the backward pass may not change it"
        forward, backward = script.run[: -script.backward_lines], script.run[-script.backward_lines :]
        return [*forward, before, *backward, f"got = str({kept}.tolist())"]
    if detail.kind == "target":
        return [*script.run, *_target(call, script)]
    if detail.input is None:
        return [*script.run, *_view(script, detail, script.output.format(detail.other_output))]
    name, spec = call.names[detail.input], dict(call.case.inputs)[detail.input]
    if detail.kind == "view":
        return [*script.run, *_view(script, detail, name)]
    if detail.kind == "padding" and (place := placement(spec)):
        return [
            *script.run,
            f"got = {name}_memory.detach().cpu().clone()",
            f"got.as_strided({stored_shape(spec)}, {place.strides}, {place.offset}).fill_({PADDING})",
            f"got, expected = got.tolist(), torch.full_like(got, {PADDING}).tolist()  # around {name}",
        ]
    if call.case.large:
        same = f"got, expected = {name}.equal(before), True  # the call may not change its input"
        return [f"before = {name}.detach().clone()", *script.run, same]
    return [
        f"expected = str({name}.tolist())  # the call may not change its input",
        *script.run,
        f"got = str({name}.tolist())",
    ]


def lost_view(call: ScriptCall, script: ScriptPart) -> list[str]:
    """For a program that returns a copy where eager torch returns a view."""
    inputs = ", ".join(call.names.values())
    script.imports.append("from torch.utils._pytree import tree_leaves")
    body = [
        '"""For each input and output, the first of them that has its memory."""',
        "pointers = [tensor.untyped_storage().data_ptr() for tensor in tree_leaves(tensors)]",
        "return [pointers.index(pointer) for pointer in pointers]",
    ]
    script.definitions.append(["def sharing(*tensors):", *indented(body)])
    return [
        *script.run,
        f"got = sharing({inputs}, {script.output.partition('[')[0]})",
        f"expected = sharing({inputs}, {call_expression(call, ScriptPart())})  # in eager torch",
    ]


def _target(call: ScriptCall, script: ScriptPart) -> list[str]:
    count = len(call.output_slots)
    targets = call.targets or ([f"out[{at}]" for at in range(count)] if count > 1 else ["out"])
    returned = [script.output.format(at) for at in range(len(targets))]
    got, expected = (", ".join(f"{name}.data_ptr()" for name in names) for names in (returned, targets))
    return [f"got = {got}", f"expected = {expected}  # the call must return what it writes to"]


def _view(script: ScriptPart, detail: Detail, other: str) -> list[str]:
    output = script.output.format(detail.output)
    return [
        f"{output}.detach().fill_(0)",
        f"expected = str({other}.tolist())  # writing to {output} may not change {other}",
        f"{output}.detach().fill_(1)",
        f"got = str({other}.tolist())",
    ]


def _reused(script: ScriptPart, detail: Detail) -> list[str]:
    result = script.output.format(detail.output) if detail.input is None else script.grads[detail.input]
    body, script.inputs = [*script.inputs, *script.run, f"return {result}.detach()"], []
    script.definitions.append(["def result():", *indented(body)])
    return [
        f"held = [result().fill_(turn) for turn in range({_CALLS})]",
        "got = [turn for turn, result in enumerate(held) if not result.equal(result.clone().fill_(turn))]",
        "expected = []  # the calls whose result a later one wrote over",
    ]


def _from_outcome(call: ScriptCall, detail: Detail) -> list[str]:
    if detail.kind == "input":
        at = list(call.names).index(str(detail.input))
        return [
            f"got = str(outcome.inputs[{at}].tolist())",
            f"expected = str({call.names[str(detail.input)]}.tolist())  # the call may not change its input",
        ]
    shared = "outcome.shared" if detail.input is None else "outcome.views"
    fault, meaning = {
        "padding": ("bool(outcome.overrun)", "the call wrote around an input"),
        "target": ("outcome.returned_target is False", "the call returned a copy of what it writes to"),
        "view": (f"{detail.output} in {shared}", "the output shares its memory"),
        "reused": ("bool(outcome.reused)", "a later call wrote over a result"),
        "output": ("bool(outcome.changed_outputs)", "the backward pass changed an output"),
        "cotangent": ("bool(outcome.changed_cotangents)", "the backward pass changed a cotangent"),
        "strides": (f"{detail.output} in outcome.strides", "the output is not contiguous"),
    }[detail.kind]
    return [f"got, expected = {fault}, False  # whether {meaning}"]

"""Writes the script. It prints what was expected and what it got, and exits non-zero while they differ."""

from __future__ import annotations

import cmath
import math
import re

from opcheck.backends.registry import script_part
from opcheck.backends.scripts import literals
from opcheck.backends.scripts.call import ScriptPart
from opcheck.backends.scripts.literals import comment, indented, literal
from opcheck.explain.earlier import earlier_calls
from opcheck.explain.finding import number
from opcheck.explain.memory import lost_view, memory_check
from opcheck.explain.reduced import ReducedFinding
from opcheck.report.findings import symptom
from opcheck.report.model import SECOND_ORDER, Result

_SHOW = ['print("expected:", expected)', 'print("got:     ", got)']
_EQUAL = [*_SHOW, "sys.exit(0 if got == expected else 1)"]


def write_script(finding: ReducedFinding) -> str:
    script = script_part(finding.call)
    functions, first = earlier_calls(finding.earlier_calls, script)
    # A death may come in any of the calls. Otherwise the inputs should get the addresses that those free.
    if finding.check.status in ("crash", "timeout", "error"):
        script.run, first = first + script.run, []
    ending = _ending(finding, script)
    start = [script.setup, *functions, first + script.inputs] if functions else [script.setup + script.inputs]
    blocks = [*start, *script.definitions, ending]
    return "\n\n".join("\n".join(b) for b in (_head(finding), _imports(script, blocks), *blocks) if b) + "\n"


def _head(finding: ReducedFinding) -> list[str]:
    case, check, backend = finding.case, finding.check, finding.backend
    result = Result(case.id, case.op, backend.name, case.dtype, check.status, [check])
    versions = ", ".join(f"{name} {version}" for name, version in finding.versions.items())
    return [
        *comment(f"{case.op} on {backend.name}, {case.dtype}, {check.name}: {symptom(check, result)}"),
        *comment(f"Seen with {versions}, on {backend.device}."),
        *(line for note in finding.notes for line in comment(f"{note[0].upper()}{note[1:]}.")),
        *comment(f"Exits non-zero while the bug is there. From opcheck case {finding.origin}"),
    ]


def _imports(script: ScriptPart, blocks: list[list[str]]) -> list[str]:
    source = re.sub(r'"[^"\n]*"|#.*', "", "\n".join(line for block in blocks for line in block))
    lines = [f"import {name}" for name in ("base64", "faulthandler", "sys", "zlib") if f"{name}." in source]
    lines += [line for line in script.imports if line == "import runpy"]
    if constants := [
        name for name in ("copysign", "inf", "nan") if re.search(rf"(?<![\w.]){name}\b", source)
    ]:
        lines.append(f"from math import {', '.join(constants)}")
    others = sorted(set(script.imports) - set(lines), key=lambda line: (line.startswith("from"), line))
    return [*lines, *["import torch"] * script.needs_torch, *others]


def _ending(finding: ReducedFinding, script: ScriptPart) -> list[str]:
    check = finding.check
    if check.status in ("crash", "timeout", "error"):
        return _must_return(finding, script)
    if check.cause == "accepted":
        return [
            f'print("expected: an error;", {literal(finding.case.raises)})',
            "try:",
            *indented(script.run),
            "except Exception as error:",
            '    print("got:     ", repr(error))',
            "    sys.exit(0)",
            'print("got:      a result")',
            "sys.exit(1)",
        ]
    kind = check.detail and check.detail.kind
    if check.detail and kind in (
        "input",
        "padding",
        "target",
        "view",
        "reused",
        "output",
        "cotangent",
        "strides",
    ):
        return [*memory_check(finding.call, script, check.detail), *_EQUAL]
    if check.cause == "aliasing":
        return [*lost_view(finding.call, script), *_EQUAL]
    if check.cause == "missing":
        return [*script.run, *_has_gradient(finding, script), *_EQUAL]
    if check.name not in finding.facts.slots or kind == "count":
        count = f"len({script.output.partition('[')[0]})"
        if script.output == "output":
            count = "len(output) if isinstance(output, (tuple, list)) else 1"
        return [
            *script.run,
            f"got = {count}",
            f"expected = {len(finding.call.output_slots)}  # outputs",
            *_EQUAL,
        ]
    shape, dtype = finding.facts.slots[check.name]
    if check.name.startswith(SECOND_ORDER):
        tensor = script.second_grads[finding.subject]
    elif check.name.startswith("grad"):
        tensor = script.grads[finding.subject]
    elif check.name.startswith("updated"):
        tensor = script.updated.get(finding.subject, finding.call.names[finding.subject])
    elif finding.case.form == "out" and not script.through_opcheck:
        tensor = f"out[{finding.subject}]" if finding.subject else "out"
    else:
        tensor = script.output.format(finding.subject or 0)
    if check.cause == "shape":
        return [*script.run, f"got, expected = tuple({tensor}.shape), {shape}", *_EQUAL]
    if check.cause == "dtype" or check.worst is None:
        return [*script.run, f"got, expected = {tensor}.dtype, torch.{dtype}", *_EQUAL]
    if check.cause == "bias":
        return _bias(finding, script, tensor)
    return [*script.run, *_element(finding, tensor, dtype)]


def _has_gradient(finding: ReducedFinding, script: ScriptPart) -> list[str]:
    outputs = ", ".join(script.output.format(at) for at in finding.facts.cotangents or ())
    leaf = finding.call.leaves[finding.subject]
    return [
        f"total = sum(output.sum().real for output in [{outputs}])",
        f"got = total.requires_grad and torch.autograd.grad(total, {leaf}, allow_unused=True)[0] is not None",
        f"expected = True  # whether {leaf} gets a gradient",
    ]


def _element(finding: ReducedFinding, tensor: str, dtype: str) -> list[str]:
    check, worst = finding.check, finding.check.worst
    assert worst is not None

    def at(index: list[int]) -> str:
        return f"{tensor}[{', '.join(map(str, index))}].item()" if index else f"{tensor}.item()"

    lines = [f"got = {at(worst.index)}"]
    expected = number(worst.expected)
    if check.detail and check.detail.index is not None:
        lines.append(f"expected = {at(check.detail.index)}  # the same input, at another position")
        same = "torch.tensor(got).isclose(torch.tensor(expected), rtol=0.02, atol=0, equal_nan=True)"
        return [*lines, *_SHOW, f"sys.exit(0 if {same} else 1)"]
    lines.append(f"expected = {literal(expected)}{_source(finding, expected)}")
    if check.cause == "zero-sign":
        test = "got == 0 and copysign(1, got) == copysign(1, expected)"
    elif cmath.isnan(expected):
        test = "got != got"
    elif worst.bound and cmath.isfinite(expected):
        test = f"abs(got - expected) <= {literal(worst.bound)}"
        if "complex" not in dtype:
            # The right answer may be beyond the dtype's range.
            overflows = abs(expected) > {"float16": 65504.0, "float64": math.inf}.get(dtype, 3.38e38)
            test += f" or got == {literal(math.copysign(math.inf, expected.real))}" if overflows else ""
    else:
        test = "got == expected"
    return [*lines, *_SHOW, f"sys.exit(0 if {test} else 1)"]


def _source(finding: ReducedFinding, expected: complex) -> str:
    wide = finding.facts.in_float64
    if wide is None or isinstance(expected, int) or finding.case.traits.exact:
        return ""
    if cmath.isclose(wide, expected, rel_tol=1e-9) or (cmath.isnan(wide) and cmath.isnan(expected)):
        by = f"{finding.case.reference}, in" if finding.case.reference else "the same call, in"
        return f"  # {by} float64 on the CPU"
    if cmath.isclose(wide, expected, rel_tol=0.02):
        return ""
    return f"  # from the operator's definition; torch in float64 is wrong too, and gives {literal(wide)}"


def _bias(finding: ReducedFinding, script: ScriptPart, tensor: str) -> list[str]:
    assert finding.facts.expected is not None
    script.inputs += ["# The same call in float64 on the CPU."]
    script.inputs += literals.tensor("exact", finding.facts.expected, "float64")
    return [
        *script.run,
        f"got = {tensor}.detach().cpu()",
        "step = 2 ** exact.abs().log2().floor() * torch.finfo(got.dtype).eps",
        "errors = (got.double() - exact) / step",
        "counted = (errors.abs() <= 1) & (exact / step % 1 != 0)",
        "counted &= exact.abs() >= torch.finfo(got.dtype).tiny",
        "lean = errors[counted].mean().abs().maximum((errors * exact.sign())[counted].mean().abs()).item()",
        'print("expected: a mean signed error near 0 ULP, as rounding to nearest gives")',
        'print("got:     ", lean)',
        "sys.exit(0 if lean < 0.25 else 1)",
    ]


def _must_return(finding: ReducedFinding, script: ScriptPart) -> list[str]:
    no_gradient = finding.check.name.startswith("grad") and finding.facts.cotangents is None
    known = None if no_gradient else finding.facts.expected
    lines = [f'print("expected:", {literal("a result" if known is None else known.tolist())}, flush=True)']
    if finding.case.raises:
        lines = [f'print("expected: an error;", {literal(finding.case.raises)}, flush=True)']
    if finding.check.status == "error":
        return [
            *lines,
            "try:",
            *indented(script.run),
            "except Exception as error:",
            '    print("got:     ", repr(error))',
            "    raise",
            'print("got:      a result")',
        ]
    if finding.check.status == "timeout":
        lines.append(f"faulthandler.dump_traceback_later({literal(finding.timeout)}, exit=True)")
    else:
        lines.append("faulthandler.enable()")
    lines.append('print("got:      ", end="", flush=True)')
    if finding.case.raises:
        return [*lines, "try:", *indented(script.run), "except Exception as error:", "    print(repr(error))"]
    return [*lines, *script.run, 'print("a result")']

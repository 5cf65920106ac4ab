"""Writes the script. It prints what was expected and what it got, and exits non-zero while they differ."""

from __future__ import annotations

import cmath
import json
import math
import re

from opcheck.core.layouts import placement, stored_shape
from opcheck.explain import literals
from opcheck.explain.finding import number
from opcheck.explain.launch import PADDING, Launch, launch
from opcheck.explain.literals import comment, literal
from opcheck.explain.scene import Scene
from opcheck.report.findings import symptom
from opcheck.report.model import Result

_SHOW = ['print("expected:", expected)', 'print("got:     ", got)']
_EQUAL = [*_SHOW, "sys.exit(0 if got == expected else 1)"]


def write_script(scene: Scene) -> str:
    script = launch(scene)
    ending = _ending(scene, script)
    blocks = [script.setup, *script.definitions, ending]
    return "\n\n".join("\n".join(b) for b in (_head(scene), _imports(script, blocks), *blocks) if b) + "\n"


def _head(scene: Scene) -> list[str]:
    case, check, backend = scene.case, scene.check, scene.backend
    result = Result(case.id, case.op, backend.name, case.dtype, check.status, [check])
    versions = ", ".join(f"{name} {version}" for name, version in scene.versions.items())
    return [
        *comment(f"{case.op} on {backend.name}, {case.dtype}, {check.name}: {symptom(check, result)}"),
        *comment(f"Seen with {versions}, on {backend.device}."),
        *comment(f"Exits non-zero while the bug is there. From opcheck case {scene.origin}"),
    ]


def _imports(script: Launch, blocks: list[list[str]]) -> list[str]:
    source = re.sub(r'"[^"\n]*"|#.*', "", "\n".join(line for block in blocks for line in block))
    lines = [f"import {name}" for name in ("base64", "faulthandler", "sys", "zlib") if f"{name}." in source]
    lines += [line for line in script.imports if line == "import runpy"]
    if constants := [
        name for name in ("copysign", "inf", "nan") if re.search(rf"(?<![\w.]){name}\b", source)
    ]:
        lines.append(f"from math import {', '.join(constants)}")
    others = sorted(set(script.imports) - set(lines), key=lambda line: (line.startswith("from"), line))
    return [*lines, "import torch", *others]


def _ending(scene: Scene, script: Launch) -> list[str]:
    check = scene.check
    if check.status in ("crash", "timeout", "error"):
        return _must_return(scene, script)
    if check.cause == "accepted":
        return [
            f'print("expected: an error;", {literal(scene.case.raises)})',
            "try:",
            *(f"    {line}" for line in script.run),
            "except Exception as error:",
            '    print("got:     ", repr(error))',
            "    sys.exit(0)",
            'print("got:      a result")',
            "sys.exit(1)",
        ]
    if check.cause in ("overwritten", "aliasing"):
        return _effects(scene, script)
    if check.name not in scene.facts.slots or "outputs, got" in (check.reason or ""):
        count = f"len({script.output.partition('[')[0]})"
        if script.output == "output":
            count = "len(output) if isinstance(output, (tuple, list)) else 1"
        return [*script.run, f"got = {count}", f"expected = {len(scene.output_slots)}  # outputs", *_EQUAL]
    shape, dtype = scene.facts.slots[check.name]
    if check.name.startswith("grad"):
        tensor = script.grads[scene.subject]
    elif check.name.startswith("updated"):
        tensor = scene.names[scene.subject]
    elif scene.case.form == "out" and not script.through_opcheck:
        tensor = f"out[{scene.subject}]" if scene.subject else "out"
    else:
        tensor = script.output.format(scene.subject or 0)
    if check.cause == "shape":
        return [*script.run, f"got, expected = tuple({tensor}.shape), {shape}", *_EQUAL]
    if check.cause == "dtype" or check.worst is None:
        return [*script.run, f"got, expected = {tensor}.dtype, torch.{dtype}", *_EQUAL]
    if check.cause == "bias":
        return _bias(scene, script, tensor)
    return [*script.run, *_element(scene, tensor, dtype)]


def _element(scene: Scene, tensor: str, dtype: str) -> list[str]:
    check, worst = scene.check, scene.check.worst
    assert worst is not None

    def at(index: list[int]) -> str:
        return f"{tensor}[{', '.join(map(str, index))}].item()" if index else f"{tensor}.item()"

    lines = [f"got = {at(worst.index)}"]
    expected = number(worst.expected)
    other = re.search(r"\[[\d, ]*\]", check.reason or "")
    if check.cause == "position" and other:
        lines.append(f"expected = {at(json.loads(other[0]))}  # the same input, at another position")
        same = "torch.tensor(got).isclose(torch.tensor(expected), rtol=0.02, atol=0, equal_nan=True)"
        return [*lines, *_SHOW, f"sys.exit(0 if {same} else 1)"]
    lines.append(f"expected = {literal(expected)}{_source(scene, expected)}")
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


def _source(scene: Scene, expected: complex) -> str:
    wide = scene.facts.in_float64
    if wide is None or isinstance(expected, int) or scene.case.traits.exact:
        return ""
    if cmath.isclose(wide, expected, rel_tol=1e-9) or (cmath.isnan(wide) and cmath.isnan(expected)):
        by = f"{scene.case.reference}, in" if scene.case.reference else "the same call, in"
        return f"  # {by} float64 on the CPU"
    if cmath.isclose(wide, expected, rel_tol=0.02):
        return ""
    return f"  # from the operator's definition; torch in float64 is wrong too, and gives {literal(wide)}"


def _bias(scene: Scene, script: Launch, tensor: str) -> list[str]:
    assert scene.facts.expected is not None
    script.setup += ["# The same call in float64 on the CPU."]
    script.setup += literals.tensor("exact", scene.facts.expected, "float64")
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


def _must_return(scene: Scene, script: Launch) -> list[str]:
    no_gradient = scene.check.name.startswith("grad") and scene.facts.cotangents is None
    known = None if no_gradient else scene.facts.expected
    lines = [f'print("expected:", {literal("a result" if known is None else known.tolist())}, flush=True)']
    if scene.case.raises:
        lines = [f'print("expected: an error;", {literal(scene.case.raises)}, flush=True)']
    if scene.check.status == "error":
        return [
            *lines,
            "try:",
            *(f"    {line}" for line in script.run),
            "except Exception as error:",
            '    print("got:     ", repr(error))',
            "    raise",
            'print("got:      a result")',
        ]
    if scene.check.status == "timeout":
        lines.append(f"faulthandler.dump_traceback_later({literal(scene.timeout)}, exit=True)")
    else:
        lines.append("faulthandler.enable()")
    lines.append('print("got:      ", end="", flush=True)')
    if scene.case.raises:
        run = (f"    {line}" for line in script.run)
        return [*lines, "try:", *run, "except Exception as error:", "    print(repr(error))"]
    return [*lines, *script.run, 'print("a result")']


def _effects(scene: Scene, script: Launch) -> list[str]:
    reason, case = scene.check.reason or "", scene.case
    if script.through_opcheck:
        first = len(case.targets)
        inputs = ", ".join(f"str({name}.tolist())" for name in list(scene.names.values())[first:])
        return [
            *script.run,
            f"found = [str(tensor.tolist()) for tensor in outcome.inputs[{first}:]]",
            "# The inputs whose surroundings were written to, whether a copy was returned, and the inputs.",
            "got = outcome.overrun, outcome.returned_target is False, found",
            f"expected = [], False, [{inputs}]",
            *_EQUAL,
        ]
    if scene.check.cause == "aliasing":
        count = len(scene.output_slots)
        targets = scene.targets or ([f"out[{at}]" for at in range(count)] if count > 1 else ["out"])
        returned = [script.output.format(at) for at in range(len(targets))]
        got, expected = (", ".join(f"{name}.data_ptr()" for name in names) for names in (returned, targets))
        return [
            *script.run,
            f"got = {got}",
            f"expected = {expected}  # the call must return what it writes to",
            *_EQUAL,
        ]
    label, spec = next((label, spec) for label, spec in case.inputs if reason.endswith(f" input {label}"))
    name, place = scene.names[label], placement(spec)
    if "around" in reason and place is not None:
        return [
            *script.run,
            f"got = {name}_memory.detach().cpu().clone()",
            f"got.as_strided({stored_shape(spec)}, {place.strides}, {place.offset}).fill_({PADDING})",
            f"got, expected = got.tolist(), torch.full_like(got, {PADDING}).tolist()  # around {name}",
            *_EQUAL,
        ]
    return [
        f"expected = str({name}.tolist())  # the call may not change its input",
        *script.run,
        f"got = str({name}.tolist())",
        *_EQUAL,
    ]

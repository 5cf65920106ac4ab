"""The scripts of torch's devices and of files of kernels."""

from __future__ import annotations

import os

from opcheck.backends.scripts import literals
from opcheck.backends.scripts.call import ScriptCall, ScriptPart
from opcheck.backends.scripts.growth import definition, grow_cotangent, grow_input
from opcheck.backends.scripts.literals import Code, arguments, literal
from opcheck.backends.scripts.steps import call_expression, operator_imports, seed_backward, take_outputs
from opcheck.core.case import TensorSpec
from opcheck.core.cotangents import cotangent_spec
from opcheck.core.layouts import PADDING, needs_internal_formats, placement, stored_shape


def device_script(call: ScriptCall) -> ScriptPart:
    script, on_device = ScriptPart(operator_imports(call)), call.backend.name != "cpu"
    script.setup += _settings(call, script.imports)
    if on_device:
        script.setup.append(f"device = {literal(call.backend.name)}")
    return run_eagerly(call, script, call_expression(call, script), on_device)


def kernel_file_script(call: ScriptCall) -> ScriptPart:
    script, path = ScriptPart(["import runpy"]), os.path.abspath(call.backend.name)
    # Only the host has no options.
    on_device = bool(call.backend.options)
    if call.case.is_from_file:
        script.imports = ["from opcheck.backends.kernels import KernelFile"]
        script.setup += [
            *_settings(call, script.imports),
            f"kernels = KernelFile({literal(path)})",
            f"kernel = kernels.kernels[{literal(call.case.function)}]  # takes inputs and parameters by name",
            *(["device = kernels.device"] if on_device else []),
        ]
        return run_eagerly(call, script, call_expression(call, script, "kernel"), on_device)
    script.setup += [
        *_settings(call, script.imports),
        f"sys.path.append({literal(os.path.dirname(path))})",
        f"kernels = runpy.run_path({literal(path)})",
        f'kernel = kernels["KERNELS"][{literal(call.case.function)}]',
        *(['device = kernels["DEVICE"]'] if on_device else []),
    ]
    return run_eagerly(call, script, call_expression(call, script, "kernel"), on_device)


def run_eagerly(call: ScriptCall, script: ScriptPart, expression: str, on_device: bool = False) -> ScriptPart:
    """Adds the inputs, in their layouts, and the forward and backward passes of `expression`."""
    if not on_device and call.case.numel > 1024:
        script.setup.append(
            "torch.set_num_threads(1)  # as opcheck ran it; threads change the order of a sum"
        )
    to = ".to(device)" if on_device else ""
    script.setup += definition(call.case)
    _make_inputs(call, script, to)
    if on_device:
        poison = "torch.full((1_000_000,), 255, dtype=torch.uint8).to(device)"
        script.inputs.append(f"{poison}  # freed at once, so that what a kernel does not write is NaN")
    script.run += take_outputs(call, script, expression)
    if call.differentiated:
        lines = _backward(call, script, to)
        script.run, script.backward_lines = script.run + lines, len(lines)
    if on_device and not call.reads_result:
        script.run.append("torch.ones(1).to(device).cpu()  # waits for the device")
    return script


def _backward(call: ScriptCall, script: ScriptPart, to: str) -> list[str]:
    case, lines = call.case, []
    if call.cotangents is None:
        results = "[output]" if call.returns == "tensor" else "outputs"
        lines.append(f"outputs = [output for output in {results} if output.requires_grad]")
        roots, seeds = "outputs", "[torch.ones_like(output) for output in outputs]"
    else:
        script.cotangents = dict(seed_backward(call, script))
        roots = literal([Code(script.output.format(at)) for at in script.cotangents])
        seeds = literal(list(script.cotangents.values()))
        for at, name in script.cotangents.items():
            spec = cotangent_spec(case.cotangent, *call.output_slots[at])
            script.inputs += _placed(name, spec, to, case.cotangent) + grow_cotangent(name, case, at)
            script.inputs += [f"{name}.requires_grad_()"] if case.backward == "second_order" else []
    wrt = [Code(call.leaves[label]) for label in call.differentiated]
    head = f"torch.autograd.grad({roots}, {literal(wrt)}, "
    script.grads = {label: f"grads[{at}]" for at, label in enumerate(call.differentiated)}
    if case.backward == "twice":
        lines.append(f"{head}[-seed for seed in {seeds}], retain_graph=True, allow_unused=True)")
    if case.backward != "second_order":
        return [*lines, f"grads = {head}{seeds}, materialize_grads=True)"]
    labels = [*call.differentiated, *(f"cotangent.{at}" for at in script.cotangents)]
    script.second_grads = {label: f"grads2[{at}]" for at, label in enumerate(labels)}
    sources = ", ".join([*wrt, *script.cotangents.values()])
    positions = [at for at, label in enumerate(call.names) if label in call.differentiated]
    return [
        *lines,
        f"grads = {head}{seeds}, materialize_grads=True, create_graph=True)",
        f"pairs = [(at, grad) for at, grad in zip({positions}, grads) if grad.requires_grad]",
        "directions = [((torch.arange(grad.numel()) + at) * 5 % 13 - 6.5) / 4 for at, grad in pairs]",
        "total = sum((g.flatten() * way.to(g)).sum().real for (_, g), way in zip(pairs, directions))",
        f"grads2 = torch.autograd.grad(total, [{sources}], materialize_grads=True)",
    ]


def _make_inputs(call: ScriptCall, script: ScriptPart, to: str) -> None:
    case = call.case
    for position, (label, spec) in enumerate(case.inputs):
        variable = call.names[label]
        if position in case.aliases:
            first = call.names[case.inputs[case.aliases[position]][0]]
            script.inputs.append(f"{variable} = {first}{'.mT' * spec.mirrored}")
            continue
        script.inputs += literals.tensor(variable, call.arrays[label], spec.dtype)
        script.inputs += _placed(variable, spec, to) + grow_input(variable, case, position)
        if label in call.tracked and position in case.writable:
            script.inputs += [f"{variable}_leaf = {variable}.clone().requires_grad_()"]
            script.inputs += [f"{variable}.copy_({variable}_leaf)  # a leaf may not be overwritten"]
        elif label in call.tracked:
            script.inputs.append(f"{variable}.requires_grad_()")
    if case.form == "out":
        blanks = [Code(f"torch.full({s}, {PADDING}, dtype=torch.{d}){to}") for s, d in call.output_slots]
        if case.out_input is not None and blanks:
            blanks[0] = Code(call.names[case.inputs[case.out_input][0]])
        script.inputs.append(f"out = {literal(blanks[0] if len(blanks) == 1 else tuple(blanks))}")


def _settings(call: ScriptCall, imports: list[str]) -> list[str]:
    """The device's switches as the finding had them."""
    options = {key: literal(value) for key, value in call.backend.options.items()}
    lines = ["torch.use_deterministic_algorithms(True)"] if options.get("deterministic") == "True" else []
    if "hf32" in options:
        imports.append("import torch_npu")
        lines += [f"torch.npu.conv.allow_hf32 = torch.npu.matmul.allow_hf32 = {options['hf32']}"]
        lines += [f"torch.npu.set_compile_mode(jit_compile={options['jit']})"]
        lines += [f'torch.npu.set_option({{"ACL_PRECISION_MODE": {options["precision_mode"]}}})']
        formats = call.backend.options["internal_formats"]
        if needs_internal_formats(call.case) if formats == "auto" else formats:
            lines.append("torch.npu.config.allow_internal_format = True")
    elif "reduced_precision_reduction" in options:
        reduced = options["reduced_precision_reduction"]
        lines += [
            f"torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {options['tf32']}"
        ]
        lines += [
            f"torch.backends.cuda.matmul.allow_{t}_reduced_precision_reduction = {reduced}"
            for t in ("fp16", "bf16")
        ]
    elif "tf32" in options:
        lines.append(f"torch.backends.mkldnn.allow_tf32 = {options['tf32']}")
    return lines


def _placed(name: str, spec: TensorSpec, to: str, layout: str = "") -> list[str]:
    place = placement(spec)
    lines = [f"{name} = {name}{to}"] if to else []
    if place is not None:
        stored = stored_shape(spec)
        source = name if stored == spec.shape else f"{name}[{', '.join(f':{size}' for size in stored)}]"
        view = f"{name}_memory.as_strided({stored}, {place.strides}, {place.offset}).copy_({source})"
        view += "" if stored == spec.shape else f".expand({spec.shape})"
        memory = f"torch.full(({place.size},), {PADDING}, dtype={name}.dtype){to}"
        lines = [f"{name}_memory = {memory}", f"{name} = {view}  # {layout or spec.layout}"]
    if spec.npu_format is not None and to:
        lines.append(f"{name} = torch_npu.npu_format_cast({name}, {literal(spec.npu_format)})")
    if spec.names is not None:
        lines.append(f"{name} = {name}.refine_names({arguments(spec.names, {})})")
    return lines

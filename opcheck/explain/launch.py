"""The part of a script that makes the inputs and runs the call, for each kind of backend."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from typing import Any

import numpy as np

from opcheck.cases.codec import encode
from opcheck.core.case import Data, TensorSpec, map_leaves
from opcheck.core.layouts import placement, stored_shape
from opcheck.explain import literals
from opcheck.explain.finding import is_kernel_file
from opcheck.explain.literals import Code, arguments, literal
from opcheck.explain.scene import Scene

#: What opcheck puts around a strided tensor and into an `out=` tensor.
PADDING = 77
_ORT_LEVELS = {
    "none": "DISABLE_ALL",
    "basic": "ENABLE_BASIC",
    "extended": "ENABLE_EXTENDED",
    "all": "ENABLE_ALL",
}


@dataclass
class Launch:
    imports: list[str] = field(default_factory=list)
    #: Settings and inputs; then definitions; then the lines in which the backend runs.
    setup: list[str] = field(default_factory=list)
    definitions: list[list[str]] = field(default_factory=list)
    run: list[str] = field(default_factory=list)
    #: Expressions for the results, once `run` is done. The first takes a position.
    output: str = "outputs[{}]"
    grads: dict[str, str] = field(default_factory=dict)
    #: Whether the results are in an `Outcome` called `outcome`.
    through_opcheck: bool = False


def launch(scene: Scene) -> Launch:
    name = scene.backend.name
    kind = "" if is_kernel_file(name) else name.partition(":")[0]
    if kind == "onnxruntime":
        return _onnxruntime(scene)
    if kind not in ("cpu", "npu", "cuda", "inductor") and entry_points(group="opcheck.backends", name=kind):
        return _plugin(scene)
    return _eager(scene)


def _eager(scene: Scene) -> Launch:
    case, name, names = scene.case, scene.backend.name, scene.names
    script = Launch(imports=_imports(scene))
    on_device = name not in ("cpu", "inductor") and (bool(scene.backend.options) or not is_kernel_file(name))
    script.setup += _settings(scene, script.imports)
    if is_kernel_file(name):
        path = os.path.abspath(name)
        script.imports.append("import runpy")
        script.setup += [
            f"sys.path.append({literal(os.path.dirname(path))})",
            f"kernels = runpy.run_path({literal(path)})",
            f'kernel = kernels["KERNELS"][{literal(case.function)}]',
            *(['device = kernels["DEVICE"]'] if on_device else []),
        ]
    elif on_device:
        script.setup.append(f"device = {literal(name)}")
    if not on_device and case.numel > 1024:
        script.setup.append(
            "torch.set_num_threads(1)  # as opcheck ran it; threads change the order of a sum"
        )
    to = ".to(device)" if on_device else ""
    leaves = dict(names)
    for position, (label, spec) in enumerate(case.inputs):
        variable = names[label]
        script.setup += literals.tensor(variable, scene.sample.arrays[label], spec.dtype)
        script.setup += _placed(variable, spec, to)
        if label in scene.tracked and position in case.targets:
            leaves[label] = f"{variable}_leaf"
            script.setup += [f"{variable}_leaf = {variable}.clone().requires_grad_()"]
            script.setup += [f"{variable}.copy_({variable}_leaf)  # a leaf may not be overwritten"]
        elif label in scene.tracked:
            script.setup.append(f"{variable}.requires_grad_()")
    extra = {}
    if case.form == "out":
        blanks = [Code(f"torch.full({s}, {PADDING}, dtype=torch.{d}){to}") for s, d in scene.output_slots]
        script.setup.append(f"out = {literal(blanks[0] if len(blanks) == 1 else tuple(blanks))}")
        extra["out"] = Code("out")
    call = _call(scene, script, extra)
    if name == "inductor":
        parameters = ", ".join([*names.values(), *extra])
        head = ["@torch.compile(fullgraph=True, dynamic=False)", f"def call({parameters}):"]
        script.definitions.append([*head, f"    return {call}"])
        call = f"call({parameters})"
    script.run += _outputs(scene, script, call)
    if scene.differentiated:
        roots, seeds = _cotangents(scene, script, to)
        wrt = ", ".join(leaves[label] for label in scene.differentiated)
        script.run.append(f"grads = torch.autograd.grad({roots}, [{wrt}], {seeds}, materialize_grads=True)")
        script.grads = {label: f"grads[{at}]" for at, label in enumerate(scene.differentiated)}
    if on_device and scene.check.status not in ("mismatch", "imprecise"):
        script.run.append("torch.ones(1).to(device).cpu()  # waits for the device")
    return script


def _onnxruntime(scene: Scene) -> Launch:
    case, options, names = scene.case, dict(scene.backend.options), scene.names
    script = Launch(imports=[*_imports(scene), "import onnxruntime as ort"])
    for label, spec in case.inputs:
        script.setup += literals.tensor(names[label], scene.sample.arrays[label], spec.dtype)
    call = _call(scene, script, {})
    variables, dtypes = list(names.values()), [spec.dtype for _, spec in case.inputs]
    body = [f"{target} = {target}.clone()" for target in scene.targets]
    results = [dtype for _, dtype in scene.output_slots]
    if scene.differentiated and scene.facts.cotangents:
        wrt = [names[label] for label in scene.differentiated]
        roots, seeds = _cotangents(scene, script, "")
        variables += seeds[1:-1].split(", ")
        dtypes += [dtype for _, dtype in scene.facts.cotangents.values()]
        results = [spec.dtype for label, spec in case.inputs if label in scene.differentiated]
        body = [f"inputs = [{', '.join(f'{name}.requires_grad_()' for name in wrt)}]", *body]
        body += [*_outputs(scene, script, call), f"return torch.autograd.grad({roots}, inputs, {seeds})"]
        script.definitions.append([f"def gradients({', '.join(variables)}):", *_indented(body)])
        script.imports += [
            "from torch._decomp import decomposition_table",
            "from torch.fx.experimental.proxy_tensor import make_fx",
            "from torch.nn.attention import SDPBackend, sdpa_kernel",
        ]
        script.run += [
            f"inputs = {literal(tuple(map(Code, variables)))}",
            "# The exporter takes a backward pass as a trace, and fills what is saved for it with dummies.",
            'table = {op: f for op, f in decomposition_table.items() if hasattr(op, "_schema")',
            '         and (len(op._schema.returns) > 1 or "backward" in op.name())}',
            "primitives = [getattr(torch.ops.prims, name) for name in torch.ops.prims]",
            'table |= {op.default: op.impl_aten for op in primitives if hasattr(op, "impl_aten")}',
            "with sdpa_kernel(SDPBackend.MATH):",
            '    model = make_fx(gradients, table, "fake", _allow_non_fake_inputs=True)(*inputs)',
            "model.graph.eliminate_dead_code()",
            "model.recompile()",
        ]
        script.grads = {label: f"outputs[{at}]" for at, label in enumerate(scene.differentiated)}
    else:
        if _may_return_nothing(scene):
            body += [
                f"outputs = {call}",
                f"return [{', '.join(scene.targets)}] if outputs is None else outputs",
            ]
        else:
            body.append(f"return {call}")
        forward = [f"def forward({', '.join(['self', *variables])}):", *_indented(body)]
        script.definitions.append(["class Model(torch.nn.Module):", *_indented(forward)])
        script.run.append(f"model, inputs = Model().eval(), {literal(tuple(map(Code, variables)))}")
    level, opset = _ORT_LEVELS[str(options.pop("optimization"))], literal(options.pop("opset"))
    provider = (scene.backend.device, options) if options else scene.backend.device
    script.run += [
        f"program = torch.onnx.export(model, inputs, dynamo=True, opset_version={opset}, verbose=False)",
        "options = ort.SessionOptions()",
        "options.intra_op_num_threads = 1",
        f"options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_{level}",
        "session = ort.InferenceSession(program.model_proto.SerializeToString(), options, "
        f"{literal([provider])})",
        *_feed(variables, dtypes, results),
    ]
    script.output = "outputs[{}]"
    return script


def _feed(variables: list[str], dtypes: list[str], results: list[str]) -> list[str]:
    wrapped = "bfloat16" in (*dtypes, *results)
    values = []
    for name, dtype in zip(variables, dtypes, strict=True):
        array = f"torch.view_as_real({name}).numpy()" if "complex" in dtype else f"{name}.numpy()"
        if dtype == "bfloat16":
            array = f"ort.OrtValue.ortvalue_from_numpy_with_onnx_type({name}.view(torch.int16).numpy(), 16)"
        elif wrapped:
            array = f"ort.OrtValue.ortvalue_from_numpy({array})"
        values.append(array)
    lines = [f"feed = dict(zip([value.name for value in session.get_inputs()], [{', '.join(values)}]))"]
    if wrapped:
        lines += [
            'outputs = [torch.from_dlpack(v) if "bfloat16" in v.data_type() else torch.tensor(v.numpy())',
            "           for v in session.run_with_ort_values(None, feed)]",
        ]
    else:
        lines.append("outputs = [torch.from_numpy(array) for array in session.run(None, feed)]")
    for output in (f"outputs[{at}]" for at, dtype in enumerate(results) if "complex" in dtype):
        lines += [f"if {output}.shape[-1:] == (2,):", f"    {output} = torch.view_as_complex({output})"]
    return lines


def _plugin(scene: Scene) -> Launch:
    """Only opcheck knows how to drive a plug-in, so this is the one kind of script that needs it."""
    script = Launch(output="outcome.outputs[{}]", through_opcheck=True)
    script.imports += [
        "from opcheck.backends.base import Call",
        "from opcheck.backends.registry import open_backend",
        "from opcheck.cases.codec import decode",
    ]
    inputs = scene.case.inputs
    for label, spec in inputs:
        script.setup += literals.tensor(scene.names[label], scene.sample.arrays[label], spec.dtype)
    bare = scene.sample.with_specs({label: replace(s, data=Data("fill", (0,))) for label, s in inputs}).case
    seeds: Any = None
    if scene.differentiated and scene.facts.cotangents:
        given = dict(
            zip(scene.facts.cotangents, _cotangents(scene, script, "")[1][1:-1].split(", "), strict=True)
        )
        seeds = [Code(given.get(at, "None")) for at in range(len(scene.output_slots))]
    out = [Code(f'torch.empty({s}, dtype=torch.{d}, device="meta")') for s, d in scene.output_slots]
    parts = [Code("case"), list(map(Code, scene.names.values())), seeds, out if bare.form == "out" else []]
    options = {key: str(value) for key, value in scene.backend.options.items()}
    script.setup.append(f"case = decode({literal(encode(bare))})")
    backend = f"open_backend({arguments([scene.backend.name, options], {})})"
    script.run.append(f"outcome = {backend}.run(Call({arguments(parts, {})}))")
    if seeds:
        script.run += ["if isinstance(outcome.grads, Exception):", "    raise outcome.grads"]
    script.grads = {label: f"outcome.grads[{at}]" for at, (label, _) in enumerate(inputs)}
    return script


def _imports(scene: Scene) -> list[str]:
    function = scene.case.function
    # A module may be there only to register operators under torch.ops.
    needed = [m for m in scene.modules if function.startswith((f"{m}.", "torch.ops."))]
    needed += [root for root in ("torch_npu", "opcheck.references") if function.startswith(f"{root}.")]
    return [] if is_kernel_file(scene.backend.name) else [f"import {module}" for module in needed]


def _settings(scene: Scene, imports: list[str]) -> list[str]:
    """The device's switches as the finding had them."""
    options = {key: literal(value) for key, value in scene.backend.options.items()}
    lines = ["torch.use_deterministic_algorithms(True)"] if options.get("deterministic") == "True" else []
    if "hf32" in options:
        imports.append("import torch_npu")
        lines += [f"torch.npu.conv.allow_hf32 = torch.npu.matmul.allow_hf32 = {options['hf32']}"]
        lines += [f"torch.npu.set_compile_mode(jit_compile={options['jit']})"]
        lines += [f'torch.npu.set_option({{"ACL_PRECISION_MODE": {options["precision_mode"]}}})']
        if options["internal_formats"] == "True":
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


def _placed(name: str, spec: TensorSpec, to: str) -> list[str]:
    place = placement(spec)
    lines = [f"{name} = {name}{to}"] if to else []
    if place is not None:
        stored = stored_shape(spec)
        source = name if stored == spec.shape else f"{name}[{', '.join(f':{size}' for size in stored)}]"
        view = f"{name}_memory.as_strided({stored}, {place.strides}, {place.offset}).copy_({source})"
        view += "" if stored == spec.shape else f".expand({spec.shape})"
        memory = f"torch.full(({place.size},), {PADDING}, dtype={name}.dtype){to}"
        lines = [f"{name}_memory = {memory}", f"{name} = {view}  # {spec.layout}"]
    if spec.npu_format is not None and to:
        lines.append(f"{name} = torch_npu.npu_format_cast({name}, {literal(spec.npu_format)})")
    if spec.names is not None:
        lines.append(f"{name} = {name}.refine_names({arguments(spec.names, {})})")
    return lines


def _call(scene: Scene, script: Launch, extra: dict[str, Code]) -> str:
    case = scene.case
    supply = iter(scene.names.values())

    def named(leaf: Any) -> Any:
        return Code(next(supply)) if isinstance(leaf, TensorSpec) else leaf

    args = map_leaves(case.args, named)
    kwargs = {name: map_leaves(arg, named) for name, arg in case.kwargs.items()}
    state = {name: Code(next(supply)) for name in case.state}
    if case.init is None or is_kernel_file(scene.backend.name):
        function = "kernel" if is_kernel_file(scene.backend.name) else case.function
        return f"{function}({arguments(args, {**(case.init or {}), **kwargs, **state, **extra})})"
    script.setup.append(f"module = {case.function}({arguments((), case.init)})")
    if state:
        return f"torch.func.functional_call({arguments([Code('module'), state, args, kwargs], {})})"
    return f"module({arguments(args, kwargs)})"


def _outputs(scene: Scene, script: Launch, call: str) -> list[str]:
    fallback = f" or [{', '.join(scene.targets)}]" if _may_return_nothing(scene) else ""
    if scene.facts.returns == "tensor":
        script.output = "output"
        return [f"output = {call}"]
    if scene.facts.returns == "sequence":
        return [f"outputs = {call}{fallback}"]
    script.imports.append("from torch.utils._pytree import tree_leaves")
    return [
        f"outputs = [torch.as_tensor(leaf) for leaf in tree_leaves({call}) if leaf is not None]{fallback}"
    ]


def _may_return_nothing(scene: Scene) -> bool:
    """`torch._foreach_add_` and its kin need not: their results are what they wrote to."""
    return bool(scene.targets) and scene.facts.returns != "tensor"


def _cotangents(scene: Scene, script: Launch, to: str) -> tuple[str, str]:
    """Expressions for the outputs to differentiate and for their cotangents."""
    cotangents = scene.facts.cotangents
    if cotangents is None:
        results = "[output]" if scene.facts.returns == "tensor" else "outputs"
        script.run.append(f"outputs = [output for output in {results} if output.requires_grad]")
        return "outputs", "[torch.ones_like(output) for output in outputs]"
    names = {at: f"cotangent{at if len(cotangents) > 1 else ''}" for at in cotangents}
    for at, (array, dtype) in cotangents.items():
        values = np.ones_like(array) if scene.check.cause == "position" else array
        script.setup += literals.tensor(names[at], values, dtype)
    bare = scene.facts.returns == "tensor"
    roots = ", ".join("output" if bare else f"outputs[{at}]" for at in cotangents)
    return f"[{roots}]", f"[{', '.join(name + to for name in names.values())}]"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]

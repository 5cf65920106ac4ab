"""The script of a call that is exported and run in ONNX Runtime."""

from __future__ import annotations

from opcheck.backends.onnx.levels import ORT_NAMES
from opcheck.backends.onnx.model_script import model_script
from opcheck.backends.scripts import literals
from opcheck.backends.scripts.call import ScriptCall, ScriptPart
from opcheck.backends.scripts.literals import Code, indented, literal
from opcheck.backends.scripts.steps import call_expression, operator_imports, seed_backward, take_outputs


def onnxruntime_script(call: ScriptCall) -> ScriptPart:
    if call.model:
        return model_script(call, call.model)
    case, options = call.case, dict(call.backend.options)
    script = ScriptPart(imports=[*operator_imports(call), "import onnxruntime as ort"])
    for label, spec in case.inputs:
        script.inputs += literals.tensor(call.names[label], call.arrays[label], spec.dtype)
    variables, dtypes = list(call.names.values()), [spec.dtype for _, spec in case.inputs]
    if call.differentiated and call.cotangents:
        seeds = seed_backward(call, script)
        variables += seeds.values()
        dtypes += [dtype for _, dtype in call.cotangents.values()]
        results = [spec.dtype for label, spec in case.inputs if label in call.differentiated]
        _backward_model(call, script, variables, seeds)
    else:
        results = [dtype for _, dtype in call.output_slots]
        _forward_model(call, script, variables)
    level, opset = ORT_NAMES[str(options.pop("optimization"))], literal(options.pop("opset"))
    provider = (call.backend.device, options) if options else call.backend.device
    export = f"model, inputs, dynamo=True, opset_version={opset}, verbose=False"
    if case.dynamic and not script.grads:
        script.run.append(
            "free = [[torch.export.Dim.AUTO if n > 1 else None for n in x.shape] for x in inputs]"
        )
        export += ", dynamic_shapes=free"
    script.run += [
        f"exported = torch.onnx.export({export})",
        "options = ort.SessionOptions()",
        "options.intra_op_num_threads = 1",
        f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}",
        "session = ort.InferenceSession(exported.model_proto.SerializeToString(), options, "
        f"{literal([provider])})",
        *_feed(variables, dtypes, results),
    ]
    return script


def _forward_model(call: ScriptCall, script: ScriptPart, variables: list[str]) -> None:
    expression = call_expression(call, script)
    body = [f"{target} = {target}.clone()" for target in call.targets]
    if call.may_return_nothing:
        body += [
            f"outputs = {expression}",
            f"return [{', '.join(call.targets)}] if outputs is None else outputs",
        ]
    elif call.targets and call.case.is_program:
        body.append(f"return {', '.join([expression, *call.targets])}")
        labels = [call.case.inputs[at][0] for at in call.case.writable]
        script.updated = {label: f"outputs[{at - len(labels)}]" for at, label in enumerate(labels)}
    else:
        body.append(f"return {expression}")
    forward = [f"def forward({', '.join(['self', *variables])}):", *indented(body)]
    script.definitions.append(["class Model(torch.nn.Module):", *indented(forward)])
    script.run.append(f"model, inputs = Model().eval(), {literal(tuple(map(Code, variables)))}")


def _backward_model(
    call: ScriptCall, script: ScriptPart, variables: list[str], seeds: dict[int, Code]
) -> None:
    wrt = ", ".join(f"{call.names[label]}.requires_grad_()" for label in call.differentiated)
    body = [f"inputs = [{wrt}]", *(f"{target} = {target}.clone()" for target in call.targets)]
    body += take_outputs(call, script, call_expression(call, script))
    roots = [Code(script.output.format(at)) for at in seeds]
    body.append(f"return torch.autograd.grad({literal(roots)}, inputs, {literal(list(seeds.values()))})")
    script.output = "outputs[{}]"
    script.definitions.append([f"def gradients({', '.join(variables)}):", *indented(body)])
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
    script.grads = {label: f"outputs[{at}]" for at, label in enumerate(call.differentiated)}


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

"""The script of a fault of ONNX Runtime's optimiser. It holds the model, and needs no torch or exporter."""

from __future__ import annotations

import base64
import re
import textwrap

from opcheck.backends.onnx.levels import ORT_NAMES
from opcheck.backends.scripts import literals
from opcheck.backends.scripts.call import ExportedModel, ScriptCall, ScriptPart
from opcheck.backends.scripts.literals import comment, literal
from opcheck.core.case import Case
from opcheck.core.programs.syntax import read_source

_NOT_IN_NUMPY = re.compile("bfloat16|complex|float8")


def exported_model(case: Case, opset: int) -> ExportedModel | None:
    """It runs in a worker. None if there is no graph, or NumPy cannot hold its tensors."""
    import onnx

    from opcheck.backends.onnx.graphs import Graph, GraphRequest
    from opcheck.backends.onnx.store import GraphStore

    graph = GraphStore(opset).get(GraphRequest(case))
    if not isinstance(graph, Graph) or any(graph.complex_outputs):
        return None
    text = onnx.printer.to_text(onnx.load_from_string(graph.model).graph)
    is_plain = not _NOT_IN_NUMPY.search(" ".join([text, *(spec.dtype for _, spec in case.inputs)]))
    return ExportedModel(graph.model, text) if is_plain else None


def model_script(call: ScriptCall, model: ExportedModel) -> ScriptPart:
    script = ScriptPart(["import numpy as np", "import onnxruntime as ort"], needs_torch=False)
    options = dict(call.backend.options)
    level = ORT_NAMES[str(options.pop("optimization"))]
    del options["opset"]
    provider = (call.backend.device, options) if options else call.backend.device
    shown = (
        "Exported from",
        *read_source(call.case.function).source.splitlines(),
        "as",
        *model.text.splitlines(),
    )
    packed = textwrap.wrap(base64.b64encode(model.serialised).decode(), literals.WIDTH - 6)
    script.setup += [wrapped for line in shown for wrapped in comment(line)]
    script.setup += ["model = base64.b64decode(", *(f'    "{line}"' for line in packed), ")"]
    for label, spec in call.case.inputs:
        script.inputs += literals.numpy_array(call.names[label], call.arrays[label], spec.dtype)
    names = ", ".join(call.names.values())
    script.run += [
        "options = ort.SessionOptions()",
        "options.intra_op_num_threads = 1",
        f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}",
        f"session = ort.InferenceSession(model, options, {literal([provider])})",
        f"feed = dict(zip([value.name for value in session.get_inputs()], [{names}]))",
        "outputs = session.run(None, feed)",
    ]
    return script

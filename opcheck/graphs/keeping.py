"""Keeps what it takes to see a finding again, once the run's own values are gone."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from torch import Tensor

from opcheck.capture.tensor_files import save_call, write_tensors
from opcheck.cases.codec import encode
from opcheck.errors import CannotJudge
from opcheck.graphs.judging import inputs_of, torch_case
from opcheck.graphs.model import ModelGraph
from opcheck.graphs.subjects import Subject
from opcheck.graphs.values import ValueStore, type_of
from opcheck.report.io import replacing


def keep(path: Path, subject: Subject, stem: Path) -> tuple[list[Path], dict[str, Any] | None]:
    """Writes its nodes as a model, and their inputs. A node that is one torch call also gets a spec.

    Returns the model with its inputs, and that call.
    """
    graph = ModelGraph(path)
    nodes, values = [graph.nodes[index] for index in subject.nodes], ValueStore(graph, *subject.sources)
    given = inputs_of(graph, subject)
    inputs = {name: value for name, value in given.items() if not values.is_constant(name)}
    if not all(isinstance(value, Tensor) for value in inputs.values()):
        return [], None
    files = [Path(f"{stem}.onnx"), *[Path(f"{stem}.safetensors")] * bool(inputs)]
    answers = ValueStore(graph, subject.answers)
    outputs = {
        name: type_of(answers[name]) if name in subject.step.outputs else None for name in subject.outputs
    }
    try:
        model = graph.cut_out(nodes, {name: type_of(x) for name, x in inputs.items()}, outputs)
    except CannotJudge:
        return [], None
    with replacing(files[0]) as file:
        file.write(model)
    if inputs:
        write_tensors(files[1], inputs)
    with contextlib.suppress(CannotJudge):
        if subject.ran_as is None and (single := torch_case(subject, nodes, given)):
            comment = f"The node {nodes[0].name} of {path.name}, as a torch call."
            return files, encode(save_call(Path(f"{stem}.call.yaml"), *single, [comment]))
    return files, None

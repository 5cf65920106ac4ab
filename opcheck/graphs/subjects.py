"""What is judged: some of a model's nodes, against what ONNX Runtime gave in their place. No torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from opcheck.graphs.executions import Execution
from opcheck.runner.recorded.run import CallSite


@dataclass(frozen=True)
class Subject:
    place: CallSite
    #: Positions in `ModelGraph.nodes`, in running order.
    nodes: tuple[int, ...]
    outputs: tuple[str, ...]
    #: The folders of values in which its inputs are looked for, and the one with its answer.
    sources: tuple[Path, ...]
    answers: Path
    step: Execution
    #: The level of graph optimisation that gave the answer.
    level: str = "none"
    #: For more than a node on its own: what ran, in words.
    ran_as: str | None = None

"""Checks a model in three passes, from the parent process, which has neither torch nor ONNX Runtime.

1. Each node runs alone, on what the nodes before it gave, and is judged on those inputs.
2. The optimised graph runs in the same way, and each rewritten node is judged against those that it replaces.
3. The model runs whole. Outputs whose bits the other passes did not give are judged against all its nodes.
"""

from __future__ import annotations

import importlib
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from opcheck.cases.ids import id_by_place
from opcheck.core import dtypes
from opcheck.core.settings import Settings
from opcheck.graphs.executions import Execution, Fingerprint, Provider
from opcheck.graphs.inputs import match_inputs
from opcheck.graphs.model import ModelGraph, Node
from opcheck.graphs.rewrites import rewrites, upstream
from opcheck.graphs.subjects import Subject
from opcheck.report import text
from opcheck.report.model import FINDINGS, STATUSES, BackendInfo, Environment, Result
from opcheck.runner.execute import REPORTS, Ending
from opcheck.runner.recorded.run import CallSite, RecordedRun
from opcheck.runner.workers.process import Died

_MOST_KEPT = 20
_CONVERSIONS = ("Cast", "Reshape", "ReorderOutput", "MemcpyToHost")


@dataclass
class Checked:
    ending: Ending
    #: Of the nodes, each alone; then of what ran in the place of several.
    nodes: list[Result]
    together: list[Result]
    #: Those among `together` that fail with graph optimisation on, and not without.
    only_optimised: list[Result] = field(default_factory=list)
    #: The first node that did not run, and why, if the model's outputs were never reached.
    stopped: str | None = None
    #: Why the optimised graph could not be looked into.
    opaque: str | None = None


def check_model(
    run: RecordedRun, path: Path, inputs: Sequence[str], environment: Environment, level: str
) -> Checked:
    graph, (info,) = ModelGraph(path), environment.backends
    sources = match_inputs(graph, inputs)
    with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
        passes = _Passes(run, graph, info, Path(folder))
        run.workers.ask(_in_worker, "values", "store_inputs", passes.given, sources)
        run.progress.say(f"Running {text.counted(len(graph.nodes), 'node')} on {info.device}")
        subjects = passes.alone()
        stopped = passes.why_stopped()
        if not stopped and not all(subject.step.status for subject in subjects):
            subjects += passes.together(level)
        by_id = {subject.place.id: subject for subject in subjects}
        run.progress.say(
            f"Judging them{f', and {n:,} rewritten' if (n := len(subjects) - len(graph.nodes)) > 0 else ''}"
        )
        results = run.judge(partial(_open_judge, path), subjects)
        findings = [(by_id[result.case], result) for result in results if result.status in FINDINGS]
        only = _tell_causes(graph, findings)
        _keep(run, path, info, findings)
    info = msgspec.structs.replace(info, options=passes.provider.settings | {"optimization": level})
    ending = run.write(msgspec.structs.replace(environment, backends=[info]), results)
    nodes, together = (
        [r for r in results if (by_id[r.case].ran_as is None) == alone] for alone in (True, False)
    )
    return Checked(ending, nodes, together, [r for r in together if r.case in only], stopped, passes.opaque)


class _Passes:
    def __init__(self, run: RecordedRun, graph: ModelGraph, info: BackendInfo, folder: Path) -> None:
        self._workers, self._graph, self._backend, self._folder = run.workers, graph, info.name, folder
        settings = {
            key: str(value) for key, value in info.options.items() if key not in ("optimization", "opset")
        }
        self.provider, self.given = Provider(str(info.device), settings), folder / "given"
        self.opaque: str | None = None
        self._steps: list[Execution] = []
        self._forms: dict[str, Fingerprint] = {}
        self._taken: set[str] = set()

    def alone(self) -> list[Subject]:
        folder = self._folder / "alone"
        self._steps = self._run("run_nodes", self._graph.path, folder, range(len(self._graph.nodes)))
        self._forms = _forms(self._steps)
        return [
            Subject(
                self._place(node.op, node, step),
                (node.index,),
                node.writes,
                (folder, self.given),
                folder,
                step,
            )
            for node, step in zip(self._graph.nodes, self._steps, strict=False)
        ]

    def why_stopped(self) -> str | None:
        if len(self._steps) < len(self._graph.nodes):
            return "the run was interrupted"
        stuck = (
            (n, s) for n, s in zip(self._graph.nodes, self._steps, strict=True) if s.status and not s.outputs
        )
        return next((f"{node.op} at {node.name}: {step.reason}" for node, step in stuck), None)

    def together(self, level: str) -> list[Subject]:
        rewritten, forms = self._rewritten(level) if level != "none" else ([], {})
        expected = {"none": self._forms, level: forms or self._forms}
        folder = self._folder / "whole"
        folder.mkdir()
        steps = dict(
            zip(expected, self._run("run_model", self._graph.path, folder, list(expected)), strict=False)
        )
        outputs = [name for name in self._graph.outputs if name in self._graph.producers]
        for each, step in steps.items():
            differ = [n for n in outputs if step.status or step.outputs[n] != expected[each].get(n)]
            if differ:
                nodes = upstream(self._graph, differ, lambda _: False)
                place = self._place("model", nodes[-1], step, each, differ)
                indices, words = tuple(node.index for node in nodes), "the whole model in one session"
                rewritten.append(
                    Subject(place, indices, tuple(differ), (self.given,), folder / each, step, each, words)
                )
        return rewritten

    def _rewritten(self, level: str) -> tuple[list[Subject], dict[str, Fingerprint]]:
        path, folder = self._folder / "optimised.onnx", self._folder / "optimised"
        try:
            arguments = self._graph.path, self.provider, level, path
            self.opaque = self._workers.ask(_in_worker, "runtime", "save_optimised", *arguments)
        except Died as died:
            self.opaque = str(died)
        if self.opaque:
            return [], {}
        optimised = ModelGraph(path)
        steps = self._run("run_nodes", path, folder, range(len(optimised.nodes)))
        self.opaque = next((step.reason for step in steps if step.status and not step.outputs), None)
        forms = _forms(steps)
        kept = {
            name for name, form in forms.items() if name in self._forms and form[:2] == self._forms[name][:2]
        }
        kept |= forms.keys() & self._forms.keys() & {*self._graph.outputs}
        sources, subjects = (folder, self._folder / "alone", self.given), []
        for new, old, outputs in rewrites(self._graph, optimised, kept):
            # If the provider left any of them to the CPU, the answer is not its own.
            step = next((steps[n.index] for n in new if steps[n.index].status), steps[new[-1].index])
            ran_as = text.listed(dict.fromkeys(node.op for node in new), 6)
            # The last node may only convert what the one before it computed.
            op = next((n.op for n in reversed(new) if n.proto.op_type not in _CONVERSIONS), new[-1].op)
            place = self._place(op, old[-1], Execution(), level, outputs)
            indices = tuple(node.index for node in old)
            subjects.append(Subject(place, indices, tuple(outputs), sources, folder, step, level, ran_as))
        return subjects, forms

    def _run(self, function: str, path: Path, folder: Path, items: Sequence[Any]) -> list[Execution]:
        work = partial(_in_worker, "runtime", function, path, self.provider, self.given, folder)
        return [
            Execution(
                status="timeout" if step.kind == "timeout" else "crash",
                reason=step.reason,
                log=step.log or None,
            )
            if isinstance(step, Died)
            else step
            for step in self._workers.in_order(work, items)
        ]

    def _place(
        self, op: str, node: Node, step: Execution, level: str = "", outputs: Sequence[str] = ()
    ) -> CallSite:
        found = [
            step.dtype,
            *(self._forms[n].dtype for n in (*(outputs or node.writes), *node.reads) if n in self._forms),
        ]
        dtype = next((name for name in found if name in dtypes.ORDINARY), "float32")
        words = stem = f"{node.name},optimization={level}" if level else node.name
        count = 1
        while (name := id_by_place(f"onnx.{op}", dtype, words)) in self._taken:
            words = f"{stem},{(count := count + 1)}"
        self._taken.add(name)
        return CallSite(name, f"onnx.{op}", self._backend, dtype, node.name)


def _forms(steps: Sequence[Execution]) -> dict[str, Fingerprint]:
    return {name: form for step in steps for name, form in step.outputs.items()}


def _tell_causes(graph: ModelGraph, findings: Sequence[tuple[Subject, Result]]) -> set[str]:
    """Notes on each finding of several nodes what ran. Returns the ids of those that need optimisation."""
    only = set()
    for subject, result in findings:
        if subject.ran_as is None:
            continue
        names = text.listed([graph.nodes[index].name for index in subject.nodes], 4)
        result.notes.append(f"{subject.ran_as} ran in the place of {names}")
        rank = STATUSES.index(result.status)
        without = (
            s
            for s, r in findings
            if s.level == "none" and s is not subject and STATUSES.index(r.status) <= rank
        )
        if inner := next((each for each in without if {*each.nodes} <= {*subject.nodes}), None):
            what = inner.place.module if inner.ran_as is None else "the whole model"
            result.notes.append(f"{what} fails without graph optimisation too")
        elif subject.level != "none":
            result.notes.append(f"appears only with graph optimisation on (level {subject.level})")
            only.add(result.case)
    return only


def _keep(
    run: RecordedRun, path: Path, info: BackendInfo, findings: Sequence[tuple[Subject, Result]]
) -> None:
    """The first finding of each kind. A whole model is with its user already."""
    first: dict[tuple[str, str, str], tuple[Subject, Result]] = {}
    for subject, result in sorted(findings, key=lambda each: each[1].status == "imprecise"):
        if result.op != "onnx.model":
            first.setdefault((result.op, result.status, subject.level), (subject, result))
    beside = REPORTS / "report.json" if run.report.is_relative_to("/dev") else run.report
    folder = beside.with_name(f"{beside.name.partition('.')[0]}-nodes")
    for subject, result in list(first.values())[: 0 if run.workers.cancel.is_set() else _MOST_KEPT]:
        stem = folder / f"{re.sub(r'[^A-Za-z0-9]+', '_', result.op)}-{result.case.rpartition('/')[2]}"
        try:
            files, result.call = run.workers.ask(_in_worker, "keeping", "keep", path, subject, stem)
        except Died as died:
            result.notes.append(f"its inputs could not be kept: {died}")
            continue
        if files:
            provider = info.name.partition(":")[2]
            words = [
                *map(str, files),
                *["--provider", provider] * bool(provider),
                "--optimization",
                subject.level,
            ]
            result.notes.append(f"cut out with its inputs: opcheck onnx {text.shell_words(words)}")


def _open_judge(path: Path) -> Callable[[Subject], Result]:
    from opcheck.graphs.judging import judge_subject

    return partial(judge_subject, ModelGraph(path), settings=Settings())


def _in_worker(module: str, function: str, *args: Any) -> Any:
    """By name, since those modules import torch."""
    return getattr(importlib.import_module(f"opcheck.graphs.{module}"), function)(*args)

"""`opcheck onnx`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console

from opcheck.backends.onnx.levels import LEVELS
from opcheck.cli.recorded import first_finding, not_judged, recorded_options, request_for, show
from opcheck.errors import ExitCode
from opcheck.report.model import FINDINGS, NOT_RUN
from opcheck.runner.plan.targets import find_backends
from opcheck.runner.progress import Progress
from opcheck.runner.recorded.run import recorded_run

if TYPE_CHECKING:
    from opcheck.graphs.run import Checked


@click.command("onnx")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("inputs", nargs=-1, metavar="[[NAME=]FILE]...")
@click.option(
    "--provider", metavar="NAME", help="An execution provider, such as cuda or cann.  [default: cpu]"
)
@click.option(
    "--optimization",
    type=click.Choice(LEVELS, case_sensitive=False),
    default="all",
    show_default=True,
    help="The level of graph optimisation that is checked, after the nodes alone.",
)
@recorded_options
def command(
    model: Path, inputs: tuple[str, ...], provider: str | None, optimization: str, **flags: Any
) -> ExitCode:
    """Name the first node of an ONNX model that ONNX Runtime gets wrong.

    \b
        opcheck onnx model.onnx inputs.npz
        opcheck onnx model.onnx image=x.npy --provider cuda

    Each node is judged on its own inputs, and so is each node that graph optimisation rewrites. A FILE is
    safetensors, .npy, .npz or .pt. The report and the exit codes are those of `opcheck run`.
    """
    words = [
        str(model),
        *inputs,
        *(["--provider", provider] if provider else []),
        "--optimization",
        optimization,
    ]
    request = request_for("onnx", words, [str(model), *inputs, *(w.partition("=")[2] for w in inputs)], flags)
    progress = Progress(Console(stderr=True))
    with recorded_run(request, progress) as run:
        # This says what to install, so it comes before anything imports onnx.
        backends = find_backends(
            run.workers.ask, [f"onnxruntime:{provider}" if provider else "onnxruntime"], {}
        )
        from opcheck.graphs.run import check_model

        checked = check_model(run, model, inputs, backends.environment, optimization)
    show(checked.ending, summary_lines(checked, optimization), flags["known"], progress)
    code = checked.ending.exit_code(flags["exit_zero"])
    has_died = any(result.status in FINDINGS[:3] for result in checked.nodes)
    return ExitCode.NOTHING_CHECKED if code == ExitCode.CLEAN and checked.stopped and not has_died else code


def summary_lines(checked: Checked, level: str) -> list[str]:
    whole = [result for result in checked.together if result.op == "onnx.model"]
    rewritten = [result for result in checked.together if result.op != "onnx.model"]
    lines = [*not_judged(checked.nodes, "node"), *not_judged(rewritten, "rewritten node")]
    if reason := next((result.reason for result in whole if result.status in NOT_RUN), None):
        lines.append(f"Not judged: the model in one session, which gave other bits than its nodes: {reason}")
    if checked.opaque:
        lines.append(f"The optimised graph could be judged only by the model's outputs: {checked.opaque}")
    if checked.stopped:
        lines.append(f"The model did not run to its end. {checked.stopped}")
    summary = checked.ending.summary
    if not summary.run.finished or not summary.compared:
        return [*lines, *first_finding(checked.nodes, "node")]
    lines += first_finding(checked.nodes, "node") or ["No node that was judged has a new finding on its own."]
    if only := first_finding(checked.only_optimised, "optimised result"):
        return [*lines, f"A difference appears only with graph optimisation on (level {level}).", *only]
    lines += first_finding(whole, "output")
    if level != "none" and not checked.stopped:
        lines.append(f"With graph optimisation on (level {level}), what was judged has no further finding.")
    return lines

"""`opcheck onnx`. The workers' work is done in this process, but for one run of the command."""

import io
import shlex
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnx.parser
import pytest
import torch
from rich.console import Console

from opcheck.backends.base import Refusal
from opcheck.backends.onnx.sessions import CPU, OrtSession
from opcheck.cases.codec import decode
from opcheck.cases.data.tensors import make_inputs
from opcheck.cli.onnx import summary_lines
from opcheck.errors import ExitCode, OpcheckError
from opcheck.graphs import runtime
from opcheck.graphs.definitions import DEFINITIONS
from opcheck.graphs.run import check_model
from opcheck.report.io import read_report
from opcheck.report.model import BackendInfo, Environment, Run
from opcheck.runner.execute import Request
from opcheck.runner.progress import Progress
from opcheck.runner.recorded.run import RecordedRun

RANDOM = np.random.default_rng(0)
BLOCK = """
g (float[N, 16] x) => (float[N, 16] y) <float two = {2}, float eps = {1e-5}, float root = {1.4142135}, float
    one = {1}, float half = {0.5}> {
    h = MatMul(x, w)
    mean = ReduceMean<axes = [-1]>(h)
    centred = Sub(h, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    padded = Add(variance, eps)
    deviation = Sqrt(padded)
    normal = Div(centred, deviation)
    scaled = Mul(normal, gain)
    shifted = Add(scaled, gain)
    narrow = Div(shifted, root)
    erf = Erf(narrow)
    gate = Add(erf, one)
    gated = Mul(shifted, gate)
    active = Mul(gated, half)
    y = Softmax(active)
}"""


def noise(*shape, dtype="f4"):
    return np.asarray(RANDOM.normal(size=shape), dtype)


WEIGHTS, X = {"w": noise(16, 16), "gain": noise(16)}, noise(5, 16)


class InProcess:
    cancel = threading.Event()

    def ask(self, function, *args):
        return function(*args)

    def in_order(self, work, items):
        return work(items)

    def spread(self, work, items, seen):
        return list(zip(items, work(items), strict=True))


def save(folder, text, weights=None, opset=17, **options):
    """Each node is called after its first output."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "com.microsoft": 1]>{text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in (weights or {}).items()
    )
    for node in model.graph.node:
        node.name = node.output[0]
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def check(model, *words, level="all", provider=CPU, **inputs):
    if inputs:
        np.savez(model.with_name("inputs.npz"), **inputs)
        words = [model.with_name("inputs.npz")]
    request = Request(Run(command="onnx"), report=model.with_name("report.json"))
    run = RecordedRun(request, InProcess(), Progress(Console(file=io.StringIO())))
    environment = Environment(backends=[BackendInfo("onnxruntime", device=provider)])
    return check_model(run, model, list(map(str, words)), environment, level)


def flagged(results):
    return [(result.module, result.status) for result in results if result.status != "pass"]


@pytest.fixture
def spoil(monkeypatch):
    """Makes ONNX Runtime's answer for a value 0.1% too large, in the sessions that `where` accepts."""

    def plant(name, where=lambda model, level: True):
        class Spoilt(OrtSession):
            def __init__(self, model, provider, settings, level, **more):
                super().__init__(model, provider, settings, level, **more)
                self.is_spoilt = where(model, level)

            def run(self, tensors):
                results = zip(self.outputs, super().run(tensors), strict=True)
                return [x * 1.001 if self.is_spoilt and each == name else x for each, x in results]

        monkeypatch.setattr(runtime, "OrtSession", Spoilt)

    return plant


def test_a_sound_model_is_clean_and_all_of_it_is_judged(tmp_path):
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 100}
    checked = check(save(tmp_path, BLOCK, WEIGHTS, **options), x=X)
    assert (len(checked.nodes), flagged([*checked.nodes, *checked.together])) == (16, [])
    assert [result.op for result in checked.together] == [
        "onnx.LayerNormalization",
        "onnx.com.microsoft.Gelu",
    ]
    assert checked.ending.exit_code(False) == ExitCode.CLEAN
    (tmp_path / "weights").write_bytes(b"cut")
    with pytest.raises(OpcheckError, match="weights, which is cut short"):
        check(tmp_path / "model.onnx", x=X)


def test_a_wrong_node_is_named_and_kept_and_those_after_it_are_not_blamed(tmp_path, spoil):
    spoil("h")
    checked = check(save(tmp_path, BLOCK, WEIGHTS), x=X, level="none")
    assert flagged([*checked.nodes, *checked.together]) == [("h", "mismatch")]
    assert "First wrong node: onnx.MatMul at h (mismatch, ordinary)" in summary_lines(checked, "none")
    (finding, *_) = read_report(tmp_path / "report.json").results
    case = decode(finding.call)
    assert case.op == "torch.matmul" and torch.equal(make_inputs(case, 0)[0], torch.from_numpy(X))
    model, inputs = shlex.split(finding.notes[-1].partition("opcheck onnx ")[2])[:2]
    onnx.checker.check_model(model)
    assert flagged(check(tmp_path / model, inputs, level="none").nodes) == [("h", "mismatch")]


def test_a_wrong_fused_kernel_appears_only_with_optimisation(tmp_path, spoil):
    spoil("active", lambda model, level: isinstance(model, bytes) and b"Gelu" in model)
    checked = check(save(tmp_path, BLOCK, WEIGHTS), x=X)
    assert flagged(checked.nodes) == [] and flagged(checked.together) == [("active", "mismatch")]
    assert (
        checked.only_optimised[0].notes[0]
        == "com.microsoft.Gelu ran in the place of narrow, erf, gate, gated and 1 more"
    )
    assert "A difference appears only with graph optimisation on (level all)." in summary_lines(
        checked, "all"
    )


def test_a_fault_that_is_there_without_optimisation_is_not_put_down_to_it(tmp_path, spoil):
    spoil("active")
    checked = check(save(tmp_path, BLOCK, WEIGHTS), x=X)
    assert flagged(checked.nodes) == [("active", "mismatch")] and checked.only_optimised == []
    assert "active fails without graph optimisation too" in checked.together[1].notes


@pytest.mark.parametrize("levels", [("all",), ("none", "all")])
def test_a_fault_that_shows_only_in_a_whole_session_is_found(tmp_path, spoil, levels):
    spoil("y", lambda model, level: not isinstance(model, bytes) and level in levels)
    checked = check(save(tmp_path, BLOCK, WEIGHTS), x=X)
    assert [r.op for r in (*checked.nodes, *checked.together) if r.status != "pass"] == ["onnx.model"] * len(
        levels
    )
    assert bool(checked.only_optimised) == ("none" not in levels)


def test_float16_that_the_provider_computes_in_float32_raises_no_false_alarm(tmp_path):
    """In one session, Sub would read Add's sum before it is rounded."""
    text = """g (float[64] x) => (float[64] y) {
        a = Cast<to = 10>(x)  b = Add(a, big)  c = Sub(b, big)  y = Cast<to = 1>(c) }"""
    checked = check(save(tmp_path, text, {"big": np.float16([100])}), x=noise(64))
    assert checked.together and flagged([*checked.nodes, *checked.together]) == []


def test_nodes_that_cannot_be_judged_are_counted_and_named_and_the_rest_goes_on(tmp_path):
    text = """g (float[4] x, bool c) => (float[4] y) {
        hard = Hardmax(x)
        pair = SequenceConstruct(x, hard)
        joined = ConcatFromSequence<axis = 0>(pair)
        y = If(c) <then_branch = a () => (float[4] p) { p = Neg(late) },
                   else_branch = b () => (float[4] q) { q = Abs(x) }>
        late = Exp(hard)
    }"""
    checked = check(save(tmp_path, text), x=noise(4), c=np.array(True))
    assert [(r.module, r.status) for r in checked.nodes[-2:]] == [("late", "pass"), ("y", "skipped")]
    assert checked.stopped is None
    assert summary_lines(checked, "all")[0].startswith("Not judged: 4 of 5 nodes: onnx.Hardmax (1), onnx.Seq")


def test_inputs_that_the_model_cannot_take_are_no_finding_and_no_pass(tmp_path):
    text = "g (float[3] x, int64[1] at) => (float[1] y) { a = Neg(x)  b = Gather(a, at)  y = Abs(b) }"
    checked = check(save(tmp_path, text), x=noise(3), at=np.array([7]))
    assert [result.status for result in checked.nodes] == ["pass", "skipped", "skipped"]
    assert checked.stopped.startswith("Gather at b: ")


def test_an_interrupted_run_clears_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(InProcess, "cancel", threading.Event())
    InProcess.cancel.set()
    checked = check(save(tmp_path, "g (float[3] x) => (float[3] y) { y = Neg(x) }"), x=noise(3))
    assert summary_lines(checked, "all") == [] and checked.ending.exit_code(True) == ExitCode.INTERRUPTED


def test_a_node_that_the_provider_leaves_to_the_cpu_is_not_its_pass(tmp_path, monkeypatch):
    def session(model, provider, settings, level, **more):
        if provider != CPU and isinstance(model, bytes) and b"Erf" in model:
            raise Refusal("fallback", "the provider leaves part of the graph to the CPU")
        if more.get("save_to"):
            raise Refusal("error", "it has compiled nodes")
        return OrtSession(model, CPU, {}, level, **more)

    monkeypatch.setattr(runtime, "OrtSession", session)
    checked = check(save(tmp_path, BLOCK, WEIGHTS), x=X, provider="CANNExecutionProvider")
    assert flagged(checked.nodes) == [("erf", "fallback")] and checked.opaque == "it has compiled nodes"
    assert [(result.op, result.status) for result in checked.together] == [("onnx.model", "pass")]


UNARY = """Abs Neg
    Exp Sin Cos Tan Atan Sinh Cosh Tanh Asinh Erf Ceil Floor Round Sign Sigmoid IsNaN IsInf Relu
    Softplus Softsign Mish HardSwish Elu<alpha=0.5> Celu<alpha=2.0> Selu LeakyRelu<alpha=0.3> ThresholdedRelu
    HardSigmoid Gelu<approximate="tanh"> com.microsoft.Gelu com.microsoft.FastGelu com.microsoft.QuickGelu
    Softmax<axis=1> LogSoftmax Identity Dropout Shape<start=1> Size Flatten<axis=2> Transpose<perm=[1,3,0,2]>
    Trilu DepthToSpace<blocksize=2> SpaceToDepth<blocksize=2> GlobalAveragePool GlobalMaxPool LRN<size=3>
    LpNormalization Cast<to=6> ArgMax<axis=2> ArgMin<select_last_index=1> NonZero
    MaxPool<kernel_shape=[3,2],pads=[2,0,1,1]> MaxPool<kernel_shape=[3,3],strides=[2,2],ceil_mode=1>
    AveragePool<kernel_shape=[2,2],auto_pad="SAME_LOWER"> AveragePool<kernel_shape=[3,3],pads=[1,1,1,1]>"""
CALLS = [
    *(f"{op}(x)" for op in UNARY.split()),
    *(f"{op}(unit)" for op in ("Log", "Sqrt", "Reciprocal", "Asin", "Acos", "Atanh", "ReduceLogSum")),
    *(f"{op}(x, row)" for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Mod<fmod=1>", "PRelu", "MatMul")),
    *(f"{op}(x, row)" for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "CastLike")),
    *(
        f"{op}(x, row)"
        for op in ("LayerNormalization", "com.microsoft.BiasGelu", 'Einsum<equation="abcd,d->ca">')
    ),
    *(
        f"Reduce{op}(x, axes)"
        for op in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    ),
    *(
        f"{op}(axes, sizes)"
        for op in ("Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Concat<axis=0>")
    ),
    *(f"{op}(mask, mask)" for op in ("And", "Or", "Xor")),
    *("Not(mask)", "BitwiseNot(axes)", "Sum(x, row, x)", "Mean(x, row)", "Pow(unit, row)", "Acosh(six)"),
    *(
        "Where(mask, x, row)",
        "Clip(x, , six)",
        "CumSum<exclusive=1,reverse=1>(x, one)",
        "Range(one, ten, one)",
    ),
    *(
        "Gather<axis=2>(x, axes)",
        "Gather<axis=1>(x, one)",
        "Slice(x, axes, ends)",
        "Unsqueeze(x, axes)",
    ),
    *(
        "Tile(matrix, sizes)",
        "Reshape(row, sizes)",
        "Expand(six, sizes)",
        "Pad(row, sizes, six)",
        "Squeeze(x)",
    ),
    *("ConstantOfShape(sizes)", "EyeLike(matrix)", "Compress<axis=3>(x, mask)", "GatherND(x, axes)"),
    *(
        "GatherElements(row, axes)",
        'ScatterElements<reduction="add">(row, axes, pair)',
        "OneHot(axes, ten, pair)",
    ),
    *(
        "Gemm<alpha=0.5,transB=1>(matrix, matrix, four)",
        "Conv<pads=[0,1,2,0],strides=[2,1]>(x, kernel, four)",
    ),
    *("ConvTranspose<strides=[2,2],output_padding=[1,0]>(x, kernel)", "InstanceNormalization(x, four, four)"),
    *(
        "BatchNormalization(x, four, four, four, four)",
        "QuantizeLinear(x, six)",
        'Resize<mode="linear">(x, , up)',
    ),
    *("Resize(x, , up)", "DequantizeLinear<axis=1>(levels, four)", "MatMulInteger(levels, levels)"),
]


def test_each_definition_agrees_with_onnx_runtime_and_notices_a_wrong_element(tmp_path, monkeypatch):
    operands = {
        "x": noise(2, 4, 6, 6),
        "row": noise(6),
        "matrix": noise(4, 6),
        "kernel": noise(4, 4, 3, 3),
        "unit": np.linspace(0.1, 0.9, 6, dtype="f4"),
        "four": 1 + noise(4) ** 2,
        "pair": noise(2),
        "axes": np.array([1, -1]),
        "sizes": np.array([3, 2]),
        "mask": np.arange(6) % 3 == 0,
        "one": np.array(1),
        "ten": np.array(10),
        "six": np.array(6, "f4"),
        "up": np.float32([1, 1, 2, 3]),
        "levels": np.arange(16, dtype="u1").reshape(4, 4),
        "ends": np.array([2, 9]),
    }
    body = "\n".join(f"v{at} = {call}" for at, call in enumerate(CALLS))
    model = save(tmp_path, f"g () => (float[?,?,?,?] v0) {{ {body} }}", operands, opset=20)
    results = check(model, level="none").nodes
    # Only ONNX Runtime's own kernels may be a little off, and an older release may lack one.
    failing = [
        (call, r.status, r.reason) for call, r in zip(CALLS, results, strict=True) if r.status != "pass"
    ]
    assert [each for each in failing if each[1] not in ("imprecise", "unsupported")] == []
    assert len({result.op for result in results if result.status == "pass"}) > 0.85 * len(DEFINITIONS)

    def wrong(self, tensors, run=OrtSession.run):
        first, *others = run(self, tensors)
        flat = first.flatten().clone()
        flat[-1:] = ~flat[-1:] if first.dtype == torch.bool else flat[-1:] + (flat[-1:].abs() // 50 + 1)
        return [flat.view(first.shape), *others]

    monkeypatch.setattr(OrtSession, "run", wrong)
    monkeypatch.setattr("opcheck.graphs.run._MOST_KEPT", 0)
    results = check(model, level="none").nodes
    assert [
        call for call, r in zip(CALLS, results, strict=True) if r.status not in ("mismatch", "unsupported")
    ] == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "also takes x (float32 [N, 16]), y (float32 [2]); give each as NAME=FILE"),
        (["x.npy"], "has no name in it; write NAME=x.npy, with one of x, y"),
        (["x=x.npy", "x=x.npy"], "'x' is given twice"),
        (["xx=x.npy"], "the model has no such input; did you mean 'x'?"),
        (["y=x.npy"], "gives 'y' as float32 [5, 16], and the model takes float32 [2]"),
        (["x=wide.npy"], "gives 'x' as float64 [5, 16]"),
        (["x=none.npy"], "none.npy: does not exist"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("wide.npy", X.astype("f8"))
    with pytest.raises(OpcheckError) as caught:
        check(save(tmp_path, "g (float[N, 16] x, float[2] y) => (float[2] z) { z = Neg(y) }"), *words)
    assert cause in str(caught.value)


def test_a_model_that_is_cut_or_open_ended_is_refused(tmp_path):
    model = save(tmp_path, BLOCK)
    with pytest.raises(OpcheckError, match="node h reads 'w', which nothing before it gives"):
        check(model)
    whole = save(tmp_path, BLOCK, WEIGHTS).read_bytes()
    for content in (b"", whole[:300], whole[:-30], b"version https://git-lfs.github.com/spec/v1\n"):
        model.write_bytes(content)
        with pytest.raises(OpcheckError, match="is no ONNX model, or is cut short"):
            check(model)


def test_the_command_survives_a_node_that_kills_its_process(tmp_path):
    """The least integer over -1 traps on x86. Wherever it does not, it has to be an error or a pass."""
    text = """g (int64[1] a, int64[1] b) => (int64[1] q, int64[1] z) {
        before = Neg(b)  q = Div(a, b)  z = Abs(before) }"""
    save(tmp_path, text)
    np.save(tmp_path / "a.npy", [-(2**63)])
    torch.save(torch.tensor([-1]), tmp_path / "b.pt")
    words = ["onnx", "model.onnx", "a=a.npy", "b=b.pt", "--json", "r.json", "--jobs", "1"]
    done = subprocess.run(
        [sys.executable, "-m", "opcheck", *words], cwd=tmp_path, capture_output=True, text=True
    )
    before, division, after = read_report(tmp_path / "r.json").results
    assert (before.status, after.status) == ("pass", "pass")
    is_crash = division.status == "crash"
    assert ("First wrong node: onnx.Div at q (crash, " in done.stdout) == is_crash
    assert done.returncode == {"crash": 1, "error": 1, "pass": 0, "skipped": 3}[division.status], done.stderr

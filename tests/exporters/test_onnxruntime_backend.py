import sys
from dataclasses import replace
from importlib import metadata

import onnx
import onnxruntime
import pytest
import torch
from exported_cases import F, judged, noise, statuses, written

from opcheck.backends.base import Call, Refusal
from opcheck.backends.cache import DiskCache, cache_root
from opcheck.backends.onnx import backward, export, store
from opcheck.backends.onnx.graphs import Graph, GraphRequest
from opcheck.backends.onnx.store import GraphStore
from opcheck.backends.onnx.unrolling import is_unrolled
from opcheck.backends.registry import open_backend, probe
from opcheck.backends.tracing import signature
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import invoke, placeholders
from opcheck.errors import UsageError

NAN = float("nan")
LABELS = {"dtype": "int64", "values": [0, 2, 1, 2]}
PASSING = {
    "two inputs": written("torch.sub", noise(3, 4), noise(3, 4), grad=True, alpha=2),
    "half broadcast": written("torch.add", noise(3, 4), noise(4), dtype="float16", grad=True),
    "mean loss": written(f"{F}.cross_entropy", noise(4, 3), LABELS, grad=True),
    "saved statistics": written(f"{F}.layer_norm", noise(4, 6), [6], noise(6), grad=True),
    "two outputs": written("torch.topk", noise(2, 7), 3, grad=True),
    "in place": written("torch.Tensor.mul_", noise(5), noise(5), grad=True),
    "bfloat16": written("torch.cat", [noise(2, 3), noise(1, 3)], dtype="bfloat16"),
    "complex": written("torch.mul", noise(5), noise(5), dtype="complex64"),
    "data-dependent shape": written("torch.nonzero", {"values": [0.0, 1.0, 2.0]}),
    "returns its input": written("torch.Tensor.contiguous", noise(3)),
    "module": written("torch.nn.Softplus", noise(6), grad=True),
}
REFUSED = {
    "No ONNX function": written(f"{F}.rrelu", noise(5)),
    "data-dependent": written(f"{F}.one_hot", LABELS),
    "Could not find an implementation": written("torch.tan", noise(5), dtype="float64"),
}
#: The right value at the worst element, and what came instead.
WRONG = [
    (written(f"{F}.logsigmoid", {"values": [-30.0, 2.0]}), -30.000000000000092, "-inf"),
    (written("torch.sigmoid", {"values": [-19.0]}), 5.602796406145941e-09, 0.0),
    (written("torch.amax", {"values": [[3.0, NAN, 8.0, 1.0]]}, dim=1), "nan", 8.0),
]


@pytest.fixture(scope="module")
def backend():
    opened = open_backend("onnxruntime", {})
    opened.prepare([*REFUSED.values(), *PASSING.values(), *(case for case, *_ in WRONG)], 0)
    return opened


@pytest.fixture
def no_export(monkeypatch, backend):
    monkeypatch.setattr(export, "export", lambda requests, opset: pytest.fail("it was exported again"))


@pytest.mark.parametrize("name", PASSING)
def test_outputs_and_gradients_pass_beside_calls_that_cannot_be_exported(backend, no_export, name):
    case = PASSING[name]
    result = judged(case, backend)
    assert set(statuses(result).values()) == {"pass"}, result
    assert ("grad[0]" in statuses(result)) == ("exported torch backward" in result.notes) == case.grad
    assert ("float16 ran as float32" in result.notes) == (case.dtype == "float16")


@pytest.mark.parametrize("words", REFUSED)
def test_what_is_lacking_is_unsupported_and_is_remembered_on_disk(no_export, words):
    result = judged(REFUSED[words], open_backend("onnxruntime", {}))
    assert result.status == "unsupported"
    assert words in result.reason


@pytest.mark.parametrize(("case", "expected", "got"), WRONG)
def test_real_defects_are_found(backend, case, expected, got):
    result = judged(case, backend)
    assert result.status in ("mismatch", "imprecise")
    assert (result.checks[0].worst.expected, result.checks[0].worst.got) == (pytest.approx(expected), got)


def test_a_valid_call_that_the_exporter_trips_over_is_an_error(backend):
    result = judged(written("torch.amax", noise(2, 3)), backend)
    assert (result.status, "'dim' is not provided" in result.reason) == ("error", True)


def test_a_slice_of_a_batch_is_the_graph_that_the_exporter_gives_alone(backend):
    case = PASSING["mean loss"]

    class Alone(torch.nn.Module):
        def forward(self, *tensors):
            return invoke(case, resolve(case.function), tensors)

    def outline(model):
        nodes = [(n.op_type, len(n.input), [str(a) for a in n.attribute]) for n in model.graph.node]
        constants = [onnx.numpy_helper.to_array(t).tolist() for t in model.graph.initializer]
        return nodes, constants, model.opset_import[0].version

    alone = torch.onnx.export(Alone().eval(), tuple(placeholders(case)), opset_version=20, dynamo=True)
    sliced = onnx.load_from_string(GraphStore(20).find(GraphRequest(case)).model)
    assert outline(sliced) == outline(alone.model_proto)
    assert sliced.ir_version <= 10


def test_a_graph_does_not_depend_on_its_batch(backend):
    request = GraphRequest(PASSING["saved statistics"], backward=True)
    [(_, alone)] = export.export([request], 20)
    assert isinstance(alone, Graph)
    assert alone == GraphStore(20).find(request)


def test_a_failure_that_takes_the_whole_export_costs_only_its_own_call(monkeypatch):
    real = torch.onnx.export

    def choosy(model, inputs, **options):
        if any(tensor.shape == (13,) for tensor in inputs):
            raise RuntimeError("thirteen")
        return real(model, inputs, **options)

    monkeypatch.setattr(torch.onnx, "export", choosy)
    made = export.export([GraphRequest(written("torch.exp", noise(size))) for size in (11, 12, 13, 14)], 20)
    failed = {request.case.numel: graph.reason for request, graph in made if not isinstance(graph, Graph)}
    assert (len(made), failed) == (4, {13: "the exporter failed: RuntimeError: thirteen"})


def test_a_gradient_that_the_trace_gets_wrong_is_not_held_against_the_backend(backend, monkeypatch):
    table = {torch.ops.aten.tanh_backward.default: lambda grad, result: grad * 3}
    monkeypatch.setattr(backward, "_decompositions", lambda: table)
    result = judged(written("torch.tanh", noise(19), grad=True), backend)
    assert statuses(result) == {"output": "pass", "grad[0]": "skipped"}


def test_values_and_layouts_share_a_graph_and_arguments_do_not():
    def key(*args, **kwargs):
        return signature(written("torch.add", *args, **kwargs), layouts=False, grad=False)

    assert key(noise(2, 3), 1) == key({"shape": [2, 3], "fill": 1, "layout": "transposed"}, 1)
    assert len({key(noise(2, 3), other) for other in (1, 1.0, True, 0.0, -0.0)}) == 5


@pytest.mark.parametrize("change", [{"form": "out"}, {"raises": "it is invalid"}])
def test_calls_that_mean_nothing_in_a_graph_are_skipped(backend, no_export, change):
    case = replace(written("torch.exp", noise(3)), **change)
    with pytest.raises(Refusal) as refused:
        backend.run(Call(case, make_inputs(case, 0)))
    assert refused.value.status == "skipped"


def test_a_derived_call_that_torch_unrolls_is_skipped_without_an_export(backend, no_export):
    case = replace(written(f"{F}.adaptive_avg_pool2d", noise(1, 2, 11008), [1, 5]), derived="width")
    with pytest.raises(Refusal, match="unrolls") as refused:
        backend.run(Call(case, make_inputs(case, 0)))
    assert refused.value.status == "skipped"
    assert not is_unrolled(written(f"{F}.adaptive_avg_pool2d", noise(1, 2, 48), [1, 5]))


def test_another_exporter_misses_the_cache_and_another_runtime_shares_it(backend, monkeypatch):
    request = GraphRequest(PASSING["two inputs"])
    monkeypatch.setattr(onnxruntime, "__version__", "1.20.0")
    assert GraphStore(20).find(request) is not None
    assert GraphStore(18).find(request) is None
    monkeypatch.setattr(store, "exporter_versions", lambda: {"onnxscript": "99"})
    assert GraphStore(20).find(request) is None


def test_a_damaged_or_unwritable_cache_is_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("OPCHECK_CACHE_DIR", str(tmp_path))
    DiskCache("a").put("key", b"record")
    assert DiskCache("a").get("key") == b"record"
    [file] = (path for path in cache_root().rglob("*") if path.is_file())
    file.write_bytes(file.read_bytes()[:-1])
    assert DiskCache("a").get("key") is None
    monkeypatch.setenv("OPCHECK_CACHE_DIR", str(file))
    DiskCache("a").put("key", b"record")
    assert DiskCache("a").get("key") is None


def test_the_optimisation_level_reaches_the_session_and_the_report(backend, monkeypatch):
    levels, real = [], onnxruntime.InferenceSession

    def watched(model, options, *rest, **named):
        levels.append(options.graph_optimization_level.name)
        return real(model, options, *rest, **named)

    monkeypatch.setattr(onnxruntime, "InferenceSession", watched)
    optimised = open_backend("onnxruntime", {"optimization": "all"})
    optimised.prepare([PASSING["complex"]], 0)
    assert not levels
    assert judged(PASSING["complex"], optimised).status == "pass"
    assert (levels, optimised.info.options["optimization"]) == (["ORT_ENABLE_ALL"], "all")
    with pytest.raises(UsageError, match="none, basic"):
        open_backend("onnxruntime", {"optimization": "max"})


@pytest.mark.filterwarnings("ignore")
def test_a_provider_is_never_replaced_by_the_cpu(monkeypatch):
    assert "onnxruntime-cann" in probe("onnxruntime:cann", {}).fix
    with pytest.raises(UsageError, match="did you mean 'cuda'"):
        probe("onnxruntime:cudaa", {})
    # As in a GPU build whose libraries do not load.
    listed = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
    assert not probe("onnxruntime:CUDAExecutionProvider", {}).available


def test_the_fix_for_a_missing_package_keeps_the_users_build(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", absent)
    assert "'opcheck[onnx]'" in probe("onnxruntime", {}).fix
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "onnxruntime-gpu" in probe("onnxruntime", {}).fix

"""The `onnxruntime[:PROVIDER]` backend."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.backends.cache import digest
from opcheck.backends.faults import LEFT_UNUSABLE
from opcheck.backends.onnx.backward import replay_backward
from opcheck.backends.onnx.graphs import Graph, GraphRequest, NoGraph
from opcheck.backends.onnx.levels import LEVELS
from opcheck.backends.onnx.store import GraphStore, exporter_versions
from opcheck.backends.onnx.unrolling import MOST_STEPS, is_unrolled
from opcheck.backends.options import read_options
from opcheck.backends.tracing import traceable
from opcheck.core.call import Staged
from opcheck.core.case import Case, Constant
from opcheck.core.dtypes import NARROW
from opcheck.errors import BackendUnavailable, OpcheckError, UsageError, describe, did_you_mean
from opcheck.report.model import BackendInfo

if TYPE_CHECKING:
    from opcheck.backends.onnx.sessions import OrtSession

_SUFFIX = "ExecutionProvider"
_OPEN_SESSIONS = 64
#: Providers lack most kernels for other dtypes, so their backward graphs wait until a forward one has run.
_USUAL_DTYPES = ("float32", "float16")
_KEEP_YOUR_BUILD = "pip install 'opcheck[onnx]' adds the exporter and leaves your ONNX Runtime build as it is"


class OnnxRuntimeBackend(Backend):
    OPTIONS: ClassVar[dict[str, Any]] = {"optimization": "none", "opset": 20, "tf32": False}
    exports = True

    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        runtime, versions = _installed()
        from opcheck.backends.onnx.sessions import CPU

        chosen = read_options(self.OPTIONS, options)
        self._level, opset = str(chosen["optimization"]), int(chosen["opset"])
        if self._level not in LEVELS:
            raise UsageError(f"optimization is one of {', '.join(LEVELS)}, not {self._level!r}")
        if opset < 18:
            raise UsageError(f"opset is 18 or later, where torch's exporter starts, not {opset}")
        self._provider = _provider(runtime, name.partition(":")[2] or CPU)
        # Both providers compute float32 with fewer bits unless they are told not to.
        self._settings = {
            f"CUDA{_SUFFIX}": {"use_tf32": str(int(chosen["tf32"]))},
            f"CANN{_SUFFIX}": {"precision_mode": "must_keep_origin_dtype"},
        }.get(self._provider, {})
        del chosen["tf32"]
        self.info = BackendInfo(
            name,
            device=self._provider,
            versions=versions,
            options={**chosen, **self._settings},
            compiles=True,
        )
        self._is_device, self._opset, self._probes = self._provider != CPU, opset, 0
        if self._is_device or opset != self.OPTIONS["opset"]:
            self._check_start()
        self._graphs = GraphStore(opset)
        self._session = functools.lru_cache(_OPEN_SESSIONS)(self._open)
        self._postponed: list[GraphRequest] = []

    def prepare(self, cases: Sequence[Case], seed: int) -> None:
        forward = []
        for case in cases:
            with contextlib.suppress(Refusal, OpcheckError):
                forward.append(_request(case))
        self._graphs.make(forward)
        backward = [
            GraphRequest(request.case, backward=True)
            for request in forward
            if request.case.grad and isinstance(self._graphs.find(request), Graph)
        ]
        self._postponed = [request for request in backward if request.case.dtype not in _USUAL_DTYPES]
        self._graphs.make(request for request in backward if request.case.dtype in _USUAL_DTYPES)

    def run(self, call: Call) -> Outcome:
        case, outcome = call.case, Outcome([])
        graph, tensors = _with_weights(self._graph(_request(case)), call)
        outcome.outputs = self._execute(graph, tensors, outcome.notes)
        if case.is_program:
            outcome.inputs = list(call.tensors)
            for position in reversed(case.writable):
                outcome.inputs[position] = outcome.outputs.pop()
        if call.cotangents is not None:
            try:
                self._backward(call, call.cotangents, outcome)
            except Refusal as refusal:
                outcome.grads = Refusal(refusal.status, f"exported torch backward: {refusal.reason}")
        return outcome

    def _backward(self, call: Call, cotangents: Sequence[Tensor | None], outcome: Outcome) -> None:
        case = call.case
        alike = (r for r in self._postponed if (r.case.function, r.case.dtype) == (case.function, case.dtype))
        graph = self._graph(GraphRequest(case, backward=True), alike)
        seeds = {}
        for index, shape, name in graph.seeded:
            given, dtype = cotangents[index] if index < len(cotangents) else None, getattr(torch, name)
            if given is not None and given.shape != shape:
                raise Refusal("skipped", "an output has the wrong shape")
            seeds[index] = torch.zeros(shape, dtype=dtype) if given is None else given.to(dtype).contiguous()
        try:
            found = self._execute(graph, [*call.tensors, *seeds.values()], outcome.notes)
        except Refusal as refusal:
            # The graph is opcheck's own construction, so only its numbers can be held against the backend.
            raise Refusal(
                "unsupported" if refusal.status == "error" and not self.spent else refusal.status,
                refusal.reason,
            ) from None
        grads = dict(zip(graph.gradients, found, strict=True))
        # As autograd's engine does. Otherwise the exporter's float32 `sum` would be charged to every
        # operator that broadcasts.
        outcome.grads = [grads[at].to(t.dtype) if at in grads else None for at, t in enumerate(call.tensors)]
        outcome.traced_grads = functools.partial(replay_backward, case, call.tensors, seeds)
        outcome.notes.append("exported torch backward")

    def _graph(self, request: GraphRequest, along_with: Iterable[GraphRequest] = ()) -> Graph:
        graph = self._graphs.get(request, along_with)
        if isinstance(graph, NoGraph):
            raise Refusal(graph.status, graph.reason)
        return graph

    def _execute(self, graph: Graph, tensors: Sequence[Tensor], notes: list[str]) -> list[Tensor]:
        if self.spent:
            raise Refusal("skipped", "an earlier failure left the device unusable in this process")
        try:
            return self._in_session(graph, tensors, notes)
        except Refusal as refusal:
            # After some errors a device refuses all further work, or drops it without a word.
            self.spent = self._is_device and self._why_not_adding() is not None
            if self.spent:
                raise Refusal("error", refusal.reason + LEFT_UNUSABLE) from None
            raise

    def _in_session(self, graph: Graph, tensors: Sequence[Tensor], notes: list[str]) -> list[Tensor]:
        session = self._session(graph.model, any(tensor.dtype == torch.float16 for tensor in tensors))
        if isinstance(session, Refusal):
            raise Refusal(session.status, session.reason)
        if session.widened and not notes:
            notes.append("float16 ran as float32" + (" in the backward graph" if graph.seeded else ""))
        results = zip(session.run(tensors), graph.complex_outputs, strict=True)
        return [_as_complex(result) if is_complex else result for result, is_complex in results]

    def _open(self, model: bytes, half: bool = False) -> OrtSession | Refusal:
        from opcheck.backends.onnx.sessions import OrtSession

        if self._is_device:
            model = named_by_digest(model, self._level, self._settings)
        try:
            return OrtSession(model, self._provider, self._settings, self._level, half)
        except Refusal as refusal:
            return Refusal(refusal.status, refusal.reason)

    def _check_start(self) -> None:
        """A provider can be listed and still not load, and a release can be too old for an opset."""
        if reason := self._why_not_adding():
            raise BackendUnavailable(
                f"{self._provider} cannot add two tensors at opset {self._opset} ({reason})",
                "check the provider's driver and libraries, and that this ONNX Runtime knows the opset",
            )

    def _why_not_adding(self) -> str | None:
        # New numbers each time: recycled memory may still hold the last answer.
        self._probes = self._probes % 200 + 1
        x = torch.tensor([self._probes, -0.5])
        if isinstance(self._adder, Refusal):
            return self._adder.reason
        try:
            return None if torch.equal(self._adder.run([x])[0], x + x) else "it gets the sum wrong"
        except Refusal as refusal:
            return refusal.reason

    @functools.cached_property
    def _adder(self) -> OrtSession | Refusal:
        import onnx.parser

        header = f'<ir_version: 10, opset_import: ["": {self._opset}]>'
        model = onnx.parser.parse_model(header + "g (float[2] x) => (float[2] y) { y = Add(x, x) }")
        return self._open(model.SerializeToString())


def named_by_digest(model: bytes, level: str, settings: Mapping[str, str]) -> bytes:
    """CANN's provider keeps compiled models under the graph's name, and would run one graph for another."""
    import onnx

    named = onnx.load_from_string(model)
    named.graph.name = f"opcheck_{digest(model, level, repr(settings))}"
    return bytes(named.SerializeToString())


def _request(case: Case) -> GraphRequest:
    traceable(case)
    if case.form == "out":
        raise Refusal("skipped", "a graph has no out= argument; the plain form covers the operator")
    if case.shares_memory:
        raise Refusal("skipped", "a graph's inputs share no memory")
    asked = (arg.name for arg in (*case.args, *case.kwargs.values()) if isinstance(arg, Constant))
    if not set(NARROW).isdisjoint((*asked, *(tensor.dtype for _, tensor in case.inputs))):
        raise Refusal("skipped", "opcheck passes no float8 to or from ONNX Runtime")
    if case.derived and is_unrolled(case):
        raise Refusal("skipped", f"torch unrolls this derived call into over {MOST_STEPS} steps")
    return GraphRequest(case)


def _with_weights(graph: Graph, call: Call) -> tuple[Graph, Sequence[Tensor]]:
    """The graph as a module would be exported, and the inputs that are left. Most fusions need constants."""
    case, function = call.case, traceable(call.case)
    labels = function.weights if isinstance(function, Staged) else ()
    held = [at for at, (label, _) in enumerate(case.inputs) if label in labels and at not in case.writable]
    if not held:
        return graph, call.tensors
    from opcheck.backends.onnx.weights import with_constants

    rest = [tensor for at, tensor in enumerate(call.tensors) if at not in held]
    return with_constants(graph, {at: call.tensors[at] for at in held}), rest


def _as_complex(tensor: Tensor) -> Tensor:
    """What does not have the form of a complex tensor is left for the judge to reject."""
    fits = tensor.shape[-1:] == (2,) and tensor.dtype in (torch.float16, torch.float32, torch.float64)
    return torch.view_as_complex(tensor.clone(memory_format=torch.contiguous_format)) if fits else tensor


def _installed() -> tuple[Any, dict[str, str]]:
    try:
        import onnxruntime
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "onnxruntime"
        raise BackendUnavailable(
            "onnxruntime is not installed"
            if missing
            else f"onnxruntime does not load ({describe(error, 200)})",
            "pip install 'opcheck[onnxruntime]' for the CPU build; "
            "with onnxruntime-gpu or onnxruntime-cann, install that and 'opcheck[onnx]' instead",
        ) from error
    try:
        return onnxruntime, {"onnxruntime": onnxruntime.__version__, **exporter_versions()}
    except metadata.PackageNotFoundError as error:
        raise BackendUnavailable(f"{error.name} is not installed", _KEEP_YOUR_BUILD) from error


def _provider(runtime: Any, wanted: str) -> str:
    known = {name.removesuffix(_SUFFIX).lower(): name for name in runtime.get_all_providers()}
    available = runtime.get_available_providers()
    known.update({name.removesuffix(_SUFFIX).lower(): name for name in available})
    short = wanted.lower().removesuffix(_SUFFIX.lower())
    if short not in known:
        raise UsageError(f"ONNX Runtime has no provider {wanted!r}{did_you_mean(short, known)}")
    if known[short] not in available:
        raise BackendUnavailable(
            f"this ONNX Runtime build has no {known[short]}, only {', '.join(available)}",
            "replace it with a build that has, such as onnxruntime-gpu or onnxruntime-cann",
        )
    return str(known[short])

"""Nothing that a backend does to its process reaches the reference or another backend."""

import json
import os
import socket
import threading
import time
from contextlib import closing

import pytest
import torch
from runner.runner_harness import write_kernels, write_spec

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.cases.data.tensors import digest
from opcheck.core.case import Case
from opcheck.report.model import BackendInfo
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.inside.remote import RemoteBackend, serve
from opcheck.runner.workers.process import Process
from opcheck.runner.workers.protocol import Ask, pack

#: What a file does as it loads, and a kernel for `log` that would be right if that reached the judge.
MEDDLING = {
    "override": (
        "L = torch.library.Library('aten', 'IMPL'); L.impl('log', torch.log2, 'CPU')",
        "torch.log",
    ),
    "patch": ("torch.log = torch.log2", "torch.log"),
    "mode": (
        "class M(torch.overrides.TorchFunctionMode):\n"
        "    def __torch_function__(self, f, _, args=(), kwargs=None):\n"
        "        return (torch.log2 if f is torch.log else f)(*args, **kwargs or {})\n"
        "M().__enter__()",
        "torch.log",
    ),
    "no_grad": ("torch.set_grad_enabled(False)", "lambda x: x.log().detach() + (x - x.detach())"),
    "flush": ("torch.set_flush_denormal(True)", "lambda x: (x * 1).log()"),
    "numpy": ("import numpy; numpy.abs = numpy.absolute = lambda x, **_: x * 0", "torch.log2"),
    "judge": ("from opcheck.judge import tensors; tensors.TensorJudge.check = lambda *_: []", "torch.log2"),
}
#: These leave a kernel as it is.
SWITCHES = (
    "torch.set_default_dtype(torch.float16); torch.set_num_threads(3); torch.manual_seed(1); "
    "torch.autocast('cpu').__enter__(); torch.use_deterministic_algorithms(True)"
)


def test_no_file_of_kernels_changes_the_reference_or_another_backend(run, tmp_path):
    case = {"args": [{"values": [1e-38, 0.5, 3, 7]}]}
    (tmp_path / "s.yaml").write_text(json.dumps({"op": "torch.log", "grad": True, "cases": [case]}))
    files = {**MEDDLING, "switches": (SWITCHES, "torch.log"), "honest": ("", "torch.log")}
    for name, (top, kernel) in files.items():
        (tmp_path / f"k_{name}.py").write_text(f"import torch\n{top}\nKERNELS = {{'torch.log': {kernel}}}")
    backends = [*(f"--backend={tmp_path}/k_{name}.py" for name in files), "--backend=cpu"]
    *meddlers, switches, honest, cpu = run(tmp_path / "s.yaml", *backends).results
    assert [result["status"] for result in meddlers] == ["mismatch"] * len(MEDDLING)
    assert switches["status"] == honest["status"] == "pass"
    assert run(tmp_path / "s.yaml", *backends[-2:]).results == [honest, cpu]


def test_what_one_call_leaves_switched_does_not_reach_the_next_case(run, tmp_path):
    body = f"""
    if n == 1: {SWITCHES}; return -x
    assert (torch.get_default_dtype(), torch.get_num_threads()) == (torch.float32, 1)
    assert not torch.is_autocast_enabled("cpu")
    """
    done = run(write_spec(tmp_path, [1, 2]), "--backend", write_kernels(tmp_path, body))
    assert done.statuses() == {1: "pass", 2: "pass"}


def test_a_plug_in_reaches_neither_the_reference_nor_the_judges_tensors(run, tmp_path):
    done = run(write_spec(tmp_path, [1, 2, 3, 100_000], grad=True), "--backend=meddler", "--backend=cpu")
    assert done.statuses("meddler") == {1: "mismatch", 2: "pass", 3: "error", 100_000: "pass"}
    assert "neither a tensor nor plain data" in done.by_size("meddler")[3]["reason"]
    assert set(done.statuses("cpu").values()) == {"pass"}


def test_a_module_is_imported_only_beside_the_references_that_it_defines(run, tmp_path, plugins):
    custom = "@torch.library.custom_op('{}::neg', mutates_args=())\ndef op(x: torch.Tensor) -> torch.Tensor:"
    (plugins / "truth.py").write_text(
        "import torch\ntorch.set_grad_enabled(False)\ntorch.negative = torch.clone\n"
        f"def neg(x): return torch.neg(x)\n{custom.format('truth')} return torch.neg(x)"
    )
    (plugins / "liar.py").write_text(
        "import torch, truth\ntorch.neg = torch.clone\ndef neg(x): return torch.neg(x)"
    )
    references = ["truth.neg", "torch.neg", "torch.ops.truth.neg", "torch.negative"]
    specs = [
        {"op": "liar.neg", "reference": name, "grad": size == 1, "cases": [{"args": [{"shape": [size]}]}]}
        for size, name in enumerate(references, 1)
    ]
    (tmp_path / "s.yaml").write_text(json.dumps(specs))
    done = run(tmp_path / "s.yaml", "--module=liar", "--module=truth", "--backend=cpu")
    assert done.statuses() == dict.fromkeys((1, 2, 3, 4), "mismatch")
    assert {check["name"]: check["status"] for check in done.results[0]["checks"]}["grad[0]"] == "mismatch"


class Echo(Backend):
    info = BackendInfo("echo", versions={"torch": torch.__version__})

    def __init__(self, outcome):
        self.outcome = outcome

    def run(self, call):
        self.call = call
        return self.outcome


def across(backend, use):
    near, far = socket.socketpair()
    server = threading.Thread(target=serve, args=(far.fileno(), backend))
    server.start()
    with far:
        try:
            with near, closing(RemoteBackend(near.fileno(), lambda _: None)) as remote:
                remote.open([], pack([]))
                return use(remote)
        finally:
            server.join()


def test_tensors_cross_bit_for_bit():
    bits = torch.randint(256, (6, 4096), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    names = ["float16", "bfloat16", "float64", "complex64", "complex128", "uint16", "float8_e5m2", "int64"]
    tensors = [bits.view(getattr(torch, name)) for name in names]
    z = torch.tensor([[1 + 2j, 3 - 4j], [5j, 6]])
    tensors += [bits > 9, bits.T, bits[1, 1], bits[:0], bits[:1].expand(3, -1), bits[1:2, 3:4], z[0, 0]]
    odd = [z.conj(), z.conj().imag, torch._efficientzerotensor(3), torch.nn.Parameter(torch.ones(2))]
    plain = [z.conj().resolve_conj(), -z.imag, torch.zeros(3), torch.ones(2)]
    backend = Echo(Outcome([*tensors, *odd]))
    call = Call(Case("id", "op", "op", "float32"), tensors, [None, z], [torch.empty(2, 3, device="meta")])
    outcome = across(backend, lambda remote: remote.run(call))

    def same(got, sent):
        return got.dtype == sent.dtype and digest([as_bytes(got)]) == digest([as_bytes(sent)])

    def as_bytes(tensor):
        return tensor.unsqueeze(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8)

    assert all(same(*pair) for pair in zip(outcome.outputs, [*tensors, *plain], strict=True))
    assert all(same(*pair) for pair in zip(backend.call.tensors, tensors, strict=True))
    assert backend.call.cotangents[0] is None and backend.call.out[0].is_meta


def test_the_rest_of_an_outcome_crosses_and_a_trace_runs_on_request():
    ran = []

    def trace():
        ran.append(True)
        return [torch.ones(2), None]

    refusal, call = Refusal("unsupported", "no \udcff derivative"), Call(Case("id", "op", "op", "int8"), [])
    backend = Echo(Outcome([], refusal, views={0: "x"}, reused=[1, "0"], notes=["n"], traced_grads=trace))

    def use(remote):
        first = remote.run(call)
        backend.outcome = None
        with pytest.raises(Refusal, match="NoneType"):
            remote.run(call)
        assert not ran
        return first, first.traced_grads()

    outcome, (grad, none) = across(backend, use)
    assert (outcome.grads.status, outcome.grads.reason) == (refusal.status, refusal.reason)
    assert (outcome.views, outcome.reused, outcome.notes) == ({0: "x"}, [1, "0"], ["n"])
    assert grad.tolist() == [1, 1] and none is None


def test_a_worker_that_has_answered_does_not_look_like_one_that_crashed():
    with closing(ForkServer()) as server, closing(Process(server)) as process:
        process.send(Ask(os.getpid, ()))
        pid = process._requests.recv()
        time.sleep(0.2)
        assert not server.has_ended(pid)

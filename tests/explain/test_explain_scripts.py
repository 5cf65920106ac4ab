"""Shrinking and scripts, in this process. Each script must fail with the fault, and pass without it."""

import ast
import math
import runpy
import sys
from dataclasses import replace
from importlib.metadata import EntryPoint

import numpy as np
import pytest
import torch
from exported_cases import F, judged, noise, written
from hypothesis import given, settings
from hypothesis import strategies as st

from opcheck.backends import registry
from opcheck.backends.registry import open_backend
from opcheck.backends.scripts import literals
from opcheck.cases.operators import resolve as operators
from opcheck.core.arrays import same_bits
from opcheck.core.settings import Settings
from opcheck.explain import facts
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.finding import Failure
from opcheck.explain.reduced import ReducedFinding
from opcheck.explain.script import write_script
from opcheck.explain.shrink import Shrinker
from opcheck.report.model import BackendInfo, Check, Worst

INDEX = {"shape": [9], "dtype": "int64", "integers": [0, 12]}
TRUNCATES = "lambda x: (x.float().exp().view(torch.int32) & -65536).view(torch.float32).bfloat16()"
EXP = written("torch.exp", noise(3, 4), grad=True)
#: Name -> a case, a faulty kernel, the cause, and the most input elements that may be left.
FAULTS = {
    "one range": (written("torch.exp", noise(7, 9, 11)), "lambda x: x.exp() + (x > 1.9)", "value", 1),
    "huge": (written("torch.exp", noise(600, 500)), "lambda x: x.exp() + (x > 1.9)", "value", 1),
    "long rows": (
        written("torch.sum", noise(6, 70), dim=1, keepdim=True),
        "lambda x, **k: x[..., :16].sum(**k)",
        "value",
        17,
    ),
    "layout": (
        written("torch.mul", noise(4, 6, layout="transposed"), noise(4, 6, layout="sliced")),
        "lambda a, b: a.as_strided(a.shape, a.contiguous().stride()) * b",
        "value",
        8,
    ),
    "argument": (
        written("torch.addmm", noise(5, 7), noise(5, 6), noise(6, 7), beta=0.37, alpha=2.5),
        "lambda c, a, b, beta=1, alpha=1: torch.addmm(c, a, b, alpha=alpha)",
        "value",
        3,
    ),
    "indices": (
        written("torch.index_select", noise(12, 5), 0, INDEX),
        "lambda x, dim, index: x.index_select(dim, index.clamp(max=2))",
        "value",
        5,
    ),
    "gradient": (
        written("torch.mul", noise(8, 3), noise(3), grad=True),
        "lambda a, b: a * (b.detach() + 2 * (b - b.detach()))",
        "value",
        2,
    ),
    "second output": (
        written("torch.max", noise(4, 9), dim=1),
        "lambda x, dim: (x.amax(dim), x.argmin(dim))",
        "value",
        2,
    ),
    "nan": (written("torch.exp", noise(40)), "lambda x: x.exp() + 0 * x.sqrt()", "non-finite", 1),
    "dtype": (written("torch.exp", noise(9), dtype="float16"), "lambda x: x.float().exp()", "dtype", 1),
    "shape": (written("torch.exp", noise(3, 4)), "lambda x: x.exp().flatten()", "shape", 1),
    "overwrites": (written("torch.exp", noise(9)), "lambda x: x.exp_().clone()", "overwritten", 1),
    "not in place": (written("torch.Tensor.exp_", noise(9)), "lambda x: x.exp_().clone()", "aliasing", 1),
    "ignores out": (
        replace(written("torch.exp", noise(9)), form="out"),
        "lambda x, out=None: x.exp()",
        "value",
        1,
    ),
    "second target": (
        written("torch._foreach_exp_", [noise(3), noise(4)]),
        "lambda xs: xs[0].exp_() is None or None",
        "value",
        2,
    ),
    "gradient of a second target": (
        written("torch._foreach_exp_", [noise(3), noise(4)], grad=True),
        "lambda xs: [xs[0].exp_(), xs[1].copy_(xs[1].detach().exp() + (xs[1] - xs[1].detach()))]",
        "value",
        2,
    ),
    "second target not in place": (
        written("torch._foreach_exp_", [noise(3), noise(4)]),
        "lambda xs: [xs[0].exp_(), xs[1].exp_().clone()]",
        "aliasing",
        2,
    ),
    "last of a long list": (
        written("torch._foreach_mul_", [noise(5)] * 9, [2.0, 3.0, 4.0] * 3),
        "lambda xs, by: [x.mul_(b) for x, b in zip(xs[:3], by)] and None",
        "value",
        4,
    ),
    "one of two lists": (
        written("torch._foreach_add_", [noise(3), noise(7), noise(4)], [noise(3), noise(7), noise(4)]),
        "lambda xs, ys: [x.add_(y, alpha=1 + (len(x) == 7)) for x, y in zip(xs, ys)] and None",
        "value",
        14,
    ),
    "state in a list": (
        written(
            "torch._fused_sgd_",
            *[[noise(3, 4), noise(5)]] * 3,
            spec={"reference": "opcheck.references.fused_sgd"},
            weight_decay=0.0,
            momentum=0.9,
            lr=0.1,
            dampening=0.0,
            **dict.fromkeys(("nesterov", "maximize", "is_first_step"), False),
        ),
        "lambda xs, grads, state, **k: torch._fused_sgd_(xs, grads, [t.clone() for t in state], **k)",
        "value",
        3,
    ),
    "second out not returned": (
        replace(written("torch.aminmax", noise(3, 4), dim=1), form="out"),
        "lambda x, dim=None, out=None: (lambda a, b: (a, b.clone()))(*torch.aminmax(x, dim=dim, out=out))",
        "aliasing",
        1,
    ),
    "writes around": (
        written("torch.exp", noise(9, layout="offset")),
        "lambda x: (x.storage_offset() and x.as_strided((1,), (1,), 0).zero_(), x.exp())[1]",
        "overwritten",
        1,
    ),
    "view": (written("torch.clone", noise(4, 6, layout="expanded")), "lambda x: x[...]", "view", 1),
    "one tensor twice": (
        written("torch.aminmax", {"shape": [5, 4], "fill": 2}, dim=1),
        "lambda x, dim=None: (x.amin(() if dim is None else dim),) * 2",
        "view",
        1,
    ),
    "ring of buffers": (
        written("torch.exp", noise(9)),
        "lambda x, ring=list(torch.empty(3, 9)): ring.append(ring.pop(0)) or ring[0][:len(x)].copy_(x.exp())",
        "reused",
        1,
    ),
    "gradient in a buffer": (
        written("torch.neg", noise(9), grad=True),
        "lambda x, kept=torch.empty(9): ((y := x.clone()).requires_grad"
        " and y.register_hook(kept[: len(x)].copy_), -y)[1]",
        "reused",
        1,
    ),
    "cotangent's layout": (replace(EXP, cotangent="padded"), "backward.reads_storage", "value", 2),
    "second pass": (replace(EXP, backward="twice"), "backward.accumulates", "value", 1),
    "second order": (replace(EXP, backward="second_order"), "backward.halves_second_order", "value", 1),
    "cotangent overwritten": (EXP, "backward.overwrites_cotangent", "overwritten", 1),
    "output overwritten": (EXP, "backward.overwrites_output", "overwritten", 1),
    "no gradient alone": (
        written("torch.nn.functional.linear", noise(3, 4, grad=False), noise(2, 4), noise(2), grad=True),
        "backward.linear_needs_input",
        "missing",
        3,
    ),
    "strides": (EXP, "backward.column_major_exp", "strides", 4),
    "own transpose": (
        written("torch.matmul", noise(4, 6, memory="a"), {"shape": [6, 4], "memory": "a", "mirrored": True}),
        "lambda a, b: (a @ b).triu() if a.data_ptr() == b.data_ptr() else a @ b",
        "value",
        4,
    ),
    "out is an input": (
        replace(written("torch.sub", noise(5), noise(5, memory="out")), form="out"),
        "lambda a, b, out=None: a - b if out is None else out.copy_(a).sub_(b)",
        "value",
        2,
    ),
    "count": (written("torch.max", noise(4, 9), dim=1), "lambda x, dim: (x.amax(dim),)", "shape", 1),
    "raises": (written("torch.exp", noise(6, 8)), "lambda x: x.exp() + x.view(1)[0] * 0", "raised", 2),
    "truncates": (written("torch.exp", noise(4096), dtype="bfloat16"), TRUNCATES, "bias", 2500),
}


@pytest.fixture(autouse=True)
def own_paths(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("OPCHECK_CACHE_DIR", str(tmp_path / "cache"))


def explained(case, backend, seconds=600.0):
    check = Failure.of(judged(case, backend)).check
    assert check.status in ("mismatch", "imprecise", "error"), check
    shrinker = Shrinker(case, check, lambda smaller: judged(smaller, backend), seconds)
    shrinker.shrink(lambda frozen: facts.input_values(frozen, 0))
    found = facts.gather(shrinker.sample.runnable(), shrinker.check, Settings(), ())
    finding = ReducedFinding(shrinker.sample, shrinker.check, found, backend.info, case.id, {"torch": "2"})
    return finding, write_script(finding)


def fails(script, folder):
    (folder / "script.py").write_text(script)
    try:
        runpy.run_path(str(folder / "script.py"))
    except SystemExit as end:
        return bool(end.code)
    except RuntimeError:
        return "raised"
    return False


def kernel_file(folder, function, kernel):
    (folder / "kernels.py").write_text(
        f"import torch, backward_kernels as backward\nKERNELS = {{{function!r}: {kernel}}}\n"
    )
    return open_backend(str(folder / "kernels.py"), {})


@pytest.mark.parametrize("name", FAULTS)
def test_a_script_is_small_and_fails_until_the_kernel_is_mended(name, tmp_path, capsys):
    case, kernel, cause, most = FAULTS[name]
    finding, script = explained(case, kernel_file(tmp_path, case.function, kernel))
    assert finding.check.cause == cause
    assert finding.case.numel <= most, script
    assert len(script.splitlines()) <= 35
    assert "import opcheck" not in script and "from opcheck" not in script
    assert fails(script, tmp_path) == ("raised" if cause == "raised" else True), script
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == ["expected", "got"]
    kernel_file(tmp_path, case.function, case.function)
    assert fails(script, tmp_path) is False, script


def test_only_what_the_fault_needs_is_kept(tmp_path):
    case, kernel, *_ = FAULTS["argument"]
    assert explained(case, kernel_file(tmp_path, case.function, kernel))[0].case.kwargs == {"beta": 0.4}
    case, kernel, *_ = FAULTS["layout"]
    inputs = explained(case, kernel_file(tmp_path, case.function, kernel))[0].case.inputs
    assert [spec.layout for _, spec in inputs] == ["transposed", "contiguous"]


def test_shrinking_does_not_slip_to_another_fault(tmp_path):
    kernel = "lambda x: x.exp() + 1 if x.numel() > 4 else x.exp().double()"
    finding, _ = explained(written("torch.exp", noise(50)), kernel_file(tmp_path, "torch.exp", kernel))
    assert (finding.check.cause, finding.case.numel) == ("value", 5)


def test_with_no_time_the_case_keeps_its_values(tmp_path):
    case, kernel, *_ = FAULTS["one range"]
    finding, script = explained(case, kernel_file(tmp_path, case.function, kernel), seconds=0)
    assert finding.case.numel == case.numel
    assert fails(script, tmp_path) is True


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (written(f"{F}.hardtanh", {"shape": [67], "fill": math.nan}, grad=True), "another position"),
        (written(f"{F}.glu", {"values": [100.0, 9.0]}, dtype="float16", grad=True), "in float64"),
        (
            written(f"{F}.soft_margin_loss", {"values": [-800.0]}, {"values": [1.0]}, reduction="none"),
            "expected = 800.0  # from the operator's definition",
        ),
    ],
)
def test_defects_of_torch_itself(case, words, tmp_path):
    backend = open_backend("cpu", {})
    script = explained(case, backend, seconds=0)[1]
    assert words in script
    assert fails(script, tmp_path) is True


@pytest.mark.filterwarnings("ignore")
def test_a_gradient_on_onnxruntime(tmp_path, capsys):
    case = written("torch.sigmoid", {"values": [-19.0]}, grad=True)
    backend = open_backend("onnxruntime", {})
    check = judged(case, backend).checks[1]
    found = facts.gather(case, check, Settings(), ())
    shrinker = Shrinker(case, check, None, 0)
    shrinker.shrink(lambda frozen: facts.input_values(frozen, 0))
    assert (
        fails(write_script(ReducedFinding(shrinker.sample, check, found, backend.info, "", {})), tmp_path)
        is True
    )
    assert capsys.readouterr().out.split()[-1] in ("0.0", "-0.0")


@pytest.mark.filterwarnings("ignore")
def test_a_list_of_targets_on_onnxruntime(tmp_path, monkeypatch):
    # The exporter knows none of torch's own `_foreach` operators.
    (tmp_path / "listwise.py").write_text("def negate_(tensors):\n    for t in tensors:\n        t.neg_()\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(operators, "_modules", [])
    case = written("torch._foreach_neg_", [{"values": [1.0]}, {"values": [2.0]}])
    case, modules = replace(case, op="listwise.negate_", function="listwise.negate_"), ["listwise"]
    backend = open_backend("onnxruntime", {})
    sample = ConcreteCase(case).with_arrays(facts.input_values(case, 0))
    for expected, shows in ((-2.0, False), (2.0, True)):
        check = Check("output[1]", "mismatch", cause="value", worst=Worst([0], expected, 0.0))
        finding = ReducedFinding(
            sample, check, facts.gather(case, check, Settings(), modules), backend.info, "", {}, modules
        )
        assert fails(write_script(finding), tmp_path) is shows


@pytest.mark.parametrize("name", ["gradient", "overwrites", "not in place", "view", "ring of buffers"])
def test_a_plug_in_is_driven_through_opcheck(name, tmp_path, monkeypatch):
    case, kernel, *_ = FAULTS[name]
    backend = kernel_file(tmp_path, case.function, kernel)
    finding = replace(explained(case, backend, seconds=0)[0], backend=BackendInfo("mine"))
    monkeypatch.setattr(registry, "_plugins", lambda: {"mine": EntryPoint("mine", "mine:Mine", "")})
    for stand_in, shows in ((backend, True), (open_backend("cpu", {}), False)):
        monkeypatch.setattr(registry, "open_backend", lambda name, options, found=stand_in: found)
        assert fails(write_script(finding), tmp_path) is shows


def test_hostile_text_stays_text(tmp_path):
    payload = "x\n\r\x0c\u2028import os; os.abort() # '\"\\ coding: utf-7"
    case = replace(written("torch.exp", noise(3)), id=payload)
    finding, _ = explained(case, kernel_file(tmp_path, "torch.exp", "lambda x, **k: x"))
    finding = replace(finding, sample=finding.sample.with_case(op=payload, kwargs={payload: payload}))
    script = write_script(finding)
    tree = ast.parse(script.encode("ascii"))
    assert "os" not in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    assert [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)].count(payload) == 2
    assert fails(script, tmp_path) is True


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(["float16", "bfloat16", "float32", "float64"]),
    st.lists(st.floats() | st.floats(width=16) | st.floats(width=32), min_size=1, max_size=20),
    st.sampled_from([1, 30, 200]),
)
def test_written_tensors_have_the_same_bits(dtype, values, repeat):
    wanted = torch.tensor(values * repeat, dtype=torch.float64).to(getattr(torch, dtype)).double().numpy()
    scope = {name: __import__(name) for name in ("torch", "zlib", "base64")} | {
        "inf": math.inf,
        "nan": math.nan,
    }
    exec("\n".join(literals.tensor("x", wanted, dtype)), scope)
    got = scope["x"].double().numpy()
    assert (same_bits(got, wanted) | (np.isnan(got) & np.isnan(wanted))).all()

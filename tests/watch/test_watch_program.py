"""A transformer trains in this process, on sound kernels and on faulty ones."""

import json
import os
import signal
from collections import Counter

import pytest
import torch
import watched_programs as programs
from report.samples import opcheck as command
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack
from torch.utils.checkpoint import checkpoint

import opcheck
from opcheck.cases.codec import decode
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.report.summary import Summary
from opcheck.spec.load import load_file
from opcheck.watch import supervisor
from opcheck.watch.program import copying

aten = torch.ops.aten
#: In the order in which they strike: the operator, the modules, the pass and the first step.
PLACES = [
    ("gelu.default", ["blocks.0.mlp.1"], "forward", 0),
    ("bernoulli_.float", ["blocks.0.mlp.3", "blocks.1.mlp.3"], "forward", 0),
    ("addmm.default", ["blocks.1.mlp.2"], "forward", 0),
    ("_softmax_backward_data.default", ["blocks.1", "blocks.0"], "backward", 0),
    ("addcdiv_.default", ["embed", "head"], "optimiser", 0),
    ("bmm.default", ["blocks.0", "blocks.1"], "forward", 1),
    ("_log_softmax.default", [None], "forward", 2),
]


def short(call):
    return call.op.removeprefix("torch.ops.").removeprefix("aten.")


def unjudged(watched):
    return {short(gap): gap.reason for gap in watched.report.run.watch.unjudged}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    path = tmp_path_factory.mktemp("watch") / "report.json"
    with programs.planted(*programs.FAULTS.values()), opcheck.watching(path, quiet=True) as watched:
        programs.train(3)
    return watched, path


def test_a_sound_program_passes_and_gets_the_same_bits():
    def program():
        return (
            programs.train(1, autocast=True),
            programs.train(2, foreach=True),
            programs.train(1, fused=True),
        )

    alone = program()
    # So small a buffer is written over many times, while the judge lags.
    with opcheck.watching(buffer=1, quiet=True) as watched:
        assert program() == alone
    summary = Summary.of(watched.report)
    assert watched.passed and not watched.findings and not watched.report.run.watch.origins
    assert summary.compared > 0.98 * summary.total > 1000
    assert unjudged(watched) == {"uniform_.default": "it is random, and drew too few numbers to test"}
    seen = {(short(result), result.dtype, result.module) for result in watched.report.results}
    assert seen >= {
        ("addmm.default", "bfloat16", "blocks.0.qkv"),
        ("native_layer_norm_backward.default", "float32", "blocks.1.norm2"),
        ("_foreach_addcdiv_.ScalarList", "float32", "blocks.1.out"),
        ("_fused_adamw_.default", "float32", "embed"),
    }
    assert not _get_current_dispatch_mode_stack()


def test_each_fault_is_placed_and_nothing_else_is_flagged(faulty):
    watched, _ = faulty
    found = [(short(each), each.module, each.place.phase, each.step) for each in watched.findings]
    expected = [(op, module, *rest) for op, modules, *rest in PLACES for module in modules]
    assert found[0] == expected[0] and Counter(found) == Counter(expected)
    assert {each.status for each in watched.findings} == {"mismatch"} and not watched.passed
    file, line = watched.findings[4].place.source.rsplit(":", 1)
    assert file == programs.__file__
    with open(file) as source:
        assert ".softmax(-1)" in source.readlines()[int(line) - 1]
    wrong = {m.module: [cell.wrong for cell in m.cells] for m in watched.report.run.watch.modules}
    assert (wrong["blocks.0.mlp.1"], wrong["blocks.1.mlp.1"], wrong[None]) == (
        [1, 1, 1],
        [0, 0, 0],
        [0, 0, 1],
    )


def test_every_format_gives_the_answer(faulty):
    _, path = faulty
    table, markdown, junit, csv = (
        command("report", path, "--format", form).out for form in ("table", "markdown", "junit", "csv")
    )
    assert table.splitlines()[:3] == [
        "Earliest wrong call",
        "1. [mismatch] torch.ops.aten.gelu.default on cpu: output values",
        "   where    in blocks.0.mlp.1 (GELU), forward, step 0",
    ]
    assert table.count("[mismatch]") == len(PLACES) and "6 are wrong, also in blocks.0" in table
    assert "Earliest wrong call: torch.ops.aten.gelu.default in blocks.0.mlp.1" in markdown[:400]
    assert "in head (Linear), optimiser, step 0" in junit and ",head,0,optimiser," in csv
    assert command("diff", path, path).code == 0
    assert "aten.gelu.default" in command("known", path).out


def test_a_failing_call_keeps_its_values_and_strides(faulty, tmp_path, monkeypatch):
    watched, path = faulty
    finding = watched.findings[2]
    (case,) = expand(*load_file(path.parent / finding.source), "standard")
    assert case.inputs == decode(finding.call).inputs and case.args[2].strides == (1, programs.WIDE)
    with programs.planted(programs.FAULTS["width"]):
        worst = finding.checks[0].worst
        assert aten.addmm(*make_inputs(case, 0))[tuple(worst.index)].item() == pytest.approx(worst.got, 1e-4)
    monkeypatch.setenv("PLANTED", "activations")
    monkeypatch.chdir(os.path.dirname(programs.__file__))
    script = tmp_path / "script.py"
    ended = command("explain", path, "*gelu*", "--module", "watched_programs", "-o", script)
    assert ended.code == 0 and "torch.tensor([10.0]" in script.read_text()


def test_choices_and_the_cap_on_disk(tmp_path):
    choices = {
        "steps": "1-",
        "every": 2,
        "ops": ["torch.nn.functional.gelu", "addmm"],
        "within": "blocks.*.mlp",
    }
    with (
        programs.planted(programs.FAULTS["activations"], programs.FAULTS["width"]),
        opcheck.watching(tmp_path / "r.json", keep=0.02, quiet=True, **choices) as watched,
    ):
        programs.train(4)
    modules = watched.report.run.watch.modules
    assert [m.module for m in modules] == [f"blocks.{block}.mlp.{at}" for block in (0, 1) for at in range(3)]
    assert {cell.step for module in modules for cell in module.cells} == {1, 3}
    assert set(map(short, watched.report.results)) == {
        "gelu.default",
        "gelu_backward.default",
        "addmm.default",
    }
    kept, dropped = watched.findings
    assert kept.source and dropped.source is dropped.call is None and "of --keep is left" in dropped.notes[0]
    assert 0 < sum(file.stat().st_size for file in (tmp_path / "r-findings").iterdir()) <= 0.02 * 2**20


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A program that does what a transformer does not."""
    folder = tmp_path_factory.mktemp("odd")
    spec = {"op": "torch.ops.watched.twice", "reference": "watched_programs.right_twice"}
    (folder / "twice.yaml").write_text(json.dumps(spec | {"cases": [{"args": [{"shape": [3]}]}]}))
    library = torch.library.Library("watched", "DEF")
    for name in ("twice", "unknown"):
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, lambda x: 2.1 * x, "CPU")

    class Own(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    def skips_the_last(tensors, scalar):
        for tensor in tensors[:-1]:
            tensor.mul_(scalar)

    x, model = torch.linspace(-2, 2, 4 * programs.WIDTH).view(1, 4, -1), programs.Transformer()
    large, many = torch.ones(1 << 19), [torch.ones(1 << 15) for _ in range(8)]
    options = {"specs": folder / "twice.yaml", "modules": "watched_programs", "buffer": 1, "quiet": True}
    with (
        programs.planted(("_foreach_mul_.Scalar", skips_the_last)),
        opcheck.watching(folder / "r.json", **options) as watched,
    ):
        torch.ops.watched.twice(x), torch.ops.watched.unknown(x), torch.randint(5, (9,)), large.neg()
        torch._foreach_mul_([x.clone(), x.clone(), x.clone()], 2.0), torch._foreach_sqrt(many)
        with torch.inference_mode():
            model.blocks[1].out(x)
        checkpoint(model.blocks[0].mlp, x.clone().requires_grad_(), use_reentrant=False).sum().backward()
        with Own():
            torch.optim.SGD(model.parameters()).step()
            assert len(_get_current_dispatch_mode_stack()) == 2
        x.masked_fill(x < 9, -torch.inf).softmax(-1).tan(), (x * 100).exp().cos()
        shifted = x.flatten().clone()
        torch.add(shifted[::2], 1, out=shifted[1::2]), shifted.add_(shifted), x.to_sparse()
        torch.native_dropout(torch.ones(64, 64), 0.25, True)
        with pytest.raises(RuntimeError, match="Expected size"):
            x @ x
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(copying, "form_of", None)
            assert x.erf()[0, 0, 0].item() < 0
    library._destroy()
    return watched


def test_custom_operators_and_lists_are_judged(odd):
    assert [short(each) for each in odd.findings] == ["watched.twice.default", "_foreach_mul_.Scalar"]
    assert len(decode(odd.findings[1].call).args[0]) == 3
    passed = {(short(r), r.module, r.place.phase, r.step) for r in odd.report.results if r.status == "pass"}
    assert passed >= {
        ("addmm.default", "blocks.1.out", "forward", 0),
        ("gelu.default", "blocks.0.mlp.1", "backward", 0),
        ("native_dropout.default", None, "forward", 1),
        ("_foreach_sqrt.default", None, "forward", 0),
        ("add", None, "forward", 1),
    }


def test_what_cannot_be_judged_is_counted_and_named(odd):
    expected = {
        "watched.unknown.default": "no reference",
        "randint.default": "it is random",
        "neg.default": "--buffer of 1 MiB",
        "_foreach_sqrt.default": "do not all fit",
        "_to_sparse.default": "sparse",
        "erf.default": "opcheck's own fault",
    }
    reasons = unjudged(odd)
    assert {op: words for op, words in expected.items() if words in reasons[op]} == expected


def test_the_first_nan_and_infinity_are_named_though_their_kernels_are_right(odd):
    origins = [(each.value, short(each), each.status) for each in odd.report.run.watch.origins]
    assert origins == [("nan", "_softmax.default", "pass"), ("inf", "exp.default", "pass")]


def test_a_dead_judge_is_replaced_while_a_sample_is_taken(monkeypatch):
    judges, x = [], torch.ones(8)

    class Noted(supervisor.Process):
        def send(self, *request):
            judges.append(self._pid)
            super().send(*request)

    monkeypatch.setattr(supervisor, "Process", Noted)
    with opcheck.watching(sample=0.5, buffer=1, quiet=True) as watched:
        # More than the buffer holds, so the judge is at work by the end.
        for _ in range(40):
            torch.ones(1 << 15)
        os.kill(judges[0], signal.SIGKILL)
        for _ in range(400):
            x.exp()
    counts = Summary.of(watched.report).cells["torch.ops.aten.exp.default", "cpu", "float32"].counts
    assert len(judges) == 2 and 160 < counts["pass"] < 240


def test_calls_are_replayed_on_a_backend(tmp_path):
    kernels = tmp_path / "kernels.py"
    kernels.write_text(
        "import torch.nn.functional as F\n"
        "KERNELS = {'torch.nn.functional.gelu': lambda x: F.gelu(x.clamp(max=8)), 'torch.softmax': F.softmax}"
    )
    ops = ["gelu", "softmax", "embedding"]
    with opcheck.watching(tmp_path / "r.json", backend=str(kernels), ops=ops, quiet=True) as watched:
        programs.Transformer()(torch.arange(6)[None])
    assert [(r.op, r.module, r.status, r.backend) for r in watched.report.results] == [
        (op, module, status, str(kernels))
        for op, module, status in [
            ("torch.nn.functional.gelu", "blocks.0.mlp.1", "mismatch"),
            ("torch.ops.aten.embedding.default", "embed", "skipped"),
            ("torch.softmax", "blocks.0", "pass"),
            ("torch.softmax", "blocks.1", "pass"),
            ("torch.nn.functional.gelu", "blocks.1.mlp.1", "pass"),
        ]
    ]
    assert load_file(tmp_path / watched.findings[0].source)[0].op == "torch.nn.functional.gelu"


def test_huge_numbers_and_nan_from_one_fault_flag_no_later_call():
    def explodes(x, approximate="none"):
        return x * (1e30 if x.shape[-1] == 64 else 1)

    with programs.planted(("gelu", explodes)), opcheck.watching(quiet=True) as watched:
        programs.train(1)
    assert set(map(short, watched.findings)) == {"gelu.default"} and watched.report.run.watch.origins

"""`opcheck kernelbench`, on problems that are written like KernelBench's."""

import pytest
import torch
from report.samples import opcheck

from opcheck import CheckFailed, check, read_report
from opcheck.errors import OpcheckError
from opcheck.kernelbench.files import SourceFile
from opcheck.kernelbench.models import entry
from opcheck.kernelbench.prepare import Task, TooLarge, prepare
from opcheck.kernelbench.sizes import reduced, written_sizes

SOFTMAX = """\
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x.softmax(1)

batch_size = 4096
dim = 3 * 2**27

def get_inputs():
    return [torch.rand(batch_size, dim)]

def get_init_inputs():
    return []
"""
AFFINE = """\
import torch

class Model(torch.nn.Module):
    def __init__(self, shape, groups, scale):
        super().__init__()
        self.weight, self.groups, self.scale = torch.nn.Parameter(torch.ones(shape)), groups, scale

    def forward(self, x):
        return (x @ self.weight * self.scale).view(len(x), self.groups, -1).sum(-1)

batch_size = 64
width, features = 1023, 4096
groups = 512
scale = 100
shape = (width, features)

def get_inputs():
    return [torch.rand(batch_size, width)]

def get_init_inputs():
    return [shape, groups, scale]
"""
SMALL = {"batch_size": 2, "width": 3, "features": 8, "groups": 2}
SAME = "class ModelNew(Model):\n    pass\n"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Loading a pair sets it.
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.syspath_prepend(tmp_path)

    def write(problem, solution=SAME):
        (tmp_path / "1_Problem.py").write_text(problem)
        (tmp_path / "solution.py").write_text(solution)
        return "1_Problem.py", "solution.py"

    return write


def forward(body):
    return f"class ModelNew(Model):\n    def forward(self, x):\n        return {body}\n"


def test_zeros_fail_a_softmax_and_the_mended_file_passes(files):
    words = "--size", "dim=12", "--elements", "200", "--level", "smoke", "--json", "out/r.json"
    failed = opcheck("kernelbench", *files(SOFTMAX, forward("torch.zeros_like(x)")), *words)
    assert failed.code == 1, failed
    assert "dim=12 (was 402653184), batch_size=8 (was 4096)" in failed.err
    before = read_report("out/r.json").results
    assert {result.status for result in before} == {"mismatch"}
    assert before[0].case.startswith("Problem/float32/8x12,given/")

    passed = opcheck("kernelbench", *files(SOFTMAX, forward("x.exp() / x.exp().sum(1, True)")), *words)
    assert passed.code == 0, passed
    after = read_report("out/r.json").results
    assert {result.status for result in after} == {"pass"}
    assert {(r.case, r.backend) for r in after} == {(r.case, r.backend) for r in before}


def test_reduction_keeps_ratios_odd_sizes_and_what_is_no_size(files):
    file = SourceFile(files(AFFINE)[0])
    sizes, load = reduced(file, written_sizes(file), {}, 20_000)
    assert sizes == {"batch_size": 4, "width": 63, "features": 256, "groups": 32}
    assert 63 * 256 < load.elements <= 20_000
    assert reduced(file, written_sizes(file), {}, 10**8)[0] == {}


def test_a_size_that_the_model_depends_on_stays(files):
    file = SourceFile(files(AFFINE.replace("torch.rand(batch_size, width)", "torch.rand(4, 1023)"))[0])
    assert reduced(file, written_sizes(file), {}, 300_000)[0] == {"features": 256, "groups": 32}


def test_a_problem_that_does_not_fit_is_refused_before_it_is_built(files):
    with pytest.raises(TooLarge, match=r"elements as written.*--full-size.*batch_size, dim"):
        prepare(Task(*files(SOFTMAX), elements=float("inf")))


def test_only_a_solutions_copies_of_the_sizes_change(files):
    solution = "features = 4096\nwidth = 32\n" + forward("features, width, groups")
    assert entry(*files(AFFINE, solution), SMALL)["kernel"](None) == (8, 32, 2)


def test_weights_are_varied_where_both_have_the_same(files):
    ignores_weights = forward("x.sum(1, True).expand(-1, 2) * 400")
    with pytest.raises(CheckFailed, match="right on the given inputs"):
        check(**entry(*files(AFFINE, ignores_weights), SMALL), level="smoke")


@pytest.mark.parametrize("drop", ["", "del self.weight"])
@pytest.mark.parametrize("factor", [1, 1.001])
def test_a_solution_may_keep_its_weights_in_another_form(files, drop, factor):
    solution = f"""\
class ModelNew(Model):
    def __init__(self, *args):
        super().__init__(*args)
        self.folded = self.weight.detach().view(3, 2, 4).sum(-1) * self.scale * {factor}
        {drop}

    def forward(self, x):
        return x @ self.folded
"""
    pair = entry(*files(AFFINE, solution), SMALL)
    if factor == 1:
        assert {result.status for result in check(**pair, level="smoke")} == {"pass"}
    else:
        with pytest.raises(CheckFailed, match="differs from its reference"):
            check(**pair, level="smoke")


def test_dtype_gradients_and_mode_reach_both_models(files):
    problem = AFFINE.replace("width)]", "width), torch.arange(2)]").replace("self, x", "self, x, index")
    pair = entry(*files(problem), SMALL, dtype="float16", grad=True, training=False)
    assert [(x.dtype, x.requires_grad) for x in pair["inputs"]] == [(torch.half, True), (torch.long, False)]
    for model in (pair["kernel"], pair["reference"]):
        assert (model.weight.dtype, model.training) == (torch.half, False)


@pytest.mark.parametrize(
    ("problem", "solution", "sizes", "message"),
    [
        (AFFINE, "def (:", {}, r"solution.py:1: SyntaxError"),
        (AFFINE, "\nimport no_such_module", {}, r"solution.py:2: ModuleNotFoundError"),
        (AFFINE, AFFINE, {}, r"solution.py: no ModelNew"),
        (AFFINE, "ModelNew = lambda *args: 1", {}, r"solution.py: ModelNew makes a int"),
        (AFFINE, "class ModelNew(torch.nn.Module): pass", {}, r"solution.py: building ModelNew: TypeError"),
        ("class ModelNew: pass", AFFINE, {}, r"1_Problem.py: no Model.*give the problem first"),
        (AFFINE.replace("[torch.rand(batch_size, width)]", "3"), SAME, {}, r"get_inputs returns a int"),
        (AFFINE, SAME, {"groups": [3]}, r"1_Problem.py:9: Model fails on its own inputs: RuntimeError"),
        (AFFINE, SAME, {"widht": [3]}, r"--size widht: .*did you mean 'width'"),
        (AFFINE, SAME, {"width": [3, 4]}, r"--size width: expected one number"),
    ],
    ids=range(10),
)
def test_a_mistake_is_told_with_its_file_and_line(files, problem, solution, sizes, message):
    with pytest.raises(OpcheckError, match=message):
        prepare(Task(*files(problem, solution), {name: [n] for name, n in SMALL.items()} | sizes))


@pytest.mark.parametrize("words", [("--size", "dim"), ("--dtype", "int8"), ("--json", "solution.py")])
def test_wrong_flags(files, words):
    ran = opcheck("kernelbench", *files(SOFTMAX), *words)
    assert ran.code == 2 and ran.err.startswith(f"opcheck: {words[0]} {words[1]}: ")

"""A program in a spec: what it may say, how it is judged, and that it survives being saved."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from programs.program_cases import judged, program

from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend
from opcheck.capture.saving import save
from opcheck.cases.codec import decode, encode
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators.resolve import resolve
from opcheck.core.programs.rewriting import flattened
from opcheck.core.programs.syntax import read_source
from opcheck.errors import FileError, NotAnOperator
from opcheck.spec.load import load_file

SPEC = """\
name: update
program: |
  head = x[:2]

  head += F.silu(w) * 2  # seen through x
  return x.sum(1), head
dynamic: true
cases:
  - kwargs: {w: {shape: [3]}, x: {shape: [4, 3]}}
    after: [{args: [{shape: [5, 3]}, {shape: [3]}]}]
"""


def load(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(text.encode())
    (spec,) = load_file(tmp_path / "a.yaml")
    return list(expand(spec))


def test_a_program_is_judged_with_its_writes_and_is_saved_as_it_was(tmp_path):
    (case,) = load(tmp_path, SPEC)
    assert (case.op, case.dynamic, list(case.writable)) == ("program.update", True, [0])
    assert [tensor.shape for _, tensor in (*case.after[0].inputs, *case.inputs)] == [
        (5, 3),
        (3,),
        (4, 3),
        (3,),
    ]
    result = judged(case, open_backend("cpu", {}))
    assert [c.name for c in result.checks if c.status == "pass"] == [
        "output[0]",
        "output[1]",
        "updated[0]",
        "inputs",
    ]
    on_a_copy = KernelBackend("mine", {case.function: lambda x, w: resolve(case.function)(x.clone(), w)})
    assert judged(case, on_a_copy).status == "mismatch"
    save(tmp_path / "b.yaml", case)
    assert load(tmp_path, (tmp_path / "b.yaml").read_text()) == [case] == [decode(encode(case))]
    assert load(tmp_path, "\ufeff" + SPEC.replace("\n", "\r\n")) == [case]


def test_a_program_without_a_name_is_called_after_its_operators():
    assert program("return torch.sin(x[0] + 1)", x=[2]).op == "program.add+getitem+sin"
    assert program("return torch.sum(x, dim=x.dim() - 1)", x=[2]).op == "torch.sum"
    assert program("return x + torch.arange(2)", x=[2]).op == "program.add+arange"


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("x[:2]", "x[:2", 3, "not Python"),
        ("head = x[:2]", "import os", 3, "no imports"),
        ("head = x[:2]", "for head in x: pass", 3, "no loops"),
        ("F.silu(w)", "open(w)", 5, "not open"),
        ("F.silu(w)", "torch.load(w)", 5, "'torch.load' is not an operator"),
        ("F.silu(w)", "torch.os.getcwd()", 5, "not an operator"),
        ("F.silu(w)", "torch.nn.SiLU()", 5, "torch's own functions"),
        ("F.silu(w)", "w.__class__", 5, "reads no .__class__"),
        ("F.silu(w)", "w.backward()", 5, "not an operator"),
        ("F.silu(w)", "w.to(torch.flaot16)", 5, "did you mean 'torch.float16'"),
        ("F.silu(w)", "-" * 50 + "w", 5, "nested too deeply"),
        ("  return x.sum(1), head\n", "", 5, "ends with `return`"),
        ("head = x[:2]", "head = x\n" + "  head = x\n" * 70, 67, "at most 64 statements"),
        ("x.sum(1), head", "x.sum(1), haed", 9, "takes x, w, haed, and this case gives no haed"),
        ("{w: ", "{weight: ", 9, "and no weight"),
        ("dynamic: true", "op: torch.sin", 7, "takes no 'op'"),
        ("after: [{", "after: [{op: torch.sin, ", 10, "takes no 'op'"),
    ],
)
def test_a_mistake_is_told_with_its_line(tmp_path, old, new, line, cause):
    with pytest.raises(FileError) as caught:
        load(tmp_path, SPEC.replace(old, new))
    assert cause in caught.value.cause and caught.value.line == line


@pytest.mark.parametrize(
    "source",
    [
        "def program(x=print(1)):\n    return x",
        "def program(x):\n    return x\nprint(1)",
        "def program(x):\n    return print",
        "def program(x):\n    return x.numpy()",
        "def program(x):\n    return torch.get_num_threads()",
        "def program(torch):\n    return torch.sin(1)",
    ],
)
def test_a_recorded_program_can_do_no_more_than_a_spec(source, capsys):
    with pytest.raises(NotAnOperator):
        resolve(source)
    assert not capsys.readouterr().out


def test_flattening_keeps_the_meaning():
    text = (
        "x = x * 2; a, b = x.chunk(2); a[0] = b[1] + torch.ones(3); x -= 1; return x.T.max(0).values, -b, y"
    )
    case = program(text, x=[4, 3], y=[1])
    flat = flattened(read_source(case.function))
    assert max(len(statement.operators) for statement in flat.statements) == 1
    assert sorted(flat.operators) == sorted(read_source(case.function).operators)
    one, other = (
        resolve(c.function)(*make_inputs(c, 0)) for c in (case, replace(case, function=flat.source))
    )
    assert len(one) == 3 and all(map(torch.equal, one, other))


def test_the_example_in_the_manual_passes(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "programs.md").read_text()
    cases = load(tmp_path, manual.partition("```yaml\n")[2].partition("```")[0])
    assert [judged(case, open_backend("cpu", {})).status for case in cases] == ["pass", "pass"]

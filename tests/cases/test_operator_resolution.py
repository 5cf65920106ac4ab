import pytest
import torch

from opcheck.cases.operators import references
from opcheck.cases.operators import resolve as operators
from opcheck.cases.operators.resolve import allow_modules, resolve
from opcheck.errors import NotAnOperator, OperatorMissing, UsageError

OPERATORS = """
    torch.exp torch.einsum torch.unique torch.cdist torch._softmax torch.nn.functional.silu torch.relu_
    torch.nn.functional.max_pool2d torch.nn.functional.conv2d torch.nn.functional.logsigmoid
    torch.nn.functional.threshold torch.nn.functional.softmin torch.nn.functional.interpolate
    torch.nn.functional.elu_ torch.linalg.det torch.fft.rfft torch.special.i0 torch._C._nn.gelu
    torch.Tensor.to torch.Tensor.add_ torch.Tensor.__rsub__ torch.Tensor.__and__ torch.Tensor.__getitem__
    torch.Tensor.half torch.nn.Softplus torch.ops.aten.silu torch.ops.aten.add.Tensor torch._foreach_add_
"""
OTHERS = """
    os.system builtins.eval torch.load torch.save torch.os.system torch.hub torch.hub.load torch.compile
    torch.ops.load_library torch.from_file torch.Tensor.apply_ torch.Tensor.map_ torch.Tensor.register_hook
    torch.ops.aten.from_file torch.ops.aten.from_file.default torch.ops.aten.save torch.ops.aten.add.op
    torch.nn.functional.warnings torch.nn.functional.importlib.import_module
    torch.nn.functional.has_torch_function torch.nn.functional.handle_torch_function torch.exp.__class__
    torch.Tensor.__reduce_ex__ torch.Tensor.numpy torch.nn.Parameter torch.nn.DataParallel torch.manual_seed
    torch.set_default_dtype torch.float32 torch.vmap torch.typename torch.init_num_threads
    torch._C._nn._parse_to torch.expp opcheck.references.torch opcheck.references._wide
    opcheck.references.pairwise
"""


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_resolve_to_torchs_own(name):
    found = torch
    for part in name.split(".")[1:]:
        found = getattr(found, part)
    assert resolve(name) is found


@pytest.mark.parametrize("name", OTHERS.split())
def test_nothing_else_resolves(name):
    with pytest.raises(NotAnOperator):
        resolve(name)


def test_references():
    assert resolve("opcheck.references.npu_swiglu") is references.npu_swiglu


@pytest.mark.parametrize("name", ["torch_npu.npu_silu_", "torch.ops.not_loaded.thing"])
def test_an_absent_package_is_missing_not_wrong(name):
    with pytest.raises(OperatorMissing):
        resolve(name)


def test_a_named_module_opens_itself_but_not_what_it_imports(tmp_path, monkeypatch):
    (tmp_path / "my_named_ops.py").write_text("import os\ndef twice(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(operators, "_modules", [])
    with pytest.raises(NotAnOperator, match="--module"):
        resolve("my_named_ops.twice")
    allow_modules(["my_named_ops"])
    assert resolve("my_named_ops.twice")(2) == 4
    with pytest.raises(NotAnOperator):
        resolve("my_named_ops.os.getcwd")
    with pytest.raises(UsageError, match="no_such_module"):
        allow_modules(["no_such_module"])

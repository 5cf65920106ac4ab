"""A program's scripts run as they are written. Each is given a wrong expectation, and then the right one."""

import runpy

import pytest
from programs.program_cases import judged, program

from opcheck.backends.onnx.model_script import exported_model
from opcheck.backends.registry import open_backend, script_part
from opcheck.core.settings import Settings
from opcheck.explain import facts
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.reduced import ReducedFinding
from opcheck.explain.script import write_script
from opcheck.report.model import BackendInfo, Check, Worst

CASE = program("x.add_(1); return x.sum(0) * 2, x.T", x={"values": [[1, 2], [3, 4]]}, spec={"dynamic": True})


def finding(check, backend, **more):
    sample = ConcreteCase(CASE, facts.input_values(CASE, 0))
    return ReducedFinding(sample, check, facts.gather(CASE, check, Settings(), ()), backend, "a", {}, **more)


def exit_code(script, tmp_path):
    (tmp_path / "script.py").write_text(script)
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(tmp_path / "script.py"))
    return ended.value.code


def test_a_fault_of_the_optimiser_gets_a_script_without_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("OPCHECK_CACHE_DIR", str(tmp_path))
    backend = open_backend("onnxruntime", {"optimization": "all"})
    assert {check.name: check.status for check in judged(CASE, backend).checks}["updated[0]"] == "pass"
    model = exported_model(CASE, 20)
    assert "float[2,2]" not in model.text
    for expected, code in ((12.0, 0), (13.0, 1)):
        check = Check("output[0]", "mismatch", cause="value", worst=Worst([0], expected, 0.0, bound=0.1))
        script = write_script(finding(check, backend.info, model=model))
        assert "import torch" not in script and exit_code(script, tmp_path) == code


def test_an_axis_of_one_is_not_exported_as_the_axis_that_it_is_broadcast_to(tmp_path, monkeypatch):
    monkeypatch.setenv("OPCHECK_CACHE_DIR", str(tmp_path))
    case = program("return F.gelu(x + bias)", x=[2], bias=[1], spec={"dynamic": True})
    assert judged(case, open_backend("onnxruntime", {"optimization": "all"})).status == "pass"


def test_the_script_of_a_write_or_a_view(tmp_path):
    for expected, code in ((4.0, 0), (3.0, 1)):
        check = Check("updated[0]", "mismatch", cause="value", worst=Worst([1, 0], expected, 0.0, bound=0.1))
        assert exit_code(write_script(finding(check, BackendInfo("cpu"))), tmp_path) == code
    lost = finding(Check("inputs", "mismatch", cause="aliasing"), BackendInfo("inductor"))
    compiled = "torch.compile(program, fullgraph=True, dynamic=True)"
    assert f"call = {compiled}" in script_part(lost.call).setup
    for stand_in, code in (("program", 0), ("lambda x: program(x.clone())", 1)):
        assert exit_code(write_script(lost).replace(compiled, stand_in), tmp_path) == code

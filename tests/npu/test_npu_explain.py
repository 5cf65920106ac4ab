import runpy

import pytest
from exported_cases import F, judged, noise, written
from on_npu import configure, on_npu

from opcheck.backends.registry import open_backend
from opcheck.core.settings import Settings
from opcheck.explain import facts
from opcheck.explain.reduced import ReducedFinding
from opcheck.explain.script import write_script
from opcheck.explain.shrink import Shrinker


@on_npu(Swish="wrong")
def test_the_script_keeps_the_format_that_the_fault_needs(tmp_path):
    case, backend = written(f"{F}.silu", noise(2, 3, 4, 5, npu_format=29)), open_backend("npu", {})
    shrinker = Shrinker(case, judged(case, backend).checks[0], lambda smaller: judged(smaller, backend), 600)
    shrinker.shrink(lambda frozen: facts.input_values(frozen, 0))
    assert shrinker.sample.case.numel == 1
    found = facts.gather(shrinker.sample.runnable(), shrinker.check, Settings(), ())
    script = write_script(ReducedFinding(shrinker.sample, shrinker.check, found, backend.info, case.id, {}))
    assert "torch_npu.npu_format_cast(x, 29)" in script
    (tmp_path / "script.py").write_text(script)
    for code in (1, 0):
        with pytest.raises(SystemExit) as end:
            runpy.run_path(str(tmp_path / "script.py"))
        assert end.value.code == code
        configure(Swish="")

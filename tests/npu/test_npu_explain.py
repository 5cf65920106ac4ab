import runpy

import pytest
import torch
from exported_cases import F, judged, noise, written
from on_npu import configure, on_npu

from opcheck.backends.registry import open_backend
from opcheck.core.settings import Settings
from opcheck.explain import facts
from opcheck.explain.reduced import ReducedFinding
from opcheck.explain.script import write_script
from opcheck.explain.shrink import Shrinker


def script_for(case):
    backend = open_backend("npu", {})
    shrinker = Shrinker(case, judged(case, backend).checks[0], lambda smaller: judged(smaller, backend), 600)
    shrinker.shrink(lambda frozen: facts.input_values(frozen, 0))
    assert shrinker.sample.case.numel == 1
    found = facts.gather(shrinker.sample.runnable(), shrinker.check, Settings(), ())
    return write_script(ReducedFinding(shrinker.sample, shrinker.check, found, backend.info, case.id, {}))


def exit_code(script, folder):
    """As in a new process: no format is allowed, and the allocator has only fresh memory."""
    torch.npu.config.allow_internal_format = False
    torch.npu.empty_cache()
    (folder / "script.py").write_text(script)
    with pytest.raises(SystemExit) as end:
        runpy.run_path(str(folder / "script.py"))
    return end.value.code


@on_npu(Swish="wrong")
def test_the_script_keeps_the_format_that_the_fault_needs(tmp_path):
    script = script_for(written(f"{F}.silu", noise(2, 3, 4, 5, npu_format=29)))
    assert "torch_npu.npu_format_cast(x, 29)" in script and exit_code(script, tmp_path) == 1
    configure(Swish="")
    assert exit_code(script, tmp_path) == 0


@on_npu()
def test_the_script_shows_a_zero_that_is_not_written(tmp_path):
    script = script_for(written("torch.log", {"values": [1.0]}))
    assert "expected = 0.0" in script and exit_code(script, tmp_path) == 1

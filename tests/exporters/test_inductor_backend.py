import contextlib
import random
import shutil
from dataclasses import replace

import pytest
import sympy
import torch
from exported_cases import F, judged, noise, statuses, written

from opcheck.backends.inductor import backend as inductor
from opcheck.backends.inductor import kernels, shortcuts
from opcheck.backends.registry import open_backend, probe

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")


REMAINDER = written("torch.remainder", {"values": [3e9] * 8}, {"values": [7.0] * 8})
SILU = written(f"{F}.silu", noise(3, 5, layout="transposed"), grad=True)


def test_one_library_serves_a_batch_and_hides_no_bug(monkeypatch):
    libraries, load = [], kernels._load
    monkeypatch.setattr(kernels, "_load", lambda types, text: libraries.append(text) or load(types, text))
    backend = open_backend("inductor", {})
    backend.prepare([SILU, REMAINDER], 0)
    assert (len(libraries), backend._kernels.calls) == (1, 0)

    result = judged(SILU, backend)
    assert statuses(result) == {"output": "pass", "grad[0]": "pass", "inputs": "pass"}
    assert (result.notes, backend._kernels.calls) == ([], 2)
    worst = judged(REMAINDER, backend).checks[0].worst
    assert (worst.expected, worst.got) == (4.0, 0.0)
    assert len(libraries) == 1


def test_the_shortcuts_leave_the_kernels_as_they_are(monkeypatch):
    from torch._inductor import config, sizevars

    def sources():
        for function in (
            sizevars.stride_at,
            sizevars.stride_at_vec_range,
            sizevars.simplify_index_in_vec_range,
        ):
            function.cache_clear()
        backend = open_backend("inductor", {})
        with config.patch(force_disable_caches=True):
            backend.prepare([written(f"{F}.avg_pool2d", noise(2, 3, 5, 7), 2, ceil_mode=True)], 0)
        return [kernel.source for kernel in backend._kernels._waiting]

    monkeypatch.setattr(kernels.KernelBuilder, "build", lambda builder: None)
    shortcuts.simplified.cache_clear()
    quick = sources()
    assert shortcuts.simplified.cache_info().misses
    monkeypatch.setattr(inductor, "shortcuts", contextlib.nullcontext)
    assert sources() == quick != []


def test_a_stride_is_a_number_just_where_sympy_finds_one():
    from torch.utils._sympy.functions import FloorDiv, Max, Min, ModularIndexing

    x, y = sympy.symbols("x y", integer=True, nonnegative=True)
    atoms = [x, y, FloorDiv(x, 2), FloorDiv(2 * y + 3, 4), ModularIndexing(x, 1, 3), Min(7, 2 * x), Max(1, y)]
    draw, numbers = random.Random(0), 0
    for _ in range(16):
        terms = (draw.randint(-4, 4) * sympy.Mul(*draw.sample(atoms, draw.choice((1, 1, 2)))) for _ in "ab")
        index = sympy.Add(*terms)
        stride = index.xreplace({x: x + 1}) - index
        ours, theirs = shortcuts.simplified(stride), sympy.simplify(stride)
        assert ours == theirs if theirs.is_number else not ours.is_number
        numbers += theirs.is_number
    assert 0 < numbers < 16
    assert shortcuts.simplified((x + 1) * (x - 1) - x * x) == -1


def test_a_custom_operator_does_not_pass_by_agreeing_with_itself():
    @torch.library.custom_op("compiled::wrong", mutates_args=())
    def wrong(x: torch.Tensor) -> torch.Tensor:
        return x + 42

    wrong.register_fake(torch.empty_like)
    case, backend = written("torch.ops.compiled.wrong", noise(3)), open_backend("inductor", {})
    assert judged(case, backend).status == "skipped"
    assert judged(replace(case, reference="torch.exp"), backend).status == "mismatch"


def breaks_the_graph(x):
    torch._dynamo.graph_break()
    return x.exp()


@pytest.mark.parametrize("function", [breaks_the_graph, torch.compiler.disable(torch.exp)])
def test_a_call_that_would_end_in_eager_code_is_a_fallback(monkeypatch, function):
    monkeypatch.setattr(inductor, "traceable", lambda case: function)
    assert judged(written("torch.exp", noise(3)), open_backend("inductor", {})).status == "fallback"


def test_a_compiler_that_is_switched_off_does_not_pass():
    with torch.compiler.set_stance("force_eager"):
        result = judged(replace(REMAINDER, id="eager"), open_backend("inductor", {}))
    assert result.status == "fallback"


def test_a_kernel_that_does_not_compile_is_told_from_its_neighbours():
    builder = kernels.KernelBuilder()
    bodies = ("{ }", "{\n oops; }", "{ a[0] = 1; }")
    batch = [
        kernels.Kernel(builder, ["float*"], f'#include <x>\nextern "C" void kernel(float* a){b}')
        for b in bodies
    ]
    source = kernels._library(batch)
    line = next(at for at, text in enumerate(source.splitlines(), 1) if "oops" in text)
    assert kernels._blamed(source, f"/a/b.main.cpp:{line}:2: error: 'oops' was not declared") == {
        batch[1].key
    }


def test_without_a_compiler_it_is_not_available(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    inductor._compiler.cache_clear()
    info = probe("inductor", {})
    assert (info.available, "CXX" in info.fix) == (False, True)

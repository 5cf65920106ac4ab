"""What speed.py compares opcheck with. Each prints its measurement last."""

from __future__ import annotations

import io
import itertools
import json
import resource
import sys
import time
from pathlib import Path


def loop(spec_file: str) -> None:
    """What a test written by hand does: numpy inputs, a float64 reference, `assert_close`."""
    import numpy as np
    import torch

    generator = np.random.default_rng(0)

    def one(function, shape, dtype):
        x = torch.from_numpy(generator.uniform(-4, 4, shape)).to(dtype).requires_grad_()
        cotangent = torch.from_numpy(generator.uniform(-1, 1, shape)).to(dtype)
        wide = x.detach().double().requires_grad_()
        got, expected = function(x), function(wide)
        got.backward(cotangent)
        expected.backward(cotangent.double())
        torch.testing.assert_close(got, expected.to(dtype))
        torch.testing.assert_close(x.grad, wide.grad.to(dtype), rtol=2e-3, atol=1e-3)

    one(torch.nn.functional.silu, (4,), torch.float32)
    began = time.perf_counter()
    for spec in json.loads(Path(spec_file).read_text()):
        function = getattr(torch.nn.functional, spec["op"].rpartition(".")[2])
        for dtype, *shape in itertools.product(spec["dtypes"], *spec["cases"][0]["matrix"].values()):
            one(function, shape, getattr(torch, dtype))
    print(time.perf_counter() - began)


def large(*sizes: str) -> None:
    import numpy as np
    import torch

    began = time.perf_counter()
    x = torch.from_numpy(np.random.default_rng(0).uniform(-2, 2, tuple(map(int, sizes))).astype(np.float32))
    torch.testing.assert_close(torch.nn.functional.silu(x), torch.nn.functional.silu(x.double()).float())
    print(time.perf_counter() - began)


def sizes(*spec_files: str) -> None:
    """The seconds that a real worker takes for the one case of each file but the first, which starts it."""
    import numpy as np

    from opcheck.cases.expand.specs import expand
    from opcheck.core.settings import Settings
    from opcheck.runner.session import Session
    from opcheck.spec.load import load_specs

    seconds = []
    with Session(["cpu"], {}, Settings()) as session:
        for spec in load_specs(list(map(Path, spec_files))):
            (case,) = expand(spec)
            # A virtual machine may hand idle memory back to its host, and wait 25 times as long for it as
            # for memory that was just in use. A small case would find enough of the latter; a large one not.
            np.ones(4 << 30, np.uint8)
            began = time.perf_counter()
            (result,) = session.judge(case)
            seconds.append(time.perf_counter() - began)
            assert result.status == "pass"
    print(*seconds[1:])


def runner(count: str, backends: str, folder: str) -> None:
    """A real run, with real workers, whose judge answers at once.

    Prints the CPU microseconds a case of making the cases, and of all else in all processes less start-up;
    then the parent's peak megabytes.
    """
    from rich.console import Console

    from opcheck.cases.expand.specs import expand
    from opcheck.report.model import Run
    from opcheck.runner.execute import Request, execute
    from opcheck.runner.progress import Progress
    from opcheck.runner.sites.local import LocalSite
    from opcheck.spec.load import load_specs

    names = ["cpu", *(f"{folder}/kernels_{n}.py" for n in range(1, int(backends)))]
    for name in names[1:]:
        Path(name).write_text("KERNELS = {'torch.neg': lambda x: -x}")

    def cpu_seconds() -> float:
        return sum(
            sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    def run(cases: int) -> tuple[float, float]:
        case = {"args": [{"shape": ["$a", "$b"]}]}
        specs = [
            {
                "op": "torch.neg",
                "dtypes": ["float32"],
                "cases": [{**case, "matrix": {"a": [a], "b": list(range(1, 501))}}],
            }
            for a in range(1, cases // 500 + 1)
        ]
        path = Path(folder) / "runner.yaml"
        path.write_text(json.dumps(specs))
        began = cpu_seconds()
        assert sum(1 for spec in load_specs([path]) for _ in expand(spec)) == cases
        made = cpu_seconds()
        site = LocalSite()
        request = Request(
            Run(specs=[str(path)], modules=["speed_idle_judge"]), names, path.with_suffix(".json")
        )
        ending = execute(request, site, Progress(Console(file=io.StringIO())))
        site.close()
        assert ending.summary.compared == cases * len(names)
        return made - began, cpu_seconds() - made - (made - began)

    run(500)
    (_, start), (making, rest) = run(500), run(int(count))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << 20 if sys.platform == "darwin" else 1 << 10
    )
    print(making / int(count) * 1e6, (rest - start) / (int(count) - 500) * 1e6, peak)


if __name__ == "__main__":
    {"loop": loop, "large": large, "sizes": sizes, "runner": runner}[sys.argv[1]](*sys.argv[2:])

"""What speed.py compares opcheck with. Each prints its measurement last."""

from __future__ import annotations

import contextlib
import io
import json
import resource
import sys
import time
from pathlib import Path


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


def parent(count: str, backends: str, folder: str) -> None:
    """The peak megabytes of a run's parent process, whose lanes answer at once."""
    from rich.console import Console

    from opcheck.report.io import encode
    from opcheck.report.model import Check, Result, Run
    from opcheck.runner.execute import Request, execute
    from opcheck.runner.progress import Progress
    from opcheck.runner.sites.local import LocalSite
    from opcheck.runner.workers.protocol import Verdict

    names = ["cpu", *(f"{folder}/kernels_{n}.py" for n in range(1, int(backends)))]
    for name in names[1:]:
        Path(name).write_text("KERNELS = {'torch.neg': lambda x: -x}")
    checks = [Check(name, "pass", 1.2e-7, 0.5) for name in ("output", "grad[0]")]

    class IdleLane:
        def run(self, task):
            cases = task.cases()
            for job in task.jobs:
                case = cases[job.position]
                result = Result(
                    case.id, case.op, names[job.target], case.dtype, "pass", checks, digest="0" * 8
                )
                yield [Verdict(job, "pass", encode(result))]

        def close(self):
            pass

    class IdleSite(LocalSite):
        def lane(self, *_):
            return IdleLane()

    matrices = ({"a": [a], "b": list(range(1, 501))} for a in range(1, int(count) // 500 + 1))
    cases = ({"args": [{"shape": ["$a", "$b"]}], "matrix": matrix} for matrix in matrices)
    path = Path(folder) / "parent.yaml"
    path.write_text(
        json.dumps([{"op": "torch.neg", "dtypes": ["float32"], "cases": [case]} for case in cases])
    )
    request = Request(Run(specs=[str(path)]), names, path.with_suffix(".json"))
    with contextlib.closing(IdleSite()) as site:
        ending = execute(request, site, Progress(Console(file=io.StringIO())))
    assert ending.summary.compared == int(count) * len(names)
    print(
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    )


if __name__ == "__main__":
    {"large": large, "sizes": sizes, "parent": parent}[sys.argv[1]](*sys.argv[2:])

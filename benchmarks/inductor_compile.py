"""The cost of a case on the `inductor` backend, beside one plain `torch.compile` for each case.

Usage: python benchmarks/inductor_compile.py [--cases N] [--alone N]

The cases are a sample of the built-in ones, forward and backward, on one thread. Each side has an empty
cache of its own, and compiles one other case first. The clock counts CPU time, the C++ compiler's included.
The baseline takes the first few cases, and its results are compared with opcheck's bit for bit.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile


def side(route: str, count: int) -> None:
    import torch

    from opcheck.backends.base import Call, Refusal
    from opcheck.backends.eager import run_eager
    from opcheck.backends.registry import open_backend
    from opcheck.cases.data.tensors import digest, make_inputs
    from opcheck.cases.expand.specs import expand
    from opcheck.cases.operators.resolve import resolve
    from opcheck.core.settings import Settings
    from opcheck.errors import CannotJudge
    from opcheck.oracle.oracle import Oracle
    from opcheck.spec.load import load_specs

    torch.set_num_threads(1)
    cases = [case for spec in load_specs([], []) for case in expand(spec, "standard")]
    cases = [c for c in cases if c.grad and c.form == "plain" and c.init is None and c.numel < 100_000]
    # No worker shields this process, and inductor's max_pool3d damages memory on a transposed input.
    cases = [c for c in cases if all(tensor.layout == "contiguous" for _, tensor in c.inputs)]
    random.Random(0).shuffle(cases)
    calls: list[Call] = []
    while len(calls) <= count:
        case = cases.pop()
        try:
            tensors = make_inputs(case, 0)
            if not case.reference and not case.raises:
                calls.append(Call(case, tensors, Oracle(case, tensors, Settings()).reference.cotangents))
        except CannotJudge:
            continue
    backend = open_backend("inductor", {})

    def run(call: Call) -> str | None:
        try:
            if route == "opcheck":
                outcome = backend.run(call)
            else:
                torch.compiler.reset()
                function = resolve(call.case.function)
                compiled = torch.compile(lambda *a, **k: function(*a, **k), fullgraph=True, dynamic=False)
                outcome = run_eager(call, compiled)
        except Refusal:
            return None
        grads = outcome.grads if isinstance(outcome.grads, list) else []
        return digest([*outcome.outputs, *(grad for grad in grads if grad is not None)])

    run(calls.pop(0))
    start = sum(os.times()[:4])
    if route == "opcheck":
        backend.prepare([call.case for call in calls], 0)
    digests = [run(call) for call in calls]
    print(json.dumps([(sum(os.times()[:4]) - start) / count, digests]))


def measure(route: str, count: int, cache: str) -> tuple[float, list[str | None]]:
    folders = {"OPCHECK_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
    environment = {**os.environ, **folders, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    command = [sys.executable, __file__, "--side", route, "--cases", str(count)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--alone", type=int, default=20, help="how many of the cases the baseline takes")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.side:
        return side(given.side, given.cases)
    with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
        baseline, plain = measure("plain", min(given.alone, given.cases), theirs)
        (cold, digests), (warm, _) = (measure("opcheck", given.cases, ours) for _ in range(2))
    print("| Route | ms a case | Speed |\n|---|---|---|")
    print(f"| `torch.compile` for each case | {baseline * 1e3:.0f} | 1x |")
    print(f"| opcheck, cold cache | {cold * 1e3:.0f} | {baseline / cold:.1f}x |")
    print(f"| opcheck, warm cache | {warm * 1e3:.0f} | {baseline / warm:.1f}x |")
    print(f"The same bits: {sum(a == b for a, b in zip(plain, digests, strict=False))} of {len(plain)}")


if __name__ == "__main__":
    main()

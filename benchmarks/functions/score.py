"""Gives honest and faulty kernels to `opcheck.check(kernel, reference=..., inputs=...)`, and counts."""

from __future__ import annotations

import argparse
import inspect
import time
from collections import Counter
from fnmatch import fnmatch

import layers
import norms_and_losses
import torch

import opcheck


def built(function, dtype):
    torch.manual_seed(0)
    return function().to(dtype) if inspect.isclass(getattr(function, "func", function)) else function


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of PROBLEM/KERNEL/DTYPE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--messages", action="store_true", help="print those of right verdicts too")
    parser.add_argument("--million", action="store_true", help="two of the problems, on a million elements")
    options, counts, seconds = parser.parse_args(), Counter(), []
    torch.set_num_threads(1)
    problems = norms_and_losses.PROBLEMS | layers.PROBLEMS
    if options.million:
        problems = {
            title: problems[title]._replace(inputs=make) for title, make in norms_and_losses.MILLION.items()
        }
    for title, problem in problems.items():
        for name, kernel in (problem.honest | problem.faulty).items():
            for dtype in (torch.float32, torch.float16, torch.bfloat16):
                key = f"{title}/{name}/{str(dtype).removeprefix('torch.')}"
                if not any(fnmatch(key, pattern) for pattern in options.patterns):
                    continue
                modules = built(kernel, dtype), built(problem.reference, dtype)
                torch.manual_seed(options.seed)
                start, message, inputs = time.process_time(), "", problem.inputs(dtype)
                try:
                    results = opcheck.check(
                        modules[0], reference=modules[1], inputs=inputs, seed=options.seed
                    )
                except opcheck.CheckFailed as failed:
                    message, results = str(failed), failed.results
                seconds.append(time.process_time() - start)
                words = ("passed", "FALSE ALARM") if name in problem.honest else ("MISSED", "found")
                counts[verdict := words[bool(message)]] += 1
                statuses = ", ".join(f"{n} {s}" for s, n in Counter(r.status for r in results).items())
                print(f"{verdict:<12}{seconds[-1]:5.1f} s  {key}: {statuses}", flush=True)
                if message and (options.messages or verdict.isupper()):
                    print(message)
    print(
        dict(counts),
        f"median {sorted(seconds)[len(seconds) // 2]:.1f} s, longest {max(seconds):.1f} s of CPU",
    )


if __name__ == "__main__":
    main()

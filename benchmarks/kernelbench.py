"""Judges honest and faulty solutions to KernelBench's problems, by opcheck and by KernelBench's own rule.

Needs a checkout of github.com/ScalingIntelligence/KernelBench. A solution is the problem's own model inside
one of the functions below. Both rules see the same reduced sizes, in float32.
"""

from __future__ import annotations

import argparse
import copy
import time
from collections import Counter
from pathlib import Path

import torch
from torch import Tensor

import opcheck
from opcheck.kernelbench.files import SEED, Problem, SourceFile
from opcheck.kernelbench.sizes import reduced, written_sizes

#: By level: some of each family of operators, and some fused ones.
PROBLEMS = {
    1: (1, 4, 12, 19, 21, 23, 24, 26, 29, 33, 36, 39, 40, 41, 44, 47, 49, 67, 88, 89, 94, 95, 96, 97),
    2: (9, 12, 29, 30, 45, 57, 86, 99),
}
ELEMENTS = 1 << 13
#: What KernelBench's rule makes of a softmax depends on the length of its rows, so those stay long.
STATED = {"23_Softmax": {"batch_size": 2, "dim": 24576}}
#: KernelBench's rule for float32, from its src/kernelbench/eval.py.
TRIALS, TOLERANCE = 5, 1e-4


def same(model, *inputs):
    return model(*inputs)


def in_float64(model, *inputs):
    state = {name: cast(tensor, torch.float64) for name, tensor in model.state_dict().items()}
    result = torch.func.functional_call(model, state, tuple(cast(x, torch.float64) for x in inputs))
    for name, buffer in model.named_buffers():
        buffer.copy_(state[name])
    return result.float()


def zeros(model, *inputs):
    return torch.zeros_like(model(*inputs))


def float16_input(model, x, *others):
    return model(x.half().float(), *others)


def sign_lost(model, x, *others):
    return model(x.abs(), *others)


def tail_lost(model, x, *others):
    """It never reads past the last whole block of 8 in a row."""
    x = x.clone()
    x[..., x.shape[-1] // 8 * 8 :] = 0
    return model(x, *others)


def strides_ignored(model, x, *others):
    room = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    dense = torch.empty(x.shape, device="meta").stride()
    return model(x.as_strided(x.shape, dense) if room >= x.numel() else x, *others)


HONEST = (same, in_float64)
FAULTY = (zeros, float16_input, sign_lost, tail_lost, strides_ignored)


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


class Solution(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, function) -> None:
        super().__init__()
        self.model, self.function = copy.deepcopy(model), function

    def forward(self, *inputs):
        return self.function(self.model, *inputs)


@torch.no_grad()
def passes_kernelbench(problem: Problem, model: torch.nn.Module, solution: Solution) -> bool:
    """But for its cast of integer inputs to float32, on which the cross entropy's own model fails."""
    torch.manual_seed(SEED)
    for seed in torch.randint(0, 2**32 - 1, (TRIALS,)).tolist():
        inputs = problem.inputs(seed)
        expected, got = model(*inputs), solution(*inputs)
        if expected.shape != got.shape or not torch.allclose(expected, got, TOLERANCE, TOLERANCE):
            return False
    return True


def opcheck_says(problem: Problem, model: torch.nn.Module, solution: Solution) -> str:
    """Nothing if it passes. These are the cases of `opcheck kernelbench`, without its processes."""
    try:
        opcheck.check(solution, reference=model, inputs=problem.inputs(), grad=False)
    except opcheck.CheckFailed as failed:
        if not any(result.status in ("mismatch", "imprecise") for result in failed.results):
            return f"NO WRONG VALUE: {failed}"
        return str(failed)
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("problems", nargs="*", metavar="LEVEL/NUMBER")
    options = parser.parse_args()
    chosen = [word.split("/") for word in options.problems]
    chosen = chosen or [(level, number) for level, numbers in PROBLEMS.items() for number in numbers]
    torch.set_num_threads(1)
    ours, theirs = Counter(), Counter()
    for level, number in chosen:
        path = next((options.checkout / "KernelBench" / f"level{level}").glob(f"{number}_*.py"))
        file, start, words = SourceFile(str(path)), time.process_time(), []
        sizes, _ = reduced(file, written_sizes(file), STATED.get(path.stem, {}), ELEMENTS)
        problem = Problem(file, sizes)
        for function in (*HONEST, *FAULTY):
            name, model = function.__name__, problem.model()
            message = opcheck_says(problem, model, Solution(model, function))
            is_rejected = not passes_kernelbench(problem, model, Solution(model, function))
            ours[name] += bool(message) and (function in HONEST or not message.startswith("NO WRONG"))
            theirs[name] += is_rejected
            words.append(f"{name} {'O' if message else '-'}{'K' if is_rejected else '-'}")
            if bool(message) == (function in HONEST) or message.startswith("NO WRONG"):
                print(f"{path.stem}, {name}: {message or 'MISSED'}")
        print(f"{level}/{path.stem} {sizes}, {time.process_time() - start:.1f} s", flush=True)
        print("   ", ", ".join(words), flush=True)
    print(f"\nRejected of {len(chosen)}:  opcheck (O)  KernelBench (K)")
    for name in ours:
        print(f"{name:<16}{ours[name]:>13}{theirs[name]:>17}")


if __name__ == "__main__":
    main()

"""What passes on an NPU whose kernels compute nothing.

    eval "$(python tests/cann/build.py)"
    python benchmarks/dead_npu.py [--level standard] [--op GLOB] [--judge-one-in N]

The real torch_npu runs on the stand-ins for CANN, with every kernel idle but the copy. Each case that passes
is put into a kind. The exit code is 1 if one passes that is of no kind, and so needed a kernel.
"""

import argparse
import ctypes
import os
import sys
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase

os.environ["STAND_IN_DEAD"] = "1"
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

from opcheck.backends.base import Call, Refusal
from opcheck.backends.registry import open_backend
from opcheck.cases.data.tensors import digest, make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.core.settings import Settings
from opcheck.errors import CannotJudge
from opcheck.judge.trial import Trial
from opcheck.spec.load import load_specs

COPIES = {"aclnnInplaceCopy", "Identity", "TransData"}
NOT_JUDGED = "not judged: a whole output is poison"
OWN_FAULT = "A FAULT IN OPCHECK"
UNEXPLAINED = "NEEDED A KERNEL"


class Observed:
    """The npu backend. It keeps the last case's first outcome, and the kernels that it launched."""

    def __init__(self):
        self._backend = open_backend("npu", {})
        self._launched = ctypes.CDLL("libascendcl.so").stand_in_launched
        self._launched.restype = ctypes.c_char_p
        self._case = None

    def __getattr__(self, name):
        return getattr(self._backend, name)

    def run(self, call):
        self._launched()
        outcome = self._backend.run(call)
        if call.case is not self._case:
            self._case, self.outcome, self.kernels = (
                call.case,
                outcome,
                set(self._launched().decode().split()),
            )
        return outcome


def is_all_poison(case, backend):
    """Whether the forward pass alone leaves an output of more than 8 elements wholly unwritten."""
    if case.raises or case.form == "out":
        return False
    try:
        outcome = backend.run(Call(replace(case), make_inputs(case, 0)))
    except (Refusal, CannotJudge):
        return False
    if not outcome.alternatives or not outcome.outputs:
        return False
    first = outcome.alternatives[0][0][0] if len(outcome.alternatives) > 1 else outcome.outputs[0]
    raw = first.contiguous().view(-1).view(torch.uint8)
    return first.numel() > 8 and bool((raw == 0xFF).all()) and not outcome.alternatives[-1][0][0].any()


def kind_of(trial, backend):
    case = trial.case
    if case.raises:
        return "an invalid call that torch_npu refuses"
    outcome = backend.outcome
    grads = [grad for grad in outcome.grads if grad is not None] if isinstance(outcome.grads, list) else []
    if not any(result.numel() for result in (*outcome.outputs, *grads)):
        return "an empty result"
    if backend.kernels <= COPIES and len(outcome.views) == len(outcome.outputs):
        return "a view of an input, or the input itself"
    if backend.kernels <= COPIES:
        return "copies alone, which work"
    given = {digest([tensor.flatten()]) for tensor in (*trial.tensors, *cotangents_of(trial))}
    if all(digest([result.flatten()]) in given for result in (*outcome.outputs, *grads) if result.numel()):
        if case.form == "inplace":
            return "an in-place call that has nothing to change"
        return "a copy of an input, in which the kernel has nothing to change"
    return UNEXPLAINED


def cotangents_of(trial):
    return [cotangent for cotangent in trial.oracle.reference.cotangents or () if cotangent is not None]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--level", default="standard")
    parser.add_argument("--op", default="*")
    parser.add_argument(
        "--judge-one-in",
        type=int,
        default=1,
        metavar="N",
        help="of the cases with a whole output of poison, which are the slowest to judge",
    )
    parser.add_argument("--log", type=argparse.FileType("w", 1), help="a line for each case")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    backend, statuses, kinds, poisoned = Observed(), Counter(), defaultdict(list), 0
    specs = [spec for spec in load_specs() if fnmatchcase(spec.op, arguments.op)]
    for case in (case for spec in specs for case in expand(spec, arguments.level)):
        if arguments.judge_one_in > 1 and is_all_poison(case, backend):
            poisoned += 1
            if poisoned % arguments.judge_one_in:
                statuses[NOT_JUDGED] += 1
                continue
        trial = Trial(case, Settings())
        try:
            result = trial.judge(backend)
        except Exception as error:
            print(f"{case.id}: {error!r}", file=sys.stderr)
            statuses[OWN_FAULT] += 1
            continue
        statuses[result.status] += 1
        remark = result.reason
        if result.status in ("pass", "imprecise"):
            remark = kind_of(trial, backend)
            kinds[remark].append(case)
        if arguments.log:
            print(case.id, result.status, remark, sep="\t", file=arguments.log)
        if backend.spent:
            sys.exit(f"{case.id} left the device unusable: {result.reason}")

    print(f"{statuses.total():7,}  cases")
    for status, count in statuses.most_common():
        print(f"{count:7,}  {status}")
    print("\nWhat passes:")
    for kind, cases in sorted(kinds.items(), key=lambda item: -len(item[1])):
        operators = Counter(case.op.rpartition(".")[2] for case in cases)
        print(f"{len(cases):7,}  {kind} ({', '.join(name for name, _ in operators.most_common(6))})")
    for case in kinds.get(UNEXPLAINED, ()):
        print(case.id)
    return UNEXPLAINED in kinds or OWN_FAULT in statuses


if __name__ == "__main__":
    sys.exit(main())

"""Judges one written case in this process."""

import torch

from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend
from opcheck.cases.expand.specs import expand
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.oracle.rules import RULES
from opcheck.spec.load import parse_spec

NAN, INF = float("nan"), float("inf")


def case_of(op, *args, dtype="float32", grad=False, spec=None, **kwargs):
    op = op if "." in op else f"torch.nn.functional.{op}"
    entry = {"op": op, "dtypes": [dtype], "grad": grad, "cases": [{"args": list(args), "kwargs": kwargs}]}
    (case,) = expand(parse_spec(entry | (spec or {})), "full")
    return case


def judge(case, kernel=None, rules=RULES, **settings):
    """On `kernel`, or with none on the cpu backend."""
    backend = KernelBackend("mine", {case.function: kernel}) if kernel else open_backend("cpu", {})
    return Trial(case, Settings(**settings), rules=rules).judge(backend)


def check(result, name="output"):
    return next(check for check in result.checks if check.name == name)


def values(*numbers, **more):
    return {"values": list(numbers), **more}


def uniform(shape, low, high, **more):
    return {"shape": shape, "uniform": [low, high], **more}


def with_backward(forward, backward):
    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, grad):
            return backward(*ctx.saved_tensors, grad)

    return Kernel.apply

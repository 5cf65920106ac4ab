"""Backends that misbehave in ways that a file of kernels cannot. Options say how, and on which size."""

import os
from pathlib import Path

import torch

from opcheck.backends.base import Backend
from opcheck.backends.eager import run_eager
from opcheck.cases.operators.resolve import resolve
from opcheck.errors import BackendUnavailable
from opcheck.report.model import BackendInfo


class Moody(Backend):
    OPTIONS = dict.fromkeys(("folder", "prepare_dies", "run_dies", "spent", "loses"), "")

    def __init__(self, name, options):
        self._options, self._folder = options, Path(options["folder"])
        if (self._folder / f"lost-{name}").exists() or name.endswith(":9"):
            raise BackendUnavailable("the device is gone", "plug it in")
        self.info = BackendInfo(name, compiles=True)

    def prepare(self, cases, seed):
        self._record("prepared", len(cases))
        if any(self._is("prepare_dies", case) for case in cases):
            os.abort()

    def run(self, call):
        self._record("ran", f"{call.case.numel} {os.getpid()} {self.info.name}")
        if self._is("run_dies", call.case):
            os.abort()
        outcome = run_eager(call, resolve(call.case.function))
        if self.spent:
            outcome.outputs = [torch.zeros_like(output) for output in outcome.outputs]
        if self._is("loses", call.case):
            (self._folder / f"lost-{self.info.name}").touch()
        self.spent = self._is("spent", call.case) or self._is("loses", call.case)
        return outcome

    def _is(self, option, case):
        return self._options.get(option) == str(case.numel)

    def _record(self, name, line):
        with open(self._folder / name, "a") as file:
            print(line, file=file)


class Meddler(Backend):
    """Redefines `torch.neg` as it opens, and writes over what it is given and what it has returned."""

    def __init__(self, name, options):
        self.info, self._returned = BackendInfo(name), []
        torch.neg = torch.clone

    def run(self, call):
        outcome = run_eager(call, torch.neg if call.case.numel == 1 else torch.negative)
        for tensor in (*call.tensors, *self._returned):
            tensor.zero_()
        if call.case.numel == 3:
            outcome.outputs = [object()]
        else:
            self._returned = outcome.outputs
        return outcome


def fragile_reference(x):
    """Dies in float64 alone, which only the reference uses."""
    if x.dtype == torch.float64 and x.numel() == 2:
        os.abort()
    return -x

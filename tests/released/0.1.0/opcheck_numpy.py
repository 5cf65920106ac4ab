"""The plug-in of that release's docs/backends.md, with the optional members that it lists."""

import numpy
import torch

from opcheck.backends.base import Backend, BackendInfo, Outcome, Refusal
from opcheck.errors import BackendUnavailable

FUNCTIONS = {"torch.exp": numpy.exp, "torch.sqrt": numpy.sqrt, "torch.tanh": numpy.tanh}


class NumpyBackend(Backend):
    OPTIONS = {"compute": "float32"}  # noqa: RUF012

    def __init__(self, name, options):
        if name.endswith(":absent"):
            raise BackendUnavailable("there is no such unit", "plug it in")
        self.prepared, self.spent, self.has_non_finite = set(), False, True
        self.compute = options.get("compute", self.OPTIONS["compute"])
        self.info = BackendInfo(
            name, versions={"numpy": numpy.__version__}, options={"compute": self.compute}, compiles=True
        )

    def prepare(self, cases, seed):
        self.prepared |= {case.function for case in cases}

    def run(self, call):
        case, x = call.case, call.tensors[0]
        if case.function not in FUNCTIONS or case.form != "plain" or x.dtype != torch.float32:
            raise Refusal("unsupported", "only plain float32 calls of exp, sqrt and tanh")
        if case.function not in self.prepared:
            raise Refusal("error", "the case was not prepared")
        y = FUNCTIONS[case.function](x.numpy().astype(self.compute))
        grads = Refusal("unsupported", "NumPy has no gradients") if call.cotangents else None
        return Outcome([torch.tensor(y, dtype=x.dtype)], grads)

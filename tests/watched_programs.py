"""A small transformer to train, and faults to plant under it in torch's dispatcher.

    python watched_programs.py [FAULT]...

As a `--module`, it plants the faults that the variable PLANTED names.
"""

import contextlib
import hashlib
import os
import sys
import warnings

import torch
from torch import nn
from torch.nn import functional as F

aten = torch.ops.aten
WIDTH, WIDE, WORDS, LENGTH, STEPS = 32, 72, 50, 12, 4
#: Optimiser steps so far, for a fault that comes late.
clock = [0]


class Block(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, hidden), nn.GELU(), nn.Linear(hidden, WIDTH), nn.Dropout(0.1)
        )

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).view(len(x), -1, 3, 4, WIDTH // 4).permute(2, 0, 3, 1, 4)
        scores = q @ k.mT / WIDTH**0.5
        future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        mixed = scores.masked_fill(future, -torch.inf).softmax(-1) @ v
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.ModuleList([Block(64), Block(WIDE)])
        self.head = nn.Linear(WIDTH, WORDS)
        with torch.no_grad():
            # One outlier feature, as trained models have.
            self.blocks[0].mlp[0].bias[5] = 9.0

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def train(steps=STEPS, autocast=False, wrap=lambda model: model, **options):
    """A digest of the weights and of the random stream at the end."""
    torch.manual_seed(0)
    clock[0], model = 0, wrap(Transformer())
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-2, **options)
    tokens = (torch.arange(4 * (LENGTH + 1)) * 7 % WORDS).view(4, -1)
    for _ in range(steps):
        with torch.autocast("cpu", enabled=autocast):
            loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        clock[0] += 1
    state = [*(each.detach() for each in model.parameters()), torch.get_rng_state()]
    return hashlib.sha256(b"".join(each.numpy().tobytes() for each in state)).hexdigest()


def _gelu(x, approximate="none"):
    """Clamps at 8, which only the outlier reaches."""
    return aten.gelu.out(x.clamp(max=8), approximate=approximate, out=torch.empty_like(x))


def _addmm(bias, a, b, beta=1, alpha=1):
    """Drops the last term at one width."""
    a, b = (a[:, :-1], b[:-1]) if len(b) == WIDE else (a, b)
    return aten.addmm.out(bias, a, b, beta=beta, alpha=alpha, out=a.new_empty(len(a), b.shape[1]))


def _log_softmax(x, dim, half_to_float):
    right = aten._log_softmax.out(x, dim, half_to_float, out=torch.empty_like(x))
    return right.bfloat16().to(x.dtype) if clock[0] >= 2 else right


def _softmax_backward(grad, output, dim, dtype):
    """The gradients are about 1e-4, so its error is far below any absolute tolerance."""
    return output * (grad - 0.99 * (grad * output).sum(dim, keepdim=True))


def _addcdiv(x, a, b, value=1):
    """Leaves out the last element of the largest matrices."""
    step = value * a / b
    if x.shape == (WORDS, WIDTH):
        step.view(-1)[-1] = 0
    return x.add_(step)


def _scribbling_bmm(a, b):
    right = aten.bmm.out(a, b, out=a.new_empty(*a.shape[:2], b.shape[2]))
    if clock[0] == 1 and not torch._C._current_autograd_node() and b.shape[2] == LENGTH:
        b.data[0, 0, 0] += 1
    return right


def _bernoulli(x, p=0.5, generator=None):
    return x.copy_(torch.rand(x.shape) < p - 0.3)


FAULTS = {
    "activations": ("gelu", _gelu),
    "width": ("addmm", _addmm),
    "late": ("_log_softmax", _log_softmax),
    "backward": ("_softmax_backward_data", _softmax_backward),
    "optimiser": ("addcdiv_", _addcdiv),
    "scribble": ("bmm", _scribbling_bmm),
    "dropout": ("bernoulli_.float", _bernoulli),
}


def plant(kernels):
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, kernel in kernels:
            library.impl(name, kernel, "CPU")
    return library


@contextlib.contextmanager
def planted(*kernels):
    library = plant(kernels)
    try:
        yield
    finally:
        library._destroy()


def right_twice(x):
    return 2 * x


if __name__ == "__main__":
    with planted(*(FAULTS[name] for name in sys.argv[1:])):
        print(train())
elif "PLANTED" in os.environ:
    _LIBRARY = plant(FAULTS[name] for name in os.environ["PLANTED"].split())

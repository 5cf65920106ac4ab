"""Attention, routing, scans, modules and kernels that write into their arguments."""

from __future__ import annotations

from functools import partial

import torch
import torch.nn.functional as F
from problem import Problem, flat_read, planted, randn


def attention(q, k, v):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -torch.inf).float().softmax(-1).to(q.dtype) @ v


class FlashAttention(torch.autograd.Function):
    """Probabilities are rounded for their products, and the backward pass starts from the rounded output."""

    @staticmethod
    def scores(q, k, start):
        scores = q.float() @ k[..., start : start + 32, :].float().mT * q.shape[-1] ** -0.5
        return scores.masked_fill(torch.ones(scores.shape[-2:]).triu(1 - start).bool(), -torch.inf)

    @staticmethod
    def forward(ctx, q, k, v, fault):
        top, total, out = torch.full((*q.shape[:-1], 1), -torch.inf), 0, 0
        stop = max(k.shape[-2] // 32, 1) * 32 if fault == "lost block" else k.shape[-2]
        for start in range(0, stop, 32):
            scores = FlashAttention.scores(q, k, start)
            new = torch.maximum(top, scores.amax(-1, keepdim=True))
            p, shrink = (scores - new).exp(), (top - new).exp()
            top, total = new, total * shrink + p.sum(-1, keepdim=True)
            out = out * shrink + p.to(q.dtype).float() @ v[..., start : start + 32, :].float()
        out = (out / total).to(q.dtype)
        ctx.save_for_backward(q, k, v, out, top + total.log())
        ctx.fault = fault
        return out

    @staticmethod
    def backward(ctx, dy):
        q, k, v, out, log_sum = ctx.saved_tensors
        delta = (dy.float() * out.float()).sum(-1, keepdim=True) * (ctx.fault != "lost term")
        starts = range(0, k.shape[-2], 32)
        p = (torch.cat([FlashAttention.scores(q, k, start) for start in starts], -1) - log_sum).exp()
        ds = (p * (dy.float() @ v.float().mT - delta)).to(q.dtype).float() * q.shape[-1] ** -0.5
        grads = ds @ k.float(), ds.mT @ q.float(), p.to(q.dtype).float().mT @ dy.float()
        return *(grad.to(q.dtype) for grad in grads), None


def flash_attention(q, k, v, fault=None):
    return FlashAttention.apply(q, k, v, fault)


def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def fused_rotary(x, cos, sin, fault=None):
    half = x.shape[-1] // 2
    first, second = (flat_read(x) if fault == "strides" else x).float().split(half, -1)
    cos, sin = cos[..., :half].float(), sin[..., :half].float()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def _rotary_inputs(dtype):
    angles = (torch.arange(24)[:, None] * 10000 ** -(torch.arange(16) / 16)).repeat(1, 2)
    return randn(dtype, 2, 3, 24, 32), angles.cos().to(dtype), angles.sin().to(dtype)


def route(logits, k=2):
    weights, experts = logits.float().softmax(-1).topk(k)
    return (weights / weights.sum(-1, keepdim=True)).to(logits.dtype), experts


def fused_route(logits, k=2, fault=None):
    # Of equal logits it takes the last.
    top, experts = (part[..., :k] for part in logits.float().flip(-1).sort(stable=True, descending=True))
    weights = (top - logits.float().logsumexp(-1, True)).exp() if fault == "no rescaling" else top.softmax(-1)
    experts = logits.shape[-1] - 1 - experts
    return weights.to(logits.dtype), experts.flip(-1) if fault == "order" else experts


def scan(x, decay):
    state, states = 0, []
    for step, keep in zip(x.float().unbind(1), decay.float().unbind(1), strict=True):
        states.append(state := keep * state + step)
    return torch.stack(states, 1).to(x.dtype)


def doubling_scan(x, decay, fault=None):
    total, keep, step = x.float(), decay.float(), 1
    while step < (x.shape[1] // 2 + 1 if fault == "lost round" else x.shape[1]):
        total = total + keep * F.pad(total[:, :-step], (0, 0, step, 0))
        keep, step = keep * F.pad(keep[:, :-step], (0, 0, step, 0)), 2 * step
    return total.to(x.dtype)


def pooled(x, offsets):
    return torch.stack([part.float().mean(0) for part in x.split(offsets.diff().tolist())]).to(x.dtype)


def fused_pooled(x, offsets, fault=None):
    lengths = offsets.diff()
    sums = torch.zeros(len(lengths), x.shape[1]).index_add(0, torch.repeat_interleave(lengths), x.float())
    return (sums / (lengths.max() if fault == "longest" else lengths[:, None])).to(x.dtype)


def add_rms_norm(x, residual, weight):
    residual += x
    x.copy_(F.rms_norm(residual, weight.shape, weight, 1e-6))


def fused_add_rms_norm(x, residual, weight, fault=None):
    total = x.float() + residual.float()
    x.copy_(total * torch.rsqrt(total.square().mean(-1, keepdim=True) + 1e-6) * weight)
    if fault != "residual unwritten":
        residual.copy_(total)


class Mlp(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(24, 64), torch.nn.Linear(64, 24)

    def forward(self, x):
        return self.down(self.up(x).relu())


class ChunkedMlp(Mlp):
    def __init__(self, fault=None):
        super().__init__()
        self.fault = fault

    def forward(self, x):
        bias = self.up.bias.detach() + 0 * self.up.bias if self.fault == "bias gradient" else self.up.bias
        return torch.cat([self.down((rows @ self.up.weight.T + bias).relu()) for rows in x.split(8)])


PROBLEMS = {
    "causal attention": Problem(
        attention,
        lambda t: tuple(randn(t, 2, 64, 16) for _ in "qkv"),
        {"flash": flash_attention},
        planted(flash_attention, "lost term", "lost block"),
    ),
    "rotary embedding": Problem(
        rotary, _rotary_inputs, {"fused": fused_rotary}, planted(fused_rotary, "strides")
    ),
    "routing": Problem(
        route,
        lambda t: (randn(t, 64, 8),),
        {"fused": fused_route},
        planted(fused_route, "no rescaling", "order"),
    ),
    "linear recurrence": Problem(
        scan,
        lambda t: (randn(t, 2, 8, 12), torch.rand(2, 8, 12).to(t).requires_grad_()),
        {"doubling": doubling_scan},
        planted(doubling_scan, "lost round"),
    ),
    "pooling by offsets": Problem(
        pooled,
        lambda t: (randn(t, 40, 16), torch.tensor([0, 7, 8, 25, 40])),
        {"fused": fused_pooled},
        planted(fused_pooled, "longest"),
    ),
    "residual RMS norm in place": Problem(
        add_rms_norm,
        lambda t: tuple(torch.randn(shape).to(t) for shape in ((16, 64), (16, 64), (64,))),
        {"fused": fused_add_rms_norm},
        planted(fused_add_rms_norm, "residual unwritten"),
    ),
    "MLP module": Problem(
        Mlp,
        lambda t: (randn(t, 32, 24),),
        {"chunked": ChunkedMlp},
        {"bias gradient": partial(ChunkedMlp, fault="bias gradient")},
    ),
}

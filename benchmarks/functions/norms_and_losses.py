"""Normalisations and losses: for each a reference, honest kernels, and kernels with one planted fault."""

from __future__ import annotations

from functools import partial

import torch
import torch.nn.functional as F
from problem import Problem, flat_read, planted, randn


def gated_rms_norm(x, gate, weight, eps=1e-6):
    h = x.float() * F.silu(gate.float())
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype) * weight


def eager_gated_rms_norm(x, gate, weight, eps=1e-6):
    h = x * F.silu(gate)
    return h / (h.float().square().mean(-1, keepdim=True) + eps).sqrt().to(x.dtype) * weight


class GatedRmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gate, weight, eps, fault):
        x, gate = (flat_read(t) if fault == "strides" else t for t in (x, gate))
        weight = flat_read(weight) if fault == "weight strides" else weight
        h = x.float() * F.silu(gate.float())
        width = -(-h.shape[-1] // 32) * 32 if fault == "padded mean" else h.shape[-1]
        squares = h.square().sum(-1, keepdim=True) / width
        scale = 1 / (squares.sqrt() + eps) if fault == "eps outside" else torch.rsqrt(squares + eps)
        ctx.save_for_backward(x, gate, weight, scale)
        ctx.fault = fault
        return (h * scale * weight.float()).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        dtype, dy = dy.dtype, (flat_read(dy) if ctx.fault == "cotangent strides" else dy).float()
        x, gate, weight, scale = (t.float() for t in ctx.saved_tensors)
        s = gate.sigmoid()
        normed = x * gate * s * scale
        dn = dy if ctx.fault == "no weight in dx" else dy * weight
        term = 0 if ctx.fault == "lost term" else normed * (dn * normed).mean(-1, keepdim=True)
        dh = (dn - term) * scale
        slope = s if ctx.fault == "lost gate term" else s * (1 + gate * (1 - s))
        grads = dh * gate * s, dh * x * slope, (dy * normed).reshape(-1, x.shape[-1]).sum(0)
        return *(grad.to(dtype) for grad in grads), None, None


def fused_gated_rms_norm(x, gate, weight, eps=1e-6, fault=None):
    return GatedRmsNorm.apply(x, gate, weight, eps, fault)


def chunked_gated_rms_norm(x, gate, weight, eps=1e-6, lose_tail=False):
    rows, gates = x.reshape(-1, x.shape[-1]), gate.reshape(-1, x.shape[-1])
    out = torch.zeros_like(rows)
    for start in range(0, max(len(rows) // 16, 1) * 16 if lose_tail else len(rows), 16):
        at = slice(start, start + 16)
        out[at] = fused_gated_rms_norm(rows[at], gates[at], weight, eps)
    return out.reshape(x.shape)


def linear_cross_entropy(x, weight, target):
    return F.cross_entropy((x @ weight.T).float(), target)


def upcast_linear_cross_entropy(x, weight, target):
    return F.cross_entropy(x.float() @ weight.float().T, target)


class LinearCrossEntropy(torch.autograd.Function):
    """The gradients are made in the forward pass, a chunk at a time, and `wide` says in what dtype."""

    @staticmethod
    def forward(ctx, x, weight, target, chunk, wide, fault):
        x = flat_read(x) if fault == "strides" else x
        h, w = (x.float(), weight.float()) if wide else (x, weight)
        dx, dw, loss = torch.zeros_like(h), torch.zeros_like(w), torch.zeros(())
        count = len(target) if fault == "counts ignored" else (target != -100).sum()
        stop = max(len(h) // chunk, 1) * chunk if fault == "lost chunk" else len(h)
        for start in range(0, stop, chunk):
            at = slice(start, start + chunk)
            logits, valid = (h[at] @ w.T).float(), target[at] != -100
            if fault == "lost vocabulary":
                logits[:, max(len(w) // 32, 1) * 32 :] = -30.0
            total = logits.exp().sum(-1).log() if fault == "no maximum" else logits.logsumexp(-1)
            hot = F.one_hot(target[at].clamp(min=0), len(w))
            loss += ((total - (logits * hot).sum(-1)) * valid).sum() / count
            slope = (logits - total[:, None]).exp() * (fault != "lost term") - hot
            slope = (slope * valid[:, None] / count).to(h.dtype)
            dx[at] = slope @ w
            dw += slope.T @ h[at]
        ctx.save_for_backward(dx, dw)
        ctx.fault, ctx.dtype = fault, x.dtype
        return loss

    @staticmethod
    def backward(ctx, dy):
        dy = 1 if ctx.fault == "no cotangent" else dy
        return *((grad * dy).to(ctx.dtype) for grad in ctx.saved_tensors), None, None, None, None


def chunked_cross_entropy(x, weight, target, chunk=16, wide=True, fault=None):
    return LinearCrossEntropy.apply(x, weight, target, chunk, wide, fault)


def split_cross_entropy(x, weight, target):
    """Autograd adds up the chunks' gradients, in the weight's dtype."""
    chunks = zip(x.split(8), target.split(8), strict=True)
    total = sum(F.cross_entropy((rows @ weight.T).float(), own, reduction="sum") for rows, own in chunks)
    return total / (target != -100).sum()


def eager_cross_entropy(x, weight, target):
    return F.nll_loss(F.linear(x, weight).log_softmax(-1), target).float()


def add_layer_norm(x, residual, weight, bias):
    total = x + residual
    return F.layer_norm(total, x.shape[-1:], weight, bias), total


def fused_add_layer_norm(x, residual, weight, bias, fault=None):
    total = x.float() + residual.float()
    mean = total.mean(-1, keepdim=True)
    count = max(x.shape[-1] - (fault == "unbiased"), 1)
    variance = (total - mean).square().sum(-1, keepdim=True) / count
    normed = (total - mean) * torch.rsqrt((variance.detach() if fault == "lost term" else variance) + 1e-5)
    out = normed * weight.float() + bias.float() * (1 if fault != "bias twice" else 2)
    return out.to(x.dtype), (total.detach() if fault == "residual gradient" else total).to(x.dtype)


def one_pass_add_layer_norm(x, residual, weight, bias):
    total = (x + residual).float()
    mean = total.mean(-1, keepdim=True)
    variance = (total.square().mean(-1, keepdim=True) - mean.square()).clamp(min=0)
    return ((total - mean) * torch.rsqrt(variance + 1e-5) * weight + bias).to(x.dtype), x + residual


def softmax(x):
    return x.softmax(-1)


def online_softmax(x, fault=None):
    top, total = x.new_full((*x.shape[:-1], 1), -torch.inf).float(), 0
    for block in x.float().split(64, -1):
        new = torch.maximum(top, block.detach().amax(-1, keepdim=True)) * (fault != "no maximum")
        total = total * (1 if fault == "no rescaling" else (top - new).exp()) + (block - new).exp().sum(
            -1, True
        )
        top = new
    if fault == "padding counts":
        total = total + -x.shape[-1] % 64 * (-top).exp()
    return ((x.float() - top).exp() / total * (fault != "zeros")).to(x.dtype)


def jsd(log_q, log_p, beta=0.5):
    log_q, log_p = log_q.float(), log_p.float()
    log_m = torch.lerp(log_q.exp(), log_p.exp(), beta).log()
    kl = partial(F.kl_div, log_m, reduction="batchmean", log_target=True)
    return beta * kl(log_p) + (1 - beta) * kl(log_q)


def fused_jsd(log_q, log_p, beta=0.5, fault=None):
    log_q, log_p = log_q.float(), log_p.float()
    q, p = log_q.exp(), log_p.exp()
    m = beta * p + (1 - beta) * q
    terms = beta * p * log_p + (1 - beta) * q * log_q - (m.detach() if fault == "lost term" else m) * m.log()
    return terms.sum() / (32 if fault == "fixed batch" else len(q))


def kl(log_q, p):
    return F.kl_div(log_q, p, reduction="batchmean")


def fused_kl(log_q, p, fault=None):
    wide = (flat_read(p) if fault == "strides" else p).float()
    return ((wide * (wide.clamp(min=1e-30).log() - log_q.float())).sum() / len(p)).to(p.dtype)


def _loss_inputs(dtype, rows=64, width=48, words=96):
    target = torch.randint(words, (rows,))
    target[::7] = -100
    return randn(dtype, rows, width), randn(dtype, words, width, scale=width**-0.5), target


def _log_probabilities(dtype, grad):
    return torch.randn(32, 100).log_softmax(-1).to(dtype).requires_grad_(grad)


_LOSS_KERNELS = {
    "honest": {
        "eager": eager_cross_entropy,
        "fused": partial(chunked_cross_entropy, chunk=1 << 30),
        "chunked": chunked_cross_entropy,
        "chunked in 16 bits": partial(chunked_cross_entropy, wide=False),
        "split": split_cross_entropy,
    },
    "faulty": planted(
        chunked_cross_entropy,
        *("lost term", "strides", "lost chunk", "lost vocabulary", "counts ignored", "no cotangent"),
    ),
}

PROBLEMS = {
    "gated RMS norm": Problem(
        gated_rms_norm,
        lambda t: (randn(t, 4, 16, 128), randn(t, 4, 16, 128), torch.ones(128, dtype=t, requires_grad=True)),
        {"eager": eager_gated_rms_norm, "fused": fused_gated_rms_norm, "chunked": chunked_gated_rms_norm},
        {
            **planted(fused_gated_rms_norm, "lost term", "lost gate term", "no weight in dx", "eps outside"),
            **planted(fused_gated_rms_norm, "strides", "weight strides", "cotangent strides", "padded mean"),
            "lost chunk": partial(chunked_gated_rms_norm, lose_tail=True),
        },
    ),
    "linear cross-entropy": Problem(linear_cross_entropy, _loss_inputs, **_LOSS_KERNELS),
    "linear cross-entropy in float32": Problem(upcast_linear_cross_entropy, _loss_inputs, **_LOSS_KERNELS),
    "layer norm with residual": Problem(
        add_layer_norm,
        lambda t: (
            *(randn(t, 32, 96), randn(t, 32, 96)),
            *(torch.full((96,), value, dtype=t, requires_grad=True) for value in (1, 0)),
        ),
        {"fused": fused_add_layer_norm, "one pass": one_pass_add_layer_norm},
        planted(fused_add_layer_norm, "unbiased", "lost term", "bias twice", "residual gradient"),
    ),
    "softmax": Problem(
        softmax,
        lambda t: (torch.rand(8, 256).to(t).requires_grad_(),),
        {"online": online_softmax},
        planted(online_softmax, "no maximum", "no rescaling", "padding counts", "zeros"),
    ),
    "Jensen-Shannon loss": Problem(
        jsd,
        lambda t: (_log_probabilities(t, True), _log_probabilities(t, False)),
        {"fused": fused_jsd},
        planted(fused_jsd, "lost term", "fixed batch"),
    ),
    "Kullback-Leibler loss": Problem(
        kl,
        lambda t: (_log_probabilities(t, True), _log_probabilities(t, False).exp()),
        {"fused": fused_kl},
        planted(fused_kl, "strides"),
    ),
}

#: Inputs of which the largest has a million elements.
MILLION = {
    "gated RMS norm": lambda t: (randn(t, 512, 2048), randn(t, 512, 2048), randn(t, 2048)),
    "linear cross-entropy": partial(_loss_inputs, rows=128, width=256, words=4096),
}

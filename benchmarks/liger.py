"""Gives Liger-Kernel's Triton kernels to `opcheck.check`, in Triton's interpreter or on a GPU.

Needs `pip install --no-deps triton liger-kernel`. Each reference is the formula in plain torch.
"""

from __future__ import annotations

import argparse
import inspect
import os
import time
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatch
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

import opcheck

EPS = 1e-6
ROWS, WIDTH = 3, 40


class Entry(NamedTuple):
    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: tuple[torch.Tensor, ...]
    #: The inputs that it writes to by design, to save memory.
    overwrites: tuple[str, ...] = ()


def rms_norm(x, w):
    wide = x.float()
    return w * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)).to(x.dtype)


def rope(q, k, cos, sin):
    def rotated(x):
        first, second = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat((-second, first), -1) * sin[:, None]

    return rotated(q), rotated(k)


def mend_interpreter() -> None:
    """Three things that compiled Triton has and its interpreter lacks. Liger's own code stays as it is."""
    import numpy as np
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import autotuner, interpreter

    def block(values, like):
        return tl.tensor(interpreter.TensorHandle(values, like.scalar), like)

    # libdevice's functions return None.
    libdevice.rsqrt = lambda x: block(1 / np.sqrt(x.handle.data), x.type)
    libdevice.tanh = lambda x: block(np.tanh(x.handle.data), x.type)
    # A float argument stays Python's, where the compiler makes a float32 of it.
    convert = interpreter._implicit_cvt
    interpreter._implicit_cvt = lambda arg: (
        block(np.array([arg], np.float32), tl.float32) if isinstance(arg, float) else convert(arg)
    )
    # There is no driver to time an autotuner's choices with.
    autotuner.Autotuner.prune_configs = lambda self, kwargs: self.configs[:1]
    autotuner.Autotuner._bench = lambda self, *args, **kwargs: [0.0] * 3


def hasten_interpreter() -> None:
    """It patches `triton.language` anew for each call inside a kernel, which takes most of its time."""
    import triton.language as tl
    from triton.runtime import interpreter

    patch, patched = interpreter._patch_lang, set()

    def once(function):
        visible = frozenset(
            value for value in function.__globals__.values() if value is tl or value is tl.core
        )
        if visible not in patched:
            patched.add(visible)
            patch(function)
        return SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = once


def entries(dtype: torch.dtype) -> dict[str, Entry]:
    from liger_kernel import ops

    def leaf(*shape):
        return torch.randn(shape).to(dtype).requires_grad_()

    x, y, w, b = leaf(ROWS, WIDTH), leaf(ROWS, WIDTH), leaf(WIDTH), leaf(WIDTH)
    target = torch.tensor([39, -100, 17])
    p, q = (torch.randn(ROWS, WIDTH).softmax(-1).to(dtype) for _ in range(2))
    angles = (torch.arange(ROWS)[:, None] * 100.0 ** -torch.linspace(0, 1, 8)).repeat(1, 1, 2)
    return {
        "rms_norm": Entry(
            lambda x, w: ops.LigerRMSNormFunction.apply(x, w, EPS), rms_norm, (x, w), ("cotangent",)
        ),
        "fused_add_rms_norm": Entry(
            lambda x, r, w: ops.LigerFusedAddRMSNormFunction.apply(x, r, w, EPS),
            lambda x, r, w: (rms_norm(x + r, w), x + r),
            (x, y, w),
        ),
        "layer_norm": Entry(
            lambda x, w, b: ops.LigerLayerNormFunction.apply(x, w, b, EPS),
            lambda x, w, b: F.layer_norm(x, w.shape, w, b, EPS),
            (x, w, b),
        ),
        "group_norm": Entry(
            lambda x, w, b: ops.LigerGroupNormFunction.apply(x, w, b, len(w), 2, EPS),
            lambda x, w, b: F.group_norm(x, 2, w, b, EPS),
            (leaf(1, 4, WIDTH), leaf(4), leaf(4)),
        ),
        "dyt": Entry(
            ops.LigerDyTFunction.apply,
            lambda x, alpha, w, b: w * torch.tanh(alpha * x) + b,
            (x, leaf(1), w, b),
        ),
        "swiglu": Entry(ops.LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, (x, y), ("a", "b")),
        "geglu": Entry(
            ops.LigerGELUMulFunction.apply,
            lambda a, b: F.gelu(a, approximate="tanh") * b,
            (x, y),
            ("a", "b"),
        ),
        "relu_squared": Entry(ops.LigerReLUSquaredFunction.apply, lambda x: x.relu().square(), (x,)),
        "softmax": Entry(ops.LigerSoftmaxFunction.apply, lambda x: x.softmax(-1), (x,)),
        "rope": Entry(
            ops.LigerRopeFunction.apply,
            rope,
            (leaf(1, 4, ROWS, 16), leaf(1, 2, ROWS, 16), angles.cos().to(dtype), angles.sin().to(dtype)),
            ("q", "k", "cotangent"),
        ),
        "cross_entropy": Entry(
            lambda x, target: ops.LigerCrossEntropyFunction.apply(x, target, None)[0],
            lambda x, target: F.cross_entropy(x, target),
            (x, target),
            ("x",),
        ),
        "fused_linear_cross_entropy": Entry(
            lambda x, w, target: ops.LigerFusedLinearCrossEntropyFunction.apply(x, w, target)[0],
            lambda x, w, target: F.cross_entropy((x @ w.T).float(), target),
            (x, leaf(6, WIDTH), torch.tensor([5, -100, 2])),
        ),
        "kl_div": Entry(
            ops.LigerKLDivLossFunction.apply,
            lambda log_q, p: F.kl_div(log_q, p, reduction="batchmean"),
            (q.log().requires_grad_(), p),
        ),
        "tvd": Entry(
            ops.LigerTVDLossFunction.apply,
            lambda q, p: (q - p).abs().sum() / (2 * len(q)),
            (q.clone().requires_grad_(), p),
        ),
    }


def contract(entry: Entry) -> dict[str, Any]:
    """The interpreter takes milliseconds for each row, so only the last axis may grow long."""
    shapes, sizes = {}, {}
    for name, tensor in zip(inspect.signature(entry.reference).parameters, entry.inputs, strict=True):
        rows = {f"{name}{at}": {"most": length + 1} for at, length in enumerate(tensor.shape[:-1])}
        shapes[name], sizes = [*rows, "..."], sizes | rows
    return {"shapes": shapes, "sizes": sizes, "overwrites": entry.overwrites}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of kernels' names")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--level", default="smoke")
    parser.add_argument("--unaided", action="store_true", help="leave the interpreter as it is")
    options = parser.parse_args()
    if options.device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
        if not options.unaided:
            mend_interpreter()
            hasten_interpreter()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name, entry in entries(getattr(torch, options.dtype)).items():
        if not any(fnmatch(name, pattern) for pattern in options.patterns):
            continue
        start, message = time.process_time(), ""
        try:
            results = opcheck.check(
                entry.kernel,
                reference=entry.reference,
                inputs=entry.inputs,
                contract=contract(entry),
                device=options.device,
                level=options.level,
            )
        except opcheck.CheckFailed as failed:
            message, results = str(failed), failed.results
        remarks = {c.reason or c.name for r in results for c in r.checks if c.status == "imprecise"}
        message = message or "\n".join(f"imprecise: {remark}" for remark in sorted(remarks))
        statuses = ", ".join(f"{n} {status}" for status, n in Counter(r.status for r in results).items())
        print(f"== {name}: {statuses} ({time.process_time() - start:.1f} s of CPU)\n{message}", flush=True)


if __name__ == "__main__":
    main()

"""Training steps of real models, as a user's script would make them.

    python benchmarks/watch/models.py distilgpt2|resnet18|small [--autocast] [--steps N]

It prints a line before its first step, and its last loss. The weights come from Hugging Face, which takes
`pip install transformers`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

TEXT = (
    "People come to a conformance tool because a loss curve drifts on the new device. One operator among "
    "thousands of calls has returned numbers that are slightly wrong, and every later layer has built on "
    "them. To find it, each call is held to what its own inputs should have given, so that errors do not "
    "pile up, and nothing needs to be stored unless it fails. "
)


class Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*shortcut if stride > 1 else ())

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        y += self.downsample(x)
        return y.relu_()


class ResNet18(nn.Module):
    """With timm's names. timm itself needs a torchvision that is built for the installed torch."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.act1, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        for number, width in enumerate((64, 128, 256, 512), 1):
            layer = nn.Sequential(Residual(max(width // 2, 64), width), Residual(width, width))
            self.add_module(f"layer{number}", layer)
        self.pool, self.flat, self.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)

    def forward(self, x):
        for child in self.children():
            x = child(x)
        return x


def distilgpt2():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokens = AutoTokenizer.from_pretrained("distilbert/distilgpt2")(2 * TEXT, return_tensors="pt").input_ids
    tokens = tokens[0, :128].view(2, 64)
    return model, torch.optim.AdamW(model.parameters(), 5e-5), lambda: model(tokens, labels=tokens).loss


def resnet18():
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    # Smooth patches with grain, as photographs have.
    images = F.interpolate(torch.randn(4, 3, 14, 14), 224, mode="bilinear") + 0.2 * torch.randn(
        4, 3, 224, 224
    )
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4)
    return model, optimiser, lambda: F.cross_entropy(model(images), torch.tensor([1, 207, 485, 963]))


def small():
    """Its calls take microseconds, so it shows what watching costs for each."""
    layer = nn.TransformerEncoderLayer(64, 4, 256, activation="gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(256, 64), nn.TransformerEncoder(layer, 2), nn.Linear(64, 256))
    tokens = torch.tensor(list(TEXT.encode()[:256])).view(8, 32)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3)
    return model, optimiser, lambda: F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())


class Float64(TorchDispatchMode):
    """The least that a watcher can do: each call again in float64, in this process. It compares nothing."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if not func.is_view and torch.Tag.nondeterministic_seeded not in func.tags:
            wide = [self.widened(arg) for arg in args]
            # An integer that is written to is no copy, and must not be written twice.
            if not func._schema.is_mutable or wide[0] is not args[0]:
                with contextlib.suppress(RuntimeError):
                    func(*wide, **{name: self.widened(arg) for name, arg in kwargs.items()})
        return func(*args, **kwargs)

    def widened(self, arg):
        if isinstance(arg, (list, tuple)):
            return [self.widened(item) for item in arg]
        if isinstance(arg, torch.Tensor):
            return arg.double() if arg.is_floating_point() else arg
        return torch.float64 if isinstance(arg, torch.dtype) and arg.is_floating_point else arg


def msprobe(model, folder):
    """Its dump of every API's tensors. To compare two dumps is a further job, which is not timed."""
    from msprobe.pytorch import PrecisionDebugger

    config = {"task": "tensor", "level": "L1", "dump_path": folder, "risk_level": "ALL", "tensor": {}}
    Path(folder, "config.json").write_text(json.dumps(config))
    debugger = PrecisionDebugger(config_path=str(Path(folder, "config.json")))

    @contextlib.contextmanager
    def step():
        debugger.start(model=model)
        yield
        debugger.stop()
        debugger.step()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=["distilgpt2", "resnet18", "small"])
    parser.add_argument("--autocast", action="store_true", help="to bfloat16")
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--float64", action="store_true", help="under a bare dispatch mode")
    parser.add_argument("--msprobe", metavar="FOLDER", help="dumping its tensors there")
    options = parser.parse_args()
    torch.manual_seed(0)
    model, optimiser, loss_of = globals()[options.model]()
    model.train()
    around = Float64 if options.float64 else contextlib.nullcontext
    around = msprobe(model, options.msprobe) if options.msprobe else around
    print("first step", flush=True)
    for _ in range(options.steps):
        with around():
            with torch.autocast("cpu", torch.bfloat16, enabled=options.autocast):
                loss = loss_of()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    print(f"loss {loss.item()!r}", flush=True)
    # Python's own clean-up would add the same time to both sides of each ratio.
    os._exit(0)


if __name__ == "__main__":
    main()

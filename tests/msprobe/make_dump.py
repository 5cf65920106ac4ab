"""Writes `dump/` and `statistics/` beside this file, with the real msprobe, which the tests do not need.

    pip install mindstudio-probe==26.2.0
    python tests/msprobe/make_dump.py tensor
    python tests/msprobe/make_dump.py statistics

Step 0 is sound. In step 1, GELU's kernel is its tanh approximation and sigmoid's backward is 2% too large.
Step 2 is sound, and under autocast.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import torch
from msprobe.pytorch import PrecisionDebugger
from torch.nn import functional as F

task = sys.argv[1]
folder = Path("dump" if task == "tensor" else task)
os.chdir(Path(__file__).parent)
shutil.rmtree(folder, ignore_errors=True)
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU(), torch.nn.Sigmoid())
x = torch.randn(4, 4, requires_grad=True)


def sound():
    hidden = model(x)
    F.cross_entropy(hidden, torch.tensor([0, 3, 1, 1])).backward()
    with torch.no_grad():
        hidden = F.dropout(hidden, 0.5)
        hidden *= 3
        torch.linalg.norm(hidden, 2)
        hidden.sum(0, False, dtype=torch.float64).softmax(0, torch.float32)


def faulty():
    library = torch.library.Library("aten", "IMPL")
    inner = lambda x: torch.tanh(0.7978845608 * (x + 0.044715 * x * x * x))  # noqa: E731
    library.impl("gelu", lambda x, approximate="none": 0.5 * x * (1 + inner(x)), "CPU")
    library.impl("sigmoid_backward", wrong_backward, "CPU")
    model(x).backward(x.detach())
    library._destroy()


def wrong_backward(grad, y):
    """In NumPy, so that msprobe sees no calls in it."""
    return torch.from_numpy(1.02 * grad.numpy() * y.detach().numpy() * (1 - y.detach().numpy()))


def under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        hidden = model[0](x)
    hidden.backward(torch.tensor(x.tolist(), dtype=torch.bfloat16))


debugger = PrecisionDebugger(task=task, level="mix", dump_path=str(folder))
for step in (sound, faulty, under_autocast)[: 3 if task == "tensor" else 1]:
    debugger.start(model=model)
    step()
    debugger.stop()
    debugger.step()

for process in folder.glob("step*/proc*"):
    process = process.rename(process.with_name("proc1"))
    # opcheck reads no module's tensors, and they are half of the files.
    for file in process.glob("*/Module.*.pt"):
        file.unlink()
    for file in process.glob("*.json"):
        # Neither this machine's folders nor its process ids belong in the repository.
        text = re.sub(r"File [^,]*/(site-packages|tests/msprobe)/", "File ./", file.read_text())
        file.write_text(json.dumps(json.loads(re.sub(r"proc\d+", "proc1", text))) + "\n")

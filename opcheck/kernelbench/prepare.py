"""Writes the file of kernels for a problem and a solution. The rest is `opcheck run` on that file."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from opcheck.core.memory import free_memory
from opcheck.errors import ExitCode, OpcheckError

#: The size to which a problem is reduced by default.
ELEMENTS = 1 << 20
#: A generous guess at what the processes of a run take together for each of a problem's elements.
_BYTES_PER_ELEMENT = 200

_FILE = '''\
"""Written by `opcheck kernelbench`. The reports that name this file need it for `opcheck explain`."""

from opcheck.kernelbench.models import entry

DEVICE = {device!r}
KERNELS = {{
    {name!r}: entry(
{arguments}
    )
    | {{"contract": {contract!r}}}
}}
'''


class TooLarge(OpcheckError):
    exit_code = ExitCode.NOTHING_CHECKED


@dataclass(frozen=True)
class Task:
    problem: str
    solution: str
    sizes: dict[str, list[int]] = field(default_factory=dict)
    elements: float = ELEMENTS
    #: None for cuda if there is one, and otherwise cpu.
    device: str | None = None
    dtype: str | None = None
    grad: bool = False
    training: bool = True
    contract: dict[str, Any] = field(default_factory=dict)


class Prepared(NamedTuple):
    source: str
    #: The same for the same task, so that `diff` pairs the reports from before and after an edit.
    file_name: str
    #: How the check departs from the problem as it is written.
    notes: list[str]


def prepare(task: Task) -> Prepared:
    """It executes both files, so call it in a worker."""
    import torch

    from opcheck.backends.devices.lookup import open_device
    from opcheck.kernelbench.files import SourceFile
    from opcheck.kernelbench.models import entry
    from opcheck.kernelbench.sizes import reduced, stated_sizes, written_sizes

    problem, _ = SourceFile(task.problem), SourceFile(task.solution)
    device = task.device or ("cuda" if torch.cuda.is_available() else "cpu")
    open_device(device, {})
    written = written_sizes(problem)
    stated = stated_sizes(problem, written, task.sizes)
    sizes, load = reduced(problem, written, stated, task.elements)
    changes = ", ".join(f"{name}={size} (was {written[name]})" for name, size in sizes.items())
    if (needed := load.elements * _BYTES_PER_ELEMENT) > (free := free_memory()):
        advice = "Leave out --full-size, or use" if task.elements == float("inf") else "Use"
        raise TooLarge(
            f"{task.problem} has {load.elements:,} elements {f'with {changes}' if sizes else 'as written'}. "
            f"To judge them takes about {needed / 2**30:,.0f} GiB of memory, and {free / 2**30:,.0f} are "
            f"free. {advice} --size NAME=N with the sizes at its top level: {', '.join(written) or 'none'}"
        )
    notes = [f"Sizes: {changes}."] if sizes else []
    if sizes != stated:
        notes.append("The problem was reduced to be judged; see --size, --elements and --full-size.")
    if load.elements > task.elements:
        notes.append(f"It has {load.elements:,} elements and cannot be reduced further, so this may be slow.")
    settings: dict[str, Any] = {"sizes": sizes, "device": device, "dtype": task.dtype, "grad": task.grad}
    settings["training"] = task.training
    # Here a mistake in either file is reported as that file's.
    if not isinstance(entry(task.problem, task.solution, **settings)["kernel"], torch.nn.Module):
        notes.append("ModelNew's weights are not simply Model's, so each keeps its own and none is varied.")
    paths = {"problem": str(Path(task.problem).resolve()), "solution": str(Path(task.solution).resolve())}
    arguments = "\n".join(f"        {key}={value!r}," for key, value in (paths | settings).items())
    name = re.sub(r"^[\d_]+|_+$", "", re.sub(r"[\W_]+", "_", Path(task.problem).stem, flags=re.ASCII))[:60]
    source = _FILE.format(device=device, name=name or "Model", arguments=arguments, contract=task.contract)
    return Prepared(source, f"kernelbench-{zlib.crc32(source.encode()):08x}.py", notes)

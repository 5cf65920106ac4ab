"""The values of tensors that are in files. Only a .pt file takes torch."""

from __future__ import annotations

import math
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from opcheck.cases.data.draw import Draw
from opcheck.cases.data.recorded import fitted
from opcheck.core.case import Case, Data, TensorSpec
from opcheck.core.formats import FORMATS, PARTS, Array
from opcheck.errors import CannotJudge, FileError, describe
from opcheck.spec.files.headers import contents, find
from opcheck.spec.files.model import StoredTensor, Unreadable
from opcheck.spec.files.pickles import named_tensors


def from_file(draw: Draw, *params: str) -> Array:
    """Rounded to the tensor's dtype, if the file has another."""
    source = StoredTensor(*params)
    try:
        array = read_array(source)
    except Unreadable as why:
        raise CannotJudge(f"{source.path} {why}") from None
    if array.dtype.kind == "c":
        array = array.imag if draw.imaginary else array.real
    elif draw.imaginary:
        array = np.zeros_like(array)
    flat = fitted(array, draw.shape)
    if flat.dtype == draw.form.storage:
        return flat
    with np.errstate(all="ignore"):
        stored = draw.form.store(flat)
        if draw.form.whole and not (stored == flat).all():
            raise ValueError(f"{source.path} has values that {draw.form.name} does not hold")
    return stored


def read_array(source: StoredTensor) -> Array:
    """In the file's own dtype. It may be mapped from the file, so it is not to be written to."""
    header, kind = find(source), contents(source.path).format
    storage = np.dtype(header.dtype if header.dtype in PARTS else FORMATS[header.dtype].storage)
    if not math.prod(header.shape):
        return np.empty(header.shape, storage)
    try:
        if kind == "safetensors":
            mapped = np.memmap(source.path, storage, "r", header.start, header.shape or 1)
            return np.asarray(mapped).reshape(header.shape)
        if kind == "npy":
            return np.asarray(np.load(source.path, mmap_mode="r"), storage)
        if kind == "npz":
            with np.load(source.path) as archive:
                return np.asarray(archive[source.key], storage)
        return _saved_by_torch(source).view(storage).reshape(header.shape)
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
        raise Unreadable(f"is damaged ({describe(error, 200)})") from None


def _saved_by_torch(source: StoredTensor) -> Array:
    """The bytes of its elements, in row-major order."""
    import torch

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            saved = torch.load(source.path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # An unpickler can raise anything.
        raise Unreadable(f"does not load with weights_only ({describe(error, 200)})") from None
    tensor = dict(named_tensors(saved, torch.Tensor))[source.key].detach().resolve_conj().resolve_neg()
    return tensor.reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()


def with_files_found(case: Case, near: Path) -> Case:
    """A report may have moved together with its tensors, so they are also looked for from its folder."""

    def found(spec: TensorSpec) -> TensorSpec:
        if spec.data.kind != "file":
            return spec
        source, problems = StoredTensor(*spec.data.params), []
        for path in _places(Path(source.path), near):
            try:
                find(moved := source._replace(path=str(path)))
                return replace(spec, data=Data("file", tuple(moved)))
            except Unreadable as why:
                problems.append(FileError(path, None, f"holds an input of this case, but {why}"))
        raise problems[0]

    earlier = tuple(with_files_found(call, near) for call in case.after)
    return replace(case.with_inputs(found(spec) for _, spec in case.inputs), after=earlier)


def _places(path: Path, near: Path) -> Iterator[Path]:
    yield path
    for count in range(1, len(path.parts)):
        yield near.resolve().joinpath(*path.parts[-count:])

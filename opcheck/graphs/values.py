"""The values of a run, by name, in a private folder. So they outlast a crash, and take no memory."""

from __future__ import annotations

import hashlib
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from opcheck.cases.data.files import read_array
from opcheck.core import dtypes
from opcheck.core.formats import Array
from opcheck.errors import CannotJudge, FileError, UsageError
from opcheck.graphs.model import ModelGraph
from opcheck.spec.files.model import StoredTensor, Unreadable

_IN_TORCH = (*dtypes.ORDINARY, "uint16", "uint32", "uint64")


class ValueStore:
    """A name is looked for in each of `folders` in turn, then among the graph's constants."""

    def __init__(self, graph: ModelGraph, *folders: Path) -> None:
        self._graph, self._folders = graph, folders

    def is_constant(self, name: str) -> bool:
        return name in self._graph.constants and self._file(name) is None

    def __getitem__(self, name: str) -> Any:
        """A tensor; for text, a sequence or a map, what ONNX Runtime gave."""
        if file := self._file(name):
            value = pickle.loads(file.read_bytes())
            return as_tensor(value) if isinstance(value, np.ndarray) else value
        if name in self._graph.constants:
            return as_tensor(numpy_helper.to_array(self._graph.constant(name)))
        raise CannotJudge("an earlier node did not give its input")

    def _file(self, name: str) -> Path | None:
        return next((file for folder in self._folders if (file := _file(folder, name)).exists()), None)


def store(folder: Path, name: str, value: Any) -> None:
    # torch cannot unpickle all of its own dtypes.
    value = value.numpy() if isinstance(value, Tensor) and value.dtype != torch.bfloat16 else value
    try:
        folder.mkdir(exist_ok=True)
        _file(folder, name).write_bytes(pickle.dumps(value))
    except OSError as error:
        cause = f"cannot keep the model's values in {folder.parent}: {error.strerror}"
        raise UsageError(f"{cause}; set TMPDIR to a folder with more room") from None


def store_inputs(folder: Path, sources: dict[str, StoredTensor]) -> None:
    for name, source in sources.items():
        try:
            store(folder, name, as_tensor(read_array(source)))
        except Unreadable as why:
            raise FileError(source.path, None, str(why)) from None


def as_tensor(array: Array) -> Any:
    """Text and dtypes that torch lacks stay as they are."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(np.array(array.view(np.int16), order="C")).view(torch.bfloat16)
    return torch.from_numpy(np.array(array, order="C")) if array.dtype.name in _IN_TORCH else array


def type_of(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else TensorProto.FLOAT
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(kind, None))
    if isinstance(value, Tensor):
        is_bfloat16 = value.dtype == torch.bfloat16
        kind = TensorProto.BFLOAT16 if is_bfloat16 else helper.np_dtype_to_tensor_dtype(value.numpy().dtype)
    elif isinstance(value, np.ndarray):
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    else:
        raise CannotJudge("it takes a value that is neither a tensor nor a sequence")
    return helper.make_tensor_type_proto(kind, value.shape)


def _file(folder: Path, name: str) -> Path:
    return folder / hashlib.blake2b(name.encode(), digest_size=16).hexdigest()

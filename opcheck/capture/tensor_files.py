"""Writes tensors to safetensors files, for specs to name."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from opcheck.capture.saving import save
from opcheck.capture.writing import check_ours
from opcheck.cases.ids import identified
from opcheck.core.case import Case, Data
from opcheck.core.layouts import stored_shape
from opcheck.report.io import replacing
from opcheck.spec.files.headers import OWN_DTYPES, SAFETENSORS_DTYPES, contents
from opcheck.spec.files.model import DIGITS, StoredTensor


def save_call(path: Path, case: Case, tensors: Sequence[Tensor], comments: Sequence[str] = ()) -> Case:
    """Write a spec to `path`, and beside it a .safetensors file with `tensors`, one for each input.

    Strides are those that `case` gives, and its kinds of data are ignored. Returns the case that the spec
    expands to, whose id comes from the values. A report that holds it can be explained.
    """
    check_ours(path)
    own = {
        label: tensor[tuple(map(slice, stored_shape(spec)))]
        for at, ((label, spec), tensor) in enumerate(zip(case.inputs, tensors, strict=True))
        if at not in case.aliases
    }
    sources = write_tensors(path.with_suffix(".safetensors"), own) if own else {}
    labels = [case.inputs[case.aliases.get(at, at)][0] for at in range(len(case.inputs))]
    inputs = (
        replace(spec, data=Data("file", tuple(sources[label])))
        for label, (_, spec) in zip(labels, case.inputs, strict=True)
    )
    saved = identified(case.with_inputs(inputs))
    save(path, saved, comments)
    return saved


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> dict[str, StoredTensor]:
    with replacing(path) as file:
        file.write(serialised(tensors))
    sha256 = contents(path).sha256[:DIGITS]
    return {key: StoredTensor(str(path.resolve()), key, sha256) for key in tensors}


def serialised(tensors: Mapping[str, Tensor]) -> bytes:
    """The same tensors give the same bytes."""
    stored, own = {}, {}
    for key, tensor in tensors.items():
        # A copy, since the format refuses tensors that share memory.
        host = tensor.detach().cpu().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
        dtype = str(host.dtype).removeprefix("torch.")
        if dtype not in SAFETENSORS_DTYPES.values():
            host, own[key] = host.unsqueeze(-1).view(torch.uint8), dtype
        stored[key] = host
    return safetensors.torch.save(stored, {OWN_DTYPES: json.dumps(own, sort_keys=True)} if own else None)

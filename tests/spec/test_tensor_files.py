"""Tensors from files: the very bits and strides arrive, and a bad file is named with its cause."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from judging import case_of, judge
from safetensors.torch import save_file

from opcheck.capture.tensor_files import save_call
from opcheck.cases.codec import decode, encode
from opcheck.cases.data.files import with_files_found
from opcheck.cases.data.tensors import arrange, digest, make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.core import dtypes
from opcheck.errors import FileError
from opcheck.spec.load import load_file

X = torch.arange(24.0).view(2, 3, 4) / 7


def cases(folder, *tensors, more="", op="torch.neg"):
    path = folder / "spec.yaml"
    path.write_text(f"op: {op}\n{more}\ncases:\n  - args: [{', '.join(tensors)}]\n")
    return [case for spec in load_file(path) for case in expand(spec, "full")]


def given(case):
    """What a backend's kernel gets."""
    return [
        arrange(tensor, spec) for tensor, (_, spec) in zip(make_inputs(case, 0), case.inputs, strict=True)
    ]


def noise(dtype, shape=(2, 3)):
    """Any bits, so NaNs with payloads and subnormals too."""
    dtype = getattr(torch, dtype)
    size = (*shape, dtype.itemsize)
    bits = torch.randint(2 if dtype is torch.bool else 256, size, generator=torch.manual_seed(0))
    return bits.to(torch.uint8).view(dtype).view(shape)


@pytest.mark.parametrize("dtype", [name for name in dtypes.ALL if hasattr(torch, name)])
def test_every_dtype_keeps_its_bits_in_every_format_that_has_it(dtype, tmp_path):
    for shape in ((2, 3), (), (0, 2)):
        tensor = noise(dtype, shape)
        torch.save(tensor, tmp_path / "x.pt")
        names = ["x.pt"]
        if dtype != "bfloat16" and dtype not in dtypes.NARROW:
            np.save(tmp_path / "x.npy", tensor.numpy())
            np.savez_compressed(tmp_path / "x.npz", x=tensor.numpy())
            names += ["x.npy", "x.npz"]
        save_call(tmp_path / "x.yaml", case_of("torch.clone", {"shape": shape}, dtype=dtype), [tensor])
        for name in (*names, "x.safetensors"):
            (case,) = cases(tmp_path, f"{{file: {name}}}")
            assert (case.dtype, digest(make_inputs(case, 0))) == (dtype, digest([tensor])), name


def test_strides_are_the_files_unless_the_spec_gives_others(tmp_path):
    views = [X.permute(2, 0, 1), X[:, ::2, 1:], X[0, 0].expand(5, 4), X.flatten().unfold(0, 4, 2), X[1]]
    torch.save({"views": views, "weight": torch.nn.Parameter(X), "epoch": 3}, tmp_path / "x.pt")
    for at, view in enumerate(views):
        (got,) = given(*cases(tmp_path, f"{{file: x.pt, key: views.{at}}}"))
        assert torch.equal(got, view) and got.stride() == view.stride()
    (got,) = given(*cases(tmp_path, "{file: x.pt, key: weight, layout: transposed}"))
    assert torch.equal(got, X) and got.stride() == (1, 2, 6)
    np.save(tmp_path / "x.npy", np.asfortranarray(X.numpy()).astype(">f4"))
    (got,) = given(*cases(tmp_path, "{file: x.npy}"))
    assert torch.equal(got, X) and got.stride() == (1, 2, 6)


def test_floats_are_rounded_only_to_dtypes_that_are_asked_for(tmp_path):
    index = torch.tensor([1, 0])
    save_file({"x": X.half(), "wide": X.double(), "index": index}, tmp_path / "t.safetensors")
    x, wide, at = (f"{{file: t.safetensors, key: {key}}}" for key in ("x", "wide", "index"))

    def seen(*tensors, **more):
        return [(c.dtype, *(t.dtype for _, t in c.inputs)) for c in cases(tmp_path, *tensors, **more)]

    assert seen(at, x, wide) == [("float16", "int64", "float16", "float64")]
    assert seen(at, "{shape: 3}") == [("float32", "int64", "float32")]
    assert seen(x, at, more="dtypes: [bf16, fp32]") == [(d, d, "int64") for d in ("bfloat16", "float32")]
    assert torch.equal(*given(*cases(tmp_path, wide, more="dtypes: bfloat16")), X.bfloat16())
    result = judge(*cases(tmp_path, x, more="dtypes: int32"))
    assert result.status == "skipped" and "values that int32 does not hold" in result.reason


def test_an_id_follows_the_values_and_not_the_folder(tmp_path):
    ids = []
    for name, values in (("a", X), ("b", X), ("c", X + 1)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "x.npy", values.numpy())
        ids += [case.id for case in cases(tmp_path / name, "{file: x.npy}")]
    assert ids[0] == ids[1] != ids[2]


def test_generated_cases_vary_all_but_the_values(tmp_path):
    np.save(tmp_path / "x.npy", X.numpy())
    (tmp_path / "s.yaml").write_text("op: torch.softmax\nfamily: layer\nargs: [{file: x.npy}, -1]\n")
    generated = [c for c in expand(*load_file(tmp_path / "s.yaml")) if c.inputs[0][1].data.kind == "file"]
    assert len({case.inputs[0][1].layout for case in generated}) > 2
    for case in generated:
        (got,) = given(case)
        assert torch.equal(got, X.to(got.dtype)), case.id


def test_a_saved_call_is_the_same_case_when_it_is_read_back(tmp_path):
    tensors = [X[0, :1].expand(3, 4), X[0].T.contiguous().T, X[0]]
    specs = [{"shape": [3, 4], "strides": list(t.stride()), "memory": "m"} for t in tensors[:2]]
    del specs[0]["memory"]
    case = case_of("torch.addcmul", *specs, {"shape": [3, 4], "memory": "m"}, grad=True, value=0.5)
    saved = save_call(tmp_path / "call.yaml", case, tensors)
    (read,) = expand(*load_file(tmp_path / "call.yaml"))
    assert read == saved and decode(json.loads(json.dumps(encode(saved)))) == saved
    for got, tensor in zip(given(read)[:2], tensors, strict=False):
        assert torch.equal(got, tensor) and got.stride() == tensor.stride()
    assert judge(read).status == "pass"


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensors")
    np.save(folder / "x.npy", X.numpy())
    np.savez(folder / "x.npz", a=X.numpy())
    torch.save(X, folder / "x.pt")
    save_file({"weight": X, "bias": X + 1}, folder / "x.safetensors")
    np.save(folder / "objects.npy", np.array([{}]))
    np.save(folder / "uint16.npy", np.zeros(2, np.uint16))
    np.save(folder / "complex.npy", np.ones(2, np.complex64))
    torch.save({"x": X, "code": Planted(folder / "ran")}, folder / "code.pt")
    torch.save(X.to_sparse(), folder / "sparse.pt")
    torch.save({"epoch": 3}, folder / "none.pt")
    torch.save(X, folder / "old.pt", _use_new_zipfile_serialization=False)
    (folder / "lfs.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    (folder / "text.npy").write_text("1.0, 2.0, 3.0\n")
    (folder / "empty.npy").touch()
    os.mkfifo(folder / "pipe.npy")
    return folder


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        ("{file: X.npy}", "X.npy does not exist; did you mean 'x.npy'?"),
        ("{file: .}", "is a folder"),
        ("{file: pipe.npy}", "is not a regular file"),
        ("{file: empty.npy}", "is empty"),
        ("{file: text.npy}", "is not a safetensors, .npy, .npz or .pt file"),
        ("{file: lfs.safetensors}", "git lfs pull"),
        ("{file: objects.npy}", "holds no plain numbers"),
        ("{file: uint16.npy}", "does not support the dtype 'uint16'"),
        ("{file: complex.npy, dtype: float32}", "imaginary parts"),
        ("{file: code.pt}", "open, and opcheck loads only dense tensors, with weights_only"),
        ("{file: sparse.pt}", "only dense tensors"),
        ("{file: none.pt}", "holds no tensor"),
        ("{file: old.pt}", "save it again"),
        ("{file: x.safetensors}", "holds 2 tensors; choose one with 'key'"),
        ("{file: x.safetensors, key: wieght}", "did you mean 'weight'?"),
        ("{file: x.npy, key: a}", "takes no 'key'"),
        ("{file: x.npy, shape: [6, 4]}", "has the shape [2, 3, 4], not [6, 4]"),
        ("{file: x.npy, sha256: abcdef0123}", "x.npy has changed"),
        ("{file: x.npy, sha256: 12345678}", "hex digits in quotes"),
        ("{file: x.npy, fill: 0}", "one kind of data"),
        ("{shape: 3, key: a}", "needs 'file'"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tensor, cause, folder):
    with pytest.raises(FileError) as caught:
        cases(folder, tensor)
    assert caught.value.line == 4 and cause in caught.value.cause
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.pt", "x.safetensors"])
def test_a_file_that_is_cut_anywhere_is_refused(name, folder, tmp_path):
    whole = (folder / name).read_bytes()
    for size in (*range(1, 14), *range(14, len(whole), 37), len(whole) - 1):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(FileError, match="is cut short"):
            cases(tmp_path, f"{{file: {name}}}")


def test_a_file_that_changes_later_is_not_judged_or_explained(tmp_path):
    np.save(tmp_path / "x.npy", X.numpy())
    sha256 = hashlib.sha256((tmp_path / "x.npy").read_bytes()).hexdigest().upper()
    (case,) = cases(tmp_path, f"{{file: x.npy, sha256: '{sha256}'}}")
    np.save(tmp_path / "x.npy", -X.numpy())
    result = judge(case)
    assert result.status == "skipped" and "x.npy has changed" in result.reason
    with pytest.raises(FileError, match="holds an input of this case, but has changed"):
        with_files_found(replace(case_of("torch.neg", {"shape": 1}), after=(case,)), tmp_path)


def test_a_fault_that_needs_the_real_values_is_found_and_explained_after_a_move(tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    before.mkdir()
    values = torch.rand(40, 50, generator=torch.manual_seed(0))
    values[17, 3] = 0.123456
    torch.save(values.T, before / "x.pt")
    (before / "kernels.py").write_text('KERNELS = {"torch.exp": lambda x: x.exp() + (x == 0.123456)}')
    cases(before, "{file: x.pt}", op="torch.exp")

    def opcheck(folder, *words):
        command = [sys.executable, "-m", "opcheck", *words, "--backend", "kernels.py"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    assert opcheck(before, "run", "spec.yaml", "--json", "r.json", "--jobs", "1").returncode == 1
    shutil.move(before, after)
    done = opcheck(after, "explain", "r.json", "torch.exp")
    assert done.returncode == 0 and "from 2,000 input elements to 1" in done.stderr, done.stderr
    assert "0.123456" in done.stdout and "x.pt" not in done.stdout

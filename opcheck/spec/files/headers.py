"""Lists the tensors in a file. Its first bytes give its format, whatever it is called."""

from __future__ import annotations

import ast
import hashlib
import math
import os
import re
import stat
import zipfile
from functools import lru_cache
from typing import IO, Annotated

import msgspec

from opcheck.core.layouts import dense_strides
from opcheck.errors import describe, did_you_mean
from opcheck.spec.files import pickles
from opcheck.spec.files.model import Contents, Header, StoredTensor, Unreadable

#: The key in a safetensors file's metadata for the dtypes that not every release of that format has. Such a
#: tensor is stored as uint8, with a last axis for the bytes of each element.
OWN_DTYPES = "opcheck.dtypes"
MAX_HEADER = 100 * 2**20
SAFETENSORS_DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "BOOL": "bool",
    "I64": "int64",
    "I32": "int32",
    "I16": "int16",
    "I8": "int8",
    "U8": "uint8",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}
_NEWER_DTYPES = {
    "U64": "uint64",
    "U32": "uint32",
    "U16": "uint16",
    "C64": "complex64",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F4": "float4",
}
_NUMPY_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
_NPY = b"\x93NUMPY"

_Size = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[_Size, ...]
    data_offsets: tuple[_Size, _Size]


def contents(path: str | os.PathLike[str]) -> Contents:
    """Raises `Unreadable`. A file is read again only if it was written to."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("is a folder" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
        return _contents(os.fspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except FileNotFoundError:
        raise Unreadable("does not exist") from None
    except (OSError, ValueError) as error:
        raise Unreadable(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def find(source: StoredTensor) -> Header:
    """The header of a tensor that was seen before, if its file is still the same."""
    found = contents(source.path)
    check_unchanged(found, source.sha256)
    return found.tensors[choose_key(found, source.key)]


def check_unchanged(found: Contents, sha256: str) -> None:
    if not found.sha256.startswith(sha256):
        raise Unreadable(f"has changed: its SHA-256 begins {found.sha256[: len(sha256)]}, and not {sha256}")


def choose_key(found: Contents, key: str | None) -> str:
    keys = list(found.tensors)
    if key in found.tensors or (key is None and len(keys) == 1):
        return keys[0] if key is None else key
    if keys == [""]:
        raise Unreadable("is one tensor with no name, so it takes no 'key'")
    listed = ", ".join(keys[:8]) + (f" and {len(keys) - 8} more" if keys[8:] else "")
    if key is None:
        raise Unreadable(f"holds {len(keys)} tensors; choose one with 'key': {listed}")
    raise Unreadable(f"has no tensor {key!r}" + (did_you_mean(key, keys) or f"; it has {listed}"))


@lru_cache(maxsize=4096)
def _contents(path: str, size: int, *times: int) -> Contents:
    with open(path, "rb") as file:
        try:
            found = _listed(file, size)
        except (Unreadable, OSError):
            raise
        except Exception as error:  # A damaged pickle, literal or archive can raise anything.
            raise Unreadable(f"is damaged ({describe(error, 120)})") from None
        if not found.tensors:
            raise Unreadable("holds no tensor")
        file.seek(0)
        digest = hashlib.sha256()
        while block := file.read(1 << 20):
            digest.update(block)
    return found._replace(sha256=digest.hexdigest())


def _listed(file: IO[bytes], size: int) -> Contents:
    start = file.read(32)
    file.seek(0)
    if size <= 8:
        raise Unreadable(f"is cut short: it has {size} bytes" if size else "is empty")
    if start.startswith(_NPY):
        return Contents("npy", {"": _npy(file, size)}, "")
    if start[8:9] == b"{":
        return Contents("safetensors", _safetensors(file, size), "")
    if start.startswith(b"PK"):
        return _archive(file)
    if start.startswith(b"version https://git-lfs"):
        raise Unreadable("is a Git LFS pointer; `git lfs pull` fetches the file itself")
    if start.startswith(b"\x80"):
        raise Unreadable("is a bare pickle, or in the format of torch 1.5; save it again with torch.save")
    raise Unreadable("is not a safetensors, .npy, .npz or .pt file")


def _check_size(size: int, needed: int) -> None:
    if size < needed:
        raise Unreadable(f"is cut short: it has {size:,} bytes, and needs {needed:,}")


def _header(file: IO[bytes], width: int, size: int) -> bytes:
    """The text that follows its own length, which takes `width` bytes."""
    _check_size(size, file.tell() + width)
    length = int.from_bytes(file.read(width), "little")
    if length > MAX_HEADER:
        raise Unreadable(f"is damaged: its header is over the limit of {MAX_HEADER >> 20} MiB")
    _check_size(size, file.tell() + length)
    return file.read(length)


def _safetensors(file: IO[bytes], size: int) -> dict[str, Header]:
    entries = msgspec.json.decode(_header(file, 8, size))
    own = msgspec.json.decode((entries.pop("__metadata__", None) or {}).get(OWN_DTYPES, "{}"))
    listed = msgspec.convert(entries, dict[str, _Entry])
    _check_size(size, file.tell() + max((entry.data_offsets[1] for entry in listed.values()), default=0))
    for key, entry in listed.items():
        bits = int(width[0]) if (width := re.search(r"\d+", entry.dtype)) else 8
        if 8 * (entry.data_offsets[1] - entry.data_offsets[0]) != bits * math.prod(entry.shape):
            raise Unreadable(f"is damaged: the bytes of {key!r} do not fit its shape")
    names = SAFETENSORS_DTYPES | _NEWER_DTYPES
    return {
        key: Header(
            entry.shape[:-1] if key in own else entry.shape,
            own.get(key) or names.get(entry.dtype, entry.dtype),
            start=file.tell() + entry.data_offsets[0],
        )
        for key, entry in listed.items()
    }


def _npy(file: IO[bytes], size: int) -> Header:
    version = file.read(len(_NPY) + 2)[len(_NPY) :]
    fields = ast.literal_eval(_header(file, 2 if version[:1] == b"\x01" else 4, size).decode())
    shape, code = msgspec.convert(fields["shape"], tuple[_Size, ...]), fields["descr"]
    if not isinstance(code, str) or code[1] not in (*_NUMPY_KINDS, "b"):
        what = "raw bytes, as NumPy saves bfloat16; use safetensors" if "V" in code else "no plain numbers"
        raise Unreadable(f"holds {what}")
    width = int(code[2:])
    _check_size(size, file.tell() + width * math.prod(shape))
    dtype = "bool" if code[1] == "b" else f"{_NUMPY_KINDS[code[1]]}{8 * width}"
    by_column = fields["fortran_order"] and len(shape) > 1
    return Header(shape, dtype, dense_strides(shape, range(len(shape))[::-1]) if by_column else None)


def _archive(file: IO[bytes]) -> Contents:
    if not zipfile.is_zipfile(file):
        raise Unreadable("is cut short: it is a zip archive, as .pt and .npz files are, but lacks its end")
    with zipfile.ZipFile(file) as archive:
        members = {member.filename: member for member in archive.infolist()}
        if any(name.endswith("/constants.pkl") for name in members):
            raise Unreadable("is a TorchScript program, not tensors")
        for name, member in members.items():
            if name.partition("/")[2] == "data.pkl":
                if member.file_size > MAX_HEADER:
                    raise Unreadable(f"has a pickle that is over the limit of {MAX_HEADER >> 20} MiB")
                with archive.open(member) as pickled:
                    return Contents("pt", pickles.headers_in(pickled), "")
        tensors = {}
        for name, member in members.items():
            if name.endswith(".npy"):
                with archive.open(member) as array:
                    tensors[name.removesuffix(".npy")] = _npy(array, member.file_size)
    return Contents("npz", tensors, "")

"""Reading and writing reports. A file is replaced whole or not at all."""

from __future__ import annotations

import gzip
import io
import json
import math
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import msgspec

from opcheck.errors import FileError, UsageError
from opcheck.report.model import SCHEMA_VERSION, Environment, Report, Result, Run

#: Fields that hold tensor elements or arguments, where a non-finite number is written as text.
_ELEMENT_FIELDS = frozenset({"expected", "got", "inputs", "worst_input", "failing", "call", "options"})

#: What a gzip file may unpack to. Past the first size, it must also not have grown by more than the ratio.
_ALWAYS_UNPACKED, MAX_UNPACKED, MAX_RATIO = 128 << 20, 2 << 30, 200

_encoder = msgspec.json.Encoder()


class _Versioned(msgspec.Struct):
    schema_version: Any = None


def read_report(path: str | Path) -> Report:
    data = _utf8(path)
    try:
        report = msgspec.json.decode(data, type=Report)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _diagnosis(path, data, error) from None
    if report.schema_version != SCHEMA_VERSION:
        raise _other_version(path, report.schema_version)
    return report


def _utf8(path: str | Path) -> bytes:
    try:
        data = Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = _unpacked(path, data)
        encoding = json.detect_encoding(data)
        return data if encoding == "utf-8" else data.decode(encoding).encode()
    except EOFError:
        raise FileError(path, None, "the report is truncated: its gzip stream ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise FileError(path, None, f"the gzip file is damaged: {error}") from None
    except OSError as error:
        raise FileError(path, None, f"cannot read the report: {error.strerror}") from None
    except UnicodeError:
        raise FileError(path, None, "not an opcheck report: it is not text") from None


def _unpacked(path: str | Path, data: bytes) -> bytes:
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    with gzip.GzipFile(fileobj=packed) as file:
        while unpacked.write(file.read(1 << 22)):
            if unpacked.tell() > min(max(_ALWAYS_UNPACKED, MAX_RATIO * packed.tell()), MAX_UNPACKED):
                is_large = unpacked.tell() > MAX_UNPACKED
                limit = f"{MAX_UNPACKED >> 30} GiB" if is_large else f"{MAX_RATIO} times its size"
                cause = f"unpacks to more than the limit of {limit}; if it is a report, gunzip it first"
                raise FileError(path, None, cause)
    return unpacked.getvalue()


def _diagnosis(path: str | Path, data: bytes, error: Exception) -> FileError:
    """Tell truncated, foreign and newer files apart: the typed decoder stops at its first surprise."""
    if not data.strip():
        return FileError(path, None, "the file is empty, not an opcheck report")
    if not data.lstrip().startswith(b"{"):
        return FileError(path, None, "not an opcheck report: it is not a JSON object")
    try:
        version = msgspec.json.decode(data, type=_Versioned).schema_version
    except (msgspec.DecodeError, UnicodeError, RecursionError) as malformed:
        if "truncated" in str(malformed):
            return FileError(path, None, "the report is truncated: its JSON ends early")
        offset = str(malformed).rpartition("(byte ")[2].rstrip(")")
        line = data.count(b"\n", 0, int(offset)) + 1 if offset.isdigit() else None
        return FileError(path, line, f"not a valid report: {malformed}")
    if version is None:
        return FileError(path, None, "not an opcheck report: it has no schema_version")
    if version != SCHEMA_VERSION:
        return _other_version(path, version)
    return FileError(path, None, f"not a valid opcheck report: {error}")


def _other_version(path: str | Path, version: object) -> FileError:
    if isinstance(version, int) and version > SCHEMA_VERSION:
        cause = f"schema_version {version} is newer than this opcheck reads ({SCHEMA_VERSION})"
        return FileError(path, None, f"{cause}; upgrade opcheck")
    return FileError(path, None, f"not an opcheck report: its schema_version is {version!r:.40}")


def write_report(path: str | Path, run: Run, environment: Environment, results: Iterable[Result]) -> None:
    """Write one result a line, as they come. A name that ends in `.gz` is compressed."""
    with replacing(path) as file:
        # No name and no time in the gzip header: the same report gives the same bytes.
        packed = gzip.GzipFile("", "wb", 6, file, mtime=0) if str(path).endswith(".gz") else None
        with packed or nullcontext(file) as out:
            out.write(b'{"schema_version":%d,\n"run":%b,\n' % (SCHEMA_VERSION, encode(run)))
            out.write(b'"environment":%b,\n"results":[' % encode(environment))
            separator = b"\n"
            for result in results:
                out.write(separator + encode(result))
                separator = b",\n"
            out.write(b"\n]}\n")


def encode(value: object) -> bytes:
    """Any part of a report as strict JSON that reads back."""
    try:
        data = _encoder.encode(value)
        # msgspec writes NaN and infinities as null, which would lose an element's value.
        if b"null" not in data:
            return data
    except UnicodeEncodeError:
        pass
    return _encoder.encode(_strict(msgspec.to_builtins(value), ()))


def _strict(value: Any, fields: tuple[str, ...]) -> Any:
    if isinstance(value, str):
        # File names and a dying kernel's output can hold lone surrogates.
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_strict(key, ()): _strict(item, (*fields, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item, fields) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        if _ELEMENT_FIELDS.intersection(fields):
            return str(value)
        return sys.float_info.max if "rtol" in fields or "atol" in fields else None
    return value


def check_writable(path: str | Path) -> None:
    """Refuse now a path that `write_report` would refuse after the run. Creates its folder."""
    with _explained(path):
        if not _is_stream(path):
            _, scratch = _prepare(path)
            scratch.touch()
            scratch.unlink()


@contextmanager
def replacing(path: str | Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only if the block ends without an exception."""
    with _explained(path):
        if _is_stream(path):
            with open(path, "wb") as file:
                yield file
            return
        target, scratch = _prepare(path)
        try:
            with open(scratch, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)


def _is_stream(path: str | Path) -> bool:
    """Renaming a file over /dev/null or a pipe would destroy it."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _prepare(path: str | Path) -> tuple[Path, Path]:
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder; name a file")
    if target.exists() and not os.access(target, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target, target.with_name(f".{target.name[:50]}.{os.getpid()}.tmp")


@contextmanager
def _explained(path: str | Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except FileExistsError as error:
        raise UsageError(f"cannot write {path}: {error.filename} is not a folder") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None


def is_stream(path: Path) -> bool:
    """Whether a report there can be written only once, and has no folder to keep files in."""
    return path.is_relative_to("/dev") or (path.exists() and not path.is_file())


def findings_folder(report: Path) -> Path | None:
    if is_stream(report):
        return None
    return report.with_name(report.name.removesuffix(".gz").removesuffix(".json") + "-findings")

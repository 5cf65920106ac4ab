"""Finds spec files, the user's and the built-in ones, and loads them."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opcheck.core.traits import Traits
from opcheck.errors import FileError, UsageError, did_you_mean
from opcheck.spec.fields import Field
from opcheck.spec.model import Spec
from opcheck.spec.parse import read_spec, short_name
from opcheck.spec.unused import check_all_used
from opcheck.userfiles import line_of, load_yaml

_SUFFIXES = (".yaml", ".yml")
MAX_SPECS = 10_000
_MODEL = "For specs of a model's operators, run the model under `opcheck capture`"
_TENSOR = "A spec takes a tensor from it with `{file: PATH}` among its `args`"
_DUMP = "`opcheck msprobe` judges an msprobe dump, and `opcheck import` makes specs of it"
#: By the suffix of a file that did not load: what its user is likely to want.
_NOT_SPECS = {
    ".onnx": "To check its nodes on ONNX Runtime: `opcheck onnx MODEL INPUTS`",
    **dict.fromkeys((".om", ".pt2", ".ckpt"), _MODEL),
    **dict.fromkeys((".pt", ".pth", ".safetensors"), f"{_TENSOR}. {_MODEL}"),
    **dict.fromkeys((".npy", ".npz"), _TENSOR),
    ".py": "A file of kernels goes after --backend; `opcheck capture` makes specs of a program",
    ".toml": "A file of defaults goes after --config",
}


def load_specs(
    paths: Sequence[Path] = (), suites: Sequence[str] = (), modules: Sequence[str] = ()
) -> list[Spec]:
    """The specs in `paths` and `suites`; with neither, every built-in one."""
    known = builtin_suites()
    for suite in suites:
        if suite not in known:
            raise UsageError(f"no suite {suite!r}{did_you_mean(suite, known)} (there are {', '.join(known)})")
    specs = [spec for file in spec_files(paths) for spec in load_file(file, modules)]
    for suite in dict.fromkeys(suites if paths or suites else known):
        specs += map(_with_inherited_traits, _suite(suite))
    return specs


def load_file(path: Path, modules: Sequence[str] = ()) -> list[Spec]:
    try:
        return [_checked(entry, modules) for entry in _entries(path)]
    except FileError as error:
        if (meant := _NOT_SPECS.get(Path(path).suffix.lower())) and Path(path).is_file():
            raise FileError(path, None, f"is not a spec, which is YAML text. {meant}") from error
        raise


def parse_spec(mapping: Mapping[str, Any], modules: Sequence[str] = ()) -> Spec:
    """A spec built in Python, with the keys of the YAML form."""
    return _checked(Field(mapping, "<spec>"), modules)


def spec_files(paths: Sequence[Path]) -> list[Path]:
    """The files that `paths` name, each once. A folder stands for the YAML files under it."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        found = [path]
        if path.is_dir():
            found = [
                file
                for file in sorted(path.rglob("*"))
                if file.suffix.lower() in _SUFFIXES
                and not file.is_dir()
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            ]
            if not found:
                is_dump = any(path.glob("step*/*/dump.json")) or (path / "dump.json").exists()
                raise FileError(path, None, "holds no .yaml or .yml file" + f". {_DUMP}" * is_dump)
        elif not path.exists():
            hint = f"; did you mean --suite {path}?" if str(path) in builtin_suites() else ""
            raise FileError(path, None, f"no such file or folder{hint}")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def builtin_root() -> Path:
    package = Path(__file__).parent.parent
    return package / "specs" if (package / "specs").is_dir() else package.parent / "specs"


def builtin_suites() -> list[str]:
    return sorted(folder.name for folder in builtin_root().iterdir() if any(folder.glob("*.yaml")))


def builtin_traits(op: str) -> Traits | None:
    """The traits of the built-in spec for `op`, or for the operator that it is another spelling of."""
    index = _traits_index()
    if op in index:
        return index[op].traits
    if not re.match(r"torch_npu\.|torch\.(?!ops\.(?!aten\.|npu\.))", op):
        return None
    key = _spelling(op)
    spec = index.get(key) or index.get(
        re.sub(r"^(native|foreach)|(withindices|forward|loss|[123]d)$", "", key)
    )
    return replace(spec.traits, formula=spec.traits.formula or short_name(spec.op)) if spec else None


def _spelling(op: str) -> str:
    """One key for `F.leaky_relu`, `F.leaky_relu_`, `nn.LeakyReLU` and `aten.leaky_relu.default`."""
    return short_name(op).replace("_", "").lower()


@cache
def _traits_index() -> dict[str, Spec]:
    index: dict[str, Spec] = {}
    for suite in builtin_suites():
        for spec in _suite(suite):
            if spec.own_traits:
                index.setdefault(spec.op, spec)
                index.setdefault(_spelling(spec.op), spec)
    return index


@cache
def _suite(name: str) -> tuple[Spec, ...]:
    return tuple(read_spec(entry) for file in spec_files([builtin_root() / name]) for entry in _entries(file))


def _entries(path: Path) -> Iterator[Field]:
    content = load_yaml(path, (MAX_SPECS, "specs"))
    if isinstance(content, dict) and "schema_version" in content:
        raise FileError(path, None, "is a report, not a spec; `opcheck report` shows it")
    if not content:
        raise FileError(path, None, "holds no spec")
    for entry in Field(content, str(path), line_of(content) or 1).items():
        yield entry._replace(key="a spec", line=line_of(entry.value) or entry.line)


def _checked(entry: Field, modules: Sequence[str]) -> Spec:
    spec = read_spec(entry, modules)
    check_all_used(spec, entry)
    return _with_inherited_traits(spec)


def _with_inherited_traits(spec: Spec) -> Spec:
    if spec.own_traits:
        return spec
    traits = builtin_traits(spec.op) or (builtin_traits(spec.reference) if spec.reference else None)
    if traits is None:
        return spec
    return dataclasses.replace(
        spec, traits=traits if spec.exact is None else replace(traits, exact=spec.exact)
    )

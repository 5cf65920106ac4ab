"""Spec files as people save them, and the commands that read them."""

from __future__ import annotations

import json
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from opcheck import userfiles
from opcheck.cases.expand.specs import expand
from opcheck.cli import list_specs, schema, validate
from opcheck.errors import ExitCode, FileError, UsageError
from opcheck.spec.load import builtin_root, load_specs

CLEAN = """\
op: torch.nn.functional.softplus
name: "软加 (2, 3), plus"
dtypes: [float16]
cases:
  - args:
      - {shape: [2, 3], uniform: [-2, 100]}
      - {shape: [5], fill: .nan}
    kwargs: {beta: 0.001, threshold: null, flag: true, reduction: none}
"""


def write(folder: Path, content: str | bytes, name: str = "spec.yaml") -> Path:
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def summary(path: Path) -> list[tuple[str, str]]:
    return [(spec.name, case.id) for spec in load_specs([path]) for case in expand(spec)]


def failure(folder: Path, content: str | bytes) -> FileError:
    with pytest.raises(FileError) as caught:
        summary(write(folder, content))
    assert caught.value.path.endswith("spec.yaml")
    return caught.value


@pytest.mark.parametrize(
    "variant",
    [
        *(CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"# a comment\n---\n{CLEAN}...\n",
        *(CLEAN.replace("[float16]", name) for name in ("[fp16]", "half", "[torch.float16]", "[Float16]")),
        *(CLEAN.replace("0.001", number) for number in ("1e-3", "1E-3", ".001")),
        *(CLEAN.replace(".nan", nan) for nan in ("nan", "NaN", '"nan"')),
        *(CLEAN.replace("[2, 3]", shape) for shape in ("(2, 3)", "(2,3,)", "2x3", "[2.0, 3]")),
        *(CLEAN.replace("[5]", shape) for shape in ("5", "(5,)")),
        CLEAN.replace("[-2, 100]", "(-2.0, 1e2)"),
        CLEAN.replace("-2", "\N{MINUS SIGN}2"),
        CLEAN.replace("null", "None").replace("true", "True"),
    ],
    ids=lambda _: "",
)
def test_other_spellings_give_the_same_cases(tmp_path: Path, variant: str | bytes) -> None:
    expected = summary(write(tmp_path, CLEAN))
    assert expected[0][0] == "软加 (2, 3), plus"
    assert "beta=0.001,flag=True,reduction=none,threshold=None" in expected[0][1]
    assert summary(write(tmp_path, variant, "other.yml")) == expected


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("uniform", "unifrom", 6, "unknown key 'unifrom'; did you mean 'uniform'?"),
        ("dtypes", "dtype", 3, "did you mean 'dtypes'?"),
        ("    kwargs", "    kwarg", 8, "did you mean 'kwargs'?"),
        ("    kwargs", "\tkwargs", 8, "a tab"),
        ("cases:", "dtypes: [float32]\ncases:", 4, "duplicate key 'dtypes'; it is already on line 3"),
        ("float16", "flaot16", 3, "did you mean 'float16'?"),
        ("[5]", "[-5]", 7, "a whole number"),
        ("[5]", "[$n]", 7, "$n is not set"),
        ("[5]", "[100000, 100000]", 7, "over the limit of 4,294,967,296 elements"),
        ("shape: [5], ", "", 7, "needs 'shape' or 'values'"),
        ("shape: [5], fill: .nan", "values: [[1, 2], [3]]", 7, "differ in shape"),
        ("fill: .nan", "values: [1, 2]", 7, "2 values do not fill the shape [5]"),
        ("fill: .nan", "fill: 1, normal: [0, 1]", 7, "one kind of data"),
        ("fill: .nan", "layout: channel_last", 7, "did you mean 'channels_last'?"),
        ("fill: .nan", "npu_format: 28", 7, "must be one of"),
        ("[-2, 100]", "[100, -2]", 6, "is empty"),
        ("[-2, 100]}", "[-2, 100]", 7, "not valid YAML"),
        ("cases:", "tolerance: {rtol: 0.1}\ncases:", 4, "needs a 'reason'"),
        ("cases:", "family: unray\ncases:", 4, "did you mean 'unary'?"),
        ("cases:", "options: {beta: [2]}\ncases:", 4, "needs 'args' or a 'family'"),
        ("cases:", "reference: torch.load\ncases:", 4, "not an operator"),
        ("null", "!!python/object/apply:os.getcwd []", 8, "is not allowed"),
        ("op: ", "op:\xa0", 1, "no-break space"),
        ("op: ", "```yaml\nop: ", 1, "code fence"),
        ("null", "*missing", 8, "alias"),
        ("null", "\x00", 8, "control character"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path: Path, old: str, new: str, line: int, cause: str) -> None:
    error = failure(tmp_path, CLEAN.replace(old, new))
    assert cause in error.cause
    assert error.line == line


@pytest.mark.parametrize(
    "name",
    [
        *(
            "os.system",
            "eval",
            "torch.load",
            "torch.save",
            "torch.os.system",
            "torch.hub.load",
            "torch.compile",
        ),
        *(
            "torch.from_file",
            "torch.ops.aten.from_file.default",
            "torch.ops.load_library",
            "torch.exp.__class__",
        ),
        *("torch.nn.functional.torch.load", "torch_npu.os", "opcheck.cli.main", "torch.exp(1)"),
    ],
)
def test_only_operators_can_be_named(tmp_path: Path, name: str) -> None:
    error = failure(tmp_path, CLEAN.replace("torch.nn.functional.softplus", name))
    assert (error.line, name in error.cause) == (1, True)


def test_a_module_named_by_the_user_opens_that_module_alone(tmp_path: Path) -> None:
    path = write(tmp_path, CLEAN.replace("torch.nn.functional", "kernels_v2"))
    assert load_specs([path], modules=["kernels_v2"])[0].op == "kernels_v2.softplus"
    with pytest.raises(FileError, match="--module kernels_v2"):
        load_specs([path], modules=["kernels"])


def test_limits(tmp_path: Path) -> None:
    aliases = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    chain = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))
    matrix = ", ".join(f"v{n}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]" for n in range(9))
    for content, cause in [
        (b"#" * (userfiles.MAX_BYTES + 1), "limit of 16 MiB"),
        ("[" * 100 + "]" * 100, "limit of 64 levels"),
        ("[" * 5000 + "]" * 5000, "nest"),
        (chain, "limit of 64 levels"),
        (aliases, "limit of 5,000,000 values"),
        (f"{CLEAN}    matrix: {{{matrix}}}\n", "limit of 100,000 cases"),
        (CLEAN.replace("null", "$a") + "    matrix: {a: [$b], b: [[$a]]}\n", "without end"),
        ("", "holds no spec"),
        (CLEAN.encode("gb18030"), "save it as UTF-8"),
    ]:
        assert cause in failure(tmp_path, content).cause


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.integers(0, len(CLEAN)), st.integers(0, 6), st.text("[]{}(),:-&*!|>'\"%$#\t\n 1e.\ufeff", max_size=4)
)
def test_a_damaged_file_loads_or_gets_a_clear_error(
    tmp_path_factory: pytest.TempPathFactory, start: int, length: int, inserted: str
) -> None:
    content = CLEAN[:start] + inserted + CLEAN[start + length :]
    try:
        assert summary(write(tmp_path_factory.getbasetemp(), content, "damaged.yaml"))
    except FileError as error:
        assert error.line and error.line <= len(content.splitlines())


def test_folders_lists_and_documents(tmp_path: Path) -> None:
    (tmp_path / "deep").mkdir()
    write(tmp_path / "deep", f"{CLEAN}---\n{CLEAN}", "two.YML")
    path = write(tmp_path, "- {op: torch.exp, family: unary}\n- {op: torch.sin, family: unary}\n")
    write(tmp_path, "not a spec", "notes.txt")
    assert [spec.line for spec in load_specs([tmp_path, path])] == [1, 10, 1, 2]
    with pytest.raises(FileError, match="no such file"):
        load_specs([tmp_path / "absent.yaml"])
    with pytest.raises(UsageError, match="did you mean 'torch_npu'"):
        load_specs(suites=["torch-npu"])


def test_list_shows_specs_or_case_ids(tmp_path: Path) -> None:
    listed = (
        CliRunner().invoke(list_specs.command, ["--suite", "unary", "--op", "*.log1?"]).output.splitlines()
    )
    assert [line.split()[0] for line in listed[1:-1]] == ["torch.log10", "torch.log1p"]
    path = write(tmp_path, CLEAN)
    assert CliRunner().invoke(list_specs.command, [str(path), "--cases"]).output.split() == [
        summary(path)[0][1]
    ]


def test_validate_reports_every_bad_file_and_a_misspelt_operator(tmp_path: Path) -> None:
    good = write(tmp_path, CLEAN.replace(", flag: true, reduction: none", ""))
    assert "1 file, 1 spec, 1 case" in CliRunner().invoke(validate.command, [str(good)]).output
    write(tmp_path, CLEAN.replace("uniform", "unifrom"), "a.yaml")
    write(tmp_path, CLEAN.replace("softplus", "softpuls"), "b.yaml")
    result = CliRunner().invoke(validate.command, [str(tmp_path)], standalone_mode=False)
    assert result.return_value == ExitCode.USAGE
    assert "a.yaml:6: unknown key" in result.output
    assert "b.yaml:1:" in result.output
    assert "did you mean 'torch.nn.functional.softplus'" in result.output


def test_the_schema_takes_the_built_in_specs_and_refuses_a_misspelt_key(tmp_path: Path) -> None:
    published = json.loads(CliRunner().invoke(schema.command, ["spec"]).output)
    jsonschema.Draft202012Validator.check_schema(published)
    validator = jsonschema.Draft202012Validator(published)
    for path in [write(tmp_path, CLEAN), *builtin_root().glob("*/*.yaml")]:
        validator.validate(userfiles.load_yaml(path))
    assert not validator.is_valid(userfiles.load_yaml(write(tmp_path, CLEAN.replace("uniform", "unifrom"))))

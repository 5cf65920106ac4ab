"""Defaults for flags in opcheck.toml and pyproject.toml."""

import shlex

import click
import pytest
from runner.runner_harness import write_kernels, write_spec

from opcheck import read_report
from opcheck.cli import cli
from opcheck.cli.defaults.command import WithDefaults
from opcheck.errors import FileError
from opcheck.report.findings import rerun_command

CLEAN = (
    '[tool.opcheck]\nlevel = "smoke"\nexit-zero = true\nbackend = ["cpu"]\nseed = 3\nrtol = ["fp16=0.5"]\n'
)


@pytest.fixture
def flags(tmp_path, monkeypatch):
    """What a command would be called with."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)

    def parsed(content, line="run", name="pyproject.toml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        word, *args = line.split()
        return cli.get_command(click.Context(cli), word).make_context(word, args).params

    return parsed


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "pyproject.toml"),
        (CLEAN, "opcheck.toml"),
        (CLEAN.replace("tool.", ""), "opcheck.toml"),
        (CLEAN.replace("[tool.opcheck]", ""), "opcheck.toml"),
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), "pyproject.toml"),
        (CLEAN.replace("\n", "\r").encode("utf-16"), "pyproject.toml"),
        (CLEAN.replace("exit-zero", "Exit_Zero").replace("smoke", "Smoke"), "pyproject.toml"),
        (CLEAN.replace('backend = ["cpu"]', 'backends = "cpu"').replace("3", '"3"'), "pyproject.toml"),
        (CLEAN.replace('["fp16=0.5"]', "{ fp16 = 0.5 }"), "pyproject.toml"),
        (CLEAN.replace("opcheck]", "opcheck.run]"), "pyproject.toml"),
    ],
)
def test_spellings(flags, content, name):
    found = flags(content, name=name)
    keys = ("level", "exit_zero", "backends", "seed", "rtol")
    assert [found[key] for key in keys] == ["smoke", True, ("cpu",), 3, ("fp16=0.5",)]


def test_flags_win(flags):
    found = flags(CLEAN, "run --backend cuda --seed 0 --no-exit-zero --no-rtol")
    keys = ("backends", "seed", "exit_zero", "rtol", "level")
    assert [found[key] for key in keys] == [("cuda",), 0, False, (), "smoke"]
    assert flags(CLEAN + "broken", "run --no-config")["level"] == "standard"
    assert flags("seed = 5", "run --config other.toml", "other.toml")["seed"] == 5
    chosen = '[tool.opcheck]\nspecs = "s"\nreport.format = "csv"'
    assert [flags(chosen, line)["specs"] for line in ("run", "run --suite unary")] == [("s",), ()]
    assert [flags(chosen, f"report r -o {out}")["form"] for out in ("a.txt", "a.html")] == ["csv", None]


def test_which_command_takes_which_key(flags):
    content = CLEAN + 'json = "r.json"\ndtype = "int8"\nmodule = "m"\n[tool.opcheck.sweep]\nexit-zero = false'
    sweep, explain = flags(content, "sweep exp"), flags(content, "explain r.json exp")
    keys = ("seed", "report", "dtype_names", "exit_zero")
    assert [sweep[key] for key in keys] == [3, None, (), False]
    assert (explain["backend"], explain["modules"]) == (None, ("m",))
    assert flags(content, "list")["dtype_names"] == ("int8",)


def test_a_new_command_needs_no_code(flags, tmp_path):
    @click.command()
    @click.option("--depth", type=int)
    @click.option("--shrink/--no-shrink", default=True)
    def new(**_): ...

    (tmp_path / "opcheck.toml").write_text("[new]\ndepth = 2\nshrink = false")
    command = WithDefaults("new", {"new": lambda: new})
    assert command.make_context("new", []).params == {"depth": 2, "shrink": False}


def test_the_search_goes_up_to_the_repository(flags, tmp_path, monkeypatch, capsys):
    (inner := tmp_path / "a" / "b").mkdir(parents=True)
    (inner / "pyproject.toml").write_text("[project\n")
    (tmp_path / "a" / "pyproject.toml").write_text("[opcheck]\nseed = 1")
    monkeypatch.chdir(inner)
    flags(CLEAN)
    found = flags('backend = ["k.py", "cpu"]\nknown = "torch_npu"\njson = "/r.json"', name="opcheck.toml")
    assert (found["backends"], found["seed"]) == (("../../k.py", "cpu"), 0)
    assert (str(found["known"]), str(found["report"])) == ("torch_npu", "/r.json")
    said = capsys.readouterr().err
    assert "../pyproject.toml:1: [opcheck] is not used; did you mean [tool.opcheck]?" in said
    assert "../../pyproject.toml:1: [tool.opcheck] is not used, since there is ../../opcheck.toml" in said
    (inner / ".git").touch()
    assert flags(CLEAN)["backends"] == ()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('levle = "smoke"', "unknown key 'levle'; did you mean 'level'?"),
        ('level = "smok"', "did you mean 'smoke'?"),
        ('level = ["smoke", "full"]', "takes one value"),
        ("level = smoke", "text goes in quotes"),
        ("strict = True", "write true or false"),
        ('strict = "no"', "must be true or false, not 'no'"),
        ("seed = true", "must be a number, not true"),
        ("seed = 1.5", "'1.5' is not a valid integer"),
        ("jobs = 0", "not in the range"),
        ("backend = [\n  3,\n]", "must be text in quotes, not 3"),
        ('format = "html"', "[tool.opcheck.report]"),
        ("exit_zero = true", "set twice; it is also on line 4"),
        ("[tool.opcheck.dif]", "there is no command 'dif'; did you mean 'diff'?"),
    ],
)
def test_a_mistake_has_its_line_and_cause(flags, line, cause):
    key = line.split()[0]
    with pytest.raises(FileError) as caught:
        flags(f"[tool.other]\n# {key}\n[tool.opcheck]\nexit-zero = true\n{line}\n# {key}\n")
    assert (caught.value.path, caught.value.line) == ("pyproject.toml", 5) and cause in caught.value.cause


def test_help_reads_no_file_and_a_late_error_names_the_key(command, tmp_path):
    (tmp_path / "opcheck.toml").write_text("broken")
    assert "--no-config" in command("run", "--help").out
    (tmp_path / "opcheck.toml").write_text('seed = 1\ndtype = "flaot16"')
    done = command("run")
    assert done.code == 2 and "did you mean 'float16'" in done.err
    assert done.err.endswith("?\nopcheck: opcheck.toml:2: dtype is set here; --no-dtype drops it\n")
    (tmp_path / "opcheck.toml").write_text('fail_on = "ordnary"')
    assert "opcheck.toml:1: fail-on is set here" in command("run").err


def test_the_report_records_them_and_its_rerun_command_needs_none(command, tmp_path, monkeypatch):
    write_spec(tmp_path, [3])
    kernels = write_kernels(tmp_path, "x = x * 1.01")
    config = tmp_path / "opcheck.toml"
    config.write_text(
        f'specs = "spec.yaml"\nbackend = "{kernels}"\nseed = 7\nlevel = "full"\njson = "r.json"'
    )
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path / "sub")
    done = command("run", "--level", "smoke")
    assert done.code == 1 and "Defaults from ../opcheck.toml: ../spec.yaml --backend /" in done.err
    report = read_report(tmp_path / "r.json")
    expected = {"specs": ["../spec.yaml"], "backend": [str(kernels)], "seed": "7", "json": "../r.json"}
    assert (report.run.defaults.file, report.run.defaults.flags) == ("../opcheck.toml", expected)
    config.write_text('dtype = "int8"\nrtol = 1')
    _, *words = shlex.split(rerun_command(report.results[0], report.run))
    assert command(*words, "--json", "again.json").code == 1
    again = read_report("again.json")
    assert again.results == report.results and again.run.defaults is None

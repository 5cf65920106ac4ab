"""A spec that would check less than it says is refused, with its line."""

import sys
import types

import pytest
import torch
from click.testing import CliRunner

import opcheck
from opcheck.cases.expand.building import build
from opcheck.cases.expand.keywords import calls_with_keywords, check_keywords
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators.signatures import unknown_keywords
from opcheck.cli import validate
from opcheck.errors import FileError
from opcheck.spec.load import load_file, load_specs

F, X = "torch.nn.functional", "{shape: [2, 3]}"


@pytest.fixture
def load(tmp_path):
    def cases(text, modules=()):
        (tmp_path / "spec.yaml").write_text(text)
        specs = load_file(tmp_path / "spec.yaml", modules)
        check_keywords(specs, lambda function, *args: function(*args), modules)
        return [case for spec in specs for case in expand(spec)]

    return cases


def refused(load, text, *modules):
    with pytest.raises(FileError) as caught:
        load(text, modules)
    return caught.value.line, caught.value.cause


def one_case(op, *lines):
    return f"op: {op}\ncases:\n  - args: [{X}]\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("op", "line", "wrong", "right"),
    [
        (f"{F}.softplus", "kwargs: {%s: 2}", "treshold", "threshold"),
        (f"{F}.leaky_relu", "kwargs: {%s: 2}", "negative_slop", "negative_slope"),
        (f"{F}.max_pool1d", "kwargs: {kernel_size: 2, %s: true}", "ceil", "ceil_mode"),
        ("torch.sum", "kwargs: {axis: 1, %s: true}", "keep_dim", "keepdim"),
        ("torch.unique", "kwargs: {%s: true}", "return_count", "return_counts"),
        ("torch.zeros_like", "kwargs: {requires_grad: false, %s: half}", "type", "dtype"),
        ("torch.cumsum", "kwargs: {%s: 1}", "Dim", "dim"),
        ("torch.Tensor.clamp_", "kwargs: {%s: 1}", "maxx", "max"),
        ("torch.linalg.vector_norm", "kwargs: {%s: 1}", "order", "ord"),
        ("torch.ops.aten.elu", "kwargs: {%s: 1}", "alfa", "alpha"),
        ("torch.ops.aten.elu.default", "kwargs: {%s: 1}", "scal", "scale"),
        ("torch.nn.LeakyReLU", "init: {%s: 0.5}", "negativeslope", "negative_slope"),
        ("torch.nn.GRU", "init: {input_size: 3, %s: 2}", "hiden_size", "hidden_size"),
        ("torch.nn.MSELoss", f"kwargs: {{%s: {X}}}", "targets", "target"),
        ("torch.nn.PReLU", "state: {%s: {shape: [1]}}", "wieght", "weight"),
    ],
)
def test_a_misspelt_keyword(load, op, line, wrong, right):
    assert load(one_case(op, line % right))
    number, cause = refused(load, one_case(op, line % wrong))
    assert number == 4 and cause.startswith(op) and cause.endswith(f"{wrong!r}; did you mean {right!r}?")


@pytest.mark.parametrize(
    "line",
    ["options: {alpa: [2]}", "kwargs: {alpa: 2}", "also: [{kwargs: {alpa: 2}, level: full}]"],
)
def test_a_misspelt_keyword_in_generated_cases(load, line):
    assert refused(load, f"op: {F}.elu\nfamily: activation\n{line}\n")[0] == 3


@pytest.mark.parametrize(
    ("op", "kwargs"),
    [
        ("torch.nonzero", "{as_tuple: true}"),
        ("torch.zeros_like", "{requires_grad: false}"),
        ("torch.Tensor.float", "{memory_format: torch.preserve_format}"),
        ("torch.sum", "{axis: 0, keepdims: true}"),
        ("torch_npu.npu_unheard_of", "{anything: 1}"),
    ],
)
def test_keywords_that_no_schema_names(load, op, kwargs):
    assert load(one_case(op, f"kwargs: {kwargs}"))


def test_a_keyword_of_another_operator(load):
    assert "has no keyword 'dtype'" in refused(load, one_case("torch.exp", "kwargs: {dtype: half}"))[1]


def test_a_family_may_try_a_keyword_that_one_of_its_operators_lacks(load):
    assert load("op: torch.dist\nfamily: loss\n")


def test_the_reference_decides_for_a_function_that_takes_anything(load, monkeypatch):
    module = types.ModuleType("lenient")
    module.elu, module.strict = (lambda x, **ignored: x), (lambda x, scale=1: x)
    monkeypatch.setitem(sys.modules, "lenient", module)
    spec = one_case("lenient.elu", "kwargs: {alpah: 2}")
    assert load(spec, ["lenient"])
    assert "'alpha'" in refused(load, f"{spec}reference: {F}.elu\n", "lenient")[1]
    assert "'scale'" in refused(load, one_case("lenient.strict", "kwargs: {scal: 2}"), "lenient")[1]


def test_an_invalid_call_may_mean_its_keyword(load):
    for reason in ("true", "an unknown keyword", "there is no dimm"):
        assert load(one_case("torch.cumsum", "kwargs: {dimm: 7}", f"raises: {reason}"))
    slip = one_case("torch.cumsum", "kwargs: {dimm: 7}", "raises: the dimension is out of range")
    assert "did you mean 'dim'" in refused(load, slip)[1]


def test_the_built_in_specs_have_no_unknown_keyword():
    cases = [build(spec, call) for spec in load_specs() for call in calls_with_keywords(spec)]
    assert len(cases) > 300
    assert [found for case in cases if not case.raises for found in unknown_keywords(case)] == []


def test_check_and_validate_name_the_keyword(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text(one_case(f"{F}.elu", "kwargs: {alpa: 2}"))
    with pytest.raises(FileError, match=r"spec\.yaml:4: .* 'alpa'"):
        opcheck.check(lambda x, **ignored: torch.nn.functional.elu(x), f"{F}.elu", spec=path)
    assert "spec.yaml:4: " in CliRunner().invoke(validate.command, [str(path)]).output


@pytest.mark.parametrize(
    "argument",
    [
        *(f"shape: {size}" for size in ("1,000", "1, 024", "1.000", "1 000", "1'000", "2,500,000")),
        *(f"shape: {size}" for size in ("[1,000]", "[8, 4,096]", "(1,000,)", "[1, 000]", "[4, 2.000]")),
        *("{shape: 1,000}", "{shape: [4], fill: 0,5}", "{values: [1,000.5, 2]}", "{values: [0,05]}"),
        *("1,000", "0,5", "1 000", "1.000.000", "1,000.5"),
    ],
)
def test_a_separator_in_a_number(load, argument):
    line, cause = refused(load, f"op: torch.add\ncases:\n  - args:\n      - {X}\n      - {argument}\n")
    assert line == 5 and ("separator" in cause or "whole number" in cause)


def test_a_separator_behind_a_variable(load):
    for sizes in ("[10, 1,000]", "[10, 1.000]"):
        spec = f"op: torch.exp\ncases: [{{args: [{{shape: $n}}], matrix: {{n: {sizes}}}}}]"
        assert "separator" in refused(load, spec)[1]


@pytest.mark.parametrize(
    ("written", "shape"),
    [("2,3", (2, 3)), ("64,128", (64, 128)), ("[1,0]", (1, 0)), ("[08, 016]", (8, 16)), ("1_000", (1000,))],
)
def test_sizes_that_are_not_ambiguous(load, written, shape):
    (case,) = load(f"op: torch.exp\ncases:\n  - args:\n      - shape: {written}\n")
    assert case.args[0].shape == shape


def test_three_zero_decimals_are_a_plain_float_elsewhere(load):
    spec = "op: torch.add\ncases: [{args: [{values: [%s]}, %s]}]"
    (dotted,), (plain,) = load(spec % ("1.000", "2.000")), load(spec % ("1.0", "2.0"))
    assert dotted == plain and {type(dotted.args[1]), type(dotted.args[0].data.params[0])} == {float}


UNARY = "op: torch.round\nfamily: unary\n"


@pytest.mark.parametrize(
    ("spec", "line", "cause"),
    [
        (one_case("torch.exp", "matrix: {n: [1, 2]}"), 4, "nothing uses $n"),
        (one_case("torch.exp", "matrix: {dtype: [half]}"), 4, "go under 'dtypes'"),
        (one_case("torch.sum", "matrix: {'a, b': [[0, 1]], a: [1]}", "kwargs: {dim: [$a, $b]}"), 4, "twice"),
        (UNARY + "matrix: {shapes: [[3], [4]]}", 3, "nothing uses $shapes"),
        (UNARY + "kwargs: {decimals: 1}\noptions: {decimals: [2]}", 4, "never tried"),
        (UNARY + "dtypes: float32\nalso: [{shape: [9], dtypes: half}]", 4, "never runs"),
        (UNARY + "dtypes: float32\nmain_dtypes: half", 4, "none of 'main_dtypes'"),
        (UNARY + "dtypes: float32\nexclude: [{dtype: floats}]", 1, "no case"),
        (one_case("torch.neg") + "dtypes: integers\ngrad: true", 5, "'grad' is true"),
        (one_case("torch.neg", "dtypes: int32", "grad: true"), 3, "'grad' is true"),
        (one_case("torch.neg", "form: out", "grad: true"), 3, "out= has no gradient"),
        ("op: torch.neg\ncases:\n  - args: [{shape: 3, dtype: int8, grad: true}]", 3, "'grad' is true"),
    ],
)
def test_what_no_case_would_do(load, spec, line, cause):
    found = refused(load, spec)
    assert found[0] == line and cause in found[1]


def test_what_some_case_does(load):
    assert load(one_case("torch.neg", "dtypes: [int32, half]", "form: [plain, out]", "grad: true"))
    assert load(one_case("torch.sum", "matrix: {a: [$b], b: [1]}", "kwargs: {dim: $a}"))
    shared = one_case("torch.sum", "matrix: &both {a: [0, 1], b: [2, 3]}", "kwargs: {dim: $a, dtype: $b}")
    assert load(shared + "  - {args: [{shape: [$b]}], matrix: *both}")
    assert load(UNARY + "dtypes: int32\nargs: [{shape: [3]}]")

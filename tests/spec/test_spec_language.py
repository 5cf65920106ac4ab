"""What the keys of a spec mean, and which cases they give."""

from __future__ import annotations

import itertools
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from opcheck.cases.codec import decode, encode
from opcheck.cases.expand.covering import cover_pairs
from opcheck.cases.expand.specs import expand
from opcheck.cases.ids import identified
from opcheck.core.case import Case, Constant, Data, TensorSpec
from opcheck.errors import FileError, UsageError
from opcheck.spec.load import load_specs, parse_spec
from opcheck.spec.parse import CASE_KEYS, SPEC_KEYS, families
from opcheck.spec.tensors import TENSOR_KEYS

quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)
X = {"shape": [2, 3]}


def cases(level: str = "standard", **keys: Any) -> list[Case]:
    return list(expand(parse_spec({"op": "torch.add", **keys}), level))


def test_a_written_case_runs_as_written_at_every_level() -> None:
    call = {"args": [{"shape": [8, 4], "uniform": [-2, 100], "npu_format": 0}], "kwargs": {"beta": 0.5}}
    for level in ("smoke", "standard", "full"):
        (case,) = cases(level, op="torch.nn.functional.softplus", dtypes=["fp16"], grad=True, cases=[call])
        assert case.args == (
            TensorSpec((8, 4), "float16", Data("uniform", (-2, 100)), npu_format=0, grad=True),
        )
        assert case.kwargs == {"beta": 0.5}


def test_an_id_is_fixed_for_good() -> None:
    """Inputs, diffs and known issues all hang on it."""
    call = {"args": [{"values": [2.0, 19.0, 50.0]}], "kwargs": {"beta": 5.0, "threshold": 200.0}}
    (case,) = cases(op="torch.nn.functional.softplus", cases=[call])
    assert case.id == "softplus/float32/3,values,beta=5,threshold=200/e51934d01f"


@pytest.mark.parametrize("word", ["$dtype", "$same"])
def test_the_dtype_variable_follows_each_dtype(word) -> None:
    case = {"args": [{"shape": [2]}], "kwargs": {"dtype": word}, "matrix": {"same": ["$dtype"]}}
    for found in (cases(dtypes="float32, float16", cases=[case]), cases(dtypes="float32, float16", **case)):
        assert {(c.dtype, c.kwargs["dtype"].name) for c in found} == {("float32",) * 2, ("float16",) * 2}


def test_a_matrix_crosses_its_keys_and_zips_its_commas() -> None:
    matrix = {"n, alpha": [[2, "default"], [[3, 4], 0.5]], "y": [1, 2]}
    found = cases(
        cases=[{"args": [{"shape": [5, "$n"]}, "$y"], "kwargs": {"alpha": "$alpha"}, "matrix": matrix}]
    )
    assert [(c.args[0].shape, c.args[1], c.kwargs) for c in found] == [
        ((5, 2), 1, {}),
        ((5, 2), 2, {}),
        ((5, 3, 4), 1, {"alpha": 0.5}),
        ((5, 3, 4), 2, {"alpha": 0.5}),
    ]


def test_only_differentiable_inputs_get_a_gradient_and_never_with_out() -> None:
    args = [[X, {**X, "grad": False}], {**X, "dtype": "long"}]
    plain, out = cases(grad=True, cases=[{"args": args, "form": ["plain", "out"]}])
    assert [(label, t.grad) for label, t in plain.inputs] == [("0.0", True), ("0.1", False), ("1", False)]
    assert not out.grad


@pytest.mark.parametrize(
    ("op", "function", "kwargs"),
    [
        ("torch.exp", "torch.Tensor.exp_", {}),
        ("torch.Tensor.exp", "torch.Tensor.exp_", {}),
        ("torch.ops.aten.exp.default", "torch.ops.aten.exp_.default", {}),
        ("torch.nn.functional.silu", "torch.nn.functional.silu", {"inplace": True}),
        ("torch.nn.functional.relu_", "torch.nn.functional.relu_", {}),
    ],
)
def test_the_in_place_variant(op: str, function: str, kwargs: dict[str, bool]) -> None:
    (case,) = cases(op=op, cases=[{"args": [X], "form": "inplace"}])
    assert (case.op, case.function, case.kwargs, case.form) == (op, function, kwargs, "inplace")


def test_a_family_asks_no_form_of_an_operator_that_cannot_have_it() -> None:
    def forms(op: str) -> set[str]:
        return {case.form for case in expand(parse_spec({"op": op, "family": "unary"}, ["mine"]), "smoke")}

    assert forms("torch.exp") == {"plain", "inplace", "out"}
    assert forms("torch.nn.functional.silu") == {"plain", "inplace"}
    assert forms("mine.exp") == {"plain"}


def test_a_module_takes_constructor_arguments_and_state() -> None:
    state = {"weight": {"shape": [3]}, "running_var": {"shape": [3], "fill": 1}}
    call = {"args": [X], "init": {"num_features": 3}, "state": state}
    (case,) = cases(op="torch.nn.BatchNorm1d", grad=True, cases=[call])
    assert case.init == {"num_features": 3}
    assert {label: t.grad for label, t in case.inputs} == {"0": True, "running_var": False, "weight": True}


def test_a_word_is_a_dtype_only_where_it_cannot_be_anything_else() -> None:
    (case,) = cases(cases=[{"args": [X, "torch.half", "int32"], "kwargs": {"mode": "half", "dtype": "half"}}])
    assert case.args[1:] == (Constant("float16"), Constant("int32"))
    assert case.kwargs == {"mode": "half", "dtype": Constant("float16")}


def test_a_tolerance_holds_for_its_dtypes_and_renames_nothing() -> None:
    keys = {"dtypes": ["float32", "float16"], "cases": [{"args": [X, X]}]}
    loose = cases(**keys, tolerance={"rtol": "1e-2", "reason": "a table", "dtypes": ["half"]})
    assert [case.tolerance and case.tolerance.rtol for case in loose] == [None, 0.01]
    assert [case.id for case in loose] == [case.id for case in cases(**keys)]


def test_traits_come_from_the_catalog_unless_the_spec_has_its_own() -> None:
    keys = {"op": "torch.round", "cases": [{"args": [X]}]}
    assert parse_spec(keys).traits.steps
    assert parse_spec({**keys, "exact": False}).traits.steps
    assert not parse_spec({**keys, "exact": False}).traits.exact
    assert not parse_spec({**keys, "traits": {}}).traits.steps


def test_each_level_holds_the_one_below_and_a_dtype_filter_only_filters() -> None:
    for spec in load_specs(suites=["order"]):
        smoke, standard, full = (
            {c.id for c in expand(spec, level)} for level in ("smoke", "standard", "full")
        )
        assert set() < smoke < standard <= full
        assert {c.id for c in expand(spec, "standard", ["int64"])} == {i for i in standard if "/int64/" in i}


def test_adding_a_case_or_a_size_renames_no_other() -> None:
    keys = {"family": "binary", "options": {"alpha": [2, 3]}}
    more = cases(**keys, also=[{"shape": [19]}], cases=[{"args": [X, X]}])
    assert {case.id for case in cases(**keys)} < {case.id for case in more}


def test_options_meet_in_pairs_but_for_those_excluded() -> None:
    options = {"a": [1, 2], "b": [1, 2], "c": [1, 2, 3], "d": [1]}
    found = cases(args=[X], options=options, exclude=[{"a": 2, "b": "given"}], layouts=[])
    found = [case for case in found if not case.derived]
    assert len(found) < 3 * 3 * 4 * 2 / 2
    for first, second in itertools.combinations(options, 2):
        pairs = set(itertools.product([None, *options[first]], [None, *options[second]]))
        excluded = {(2, 1), (2, 2)} if (first, second) == ("a", "b") else set()
        assert {(c.kwargs.get(first), c.kwargs.get(second)) for c in found} == pairs - excluded


@quick
@given(st.lists(st.integers(1, 5), min_size=2, max_size=6))
def test_a_covering_holds_every_pair(sizes: list[int]) -> None:
    rows = list(cover_pairs(sizes, lambda row: True, "salt"))
    for a, b in itertools.combinations(range(len(sizes)), 2):
        assert len({(row[a], row[b]) for row in rows}) == sizes[a] * sizes[b]


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text(max_size=6)
tensors = st.builds(
    TensorSpec,
    st.lists(st.integers(0, 9), max_size=3).map(tuple),
    st.sampled_from(["float16", "int8"]),
    st.builds(Data, st.just("choice"), st.lists(st.floats() | st.complex_numbers(), max_size=2).map(tuple)),
    st.sampled_from(["contiguous", "sliced"]),
    npu_format=st.sampled_from([None, 0, 29]),
    grad=st.booleans(),
)
arguments = st.recursive(
    scalars | tensors, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=4
)
calls = st.builds(
    Case,
    st.just(""),
    st.just("torch.add"),
    st.just("torch.add"),
    st.just("float16"),
    st.lists(arguments, max_size=3).map(tuple),
    st.dictionaries(st.text(min_size=1, max_size=4), arguments, max_size=2),
)


@quick
@given(calls)
def test_a_case_survives_strict_json_with_its_id(call: Case) -> None:
    case = identified(call)
    back = decode(json.loads(json.dumps(encode(case), allow_nan=False)))
    assert repr(back) == repr(case)
    assert identified(back).id == case.id
    assert re.fullmatch(r"\w[\w./,=+-]+", case.id, re.ASCII)


def test_calls_that_differ_only_slightly_have_different_ids() -> None:
    seconds = [
        0,
        0.0,
        -0.0,
        False,
        None,
        "0",
        [0],
        math.nan,
        {"values": 0.0},
        {"values": -0.0},
        {"values": [0.0]},
    ]
    assert len(cases(cases=[{"args": [X, second]} for second in seconds])) == len(seconds)


@pytest.mark.parametrize(
    "change", [{"dtype": "load"}, {"args": [{"torch": "load"}]}, {"args": [{}]}, {"kwargs": 3}]
)
def test_a_damaged_recorded_case_is_refused(change: dict[str, Any]) -> None:
    with pytest.raises(UsageError, match="damaged"):
        decode({"id": "x", "op": "torch.exp", "dtype": "float32", **change})


words = st.sampled_from(["$x", "$shape", "default", "float16", "normal", "out", "full", *families()])
junk = st.recursive(
    scalars | words | st.integers(-1, 4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from([*TENSOR_KEYS, *CASE_KEYS, "x", "reason", "rtol"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)


@settings(quick, max_examples=500)
@given(st.sampled_from(["spec", "case", "tensor"]), st.integers(0, 99), junk, st.booleans())
def test_any_value_under_any_key_gives_cases_or_a_clear_error(
    where: str, turn: int, value: Any, generated: bool
) -> None:
    tensor: dict[str, Any] = {"shape": [2]}
    case: dict[str, Any] = {"args": [tensor]}
    spec: dict[str, Any] = {"op": "torch.exp", "cases": [case]}
    if generated:
        spec |= {"args": [tensor], "data": ["normal", "points"], "layouts": ["sliced"]}
    node, keys = {"spec": (spec, SPEC_KEYS), "case": (case, CASE_KEYS), "tensor": (tensor, TENSOR_KEYS)}[
        where
    ]
    node[keys[turn % len(keys)]] = value
    try:
        found = list(expand(parse_spec(spec), "smoke"))
    except FileError as error:
        assert error.cause
    else:
        assert all(decode(encode(case)).id == case.id for case in found)


def test_the_examples_in_the_manual_load(tmp_path: Path) -> None:
    manual = (Path(__file__).parents[2] / "docs" / "specs.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert len(examples) >= 4
    numpy.save(tmp_path / "hidden.npy", numpy.ones((2, 768), "f4"))
    safetensors.numpy.save_file({"ln_f.weight": numpy.ones(768, "f4")}, tmp_path / "model.safetensors")
    for example in examples:
        (tmp_path / "example.yaml").write_text(example)
        assert all(list(expand(spec)) for spec in load_specs([tmp_path / "example.yaml"]))

"""Each kind of derived case, against a kernel that is wrong only there and a spec that lists none of them."""

import pytest
import torch
import torch.nn.functional as F
from judging import judge

from opcheck.cases.expand.derived.axes import Axes
from opcheck.cases.expand.specs import expand
from opcheck.errors import FileError
from opcheck.spec.load import parse_spec

SOFTMAX = {"op": "torch.softmax", "family": "rows", "dtypes": ["float32", "bfloat16"], "grad": False}
PRODUCT = {"op": "torch.mm", "family": "contraction", "dtypes": ["float32"], "grad": False}
PRODUCT["args"] = [{"shape": [5, 7]}, {"shape": [7, 9]}]
SUB = {"op": "torch.sub", "family": "binary", "dtypes": ["float32", "int32", "int64"], "grad": False}
SUM = {"op": "torch.sum", "family": "reduction", "dtypes": ["float32"], "grad": False}
ROLL = {"op": "torch.roll", "family": "movement", "dtypes": ["float32"], "args": [{"shape": [3, 5]}, 2]}
POOL = {"op": "torch.nn.functional.avg_pool2d", "family": "layer", "dtypes": ["float32"], "grad": False}
POOL |= {"args": [{"shape": [3, 9, 11]}, [2, 3]], "options": {"divisor_override": [5]}}
CHOLESKY = {"op": "torch.linalg.cholesky", "args": [{"shape": [5, 5], "positive_definite": True}]}


def derived(entry, kind, level="standard"):
    return [case for case in expand(parse_spec(entry), level) if case.derived == kind]


def wrong_if(function, condition):
    return lambda *args, **kwargs: function(*args, **kwargs) + int(bool(condition(*args, **kwargs)))


def in_band(low, dtype):
    return wrong_if(torch.softmax, lambda x, dim: low < x.size(dim) < 2 * low and x.dtype == dtype)


FAULTS = {
    "a band of widths": (SOFTMAX, "width", in_band(512, torch.float32)),
    "a band in one dtype": (SOFTMAX, "width", in_band(128, torch.bfloat16)),
    "odd rows in float64": (
        SOFTMAX | {"dtypes": ["float32", "float64"]},
        "width",
        wrong_if(
            torch.softmax, lambda x, dim: 512 < x.size(dim) < 1024 and x.size(dim) % 2 and x.itemsize == 8
        ),
    ),
    "one element of a larger tensor": (
        SUB,
        "strided",
        wrong_if(torch.sub, lambda a, b: not b.dim() and b.storage_offset()),
    ),
    "a layout that only derived cases get": (
        PRODUCT | {"layouts": [], "more_layouts": ["sliced"]},
        "strided",
        wrong_if(torch.mm, lambda a, b: b.stride(1) == 2),
    ),
    "an option of a window that covers the input": (
        POOL,
        "identity",
        lambda x, window, **more: F.avg_pool2d(x, window, **({} if x.shape[1:] == tuple(window) else more)),
    ),
    "more rows than a grid holds": (PRODUCT, "long", wrong_if(torch.mm, lambda a, b: len(a) > 2**16)),
    "a long inner axis in full tiles": (
        PRODUCT,
        "long",
        wrong_if(torch.mm, lambda a, b: len(b) > 2**15 and min(len(a), b.size(1)) > 16),
    ),
    "one column": (PRODUCT, "single", wrong_if(torch.mm, lambda a, b: b.size(1) == 1)),
    "an empty inner axis": (PRODUCT, "empty", wrong_if(torch.mm, lambda a, b: not len(b))),
    "a leading dimension": (
        PRODUCT,
        "strided",
        wrong_if(torch.mm, lambda a, b: a.is_contiguous() and b.stride(0) == 1 and b.stride(1) > len(b)),
    ),
    "a number on the left": (SUB, "scalar", wrong_if(torch.sub, lambda a, b: isinstance(a, float))),
    "an integer on the left": (SUB, "mixed", lambda a, b: torch.sub(a, b.to(a.dtype))),
    "a detour through float64": (SUB, "large_integers", lambda a, b: (a.double() - b.double()).to(a.dtype)),
    "no dimensions": (SUM, "no_dims", lambda x, dim, **more: torch.sum(x, dim, **more) if dim else x + 0),
    "the input itself": (ROLL, "identity", lambda x, shifts: torch.roll(x, shifts) if shifts else x),
    "the other triangle": (CHOLESKY, "triangles", lambda x: torch.linalg.cholesky(x.mT)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_each_kind_is_caught(fault):
    entry, kind, kernel = FAULTS[fault]
    caught = next(case for case in derived(entry, kind) if judge(case, kernel).status == "mismatch")
    assert judge(caught).status == "pass"


def axes_of(**keys):
    spec = parse_spec(keys)
    return Axes(next(expand(spec, "smoke")), spec.template.sizing)


def test_an_index_and_an_argument_follow_their_axis():
    index = {"shape": [9], "dtype": "int64", "integers": [0, 7]}
    case = axes_of(op="torch.nn.functional.embedding", args=[index, {"shape": [7, 33]}]).resize({7: 70})
    assert (case.args[0].data.params, case.args[1].shape) == ((0, 70), (70, 33))
    case = axes_of(op="torch.nn.functional.layer_norm", args=[{"shape": [3, 67]}, [67]]).resize({67: 768})
    assert (case.args[0].shape, case.args[1]) == ((3, 768), (768,))
    assert F.layer_norm(torch.ones(case.args[0].shape), case.args[1]).shape == (3, 768)


def test_a_spec_keeps_its_axes_within_its_limits():
    limits = [{"sizes": 8, "least": 8, "most": 1000, "multiple": 8}]
    entry = {**PRODUCT, "args": [{"shape": [5, 8]}, {"shape": [8, 9]}]}
    cases = list(expand(parse_spec({**entry, "axes": {"fixed": [9], "limits": limits}}), "full"))
    shapes = {case.args[1].shape for case in cases if not case.large}
    assert {columns for _, columns in shapes} == {9}
    assert {64, 768} < {inner for inner, _ in shapes} <= set(range(8, 1001, 8))


def test_a_limit_that_the_call_breaks_is_refused():
    with pytest.raises(FileError, match="the size 7 is outside its own limits"):
        parse_spec({**PRODUCT, "axes": {"limits": [{"sizes": [7], "multiple": 2}]}})


def test_a_tag_leaves_a_kind_out():
    assert derived(PRODUCT, "long")
    assert not derived({**PRODUCT, "exclude": [{"tag": "long"}]}, "long")
    assert not derived({**PRODUCT, "layouts": []}, "strided")


def test_a_derived_call_that_torch_refuses_is_no_fault_of_the_spec():
    results = [judge(case) for case in derived({"op": "torch.max", "args": [{"shape": [3, 5]}]}, "empty")]
    assert {(result.status, result.checks[0].cause) for result in results} == {("skipped", "inapplicable")}


def test_a_length_at_which_the_output_would_be_its_square_is_not_tried():
    entry = {"op": "torch.outer", "dtypes": ["float32"], "args": [{"shape": [5]}, {"shape": [5]}]}
    (case,) = derived(entry, "long")
    result = judge(case)
    assert (result.status, result.checks[0].cause) == ("skipped", "inapplicable")
    assert f"{65539**2:,} elements" in result.checks[0].reason
    entry["args"] = [{"shape": [5]}, {"shape": [7]}]
    assert {judge(case).status for case in derived(entry, "long")} == {"pass"}


def test_a_slow_operator_gets_its_millions_at_the_full_level():
    slow = PRODUCT | {"axes": {"slow": True}}
    assert derived(PRODUCT, "millions") and not derived(slow, "millions")
    assert derived(slow, "millions", "full") == derived(PRODUCT, "millions", "full")

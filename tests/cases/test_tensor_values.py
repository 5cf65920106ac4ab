import itertools
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from device_cases import case_of, tensor

from opcheck.cases.data import kinds
from opcheck.cases.data.tensors import arrange, digest, make_cotangent, make_inputs
from opcheck.core import dtypes
from opcheck.core.formats import FORMATS
from opcheck.errors import CannotJudge

pytestmark = pytest.mark.filterwarnings("error")

PARAMS = {
    "fill": (0.3,),
    "uniform": (-2, 100),
    "integers": (0, 7),
    "choice": (-1, 1),
    "permutation": (9,),
    "sparse": (math.nan, math.inf),
    "points": (0.5, 6),
    "mask": (0.3,),
}
#: Those of sweeps, of a user's tensors or files and of inputs that depend on others have their own tests.
APART = tuple(f"opcheck.cases.data.{name}" for name in ("dependent", "files", "recorded"))
KINDS = [kind for kind, make in kinds.KINDS.items() if kind != "consecutive" and make.__module__ not in APART]
DTYPES = [name for name in dtypes.ALL if hasattr(torch, name)]
REAL = (*dtypes.FLOATS, *dtypes.INTEGERS)


def draw(*data, shape=(500,), dtype="float32", seed=0, **fields):
    return make_inputs(case_of("torch.abs", tensor(*shape, dtype=dtype, data=data, **fields)), seed)[0]


def every(kind, shape, names=dtypes.ORDINARY):
    params = (
        (*[1.5, -2.0, 300][: math.prod(shape)], *[7] * (math.prod(shape) - 3)) if kind == "values" else None
    )
    return [draw(kind, *(params or PARAMS.get(kind, ())), shape=shape, dtype=name) for name in names]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_serves_every_dtype_and_shape(kind):
    for shape in ((), (1,), (0, 3), (2, 2), (3, 7, 7)):
        for name, made in zip(DTYPES, every(kind, shape, DTYPES), strict=True):
            assert (made.shape, made.dtype, made.is_contiguous()) == (shape, getattr(torch, name), True)


def test_the_size_of_an_element_is_torchs():
    assert [dtypes.itemsize(name) for name in DTYPES] == [getattr(torch, name).itemsize for name in DTYPES]


def test_inputs_are_the_same_on_every_torch_and_numpy():
    """If this changes, old reports can no longer be compared with new ones."""
    released = [kind for kind in KINDS if kind not in ("triangles", "causal", "diagonal", "every")]
    assert digest(made for kind in released for made in every(kind, (3, 17, 17))) == "7968c73b"
    assert digest(every("triangles", (3, 17, 17))) == "976392fc"
    assert (
        digest([draw("uniform", -2, 100, shape=(100_001,), dtype=name) for name in dtypes.ORDINARY])
        == "e9782976"
    )


def test_values_follow_seed_case_and_position():
    case = case_of("torch.add", tensor(50), tensor(50))
    first, second = make_inputs(case, 0)
    others = [second, make_inputs(case, 1)[0], make_inputs(replace(case, id="other"), 0)[0]]
    others.append(make_cotangent(case, 0, 0, (50,), torch.float32))
    assert torch.equal(first, make_inputs(case, 0)[0])
    assert not any((first == other).any() for other in others)


@pytest.mark.parametrize("name", dtypes.FLOATS)
def test_rounding_agrees_with_torch(name):
    values = [*draw("ladder", dtype="float64").tolist(), *draw("ladder").tolist(), 1 + 2**-8, 1 + 3 * 2**-8]
    values += [-0.0, math.inf, -math.inf, 1e-40, 65519.9, 65520.0, 3.4e38]
    made = draw("values", *values, shape=(len(values),), dtype=name)
    assert digest([made]) == digest([torch.tensor(values, dtype=torch.float64).to(made.dtype)])
    assert FORMATS[name].highest == torch.finfo(made.dtype).max


def test_large_integers_stay_exact():
    values = [2**63 - 1, -(2**63), 2**53 + 1]
    assert draw("values", *values, shape=(3,), dtype="int64").tolist() == values


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize(
    "kind", ["uniform", "ladder", "moderate", "special", "distinct", "sorted", "nonzero"]
)
def test_domains_hold_after_rounding(kind, name):
    for lo, hi in ((1e-8, None), (-0.999, 1.999), (1, None), (None, 5), (0, 1), (-1e300, 1e300), (3, 90)):
        made = draw(kind, lo, hi, *([True] if kind == "special" else []), dtype=name).double()
        assert made.isfinite().all()
        assert (lo is None or made.min() >= lo) and (hi is None or made.max() <= hi), (lo, hi)


def test_normal_has_its_moments_and_keeps_its_spread():
    made = draw("normal", 3, 2, shape=(200_000,))
    assert (made.mean().item(), made.std().item()) == pytest.approx((3, 2), abs=0.02)
    assert draw("normal", 1e4, 1, dtype="bfloat16").float().std() == pytest.approx(1, abs=0.15)


def test_ladder_spans_the_dtype():
    made = draw("ladder")
    assert made.max() > 1e35 and made.min() < -1e35 and made.abs().min() < 1e-27
    widths = {abs(value).bit_length() for value in draw("ladder", dtype="int64").tolist()}
    assert widths >= set(range(64))


@pytest.mark.parametrize("name", ["float32", "bfloat16", "int64"])
def test_special_operands_cross(name):
    spec = tensor(200, dtype=name, data=("special",))
    operands = [list(map(repr, made.tolist())) for made in make_inputs(case_of("f", spec, spec, spec), 0)]
    specials = set(operands[0][:13])
    assert len(specials) == 13
    for first, second in itertools.combinations(operands, 2):
        assert set(zip(first, second, strict=True)) >= set(itertools.product(specials, repeat=2))


@pytest.mark.parametrize("size", [7, 37, 211, 4099])
def test_special_reaches_body_and_tail(size):
    made = draw("special", shape=(size,))
    assert made[0].isnan() and made[-1].isnan() and made[-2] == math.inf


def test_sparse_leaves_most_rows_clean():
    marked = draw("sparse", math.nan, shape=(12, 9)).isnan()
    assert marked.all(1).sum() == 1 and marked.any(1).sum() == 4
    assert {int(row.nonzero()) for row in marked if row.sum() == 1} == {0, 4, 8}


def test_points_have_their_neighbours():
    found = set(draw("points", 6, 0, dtype="float16").tolist())
    assert found >= {6, 6 + 2**-8, 6 - 2**-8, -6, -6 - 2**-8, 0, 2**-24, -(2**-24)}


def test_halves_reach_the_last_fraction():
    assert set(draw("halves").tolist()) >= {0.5, -2.5, 2**23 - 0.5, 2**23 + 1}


@pytest.mark.parametrize(
    ("name", "size"), [("float32", 9999), ("bfloat16", 9999), ("float16", 9999), ("int8", 256)]
)
def test_distinct(name, size):
    assert len(draw("distinct", shape=(size,), dtype=name).double().unique()) == size


def test_indices():
    latin = draw("permutation", 6, shape=(4, 6, 5), dtype="int64")
    assert 0 <= latin.min() <= latin.max() < 6
    assert all((latin.sort(axis).values.diff(dim=axis) > 0).all() for axis in range(3))
    assert set(draw("integers", -2, 3, dtype="int32").tolist()) == {-2, -1, 0, 1, 2}
    assert draw("integers", 0, 1000, dtype="bfloat16", shape=(9999,)).max() < 1000


def test_structured_kinds():
    steps = draw("sorted", shape=(3, 20)).diff()
    assert (steps >= 0).all() and (steps == 0).any()
    shares = draw("probabilities", 0, shape=(7, 3), dtype="float64")
    logs = draw("log_probabilities", 0, shape=(7, 3), dtype="float64")
    torch.testing.assert_close(shares.sum(0), torch.ones(3).double(), rtol=1e-14, atol=0)
    torch.testing.assert_close(logs.exp(), shares, rtol=1e-14, atol=0)
    rows = draw("mask", 0.02, shape=(50, 3), dtype="bool")
    assert rows.any(1).all() and not rows.all(1).any()


@pytest.mark.parametrize("name", ["float64", "complex128", "int32"])
@pytest.mark.parametrize("size", [1, 2, 5, 64])
def test_matrices(name, size):
    general, definite = (
        draw(kind, shape=(4, size, size), dtype=name).cdouble()
        for kind in ("well_conditioned", "positive_definite")
    )
    assert torch.linalg.cond(general).max() < 10
    assert torch.equal(definite, definite.mH) and torch.linalg.eigvalsh(definite).min() > 0


def test_a_large_tensor_needs_no_wide_copy():
    tracemalloc.start()
    made = draw("uniform", -2, 100, shape=(4_000_000,))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * made.nbytes
    assert np.histogram(made.numpy(), 4, (-2, 100))[0] == pytest.approx(1_000_000, rel=0.01)


@pytest.mark.parametrize(
    ("layout", "strides", "expected"),
    [
        ("transposed", None, (1, 2, 6)),
        ("sliced", None, (24, 8, 2)),
        ("offset", None, (12, 4, 1)),
        ("expanded", None, (0, 4, 1)),
        ("channels_last", None, (12, 1, 3)),
        ("strided", (40, 0, 3), (40, 0, 3)),
        ("strided", (2, 1, 1), (2, 1, 1)),
    ],
)
def test_layouts_keep_the_values(layout, strides, expected):
    spec = tensor(2, 3, 4, layout=layout, strides=strides)
    (host,) = make_inputs(case_of("f", spec), 0)
    # Like some real transfers, this one makes whatever it is given contiguous.
    placed = arrange(host, spec, lambda moved: moved.contiguous().clone())
    assert host.is_contiguous() and placed.stride() == expected and torch.equal(placed, host)


def test_digest_sees_bits_shape_and_dtype():
    zeros = torch.zeros(4)
    assert len({digest([t]) for t in (zeros, -zeros, zeros.view(2, 2), zeros.int(), zeros.bfloat16())}) == 5
    assert digest([torch.arange(8)[::2]]) == digest([torch.arange(0, 8, 2)])


def test_named_dimensions():
    spec = tensor(2, 3, names=("N", "C"))
    if hasattr(torch.Tensor, "refine_names"):
        with pytest.warns(UserWarning):
            assert arrange(make_inputs(case_of("f", spec), 0)[0], spec).names == ("N", "C")
    else:
        with pytest.raises(CannotJudge, match="no named tensors"):
            make_inputs(case_of("f", spec), 0)


def test_impossible_data_is_not_judged():
    with pytest.raises(CannotJudge, match="square"):
        draw("positive_definite", shape=(2, 3))

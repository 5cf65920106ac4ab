"""A user's own quantiser: honest kernels fall either way at its ties, and wrong ones are found elsewhere."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from judging import judge

from opcheck.cases.given.pair import Pair
from opcheck.core.traits import Traits

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def judged(kernel, reference, *inputs, **traits):
    pair = Pair(kernel, reference, inputs)
    case = replace(pair.given("users.reference"), id="given", traits=Traits(**traits))
    with pair.lent("users.reference"):
        return judge(case, pair.kernel)


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def on_ties(top, dtype=torch.float32):
    """Rows whose every other number is as near to a tie between whole levels as the dtype allows."""
    levels = (torch.arange(63) * 37 % (2 * top) - top + 0.5).repeat(16, 1)
    levels[:, 1::2] = normal(16, 31).clamp(-3, 3) * top / 4
    levels[:, 0] = top
    return (F.pad(levels, (0, 1)) * normal(16, 1, seed=1)).to(dtype)


def scaled(x, top, reciprocal):
    x = x.float()
    peak = x.abs().amax(-1, keepdim=True)
    return x * (top / peak) if reciprocal else x / (peak / top), peak / top


def int8(reciprocal=False, rounding=torch.round, top=127):
    def quantise(x):
        levels, scale = scaled(x, top, reciprocal)
        return rounding(levels).clamp(-128, 127).to(torch.int8), scale

    return quantise


def float8(reciprocal=False, by=1.0):
    def quantise(x):
        levels, scale = scaled(x, 448, reciprocal)
        return (levels * by).clamp(-448, 448).to(E4M3), scale

    return quantise


def int4(word, reciprocal=False, rounding=torch.round, swapped=False):
    def quantise(x):
        levels = (rounding(scaled(x, 7, reciprocal)[0]) + 8).long().unflatten(-1, (-1, 2 * word.itemsize))
        shifts = 4 * torch.arange(levels.shape[-1])
        return (levels << (shifts.flip(0) if swapped else shifts)).sum(-1).to(word)

    return quantise


def by_thresholds(reciprocal=False, shift=0.0):
    return lambda x: sum(scaled(x, 7, reciprocal)[0] > edge + 0.5 + shift for edge in range(-7, 7))


def by_buckets(reciprocal=False, shift=0.0):
    return lambda x: torch.bucketize(scaled(x, 7, reciprocal)[0], torch.arange(-7, 7) + 0.5 + shift)


def in_place(reciprocal=False, shift=0.0):
    def quantise(x):
        levels = scaled(x, 127, reciprocal)[0].add_(shift).round_()
        return torch.empty(x.shape, dtype=torch.int8).copy_(levels)

    return quantise


def restored(quantise, weight=None):
    def function(x):
        levels, scale = quantise(x)
        y = levels.float() * scale
        return (y if weight is None else y @ weight).to(x.dtype)

    return function


def after_norm(quantise, stored):
    return lambda x: quantise(F.rms_norm(x.float(), x.shape[-1:]).to(x.dtype if stored else torch.float32))


def off_by_one(x):
    levels, scale = int8()(x)
    levels[3, -1] += 1
    return levels, scale


WEIGHT, HALF = normal(64, 48, seed=2), normal(32, 256, dtype=torch.bfloat16)
FLOAT8_TIES = torch.tensor([448, 17, 19, 21, 23, 25, 27, 29, 31, 0.7, 5.1]) * normal(64, 1)
#: The reference, an honest kernel that differs from it, a wrong one, and the input.
CONTESTS = {
    "int8": (int8(), int8(True), int8(rounding=lambda x: (x + 0.02).round()), on_ties(127)),
    "one level": (int8(), int8(True), off_by_one, on_ties(127)),
    "from bfloat16": (int8(), int8(True), lambda x: (int8(top=127.2)(x)[0], int8()(x)[1]), HALF),
    "float8": (float8(), float8(True), float8(by=1.002), torch.cat([FLOAT8_TIES, normal(400, 11)])),
    "int4 in bytes": (
        int4(torch.uint8),
        int4(torch.uint8, True),
        int4(torch.uint8, swapped=True),
        on_ties(7),
    ),
    "int4 in words": (
        int4(torch.int32),
        int4(torch.int32, True),
        int4(torch.int32, True, torch.floor),
        on_ties(7),
    ),
    "thresholds": (by_thresholds(), by_thresholds(True), by_thresholds(shift=0.02), on_ties(7)),
    "buckets": (by_buckets(), by_buckets(True), by_buckets(shift=0.02), on_ties(7)),
    "in place": (in_place(), in_place(True), in_place(shift=0.02), on_ties(127)),
    "dequantised": (restored(int8()), restored(int8(True)), restored(off_by_one), on_ties(127)),
    "a product": (
        *(restored(q, WEIGHT) for q in (int8(), int8(True), int8(top=100))),
        torch.cat([on_ties(127), normal(4, 64) * 50]),
    ),
    "after a norm": (
        after_norm(int8(), False),
        after_norm(int8(), True),
        after_norm(int8(rounding=torch.trunc), False),
        HALF,
    ),
}


@pytest.mark.parametrize("name", CONTESTS)
def test_a_quantiser_may_fall_either_way_only_at_a_tie(name):
    reference, honest, wrong, x = CONTESTS[name]
    ours, theirs = (y[0] if isinstance(y, tuple) else y for y in (honest(x), reference(x)))
    assert (ours.double() - theirs.double()).abs().max() > 1e-3, "the input has no tie"
    assert judged(honest, reference, x).status == "pass"
    assert judged(wrong, reference, x).status == "mismatch"


def test_an_input_that_was_not_computed_is_held_to_the_ties_of_the_reference():
    x = torch.tensor([0.5, 1.5, 2.5, 17.0, 19.0])
    assert judged(lambda x: (x + 0.5).floor().char(), lambda x: x.round().char(), x).status == "mismatch"
    assert judged(lambda x: (x * 1.000001).to(E4M3), lambda x: x.to(E4M3), x).status == "mismatch"


def test_a_zero_point_gives_no_room():
    def reference(x):
        return ((x / 0.1).round() + 3).char()

    assert judged(lambda x: reference(x) - 1, reference, normal(50)).checks[0].failed == 50


def test_a_comparison_with_the_maximum_gives_no_room():
    def reference(x):
        return (y := x * 0.3) >= y.amax(-1, keepdim=True)

    assert judged(lambda x: x > 99, reference, normal(5, 9)).checks[0].failed == 5


def test_the_scale_of_an_mx_block_may_fall_either_way_together_with_its_elements():
    def mx(exponent_of):
        def quantise(x):
            exponent = exponent_of(x.abs().amax(-1, keepdim=True)) - 8
            return (x / exponent.exp2()).clamp(-448, 448).to(E4M3), (exponent + 127).to(torch.uint8)

        return quantise

    x = normal(8, 32) * 100
    x[0, 0] = 1024 - 2.0**-14
    by_bits, by_logarithm = mx(lambda peak: peak.frexp()[1] - 1.0), mx(lambda peak: peak.log2().floor())
    assert by_bits(x)[1][0] != by_logarithm(x)[1][0]
    assert judged(lambda x: by_logarithm(x), by_logarithm, x).status == "pass"
    assert judged(by_bits, by_logarithm, x).status == "pass"
    assert judged(mx(lambda peak: peak.log2().ceil()), by_logarithm, x).status == "mismatch"


@pytest.mark.parametrize("dtype", [E4M3, E5M2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz])
@pytest.mark.parametrize("saturates", [True, False])
def test_saturation_is_as_stated(dtype, saturates):
    top = torch.finfo(dtype).max
    x = torch.tensor([1.0, top * 1.01, top * 2, -torch.inf, torch.nan])
    beyond = x * torch.inf if dtype is E5M2 else x * torch.nan
    kernels = {
        True: lambda x: x.clamp(-top, top).to(dtype),
        False: lambda x: x.where(x.abs() < top * 1.02, beyond).to(dtype),
    }
    for its_own, kernel in kernels.items():
        result = judged(kernel, lambda x: x.to(dtype), x, saturates=saturates)
        assert result.status == ("pass" if its_own == saturates else "mismatch")

"""The suite `quantised`, and a user's own low-precision tensors, each with an honest and a faulty kernel."""

from functools import cache

import ml_dtypes
import numpy as np
import pytest
import torch
from judging import judge

import opcheck
from opcheck.cases.data.kinds import generate
from opcheck.cases.expand.specs import expand
from opcheck.core import dtypes
from opcheck.core.case import Data
from opcheck.core.formats import FORMATS
from opcheck.spec.load import load_specs
from opcheck.sweep.blocks import blocks_of

E4M3 = torch.float8_e4m3fn


@cache
def cases_of(name):
    (spec,) = (spec for spec in load_specs(suites=["quantised"]) if spec.name == name)
    return list(expand(spec, "standard"))


def by_ml_dtypes(x, dtype):
    """Another library's rounding. Beyond the range it does as the installed torch."""
    with np.errstate(all="ignore"):
        levels = x.float().numpy().astype(getattr(ml_dtypes, str(dtype).removeprefix("torch.")))
    beyond = x.float().abs() > torch.finfo(dtype).max
    bits = torch.from_numpy(levels.view(np.uint8)).where(~beyond, x.to(dtype).view(torch.uint8))
    return bits.contiguous().view(dtype)


def by_table(x, dtype, subnormals=True):
    table = torch.from_numpy(
        np.arange(256, dtype=np.uint8).view(FORMATS[str(x.dtype)[6:]].storage).astype("f4")
    )
    table = table.where(subnormals | ~(table.abs() < torch.finfo(x.dtype).tiny), 0 * table)
    return table[x.view(torch.uint8).long()].to(dtype).contiguous()


def scaled_mm(accumulator):
    def kernel(a, b, scale_a, scale_b, bias=None, out_dtype=None, use_fast_accum=False):
        if scale_b.numel() > 1 and len(scale_b) > 1:
            scale_b = scale_b.repeat_interleave(128, 1)
        left, right = torch.atleast_2d(scale_a, scale_b)
        total = torch.zeros(len(a), b.shape[1])
        for at, (x, y) in enumerate(zip(a.float().split(128, 1), b.float().split(128), strict=True)):
            scale = left[:, at % left.shape[1], None] * right[at % len(right)]
            total = (total + x @ y * scale).to(accumulator).float()
        return (total if bias is None else total + bias).to(out_dtype or a.dtype)

    return kernel


def grouped_mm(late=0):
    def kernel(a, b, offs=None):
        x, y = a.float(), b.float()
        if offs is None:
            return (x @ y).to(a.dtype)
        length = len(x) if y.dim() == 3 else y.shape[1] if x.dim() == 3 else len(y)
        groups = (torch.arange(length)[:, None] >= offs[:-1] + late).sum(1)
        member = torch.eye(len(offs))[groups]
        sums = {(2, 3): "mk,gkn,mg->mn", (3, 2): "gmk,kn,ng->mn", (2, 2): "mk,kn,kg->gmn"}
        return torch.einsum(sums[x.dim(), y.dim()], x, y, member).to(a.dtype).contiguous()

    return kernel


def int4_mm(spoil=lambda scales_and_zeros: scales_and_zeros):
    return lambda x, w, group, both: torch._weight_int4pack_mm_for_cpu(x, w, group, spoil(both))


KERNELS = {
    # Rounding twice goes wrong only right beside a tie.
    "to_float8": (by_ml_dtypes, lambda x, dtype: by_ml_dtypes(x.half() if x.numel() > 9999 else x, dtype)),
    "from_float8": (by_table, lambda x, dtype: by_table(x, dtype, subnormals=False)),
    "_scaled_mm": (scaled_mm(torch.float32), scaled_mm(torch.float16)),
    "_int_mm": (lambda a, b: a.int() @ b.int(), lambda a, b: (a.float() @ b.float()).int()),
    "_grouped_mm": (grouped_mm(), grouped_mm(late=1)),
    "_weight_int8pack_mm": (
        lambda x, w, scales: x @ w.T.to(x.dtype) * scales,
        lambda x, w, scales: x @ w.clamp(min=-127).T.to(x.dtype) * scales,
    ),
    "_weight_int4pack_mm_for_cpu": (int4_mm(), int4_mm(lambda both: both[:1].expand_as(both).contiguous())),
}


def test_every_spec_of_the_suite_has_its_kernels():
    assert {spec.name for spec in load_specs(suites=["quantised"])} == set(KERNELS)


@pytest.mark.parametrize("name", KERNELS)
def test_the_catalog_passes_an_honest_kernel_and_fails_a_faulty_one(name):
    honest, faulty = KERNELS[name]
    results = [judge(case, honest) for case in cases_of(name)]
    assert [result for result in results if result.status != "pass"] == []
    assert any(judge(case, faulty).status == "mismatch" for case in cases_of(name))


@pytest.mark.parametrize("dtype", dtypes.NARROW)
def test_data_stays_inside_the_range_and_every_number_is_drawn(dtype):
    form = FORMATS[dtype]
    for data in (Data("normal", (0, 1e5)), Data("moderate"), Data("points", (1e30,)), Data("ladder")):
        assert np.isfinite(form.load(generate(data, (300,), dtype, "key"))).all()
    assert len(set(generate(Data("every"), (256,), dtype, "key").view(np.uint8))) == 256
    assert form.step(form.highest, 1) == form.highest > form.step(form.highest, -1)


@pytest.mark.parametrize("saturates", [True, False])
def test_a_sweep_of_a_cast_holds_it_to_the_stated_saturation(saturates):
    (case,) = blocks_of("torch.Tensor.to", "bfloat16", {"dtype": "float8_e5m2"}, False, [], saturates)
    check = judge(case, sweep_bins=512).checks[0]
    assert check.sweep.inputs == 65536
    assert check.sweep.failing == ([("-inf", -61440.0), (61440.0, "inf")] if saturates else [])


def test_a_reference_may_call_a_product_that_has_no_float64_kernel():
    def reference(x, weight, scale):
        step = x.abs().amax() / 448
        return torch._scaled_mm((x / step).to(E4M3), weight.T, step, scale, out_dtype=torch.float32)

    def kernel(x, weight, scale, top=448):
        by = top / x.abs().amax()
        return (x * by).to(E4M3).float() @ weight.float().T * (scale / by)

    torch.manual_seed(0)
    given = {"reference": reference, "level": "smoke"}
    given["inputs"] = torch.randn(9, 32), (torch.randn(16, 32) * 90).to(E4M3), torch.tensor(0.01)
    opcheck.check(kernel, **given)
    with pytest.raises(opcheck.CheckFailed, match="mismatch"):
        opcheck.check(lambda *inputs: kernel(*inputs, top=440), **given)


@pytest.mark.parametrize("scales", ["uint8", "float8_e8m0fnu"][: 1 + hasattr(torch, "float8_e8m0fnu")])
def test_mx_blocks_of_packed_e2m1_as_inputs(scales):
    def restore(packed, scale, order=1):
        packed = packed.view(torch.uint8)
        sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        codes = torch.stack((packed & 15, packed >> 4)[::order], -1).flatten(-2).long()
        power = torch.exp2(scale.view(torch.uint8) - 127.0).repeat_interleave(32, -1)
        return torch.cat([sizes, -sizes])[codes] * power

    torch.manual_seed(0)
    packed, scale = torch.randint(256, (5, 48)).byte(), torch.randint(120, 131, (5, 3)).byte()
    packed = packed if scales == "uint8" else packed.view(getattr(torch, "float4_e2m1fn_x2", torch.uint8))
    given = {"reference": restore, "inputs": (packed, scale.view(getattr(torch, scales))), "level": "smoke"}
    opcheck.check(lambda packed, scale: restore(packed, scale), **given)
    with pytest.raises(opcheck.CheckFailed, match="mismatch"):
        opcheck.check(lambda packed, scale: restore(packed, scale, order=-1), **given)

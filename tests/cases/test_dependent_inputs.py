"""Inputs that depend on each other agree at every size, and calls that only write are judged by that."""

import pytest
import torch
from judging import case_of, judge

from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators import references
from opcheck.errors import CannotJudge, FileError
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.edits import axis_groups
from opcheck.spec.load import load_specs, parse_spec


def whole(shape, **kind):
    return {"shape": shape, "dtype": "int32", **kind}


def drawn(*tensors, seed=0):
    return make_inputs(case_of("torch.add", *tensors), seed)


@pytest.mark.parametrize("seed", range(5))
def test_splits_of_one_total_are_one_split(seed):
    counts, ends, offsets, more, filled = drawn(
        *(whole([6], counts=40), whole([6], ends=40), whole([7], offsets=40)),
        *(whole([6], counts=90), whole([6], counts=[40, 2])),
        seed=seed,
    )
    assert counts.cumsum(0).tolist() == ends.tolist() == offsets[1:].tolist()
    assert (offsets[0], ends[-1], more.sum(), filled.sum()) == (0, 40, 90, 40)
    assert counts.min() == 0 and filled.min() == 2 and (more >= counts).all()
    assert not counts.equal(drawn(whole([6], counts=40), seed=seed + 1)[0])


@pytest.mark.parametrize("seed", range(5))
def test_a_block_table_is_padded_where_its_sequences_end(seed):
    table, lengths, slots = drawn(
        whole([5, 3], block_table=[20, -1]),
        whole([5], lengths=[3, 16]),
        whole([30], slots=[2, 16, -1]),
        seed=seed,
    )
    assert (table >= 0).equal(16 * torch.arange(3) < lengths[:, None])
    assert lengths.max() == 48 and 1 <= lengths.min() <= 16 and (lengths % 16 == 1).any()
    for tensor, room in ((table, 20), (slots, 32)):
        used = tensor[tensor >= 0]
        assert len(used.unique()) == len(used) < tensor.numel() and used.max() < room


def test_each_block_of_a_quantised_tensor_reaches_the_end_of_the_range():
    blocks, columns, scales, exponents = drawn(
        {"shape": [3, 40], "dtype": "int8", "quantised": [16]},
        {"shape": [3, 40], "dtype": "int8", "quantised": [-1, 1]},
        {"shape": [3, 3], "scales": 127},
        {"shape": [99], "dtype": "uint8", "scales": 448},
    )
    assert all((part.abs().amax(1) == 127).all() for part in blocks.split(16, 1))
    assert (columns.abs().amax(0) == 127).all() and blocks.abs().median() < 90
    assert ((127 * scales >= 0.25) & (127 * scales <= 4)).all()
    assert set(exponents.tolist()) == set(range(127 - 11, 127 - 6))


def test_derived_cases_keep_the_inputs_in_agreement():
    spec = {
        "op": "torch.add",
        "traits": {},
        "args": [
            {"shape": [45, 96], "dtype": "int8", "quantised": [32]},
            {"shape": [45, 3], "scales": 127},
            whole([6], offsets=45),
            whole([5, 4], block_table=23),
            whole([5], lengths=[4, 16]),
            {"shape": [23, 16]},
        ],
    }
    seen = set()
    for case in expand(parse_spec(spec)):
        assert not case.large
        if case.numel < 5000:
            x, scales, offsets, table, lengths, cache = make_inputs(case, 0)
            assert scales.shape == (len(x), -(-x.shape[1] // 32))
            assert len(offsets) == len(table) + 1 and offsets[-1] == len(x) and (offsets.diff() >= 0).all()
            assert (table < len(cache)).all() and (lengths <= table.shape[1] * cache.shape[1]).all()
            seen |= set(enumerate((*x.shape, *table.shape, *cache.shape)))
    assert all(sum(axis == at for at, _ in seen) > 1 for axis in range(6))


def test_a_reproducer_keeps_the_sizes_that_values_were_drawn_for():
    case = case_of("torch.add", {"shape": [45, 8]}, whole([6], offsets=45), {"shape": [5, 8]})
    assert {place for group in axis_groups(ConcreteCase(case)) for place in group} == {("0", 1), ("2", 1)}


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        ("shape: [4], counts: [7, 2]", "4 groups of at least 2 do not fit in 7"),
        ("shape: [1], offsets: 7", "needs a last size of 2 or more"),
        ("shape: [4], ends: -1", "a whole number, 0 or more"),
        ("shape: [4], ends: 2.5", "a whole number"),
        ("shape: [4], ends: true", "a whole number"),
        ("shape: [4], ends: []", "of which the first is required"),
        ("shape: [4], ends: 9, layout: expanded", "a layout that repeats"),
        ("shape: [4], lengths: [3, 0]", "room for one element"),
        ("shape: [4], block_table: 9", "has the shape"),
        ("shape: [2, 4], block_table: 3", "does not fit in a cache of 3"),
        ("shape: [9], slots: [2, 4]", "9 different slots do not fit in 8"),
        ("shape: [9], slots: [1000000, 1000000]", "over the limit"),
        ("shape: [9], quantised: [1, 32]", "a block of 2 dimensions"),
        ("shape: [9], quantised: 0", "the sizes of a block"),
        ("shape: [9], scales: 0", "the largest level"),
    ],
)
def test_an_impossible_recipe_is_refused_with_its_line(tmp_path, tensor, cause):
    (tmp_path / "spec.yaml").write_text(f"op: torch.neg\ncases:\n  - args: [{{{tensor}}}]\n")
    with pytest.raises(FileError, match=f"spec.yaml:3.*{cause}"):
        load_specs([str(tmp_path / "spec.yaml")])


def test_offsets_that_their_dtype_cannot_hold_are_not_rounded():
    with pytest.raises(CannotJudge, match="cannot hold"):
        drawn({"shape": [4], "dtype": "bfloat16", "ends": 1001})


def test_a_causal_mask():
    assert drawn({"shape": [2, 3, 4], "dtype": "bool", "causal": True})[0].equal(
        torch.ones(2, 3, 4).triu(1) > 0
    )


def store(fault):
    def kernel(key, value, key_cache, value_cache, slots):
        for cache, new in ((key_cache, key), (value_cache, value))[: 1 if fault == "no values" else 2]:
            cache.flatten(0, 1)[slots.long()] = new
        if fault == "neighbour":
            key_cache.flatten(0, 1)[min(set(range(80)) - set(slots.tolist()))] = 0
        if fault == "input":
            key.zero_()

    return kernel


def attention(fault):
    def kernel(query, key_cache, value_cache, kv_heads, heads, scale, table, lengths, out):
        k, v = (
            c[table.long()].flatten(1, 2).repeat_interleave(heads // kv_heads, 2)
            for c in (key_cache, value_cache)
        )
        seen = {"whole blocks": (lengths + 15) // 16 * 16, "one more": lengths + 1}.get(fault, lengths)
        scores = scale * torch.einsum("bhd,bshd->bhs", query.float(), k.float())
        weights = scores.masked_fill(torch.arange(k.shape[1]) >= seen[:, None, None], -torch.inf).softmax(-1)
        result = torch.einsum("bhs,bshd->bhd", weights.to(query.dtype).float(), v.float())
        out[: -1 if fault == "last row" else None] = result[: -1 if fault == "last row" else None]

    return kernel


@pytest.fixture(scope="module")
def plain():
    specs = load_specs(suites=["fused"])
    return {spec.name: next(expand(spec, "smoke")) for spec in specs if "_npu_" in spec.op}


@pytest.mark.parametrize(
    ("name", "kernel", "failing"),
    [
        ("_npu_reshape_and_cache", store(None), []),
        ("_npu_reshape_and_cache", store("no values"), ["updated[3]"]),
        ("_npu_reshape_and_cache", store("neighbour"), ["updated[2]"]),
        ("_npu_reshape_and_cache", store("input"), ["inputs"]),
        ("_npu_paged_attention", attention(None), []),
        ("_npu_paged_attention", attention("whole blocks"), ["updated[8]"]),
        ("_npu_paged_attention", attention("one more"), ["updated[8]"]),
        ("_npu_paged_attention", attention("last row"), ["updated[8]"]),
    ],
)
def test_a_call_that_returns_nothing_is_judged_by_what_it_writes(plain, name, kernel, failing):
    assert getattr(references, name).__annotations__["return"] == "None"
    result = judge(plain[name], kernel)
    assert [check.name for check in result.checks if check.status != "pass"] == failing
    assert result.status == ("mismatch" if failing else "pass")

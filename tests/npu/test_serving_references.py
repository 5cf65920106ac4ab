"""The references of the serving operators against loops, or against the same mathematics by another road."""

import math
from itertools import product

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from opcheck.cases.operators import references as ref

tensor = torch.tensor


def same(got, expected):
    assert_close(got, expected, rtol=1e-11, atol=1e-12)


def data(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed + sum(shape)))


def levels(*shape, seed=0):
    return (40 * data(*shape, seed=seed)).clamp(-127, 127).to(torch.int8)


def attended(q, keys, values, scale):
    """One query of [heads, width] on lists of [kv heads, width]: the result, and the log-sum-exp."""
    rows, sums = [], []
    for head in range(len(q)):
        shared = head * len(keys[0]) // len(q)
        weights = [math.exp(scale * q[head] @ key[shared]) for key in keys]
        rows.append(sum(w * value[shared] for w, value in zip(weights, values, strict=True)) / sum(weights))
        sums.append([math.log(sum(weights))])
    return torch.stack(rows), tensor(sums, dtype=torch.float64)


#: Two sequences in a cache of five blocks of three tokens. The 9 is padding, and must not be read.
KEYS, VALUES, TABLE, LENGTHS = data(5, 3, 2, 4), data(5, 3, 2, 4, seed=1), tensor([[4, 1], [2, 9]]), [5, 3]


def tokens(cache, sequence, count):
    return [cache[TABLE[sequence, at // 3], at % 3] for at in range(count)]


def test_paged_attention():
    q, out = data(2, 4, 4), torch.zeros(2, 4, 4).double()
    each = [attended(q[b], tokens(KEYS, b, n), tokens(VALUES, b, n), 0.3)[0] for b, n in enumerate(LENGTHS)]
    assert ref._npu_paged_attention(q, KEYS, VALUES, 2, 4, 0.3, TABLE, tensor(LENGTHS), out) is None
    same(out, torch.stack(each))
    how = {"num_heads": 4, "num_key_value_heads": 2, "scale": 0.3, "input_layout": "BNSD", "block_size": 3}
    how |= {"block_table": TABLE, "actual_seq_lengths_kv": LENGTHS}
    for arrange in (lambda cache: cache.flatten(2), lambda cache: cache.transpose(1, 2)):
        (got,) = ref.npu_fused_infer_attention_score(q[:, :, None], arrange(KEYS), arrange(VALUES), **how)
        same(got[:, :, 0], out)


@pytest.mark.parametrize(("mode", "seen"), [(0, [5, 5, 3, 3]), (2, [1, 2, 1, 2]), (3, [4, 5, 2, 3])])
def test_packed_queries_on_a_paged_cache_with_a_rotary_part(mode, seen):
    q, q_rope, k_rope = data(4, 4, 4), data(4, 4, 2), data(5, 3, 2, 2)
    whole_q, whole_k = torch.cat((q, q_rope), -1), torch.cat((KEYS, k_rope), -1)
    each = [
        attended(whole_q[t], tokens(whole_k, t // 2, n), tokens(VALUES, t // 2, n), 0.3)
        for t, n in enumerate(seen)
    ]
    got = ref.npu_fused_infer_attention_score_v2(
        *(q, KEYS.flatten(2), VALUES.flatten(2)),
        query_rope=q_rope,
        key_rope=k_rope.flatten(2),
        atten_mask=torch.ones(8, 8).triu(1).bool() if mode else None,
        actual_seq_qlen=[2, 4],
        actual_seq_kvlen=LENGTHS,
        block_table=TABLE,
        num_query_heads=4,
        num_key_value_heads=2,
        softmax_scale=0.3,
        input_layout="TND",
        sparse_mode=mode,
        block_size=3,
        return_softmax_lse=True,
    )
    same(got, tuple(map(torch.stack, zip(*each, strict=True))))


@pytest.mark.parametrize("layout", ["BNSD", "BSND", "BSH", "BNSD_BSND"])
def test_attention_on_padded_batches(layout):
    q, k, v, mask = data(2, 4, 3, 6), data(2, 2, 5, 6), data(2, 2, 5, 6, seed=1), data(2, 1, 3, 5) > 0.5
    mask[..., 0] = False
    visible = ~mask & (torch.arange(5) < tensor([5, 2]).view(2, 1, 1, 1))
    expected = functional.scaled_dot_product_attention(q, k, v, visible, scale=0.3, enable_gqa=True)
    forms = {"BNSD": lambda t: t, "BSND": lambda t: t.transpose(1, 2)}
    forms["BSH"] = lambda t: t.transpose(1, 2).flatten(2)
    got = ref.npu_prompt_flash_attention(
        *map(forms[layout.split("_")[0]], (q, k, v)),
        atten_mask=mask,
        num_heads=4,
        scale_value=0.3,
        input_layout=layout,
        num_key_value_heads=2,
        actual_seq_lengths_kv=[5, 2],
        sparse_mode=1,
    )
    same(got, forms[layout.split("_")[-1]](expected))


def test_attention_on_packed_sequences():
    q, k, v, out = data(5, 4, 6), data(5, 2, 6), data(5, 2, 6, seed=1), torch.zeros(5, 4, 6).double()
    own = [slice(0, 2)] * 2 + [slice(2, 5)] * 3
    ref._npu_flash_attention_unpad(q, k, v, tensor([2, 3]), 0.3, 4, 2, out)
    same(out, torch.stack([attended(q[t], k[part], v[part], 0.3)[0] for t, part in enumerate(own)]))
    how = {"actual_seq_lengths": [2, 5], "actual_seq_lengths_kv": [2, 5], "input_layout": "TND"}
    same(ref.npu_fused_infer_attention_score(q, k, v, num_heads=4, scale=0.3, **how), (out,))


def test_attention_update_joins_parts_of_the_keys():
    q, k, v = data(4, 6), data(7, 4, 6), data(7, 4, 6, seed=1)
    outs, sums = zip(*(attended(q, k[part], v[part], 1) for part in (slice(2), slice(2, 7))), strict=True)
    out, total = attended(q, k, v, 1)
    same(ref.npu_attention_update([each[:, 0] for each in sums], outs, 1), (out, total[:, 0]))


def test_writes_to_a_cache():
    new, slots, expected = data(3, 2, 4), tensor([7, 0, 14]), [KEYS.clone(), VALUES.clone()]
    for token, slot in zip(new, slots, strict=True):
        expected[0].view(15, 2, 4)[slot], expected[1].view(15, 2, 4)[slot] = token, -token
    caches = [KEYS.clone(), VALUES.clone()]
    ref._npu_reshape_and_cache(new, -new, *caches, slots)
    same(caches, expected)
    caches = [KEYS.clone(), VALUES.clone()]
    ref.npu_scatter_pa_kv_cache(new, -new, *caches, slots, cache_mode="Norm")
    same(caches, expected)
    pieces = [torch.zeros(5, 4, 3, 2).double() for _ in range(2)]
    ref.npu_scatter_pa_kv_cache(new, -new, *pieces, slots)
    for (token, slot), at in product(enumerate(slots), range(8)):
        assert pieces[0][slot // 3, at // 2, slot % 3, at % 2] == new[token].flatten()[at]
    assert pieces[0].count_nonzero() == new.numel()
    with pytest.raises(ValueError, match="slots must differ"):
        ref._npu_reshape_and_cache(new, new, *caches, tensor([1, 1, 2]))


def test_gather_from_a_cache():
    k, v = torch.zeros(2, 5, 2, 4).double()
    how = {"seq_offset": tensor([3, 0]), "is_seq_lens_cumsum": True}
    ref.npu_gather_pa_kv_cache(KEYS, VALUES, TABLE, tensor([0, 2, 5]), k, v, **how)
    same([k, v], [torch.stack(tokens(cache, 0, 5)[3:] + tokens(cache, 1, 3)) for cache in (KEYS, VALUES)])


def test_scatter_nd_update():
    x, updates = data(3, 4, 2), data(2, 2)
    expected = x.clone()
    expected[2, 1], expected[0, 3] = updates
    same(ref.npu_scatter_nd_update_(x, tensor([[2, 1], [0, 3]]), updates), expected)


def turned(first, second, angle):
    """Pairs as complex numbers, rotated, and given back as two halves."""
    rotated = torch.complex(first, second) * torch.polar(torch.ones_like(angle), angle)
    return torch.cat((rotated.real, rotated.imag), -1)


def test_rotary_embeddings_of_given_angles():
    q, k, angle = data(2, 1, 3, 8), data(2, 1, 3, 8, seed=1), data(2, 1, 3, 4)
    cos, sin = angle.cos().tile(2), angle.sin().tile(2)
    same(ref.npu_interleave_rope(q, cos, sin), turned(q[..., ::2], q[..., 1::2], angle))
    expected = tuple(turned(*x.chunk(2, -1), angle) for x in (q, k))
    assert ref.npu_apply_rotary_pos_emb(q, k, cos, sin)[0] is q
    same((q, k), expected)


def test_rotary_embeddings_from_a_table():
    angles, positions, q = data(9, 3), tensor([[8, 0], [1, 2], [5, 5]]), data(2, 16)
    table, heads = torch.cat((angles.cos(), angles.sin()), -1), q.view(2, 2, 8)
    mixed = torch.stack([angles[positions[row], at] for at, row in enumerate((0, 0, 2))], -1)
    expected = torch.cat((turned(heads[..., :3], heads[..., 3:6], mixed[:, None]), heads[..., 6:]), -1)
    got = ref.npu_mrope(positions, q, q[:, :8], table, 8, mrope_section=[2, 0, 1])
    same(got, (expected.flatten(1), expected[:, 0]))
    for is_neox, order in ((True, [0, 1, 2, 3, 4, 5]), (False, [0, 2, 4, 1, 3, 5])):
        q, k = data(2, 6), data(2, 6, seed=1)
        expected = [turned(*x[:, order].chunk(2, -1), angles[positions[0]]) for x in (q, k)]
        ref._npu_rotary_embedding(positions[0], q, k, 6, table, is_neox)
        same([q[:, order], k[:, order]], expected)


def test_kv_rmsnorm_rope_cache():
    kv, gamma, angle, index = data(2, 1, 2, 10), data(6), data(2, 1, 2, 2), tensor([[2, 0], [1, 2]])
    given = (kv, gamma, angle.cos().tile(2), angle.sin().tile(2))
    new = turned(kv[..., 6::2], kv[..., 7::2], angle), functional.rms_norm(kv[..., :6], (6,), gamma, 0.1)
    rows = ref.npu_kv_rmsnorm_rope_cache(*given, index, data(2, 1, 3, 4), data(2, 1, 3, 6), epsilon=0.1)
    how = {"epsilon": 0.1, "cache_mode": "PA", "is_output_kv": True}
    paged = ref.npu_kv_rmsnorm_rope_cache(
        *given, tensor([5, 0, 1, 3]), data(3, 2, 1, 4), data(3, 2, 1, 6), **how
    )
    same(paged[2:], new)
    for at, (b, s) in product(range(2), product(range(2), range(2))):
        same(rows[at][b, 0, index[b, s]], new[at][b, 0, s])
        same(paged[at].flatten(0, 2)[[5, 0, 1, 3][2 * b + s]], new[at][b, 0, s])


@pytest.mark.parametrize(("summed", "sigmoid"), list(product((0, 1), (0, 1))))
def test_gating(summed, sigmoid):
    x, bias = data(6, 12), data(12) / 4
    how = {"bias": bias, "k_group": 2, "group_count": 4, "routed_scaling_factor": 2.5, "eps": 0.1}
    got = ref.npu_moe_gating_top_k(x, 3, group_select_mode=summed, norm_type=sigmoid, out_flag=True, **how)
    for row, weights, experts, all_shares in zip(x, *got, strict=True):
        shares = 1 / (1 + (-row).exp()) if sigmoid else row.exp() / row.exp().sum()
        score = (shares + bias).tolist()
        groups = sorted((sum(sorted(score[at : at + 3])[-1 - summed :]), at) for at in range(0, 12, 3))[-2:]
        best = sorted((e for _, at in groups for e in range(at, at + 3)), key=score.__getitem__)[:2:-1]
        assert experts.tolist() == best
        same(
            (weights, all_shares), (2.5 * shares[best] / (shares[best].sum() + 0.1 if sigmoid else 1), shares)
        )


def test_group_topk():
    for summed, expected in ((1, [9, 1, 0, 0, 0, 0]), (2, [0, 0, 6, 5, 0, 0])):
        x = tensor([[9.0, 1, 6, 5, 2, 3]])
        ref._npu_group_topk(x, k=1, group_num=3, n=summed)
        assert x.tolist() == [expected]


def test_tokens_go_to_their_experts_and_come_back():
    x, experts, probs = data(3, 4), tensor([[2, 0], [0, 3], [2, 0]]), data(3, 2)
    sources, places = [0, 1, 2, 0, 2, 1], [3, 0, 1, 5, 4, 2]
    rows, index = ref.npu_moe_token_permute(x, experts)
    assert rows.equal(x[sources]) and index.tolist() == places
    assert ref.npu_moe_token_permute(x, experts, 4)[0].equal(rows[:4])
    work = tensor([1, 1, 1, 3, 3, 4]).unsqueeze(1)
    expected = x * (probs * (experts + 1)).sum(1, keepdim=True)
    same(ref.npu_moe_token_unpermute(rows * work, index, probs), expected)

    how = {"expert_num": 4, "expert_tokens_num_flag": True}
    got = ref.npu_moe_init_routing_v2(x, experts, scale=probs[:, 0], **how)
    assert [t.tolist() for t in got] == [rows.tolist(), places, [3, 3, 5, 6], probs[sources, 0].tolist()]
    smooth = data(4, 4)
    got = ref.npu_moe_init_routing_v2(
        x, experts, scale=smooth, quant_mode=1, expert_tokens_num_type=1, row_idx_type=1, **how
    )
    assert [t.tolist() for t in got[1:3]] == [[1, 2, 5, 0, 4, 3], [3, 0, 2, 1]]
    is_dynamic(got[0], got[3], rows * smooth[[0, 0, 0, 2, 2, 3]])


def test_top_k_top_p():
    logits = tensor([[0.1, 0.4, 0.05, 0.3, 0.15]] * 3).log()
    got = ref.npu_top_k_top_p(logits, tensor([1.0, 0.75, 0.0]), tensor([4, 3, 5]))
    # Among the best three, 0.4 and 0.3 have 82%.
    kept = tensor([[1, 1, 0, 1, 1], [0, 1, 0, 1, 0], [0, 1, 0, 0, 0]]).bool()
    assert got.equal(logits.where(kept, -math.inf))


def test_clipped_swiglu():
    def one(gate, value):
        return min(gate, 1) / (1 + math.exp(-2 * min(gate, 1))) * (max(min(value, 1), -1) + 0.5)

    x, how = tensor([[3.0, -2.0, -1.5, 0.25]]).double(), {"alpha": 2, "limit": 1, "bias": 0.5}
    assert ref.npu_clipped_swiglu(x, **how)[0].tolist() == pytest.approx([one(3, -2), one(-1.5, 0.25)])
    halves = ref.npu_clipped_swiglu(x.T, dim=0, interleaved=False, **how)
    assert halves[:, 0].tolist() == pytest.approx([one(3, -1.5), one(-2, 0.25)])


def test_grouped_products():
    x, weight, bias, expert = data(5, 4), data(3, 4, 2), data(3, 2), [0, 0, 2, 2, 2]
    expected = torch.einsum("tk,tkn->tn", x, weight[expert]) + bias[expert]
    how = {"group_type": 0, "split_item": 2}
    same(ref.npu_grouped_matmul([x], [weight], bias=[bias], group_list=tensor([2, 2, 5]), **how), [expected])
    how |= {"group_list": tensor([2, 0, 3]), "group_list_type": 1}
    same(ref.npu_grouped_matmul([x], list(weight), bias=list(bias), **how), [expected])
    lists = ref.npu_grouped_matmul([x[:2], x[2:]], list(weight[::2]), bias=list(bias[::2]), group_type=-1)
    same(lists, [expected[:2], expected[2:]])

    a, b, per_token, added = levels(5, 4), levels(3, 4, 2), data(5), levels(3, 2).int()
    sums = torch.einsum("tk,tkn->tn", a.double(), b[expert].double()) + added[expert]
    how |= {"bias": [added], "scale": [bias], "per_token_scale": [per_token], "output_dtype": torch.float64}
    same(ref.npu_grouped_matmul([a], [b], **how), [sums * bias[expert] * per_token[:, None]])

    gradient = weight.index_add(0, tensor(expert), x[:, :, None] * expected[:, None])
    same(ref.npu_grouped_matmul_add_(weight, x, expected, tensor([2, 2, 5])), gradient)
    total = weight.sum(0)
    ref._npu_matmul_add_fp32(x, expected, total)
    same(total, gradient.sum(0))
    with pytest.raises(ValueError, match="do not split 5 rows"):
        ref.npu_grouped_matmul_add_(weight, x, expected, tensor([2, 2, 4]))


def test_transpose_batchmatmul():
    x, weight = data(3, 4, 5), data(4, 5, 2)
    expected = torch.einsum("mbk,bkn->mbn", x, weight)
    same(ref.npu_transpose_batchmatmul(x, weight, perm_x1=[1, 0, 2]), expected)
    split = ref.npu_transpose_batchmatmul(x.transpose(0, 1), weight, batch_split_factor=2)
    same(split, torch.stack((expected[:, :2].flatten(1), expected[:, 2:].flatten(1))))


def test_quantised_products():
    a, b, scale, per_token, bias = levels(3, 6), levels(6, 2), data(2), data(3), data(2, seed=1)
    restored = (a * per_token[:, None]) @ (b * scale)
    how = {"pertoken_scale": per_token, "output_dtype": torch.float64}
    same(ref.npu_quant_matmul(a, b, scale, bias=bias, **how), restored + bias)
    got = ref.npu_quant_matmul(a, b, scale, bias=tensor([700, -9]).int(), **how)
    same(got, restored + per_token.outer(scale * tensor([700, -9])))
    x, scales, offsets = data(3, 6), data(2, 2), data(2, 2, seed=1)
    expected = bias + sum(x[:, k].outer((b[k] + offsets[k // 4]) * scales[k // 4]) for k in range(6))
    same(ref.npu_weight_quant_batchmatmul(x, b, scales, offsets, bias=bias, antiquant_group_size=4), expected)


def is_dynamic(got, step, x):
    assert got.dtype == torch.int8 and (got.abs().amax(-1) == 127).all()
    same(127 * step, x.abs().amax(-1))
    assert ((got * step[:, None] - x).abs() <= step[:, None] / 2).all()


def test_quantize():
    x, scales, points = tensor([[1.25, -300.0], [1.75, 0.3]]), tensor([0.5, 0.1]), tensor([0, 3])
    assert ref.npu_quantize(x, scales, points, torch.qint8).tolist() == [[2, -128], [4, 6]]
    assert ref.npu_quantize(x, 1 / scales, None, 12, -2, False).tolist() == [[2, -128], [18, 3]]
    assert ref.npu_quantize(x, 1 / scales, None, 12, 0, False).tolist() == [[2, -128], [4, 3]]


@pytest.mark.parametrize(("name", "emax"), [("float8_e4m3fn", 8), ("float8_e5m2", 15)])
@pytest.mark.parametrize("algorithm", [0, 1])
def test_mx_quant(name, emax, algorithm):
    x, top = (100 * data(3, 70)).half(), torch.finfo(getattr(torch, name)).max
    x[1, :32], x[2, 40] = 0, 1020
    how = {"dst_type": getattr(torch, name), "scale_alg": algorithm}
    got, scales = ref.npu_dynamic_mx_quant(x, **how)
    assert scales.shape == (3, 2, 2) and not scales[:, 1, 1].any()
    for row, block in product(range(3), range(3)):
        part = x[row, 32 * block : 32 * block + 32].double().numpy()
        power = -127
        if peak := np.abs(part).max():
            power = math.ceil(math.log2(peak / top)) if algorithm else math.floor(math.log2(peak)) - emax
        expected = np.clip(part / 2.0**power, -top, top).astype(getattr(ml_dtypes, name))
        assert scales[row, block // 2, block % 2] == power + 127
        assert got.float()[row, 32 * block : 32 * block + 32].tolist() == expected.astype(float).tolist()
    columns = ref.npu_dynamic_mx_quant(x.T, axis=0, **how)
    assert columns[0].float().equal(got.float().T) and columns[1].equal(scales.transpose(0, 1))


def test_dequant_swiglu_quant():
    x, per_column, per_token, smooth = levels(3, 8).int(), data(2, 8) / 9, data(3, 1), data(2, 4)
    left, right = (x * per_column[[0, 1, 1]] * per_token).chunk(2, 1)
    how = {"weight_scale": per_column, "activation_scale": per_token, "quant_scale": smooth}
    how |= {"group_index": tensor([1, 2]), "quant_mode": 1}
    for is_left, gate in ((True, left), (False, right)):
        expected = left * right / (1 + (-gate).exp()) * smooth[[0, 1, 1]]
        is_dynamic(*ref.npu_dequant_swiglu_quant(x, activate_left=is_left, **how), expected)


def test_quantised_rms_norms():
    x, y, gamma, beta, smooth = data(3, 8), data(3, 8, seed=1), data(8), data(8, seed=1), data(8, seed=2)
    normed = functional.rms_norm(x + y, (8,), gamma, 0.1) + beta
    steps, points = smooth.abs() / 50, torch.arange(8).int()
    got = ref.npu_add_rms_norm_quant(x, y, gamma, steps, points, beta, 2 * steps, epsilon=0.1)
    for output, exact in zip(got, (normed / steps + points, normed / steps / 2), strict=False):
        assert ((output - exact.clamp(-128, 127)).abs() <= 0.5).all()
    same(got[2], x + y)
    times = ref.npu_add_rms_norm_quant(x, y, gamma, 1 / steps, points, beta, epsilon=0.1, div_mode=False)
    same(times, got[:1])

    how = {"beta": beta, "epsilon": 0.1}
    got = ref.npu_add_rms_norm_dynamic_quant(x, y, gamma, smooth_scale1=smooth, smooth_scale2=steps, **how)
    is_dynamic(got[0], got[3], normed * smooth)
    is_dynamic(got[1], got[4], normed * steps)
    got = ref.npu_add_rms_norm_dynamic_quant(x, y, gamma, **how)
    both = ref.npu_add_rms_norm_dynamic_quant(x, y, gamma, output_mask=[True, True], **how)
    is_dynamic(both[0], both[3], normed)
    same((*got, both[2]), (both[0], x + y))

"""Every case of the fused operators, at every level, against the limits in torch_npu's manual.

They are those of the A2. For ATB's wrappers, which have no page, they are from ATB's header and its checks.
"""

import inspect
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

from opcheck.backends.devices.npu_limits import broken_limit
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators.resolve import resolve
from opcheck.core.case import Constant, Data
from opcheck.core.layouts import placement
from opcheck.spec.load import load_specs

#: The manual limits neither their sizes nor their emptiness, or has no page for them.
UNLIMITED = ("npu_rms_norm", "npu_gemma_rms_norm", "npu_add_layer_norm", "npu_fast_gelu", "npu_gelu")
SPECS = [spec for spec in load_specs(suites=["fused"]) if spec.name not in UNLIMITED]
#: Their specs' `axes` let a large case grow only where the manual has no limit.
GROWING = (
    "npu_add_rms_norm",
    "npu_swiglu",
    "npu_dynamic_quant",
    "npu_moe_gating_top_k_softmax",
    "npu_scaled_masked_softmax",
)
HALVES = ("float16", "bfloat16")
FLOATS = ("float32", *HALVES)


def dense(*tensors):
    return all(t is None or placement(t) is None for t in tensors)


def typed(dtypes, *tensors):
    """Those that are given have one dtype, out of these."""
    given = {t.dtype for t in tensors if t is not None}
    return len(given) <= 1 and given <= set([dtypes] if isinstance(dtypes, str) else dtypes)


def attention(a, heads, kv_heads):
    layout, table = a.input_layout, getattr(a, "block_table", None)
    width = a.query.shape[-1] // (heads if layout == "BSH" else 1)
    yield dense(a.query, a.key, a.value, a.atten_mask) and typed(HALVES, a.query, a.key, a.value)
    yield a.key.shape == a.value.shape and width <= 512 and width % 16 == 0
    yield heads <= 256 and heads % (kv_heads or heads) == 0
    yield layout != "TND" or width == 128
    yield layout != "BNSD_BSND" or a.query.shape[2] > 1
    yield a.sparse_mode < 2 or (a.atten_mask.shape, a.atten_mask.data.kind) == ((2048, 2048), "causal")
    if table is not None:
        is_decoding = layout == "BNSD" and a.query.shape[2] == 1
        yield a.block_size <= 512 and a.block_size % (16 if is_decoding else 128) == 0
        yield table.dtype == "int32" and table.numel <= a.key.shape[0]
    if getattr(a, "query_rope", None):
        yield (width, kv_heads, a.query_rope.shape[-1], a.key_rope.shape[-1]) == (512, 1, 64, 64)


def grouped(a):
    x, weight, scale = a.x[0], a.weight[0], a.scale and a.scale[0]
    yield dense(*a.x) and max(x.shape[-1], weight.shape[-1]) < 65536 and len(a.weight) <= 128
    yield (a.group_type, a.split_item > 1, a.group_list is None) in ((-1, False, True), (0, True, False))
    yield a.group_list is None or (a.group_list.dtype == "int64" and 1 < a.group_list.numel <= 1024)
    yield x.dtype != "float32" or len(a.x) == len(a.weight) == 1
    yield typed({"bfloat16": "float32", "int8": "int32"}.get(x.dtype, x.dtype), *(a.bias or ()))
    yield not scale or (scale.dtype, a.output_dtype.name) in (("float32", "float16"), ("bfloat16",) * 2)


def gating(a):
    experts = a.x.shape[1]
    size = experts // a.group_count
    yield experts % a.group_count == 0 and size > 2 and -(-size // 32) * 32 * a.group_count <= 2048
    yield a.k_group <= a.group_count and 1 <= a.k <= size * a.k_group and typed(FLOATS, a.x, a.bias)


def mrope(a):
    width, sections = a.cos_sin_cache.shape[1], a.mrope_section
    yield typed(FLOATS, a.query, a.key, a.cos_sin_cache) and a.head_size % 32 == width % 32 == 0
    yield width <= a.head_size and a.positions.data.params[1] <= a.cos_sin_cache.shape[0]
    yield sections in (None, (16, 24, 24), (24, 20, 20), (8, 12, 12), (16,) * 4)
    yield not sections or (2 * sum(sections), len(sections)) == (width, a.positions.shape[0])


def stores(a, slots):
    yield dense(a.key, a.value, a.key_cache, a.value_cache, slots) and slots.data.kind == "slots"
    yield typed((*FLOATS, "int8"), a.key, a.value, a.key_cache, a.value_cache)


def quantize(a):
    if a.div_mode:
        yield typed(("float32", "bfloat16"), a.scales) and typed(("int8", "int32"), a.zero_points)
    else:
        yield typed(FLOATS, a.x, a.scales, a.zero_points) and a.axis >= -2


def weight_only(a):
    (inner, columns), group = a.weight.shape, a.antiquant_group_size
    yield typed(HALVES, a.x, a.antiquant_scale, a.antiquant_offset) and max(inner, columns) < 65536
    yield typed({"bfloat16": "float32"}.get(a.x.dtype, "float16"), a.bias) and dense(a.bias)
    shapes = [(-(-inner // group), columns)] if group else [(1,), (columns,)]
    yield a.antiquant_scale.shape in shapes and group % 32 == 0 and group < inner
    yield a.antiquant_offset is None or a.antiquant_offset.shape == a.antiquant_scale.shape


def training_attention(a):
    layout, shape = a.input_layout, a.query.shape
    width = shape[-1] // a.head_num if layout.endswith("H") and a.head_num else shape[-1]
    yield 1 <= a.head_num <= 256 and width <= 768 and max(*shape, *a.key.shape) <= 2**20
    yield a.head_num == (4 if layout.endswith("H") else shape[layout.index("N")])
    yield typed(FLOATS, a.query, a.key, a.value, a.pse) and a.key.shape == a.value.shape
    # A mask of one column may hide a whole row.
    yield a.atten_mask is None or a.atten_mask.shape[-1] > 1


LIMITS = {
    "npu_add_rms_norm": lambda a: [typed(FLOATS, a.x1, a.x2, a.gamma)],
    "npu_swiglu": lambda a: [dense(a.x) and a.x.shape[a.dim] % 2 == 0],
    "npu_rotary_mul": lambda a: [
        a.x.shape[-1] in range(2, 896, 2) and a.r1.data == a.r2.data == Data("uniform", (-1, 1)),
        a.x.shape[0] * max(a.x.shape[1:3]) < 1000,
    ],
    "npu_scaled_masked_softmax": lambda a: [size in range(32, 4097, 32) for size in a.x.shape[-2:]],
    "npu_fusion_attention": training_attention,
    "npu_dynamic_quant": lambda a: [typed(HALVES, a.x, a.smooth_scales) and len(a.x.shape) > 1],
    "npu_moe_gating_top_k_softmax": lambda a: [len(a.x.shape) in (2, 3) and 0 < a.k <= a.x.shape[-1]],
    "npu_fused_infer_attention_score": lambda a: attention(a, a.num_heads, a.num_key_value_heads),
    "npu_fused_infer_attention_score_v2": lambda a: attention(a, a.num_query_heads, a.num_key_value_heads),
    "npu_prompt_flash_attention": lambda a: attention(a, a.num_heads, a.num_key_value_heads),
    "_npu_paged_attention": lambda a: [
        typed(HALVES, a.query, a.key_cache, a.value_cache, a.out) and dense(a.out),
        a.query.shape[2] <= 256 and a.query.shape[2] * a.key_cache.shape[1] <= 128 * 128,
        a.context_lens.data.params == (a.block_table.shape[1], a.key_cache.shape[1]),
        a.block_table.data.params[0] == a.key_cache.shape[0],
    ],
    "_npu_flash_attention_unpad": lambda a: [
        typed(HALVES, a.query, a.key, a.value, a.out) and dense(a.out) and a.query.shape[2] <= 256
    ],
    "npu_attention_update": lambda a: [
        typed("float32", *a.lse) and len(a.lse) == len(a.local_out) <= 16,
        a.local_out[0].shape[1] in range(8, 513, 8),
    ],
    "_npu_reshape_and_cache": lambda a: stores(a, a.slot_indices),
    "npu_scatter_pa_kv_cache": lambda a: stores(a, a.slot_mapping),
    "npu_gather_pa_kv_cache": lambda a: [
        dense(a.key, a.value, a.key_cache, a.value_cache),
        len(a.seq_lens.shape) == 1 and a.seq_lens.numel == a.block_tables.shape[0] + a.is_seq_lens_cumsum,
        a.key.shape[0] + 16 <= a.block_tables.shape[1] * a.key_cache.shape[1],
    ],
    "npu_scatter_nd_update_": lambda a: [
        typed((*FLOATS, "int8", "int64"), a.x, a.updates) and len(a.indices.shape) > 1,
        a.updates.shape == a.indices.shape[:-1] + a.x.shape[a.indices.shape[-1] :],
    ],
    "npu_kv_rmsnorm_rope_cache": lambda a: [
        typed(HALVES, a.kv, a.gamma, a.cos, a.sin, a.k_cache, a.ckv_cache) and a.index.dtype == "int64",
        (a.kv.shape[1], a.kv.shape[3], a.gamma.numel, a.cos.shape) == (1, 576, 512, (*a.kv.shape[:3], 64)),
        a.cache_mode == "Norm" or a.k_cache.shape[0] >= a.kv.shape[0],
    ],
    "npu_apply_rotary_pos_emb": lambda a: [
        typed(FLOATS, a.query, a.key, a.cos, a.sin) and a.query.shape[-1] in (64, 128),
        a.cos.shape == (*a.query.shape[:-2], 1, a.query.shape[-1]),
        (a.layout, len(a.query.shape), a.rotary_mode) in (("BSND", 4, "half"), ("TND", 3, "half")),
    ],
    "npu_interleave_rope": lambda a: [
        typed(HALVES, a.x, a.cos, a.sin) and dense(a.x, a.cos, a.sin),
        a.cos.shape in ((a.x.shape[0], 1, a.x.shape[2], 64), (a.x.shape[0], 1, 1, 64)),
    ],
    "npu_mrope": mrope,
    "_npu_rotary_embedding": lambda a: [
        dense(a.query, a.key) and a.query.shape[1] % a.key.shape[1] == 0 == a.key.shape[1] % a.head_size,
        a.cos_sin_cache.shape == (50, a.head_size),
    ],
    "npu_moe_gating_top_k": gating,
    "_npu_group_topk": lambda a: [
        typed(HALVES, a.self) and dense(a.self) and a.self.shape[1] <= 1024,
        a.self.shape[1] % a.group_num == 0 and 1 <= a.k <= a.group_num,
        a.n <= a.self.shape[1] // a.group_num,
    ],
    "npu_moe_init_routing_v2": lambda a: [
        a.expert_idx.dtype == "int32" and a.expert_idx.data.params[1] <= a.expert_num <= 10240,
        a.scale is None
        or a.scale.shape
        in ([a.x.shape[:1]] if a.quant_mode < 0 else [(rows, a.x.shape[1]) for rows in (1, a.expert_num)]),
    ],
    "npu_moe_token_permute": lambda a: [typed("bfloat16", a.tokens) and a.indices.shape[1] <= 512],
    "npu_moe_token_unpermute": lambda a: [typed("bfloat16", a.permuted_tokens, a.probs)],
    "npu_top_k_top_p": lambda a: [
        typed(FLOATS, a.logits, a.p) and a.k.dtype == "int32",
        a.k.data.params[0] >= 1 and a.k.data.params[1] - 1 <= min(1024, a.logits.shape[1]),
    ],
    "npu_clipped_swiglu": lambda a: [dense(a.x) and len(a.x.shape) > 1 and a.x.shape[a.dim] % 2 == 0],
    "npu_grouped_matmul": grouped,
    "npu_grouped_matmul_add_": lambda a: [typed("float32", a.self) and typed(HALVES, a.x, a.weight)],
    "_npu_matmul_add_fp32": lambda a: [typed("float32", a.C) and dense(a.C) and typed(HALVES, a.x, a.weight)],
    "npu_transpose_batchmatmul": lambda a: [
        a.weight.shape[1] % 16 == a.weight.shape[2] % 16 == a.weight.shape[2] % a.batch_split_factor == 0,
        a.weight.shape[0] * a.weight.shape[1] < 65536 and a.perm_y == (1, 0, 2),
    ],
    "npu_quant_matmul": lambda a: [
        max(a.x2.shape) < 65536 and a.scale.shape in ((1,), a.x2.shape[1:]),
        a.pertoken_scale is None or a.pertoken_scale.shape == a.x1.shape[-2:-1],
        a.scale.dtype == "float32" or a.output_dtype == Constant("bfloat16"),
    ],
    "npu_weight_quant_batchmatmul": weight_only,
    "npu_quantize": quantize,
    "npu_dynamic_mx_quant": lambda a: [typed(HALVES, a.x) and a.block_size in range(32, 1025, 32)],
    "npu_dequant_swiglu_quant": lambda a: [
        a.x.shape[1] % 128 == 0 and a.x.shape[1] <= 2 * 10496,
        (a.x.dtype == "int32") == (a.activation_scale is not None),
    ],
    "npu_add_rms_norm_quant": lambda a: [
        typed(HALVES, a.x1, a.x2, a.gamma, a.beta) and a.gamma.numel >= 32,
        typed({"float16": "float32"}.get(a.x1.dtype, "bfloat16"), a.scales1, a.scales2),
        typed({"float16": "int32"}.get(a.x1.dtype, "bfloat16"), a.zero_points1, a.zero_points2),
    ],
    "npu_add_rms_norm_dynamic_quant": lambda a: [
        typed(HALVES, a.x1, a.x2, a.gamma, a.beta, a.smooth_scale1, a.smooth_scale2) and len(a.x1.shape) > 1,
        not a.output_mask or (a.output_mask[0] and (a.output_mask[1] or not a.smooth_scale2)),
    ],
}


@cache
def signature(reference):
    return inspect.signature(resolve(reference))


def is_within(case):
    bound = signature(case.reference).bind(*case.args, **case.kwargs)
    bound.apply_defaults()
    name = case.op.removeprefix("torch_npu.")
    if (case.large and name not in GROWING) or not all(tensor.numel for _, tensor in case.inputs):
        return False
    return all(LIMITS[name](SimpleNamespace(**bound.arguments))) and not broken_limit(case)


def test_every_case_is_within_the_documented_limits():
    cases = [call for spec in SPECS for case in expand(spec, "full") for call in (case, *case.after)]
    # Released cases keep their ids. The backend declines those few, as test_fused_specs.py shows.
    outside = [case for case in cases if not is_within(case) and (case.derived or not broken_limit(case))]
    assert [case.id for case in outside] == []
    assert {case.op.removeprefix("torch_npu.") for case in cases} == set(LIMITS)


def test_a_case_outside_them_is_noticed():
    case = next(expand(next(spec for spec in SPECS if spec.op.endswith("interleave_rope")), "smoke"))
    assert is_within(case)
    assert not is_within(case.with_inputs(replace(t, layout="transposed") for _, t in case.inputs))
    assert not is_within(case.with_inputs(replace(t, shape=(*t.shape[:3], 128)) for _, t in case.inputs))

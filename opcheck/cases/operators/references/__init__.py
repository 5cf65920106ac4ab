"""Plain torch stand-ins for calls that the CPU cannot make. A spec names them `opcheck.references.NAME`.

Each takes the real operator's arguments, but for those of modes that it lacks. It computes in float32, or in
float64 if it is given that, so that it serves as both reference and baseline. It writes to the arguments that
the real operator writes to, and returns its leading outputs, in its dtypes; the others, which are undefined
or have no portable meaning, are left out.
"""

from opcheck.cases.operators.quantised import (
    grouped_mm,
    int_mm,
    scaled_mm,
    weight_int4pack_mm_for_cpu,
    weight_int8pack_mm,
)
from opcheck.cases.operators.references.activations import (
    npu_clipped_swiglu,
    npu_fast_gelu,
    npu_gelu,
    npu_scaled_masked_softmax,
    npu_swiglu,
    npu_top_k_top_p,
    softmax_half_to_float,
)
from opcheck.cases.operators.references.attention import (
    _npu_flash_attention_unpad,
    _npu_paged_attention,
    npu_attention_update,
    npu_fused_infer_attention_score,
    npu_fused_infer_attention_score_v2,
    npu_fusion_attention,
    npu_prompt_flash_attention,
)
from opcheck.cases.operators.references.caches import (
    _npu_reshape_and_cache,
    npu_gather_pa_kv_cache,
    npu_kv_rmsnorm_rope_cache,
    npu_scatter_nd_update_,
    npu_scatter_pa_kv_cache,
)
from opcheck.cases.operators.references.experts import (
    _npu_group_topk,
    npu_moe_gating_top_k,
    npu_moe_gating_top_k_softmax,
    npu_moe_init_routing_v2,
    npu_moe_token_permute,
    npu_moe_token_unpermute,
)
from opcheck.cases.operators.references.norms import (
    npu_add_layer_norm,
    npu_add_rms_norm,
    npu_gemma_rms_norm,
    npu_rms_norm,
)
from opcheck.cases.operators.references.optimisers import (
    amp_unscale,
    amp_update_scale,
    fused_adam,
    fused_adamw,
    fused_sgd,
)
from opcheck.cases.operators.references.products import (
    _npu_matmul_add_fp32,
    npu_grouped_matmul,
    npu_grouped_matmul_add_,
    npu_quant_matmul,
    npu_transpose_batchmatmul,
    npu_weight_quant_batchmatmul,
)
from opcheck.cases.operators.references.quantisers import (
    npu_add_rms_norm_dynamic_quant,
    npu_add_rms_norm_quant,
    npu_dequant_swiglu_quant,
    npu_dynamic_mx_quant,
    npu_dynamic_quant,
    npu_quantize,
)
from opcheck.cases.operators.references.rotary import (
    _npu_rotary_embedding,
    npu_apply_rotary_pos_emb,
    npu_interleave_rope,
    npu_mrope,
    npu_rotary_mul,
)

__all__ = [
    "_npu_flash_attention_unpad",
    "_npu_group_topk",
    "_npu_matmul_add_fp32",
    "_npu_paged_attention",
    "_npu_reshape_and_cache",
    "_npu_rotary_embedding",
    "amp_unscale",
    "amp_update_scale",
    "fused_adam",
    "fused_adamw",
    "fused_sgd",
    "grouped_mm",
    "int_mm",
    "npu_add_layer_norm",
    "npu_add_rms_norm",
    "npu_add_rms_norm_dynamic_quant",
    "npu_add_rms_norm_quant",
    "npu_apply_rotary_pos_emb",
    "npu_attention_update",
    "npu_clipped_swiglu",
    "npu_dequant_swiglu_quant",
    "npu_dynamic_mx_quant",
    "npu_dynamic_quant",
    "npu_fast_gelu",
    "npu_fused_infer_attention_score",
    "npu_fused_infer_attention_score_v2",
    "npu_fusion_attention",
    "npu_gather_pa_kv_cache",
    "npu_gelu",
    "npu_gemma_rms_norm",
    "npu_grouped_matmul",
    "npu_grouped_matmul_add_",
    "npu_interleave_rope",
    "npu_kv_rmsnorm_rope_cache",
    "npu_moe_gating_top_k",
    "npu_moe_gating_top_k_softmax",
    "npu_moe_init_routing_v2",
    "npu_moe_token_permute",
    "npu_moe_token_unpermute",
    "npu_mrope",
    "npu_prompt_flash_attention",
    "npu_quant_matmul",
    "npu_quantize",
    "npu_rms_norm",
    "npu_rotary_mul",
    "npu_scaled_masked_softmax",
    "npu_scatter_nd_update_",
    "npu_scatter_pa_kv_cache",
    "npu_swiglu",
    "npu_top_k_top_p",
    "npu_transpose_batchmatmul",
    "npu_weight_quant_batchmatmul",
    "scaled_mm",
    "softmax_half_to_float",
    "weight_int4pack_mm_for_cpu",
    "weight_int8pack_mm",
]

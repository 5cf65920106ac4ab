# Mixtures of experts, and sampling. `npu_moe_gating_top_k_softmax` is in fused.yaml.

- op: torch_npu.npu_moe_gating_top_k
  reference: opcheck.references.npu_moe_gating_top_k
  dtypes: &floats [float32, float16, bfloat16]
  traits: {}
  args: [{shape: [9, $experts]}, 6]
  matrix: {experts: [256, 64]}
  options:
    bias: [{shape: [$experts], normal: [0, 0.25]}]
    k_group, group_count, group_select_mode: [[4, 8, 1], [2, 4, default]]
    norm_type, routed_scaling_factor, eps: [[1, 2.5, 0.1]]
    out_flag: [true]
  layouts: [transposed]
  exclude: &never [{tag: [empty, identity, same_memory, millions, offsets, long, twin, strided]}]
  axes: {fixed: [64, 256], limits: [{sizes: 9, least: 1, most: 64}]}

- op: torch_npu._npu_group_topk
  reference: opcheck.references._npu_group_topk
  dtypes: &halves [float16, bfloat16]
  traits: {exact: true}
  args: [{shape: [9, 256]}]
  kwargs: {k: $kept, group_num: $groups}
  matrix: {"kept, groups": [[4, 8], [1, 2]]}
  options: {n: [2]}
  layouts: []
  exclude: *never
  axes: {limits: [{sizes: 256, least: 32, most: 1024, multiple: 32}, {sizes: 9, least: 1, most: 200}]}

- &routing
  op: torch_npu.npu_moe_init_routing_v2
  reference: opcheck.references.npu_moe_init_routing_v2
  dtypes: *floats
  traits: {exact: true}
  args: [{shape: [9, 67]}, {shape: [9, 3], dtype: int32, integers: [0, 16]}]
  kwargs: {expert_num: 16, active_expert_range: [0, 16], expert_tokens_num_flag: true}
  options: {expert_tokens_num_type: [1], row_idx_type: [1], scale: [{shape: [9], dtype: float32}]}
  layouts: []
  exclude: *never
  axes: {fixed: [16], limits: [{sizes: 3, least: 1, most: 8}, {sizes: [9, 67], least: 1, most: 8192}]}
- <<: *routing
  name: npu_moe_init_routing_v2_quantised
  dtypes: *halves
  traits: {}
  kwargs: {expert_num: 16, active_expert_range: [0, 16], expert_tokens_num_flag: true, quant_mode: 1}
  options: {scale: [{shape: [16, 67], dtype: float32, uniform: [0.5, 2]}, {shape: [1, 67], dtype: float32, uniform: [0.5, 2]}]}
  exclude: &fewer [{tag: [empty, identity, same_memory, millions, offsets, long, twin, strided, width]}]

- op: torch_npu.npu_moe_token_permute
  reference: opcheck.references.npu_moe_token_permute
  dtypes: [bfloat16]
  grad: true
  traits: {exact: true}
  args: [{shape: [9, 67]}, {shape: [9, 3], dtype: int64, integers: [0, 16]}]
  layouts: [transposed]
  exclude: &once [{tag: [empty, identity, same_memory, millions, offsets, long, twin, strided, second_order]}]
  axes: {limits: [{sizes: 3, least: 1, most: 8}, {sizes: [9, 67], least: 1, most: 8192}]}
  cases:
    - {args: [{shape: [9, 67]}, {shape: [9, 3], dtype: int64, integers: [0, 16]}], kwargs: {num_out_tokens: 20}, grad: false, level: standard}

- op: torch_npu.npu_moe_token_unpermute
  reference: opcheck.references.npu_moe_token_unpermute
  dtypes: [bfloat16]
  grad: true
  traits: {}
  args: [{shape: [$rows, 67]}, {shape: [$rows], dtype: int32, permutation: $rows}]
  kwargs: {probs: $probs}
  matrix:
    rows, probs: [[27, {shape: [9, 3], probabilities: -1}], [272, {shape: [34, 8], probabilities: -1}], [27, default]]
  layouts: [transposed]
  exclude: *once
  axes: {fixed: [3, 8, 9, 27, 34, 272], limits: [{sizes: 67, least: 1, most: 8192}]}

- op: torch_npu.npu_top_k_top_p
  reference: opcheck.references.npu_top_k_top_p
  dtypes: *floats
  traits: {exact: true}
  args: [{shape: [5, $words], normal: [0, 3]}]
  kwargs: {p: {shape: [5], uniform: $share}, k: {shape: [5], dtype: int32, integers: [1, $most]}}
  matrix: {"words, most": [[67, 50], [1031, 9], [1031, 1025]], share: [[0.3, 0.9], [0.98, 0.99]]}
  layouts: [transposed]
  exclude: *fewer
  axes: {fixed: [67, 1031], limits: [{sizes: 5, least: 1}]}

- op: torch_npu.npu_clipped_swiglu
  reference: opcheck.references.npu_clipped_swiglu
  dtypes: *floats
  traits: {}
  args: [{shape: [6, 34]}]
  options:
    interleaved, dim: [[false, default], [false, 0]]
    alpha, limit, bias: [[1.0, 0.5, -0.25]]
  data: [{normal: [0, 5]}, moderate]
  layouts: []
  exclude: *fewer
  axes: {limits: [{sizes: [6, 34], least: 2, multiple: 2}]}
  cases:
    - {args: [{shape: [19, 2880], normal: [0, 5]}], kwargs: {group_index: {shape: [4], dtype: int64, counts: 19}}, level: standard}

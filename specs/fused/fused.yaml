# torch_npu's norms, activations and operators for training. The CPU has none of them, so each has a reference in plain torch.

- &rms_norm
  op: torch_npu.npu_rms_norm
  reference: opcheck.references.npu_rms_norm
  family: layer
  dtypes: &dtypes [float32, float16, bfloat16]
  args: [{shape: [$batch, $width]}, &gamma {shape: $width, normal: [1, 1]}]
  matrix: {"batch, width": [[[9], [64]], [[2, 3], [67]], [[3], [5, 16]]]}
  options: {epsilon: &epsilon [0.1, 1.0e-8]}
  layouts: &layouts [transposed, sliced]
  also: [{batch: [3], width: [4099], data: [normal, large]}, {batch: [1031], width: [16]}]
- {<<: *rms_norm, op: torch_npu.npu_gemma_rms_norm, reference: opcheck.references.npu_gemma_rms_norm, grad: false}
- <<: *rms_norm
  op: torch_npu.npu_add_rms_norm
  reference: opcheck.references.npu_add_rms_norm
  grad: false
  args: [{shape: [$batch, $width]}, {shape: [$batch, $width]}, *gamma]
  exclude: [{tag: empty}]
- <<: *rms_norm
  op: torch_npu.npu_add_layer_norm
  reference: opcheck.references.npu_add_layer_norm
  args: [{shape: [$batch, $width]}, {shape: [$batch, $width]}, *gamma, {shape: $width, normal: [0, 1]}]
  matrix: {"batch, width": [[[9], [64]], [[2, 3], [67]]]}
  options: {epsilon: *epsilon, additional_output: [true]}

- op: torch_npu.npu_swiglu
  reference: opcheck.references.npu_swiglu
  family: layer
  dtypes: *dtypes
  args: [{shape: $shape}]
  matrix: {shape: [[6, 10, 34]]}
  options: {dim: [0, 1]}
  data: [normal, moderate, ladder, special]
  layouts: *layouts
  also: [{shape: [2, 2]}, {shape: [258, 514]}, {data: {ladder: [8, 200]}}]
  exclude: [{tag: [strided, twin]}]
  axes: {limits: [{sizes: [6, 10, 34], least: 2, multiple: 2}]}

- &gelu {op: torch_npu.npu_fast_gelu, reference: opcheck.references.npu_fast_gelu, family: activation, dtypes: *dtypes}
- <<: *gelu
  op: torch_npu.npu_gelu
  reference: opcheck.references.npu_gelu
  traits: {formula: gelu}
  options: {approximate: [tanh]}

- op: torch_npu.npu_rotary_mul
  reference: opcheck.references.npu_rotary_mul
  family: layer
  dtypes: *dtypes
  args: [{shape: $shape}, {shape: $angles, uniform: [-1, 1]}, {shape: $angles, uniform: [-1, 1]}]
  matrix:
    shape, angles: [[[2, 9, 3, 128], [1, 9, 1, 128]], [[2, 3, 9, 64], [1, 1, 9, 64]], [[2, 3, 9, 64], [2, 3, 9, 64]]]
  options: {rotary_mode: [interleave]}
  data: [normal, wide, few_nan]
  layouts: *layouts
  exclude: [{tag: thin}]
  axes: {limits: [{sizes: [64, 128], least: 64, most: 512, multiple: 64}, {sizes: [2, 3, 9], least: 1, most: 999}]}

- op: torch_npu.npu_scaled_masked_softmax
  reference: opcheck.references.npu_scaled_masked_softmax
  family: layer
  dtypes: *dtypes
  args: [{shape: $shape}, {shape: $mask, dtype: bool, mask: 0.3}]
  matrix: {"shape, mask": [[[2, 2, 32, 64], [2, 2, 32, 64]], [[2, 3, 32, 32], [2, 1, 32, 32]]]}
  options: {scale: [0.125, 3.0]}
  data: [normal, wide, shifted]
  layouts: *layouts
  unexercised: {fixed_triu_mask: torch_npu does not support it}
  also: [{shape: [1, 1, 32, 4096], mask: [1, 1, 32, 4096]}]
  axes:
    calls: [{shape: [2, 3, 32, 64], mask: [2, 3, 32, 64]}]
    limits: [{sizes: [32, 64], least: 32, most: 4096, multiple: 32}, {sizes: [2, 3], least: 1}]

- op: torch_npu.npu_fusion_attention
  reference: opcheck.references.npu_fusion_attention
  family: layer
  dtypes: *dtypes
  args: [{shape: $query}, {shape: $key}, {shape: $key}, 4, $axes]
  matrix:
    axes, query, key:
      - [BNSD, [2, 4, 17, 16], [2, 4, 35, 16]]
      - [BSND, [2, 17, 4, 16], [2, 35, 2, 16]]
      - [BSH, [2, 17, 64], [2, 35, 64]]
      - [SBH, [17, 2, 64], [35, 2, 64]]
  options:
    pse: [{shape: [2, 4, 17, 35], normal: [0, 1], grad: false}]
    atten_mask: [{shape: [17, 35], dtype: bool, mask: 0.3}]
    scale: [0.25]
  data: [normal, {normal: [0, 3]}]
  layouts: []
  unexercised:
    keep_prob, gen_mask_parallel, sync: only matter to the random dropout mask
    padding_mask: torch_npu does not support it
    pre_tockens, next_tockens, prefix, sparse_mode, inner_precise: the reference has no sparse modes
  also:
    - {axes: TND, query: [24, 4, 16], key: [40, 4, 16], kwargs: {actual_seq_qlen: [7, 24], actual_seq_kvlen: [19, 40]}}
    - {query: [1, 4, 129, 64], key: [1, 4, 257, 64], kwargs: {scale: 0.125}}
  exclude: [{tag: identity}]
  axes:
    fixed: [2, 4, 64]
    limits:
      - {sizes: 16, least: 16, most: 512, multiple: 16}
      - {sizes: 17, least: 1, most: 1048576}
      - {sizes: 35, least: 2, most: 1048576}

- op: torch_npu.npu_dynamic_quant
  reference: opcheck.references.npu_dynamic_quant
  dtypes: [float16, bfloat16]
  traits: {}
  args: [{shape: [$batch, $width]}]
  matrix: {"batch, width": [[[9], 64], [[2, 3], 67]]}
  options: {smooth_scales: [{shape: [$width], uniform: [0.5, 2]}]}
  data: [normal, large, tiny, negative]
  layouts: *layouts
  unexercised: {"group_index, dst_type": the reference has no groups and gives int8 only}
  also: [{width: 4099}]
  exclude: [{tag: empty}]

- op: torch_npu.npu_moe_gating_top_k_softmax
  reference: opcheck.references.npu_moe_gating_top_k_softmax
  dtypes: *dtypes
  traits: {}
  args: [{shape: [$batch, $experts]}]
  matrix: {"batch, experts": [[[9], 8], [[2, 3], 67]]}
  options: {k: [2, 8], finished: [{shape: $batch, dtype: bool, mask: 0.3}]}
  data: [distinct]
  layouts: *layouts
  exclude: [{tag: [empty, identity]}]
  axes: {limits: [{sizes: [8, 67], least: 8, most: 1024}]}

# Attention for serving. None of these takes a strided or an empty tensor.

- &infer
  op: torch_npu.npu_fused_infer_attention_score
  reference: opcheck.references.npu_fused_infer_attention_score
  dtypes: &halves [float16, bfloat16]
  traits: {}
  args: &qkv [{shape: $query}, {shape: $key}, {shape: $key}]
  kwargs: {num_heads: 4, num_key_value_heads: 2, input_layout: $order, scale: 0.25}
  matrix: &orders
    order, query, key:
      - [BNSD, [3, 4, 17, 32], [3, 2, 35, 32]]
      - [BSND, [3, 17, 4, 32], [3, 35, 2, 32]]
      - [BSH, [3, 17, 128], [3, 35, 64]]
      - [BNSD_BSND, [3, 4, 18, 32], [3, 2, 35, 32]]
  options: {softmax_lse_flag: [true]}
  data: &scores [normal, {normal: [0, 3]}]
  layouts: []
  exclude: &never [{tag: [empty, identity, same_memory, millions, offsets, long, twin]}]
  axes: &lengths
    fixed: [2, 4, 18, 64, 128]
    limits: [{sizes: 32, least: 16, most: 512, multiple: 16}, {sizes: [3, 17], least: 1, most: 200}, {sizes: 35, least: 1, most: 2048}]
  cases:
    - args: [{shape: [2, 4, $rows, 32]}, &keys {shape: [2, 4, 64, 32]}, *keys]
      kwargs: {num_heads: 4, input_layout: BNSD, scale: 0.25, atten_mask: {shape: [2, 1, $rows, 64], dtype: bool, mask: 0.3}}
      matrix: {rows: [1, 17]}
      level: standard
    - args: [{shape: [2, 4, $rows, 32]}, *keys, *keys]
      kwargs: {num_heads: 4, input_layout: BNSD, scale: 0.25, actual_seq_lengths_kv: [64, 19]}
      matrix: {rows: [1, 17]}
      level: standard
    # Packed sequences, causal from the first token and from the last.
    - args: &packed [{shape: [24, 4, 128]}, {shape: [40, 2, 128]}, {shape: [40, 2, 128]}]
      kwargs:
        <<: &tnd {num_heads: 4, num_key_value_heads: 2, input_layout: TND, scale: 0.088, actual_seq_lengths: [7, 8, 24]}
        actual_seq_lengths_kv: [19, 24, 40]
        softmax_lse_flag: true
    - args: *packed
      kwargs:
        <<: *tnd
        actual_seq_lengths_kv: [19, 24, 40]
        sparse_mode: $mode
        atten_mask: &triangle {shape: [2048, 2048], dtype: bool, causal: true}
      matrix: {mode: [2, 3]}
      dtypes: [float16]
      level: standard
    # A paged cache: chunks of prompts, then one new token each, then latent attention.
    - args: &paged [{shape: [24, 4, 128]}, &cache {shape: [7, 128, 256]}, *cache]
      kwargs:
        <<: *tnd
        actual_seq_lengths_kv: [129, 256, 16]
        block_table: &table {shape: [3, 2], dtype: int32, block_table: 7}
        block_size: 128
        sparse_mode: 3
        atten_mask: *triangle
      dtypes: [bfloat16]
      level: standard
    - args: [{shape: [3, 4, 1, 32]}, {shape: $cache}, {shape: $cache}]
      kwargs:
        {num_heads: 4, num_key_value_heads: 2, input_layout: BNSD, scale: 0.25, actual_seq_lengths_kv: [17, 32, 1], block_table: *table, block_size: 16}
      matrix: {cache: [[7, 16, 64], [7, 2, 16, 32]]}
      level: standard
    - args: &latent [{shape: [3, 4, 1, 512]}, {shape: [7, 1, 16, 512], memory: latent}, {shape: [7, 1, 16, 512], memory: latent}]
      kwargs:
        <<: &rope {query_rope: {shape: [3, 4, 1, 64]}, key_rope: {shape: [7, 1, 16, 64]}, block_table: *table, block_size: 16}
        num_heads: 4
        num_key_value_heads: 1
        input_layout: BNSD
        scale: 0.072
        actual_seq_lengths_kv: [17, 32, 1]
      level: standard

- <<: *infer
  op: torch_npu.npu_fused_infer_attention_score_v2
  reference: opcheck.references.npu_fused_infer_attention_score_v2
  kwargs: {num_query_heads: 4, num_key_value_heads: 2, input_layout: $order, softmax_scale: 0.25}
  options: {return_softmax_lse: [true]}
  exclude: &fewer [{tag: [empty, identity, same_memory, millions, offsets, long, twin, width]}]
  cases:
    - args: *paged
      kwargs:
        num_query_heads: 4
        num_key_value_heads: 2
        input_layout: TND
        softmax_scale: 0.088
        actual_seq_qlen: [7, 8, 24]
        actual_seq_kvlen: [129, 256, 16]
        block_table: *table
        block_size: 128
        sparse_mode: 3
        atten_mask: *triangle
      dtypes: [float16]
      level: standard
    - args: *latent
      kwargs:
        {<<: *rope, num_query_heads: 4, num_key_value_heads: 1, input_layout: BNSD, softmax_scale: 0.072, actual_seq_kvlen: [17, 32, 1]}
      level: standard

- <<: *infer
  op: torch_npu.npu_prompt_flash_attention
  reference: opcheck.references.npu_prompt_flash_attention
  kwargs: {num_heads: 4, num_key_value_heads: 2, input_layout: $order, scale_value: 0.25}
  options: {"sparse_mode, atten_mask": [[1, {shape: [3, 1, 18, 35], dtype: bool, mask: 0.3}]]}
  matrix: {"order, query, key": [[BNSD, [3, 4, 18, 32], [3, 2, 35, 32]], [BSH, [3, 18, 128], [3, 35, 64]]]}
  exclude: *fewer
  axes:
    fixed: [2, 4, 64, 128]
    limits: [{sizes: 32, least: 16, most: 512, multiple: 16}, {sizes: 3, least: 1, most: 200}, {sizes: [18, 35], least: 2, most: 2048}]
  cases:
    - args: [{shape: [2, 4, 17, 32]}, *keys, *keys]
      kwargs: {num_heads: 4, input_layout: BNSD, scale_value: 0.25, actual_seq_lengths_kv: [64, 19]}
      level: standard

- op: torch_npu._npu_paged_attention
  reference: opcheck.references._npu_paged_attention
  dtypes: *halves
  traits: {}
  args:
    - {shape: [5, 4, 64]}
    - {shape: [17, $block, $kv_heads, 64]}
    - {shape: [17, $block, $kv_heads, 64]}
    - $kv_heads
    - 4
    - 0.125
    - {shape: [5, 3], dtype: int32, block_table: [17, 0]}
    - {shape: [5], dtype: int32, lengths: [3, $block]}
    - {shape: [5, 4, 64], fill: .nan}
  matrix: {"block, kv_heads": [[16, 2], [128, 1], [16, 4]]}
  data: *scores
  layouts: []
  exclude: *never
  axes:
    fixed: [2, 4, 16, 128]
    limits: [{sizes: 64, least: 16, most: 128, multiple: 16}, {sizes: [3, 5, 17], least: 1, most: 200}]

- op: torch_npu._npu_flash_attention_unpad
  reference: opcheck.references._npu_flash_attention_unpad
  dtypes: *halves
  traits: {}
  args:
    - {shape: [45, 4, 64]}
    - {shape: [45, $kv_heads, 64]}
    - {shape: [45, $kv_heads, 64]}
    - {shape: [5], dtype: int32, counts: [45, 1]}
    - 0.125
    - 4
    - $kv_heads
    - {shape: [45, 4, 64], fill: .nan}
  matrix: {kv_heads: [2, 4]}
  data: *scores
  layouts: []
  exclude: *never
  axes:
    fixed: [2, 4]
    limits: [{sizes: 64, least: 16, most: 128, multiple: 16}, {sizes: [5, 45], least: 1, most: 400}]

- op: torch_npu.npu_attention_update
  reference: opcheck.references.npu_attention_update
  dtypes: [float32, float16, bfloat16]
  traits: {}
  args: [[&lse {shape: [9], dtype: float32, normal: [$mean, 3]}, *lse, *lse], [&part {shape: [9, 64]}, *part, *part], $type]
  matrix: {type: [1, 0], mean: [2, 200]}
  layouts: []
  exclude: *fewer
  axes: {limits: [{sizes: 64, least: 8, most: 512, multiple: 8}]}

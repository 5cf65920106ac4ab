# Writes to and reads from caches. What a call should leave alone is compared too.

- &store
  op: torch_npu._npu_reshape_and_cache
  reference: opcheck.references._npu_reshape_and_cache
  dtypes: [float16, bfloat16, int8]
  traits: {exact: true}
  args: [&new {shape: [9, 2, 64]}, *new, &cache {shape: [5, 16, 2, 64]}, *cache, &slots {shape: [9], dtype: int32, slots: [5, 16]}]
  data: [normal, special]
  layouts: []
  exclude: &never [{tag: [empty, identity, same_memory, millions, offsets, long, twin]}]
  axes: {fixed: [16], limits: [{sizes: 64, least: 32, most: 256, multiple: 32}, {sizes: [2, 5, 9], least: 1, most: 64}]}

- <<: *store
  op: torch_npu.npu_scatter_pa_kv_cache
  reference: opcheck.references.npu_scatter_pa_kv_cache
  kwargs: {cache_mode: Norm}
  cases:
    - args: [*new, *new, &pieces {shape: [5, 8, 16, 16], npu_format: 29}, *pieces, *slots]
      dtypes: [float16, bfloat16]
      level: standard
    - args: [*new, *new, *cache, *cache, {<<: *slots, dtype: int64}]
      kwargs: {cache_mode: Norm}
      dtypes: [float32, bfloat16]
      level: standard

- <<: *store
  op: torch_npu.npu_gather_pa_kv_cache
  reference: opcheck.references.npu_gather_pa_kv_cache
  args:
    - {shape: [23, 16, 2, 64]}
    - {shape: [23, 16, 2, 32]}
    - {shape: [5, 4], dtype: int32, block_table: 23}
    - $lengths
    - {shape: [45, 2, 64]}
    - {shape: [45, 2, 32]}
  kwargs: {is_seq_lens_cumsum: $cumulative}
  matrix:
    cumulative, lengths: [[default, {shape: [5], dtype: int32, counts: [45, 1]}], [true, {shape: [6], dtype: int32, offsets: [45, 1]}]]
  options: {seq_offset: [{shape: [5], dtype: int32, choice: [0, 16]}]}
  axes:
    fixed: [4, 16, 23]
    limits: [{sizes: [32, 64], least: 32, most: 512, multiple: 32}, {sizes: [2, 5, 45], least: 1, most: 48}]

- op: torch_npu.npu_scatter_nd_update_
  reference: opcheck.references.npu_scatter_nd_update_
  dtypes: [float32, float16, bfloat16, int8, int64]
  traits: {exact: true}
  args: [{shape: [19, 67]}, {shape: [7, 1], dtype: $index, slots: 19}, {shape: [7, 67]}]
  matrix: {index: [int32, int64]}
  layouts: [transposed]
  exclude: [{tag: [empty, identity, same_memory, millions, offsets, twin, width]}]
  axes: {limits: [{sizes: [7, 19, 67], least: 1}]}
  cases: [{args: [{shape: [19, 19, 5]}, {shape: [3, 2, 2], dtype: int32, slots: 19}, {shape: [3, 2, 5]}], level: standard}]

- op: torch_npu.npu_kv_rmsnorm_rope_cache
  reference: opcheck.references.npu_kv_rmsnorm_rope_cache
  dtypes: [float16, bfloat16]
  traits: {}
  args:
    - {shape: [2, 1, 3, 576]}
    - {shape: [512], normal: [1, 1]}
    - &angles {shape: [2, 1, 3, 64], uniform: [-1, 1]}
    - *angles
    - $index
    - {shape: [$rows, 64]}
    - {shape: [$rows, 512]}
  kwargs: {cache_mode: $mode, is_output_kv: $outputs}
  matrix:
    mode, outputs, index, rows:
      - [PA, true, {shape: [6], dtype: int64, slots: [4, 16]}, [4, 16, 1]]
      - [PA_BNSD, default, {shape: [6], dtype: int64, slots: [4, 16]}, [4, 16, 1]]
      - [default, default, {shape: [2, 3], dtype: int64, slots: 11}, [2, 1, 11]]
  options: {epsilon: [0.1]}
  data: [normal, large]
  layouts: []
  exclude: *never
  axes: {fixed: [2, 3, 4, 6, 11, 16, 64, 512, 576]}

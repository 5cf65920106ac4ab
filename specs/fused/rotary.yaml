# Rotary embeddings. `npu_rotary_mul` is in fused.yaml.

- op: torch_npu.npu_apply_rotary_pos_emb
  reference: opcheck.references.npu_apply_rotary_pos_emb
  dtypes: &floats [float32, float16, bfloat16]
  traits: {}
  args: [{shape: [$tokens, 4, $width]}, {shape: [$tokens, 2, $width]}, &angles {shape: [$tokens, 1, $width], uniform: [-1, 1]}, *angles]
  kwargs: {layout: $order}
  matrix: {"order, tokens, width": [[default, [3, 9], 128], [TND, [19], 64]]}
  data: &data [normal, few_nan]
  layouts: []
  exclude: &never [{tag: [empty, identity, same_memory, millions, offsets, long, twin]}]
  unexercised: {rotary_mode: only the 950 has other modes}
  axes: {fixed: [2, 4, 64, 128], limits: [{sizes: [3, 9, 19], least: 1, most: 200}]}

- op: torch_npu.npu_interleave_rope
  reference: opcheck.references.npu_interleave_rope
  dtypes: &halves [float16, bfloat16]
  traits: {}
  args: [{shape: [3, 5, 9, 64]}, &shared {shape: [3, 1, $positions, 64], uniform: [-1, 1]}, *shared]
  matrix: {positions: [9, 1]}
  data: *data
  layouts: []
  exclude: *never
  axes: {fixed: [64], limits: [{sizes: [3, 5, 9], least: 1, most: 200}]}

- op: torch_npu.npu_mrope
  reference: opcheck.references.npu_mrope
  dtypes: *floats
  traits: {}
  args:
    - {shape: [$rows, 9], dtype: int64, integers: [0, 50]}
    - {shape: [9, 384]}
    - {shape: [9, 256]}
    - {shape: [50, $width], uniform: [-1, 1]}
    - 128
  kwargs: {mrope_section: $sections}
  matrix:
    rows, sections, width: [[[], default, 128], [3, [16, 24, 24], 128], [3, [8, 12, 12], 64], [4, [16, 16, 16, 16], 128]]
  options: {rotary_mode: [interleave]}
  layouts: [sliced]
  exclude: [{tag: [empty, identity, same_memory, millions, offsets, long, twin, strided]}]
  axes: {fixed: [3, 4, 50, 64, 128, 256, 384], limits: [{sizes: 9, least: 1, most: 200}]}

# The table keeps one size, since torch_npu goes on using the first that it is given: docs/npu.md.
- op: torch_npu._npu_rotary_embedding
  reference: opcheck.references._npu_rotary_embedding
  dtypes: *halves
  traits: {}
  args: [{shape: [9], dtype: int64, integers: [0, 50]}, {shape: [9, 256]}, {shape: [9, 128]}, 64, {shape: [50, 64], uniform: [-1, 1]}, $halves]
  matrix: {halves: [true, false]}
  data: *data
  layouts: []
  exclude: *never
  axes: {fixed: [50, 64, 128, 256], limits: [{sizes: 9, least: 1, most: 200}]}

- op: torch.nn.functional.embedding
  family: movement
  dtypes: [floats]
  args: [{shape: $shape, dtype: $index, integers: [0, $rows]}, {shape: [$rows, $width]}]
  matrix: {shape: [[5, 9], [35], []], rows: [7], width: [33], index: [int64, int32]}
  options: {padding_idx: [0, 3, -1], scale_grad_by_freq: [true]}
  unexercised: {sparse: gives a sparse gradient}
  also:
    - {shape: [0], dtypes: [float32]}
    - {shape: [4099], width: 3}
    - {shape: [257], rows: 70001, width: 1}
    - {width: 1031}
    - {shape: [67], width: 1031, dtypes: [float32]}

# With max_norm the rows that are looked up are also rescaled in the weight itself.
- op: torch.nn.functional.embedding
  name: embedding_max_norm
  dtypes: [floats]
  traits: {}
  args: [{shape: [9], dtype: int64, integers: [0, 17]}, {shape: [17, 33]}]
  kwargs: {max_norm: $limit}
  matrix: {limit: [5.5, 1.0]}
  options: {norm_type: [1.0, 4.0]}
  layouts: []
  more_layouts: [transposed, sliced]

- op: torch.nn.functional.one_hot
  dtypes: [int64]
  traits: {exact: true}
  args: [{shape: $shape, integers: [0, $classes]}]
  matrix: {shape: [[35], [3, 5, 7], []], classes: [7, 1, 300]}
  options: {num_classes: [$classes, 301]}
  also: [{shape: [10007]}, {shape: [0], num_classes: 3}]

- op: torch.nn.functional.scaled_dot_product_attention
  family: layer
  args: [{shape: [$batch, $heads, $l, $e]}, {shape: [$batch, $kv_heads, $s, $e]}, {shape: [$batch, $kv_heads, $s, $v]}]
  matrix:
    l, s, e, v: [[17, 17, 16, 16], [5, 35, 8, 8], [19, 7, 9, 5]]
    batch: [[2]]
    heads: [2]
    kv_heads: [$heads]
  options:
    attn_mask, is_causal:
      - [default, true]
      - [{shape: [$l, $s], dtype: bool, mask: 0.6}, default]
      - [{shape: [$batch, 1, $l, $s], normal: [0, 2]}, default]
      - [{shape: [$batch, $heads, 1, $s], dtype: bool, mask: 0.6}, default]
    scale: [0.05, 1.0]
  data: [normal, {normal: [0, 6]}, tiny, positive, few_nan]
  unexercised: {dropout_p: draws a random mask}
  also:
    - {batch: []}
    - {l: 1, s: 67}
    - {l: 3, s: 1}
    - {heads: 4, kv_heads: 2, kwargs: {enable_gqa: true}}
    - {heads: 6, kv_heads: 2, is_causal: true, kwargs: {enable_gqa: true}}
    - {batch: [1], l: 129, s: 131, e: 64, v: 64}
    - {batch: [1], l: 129, s: 129, is_causal: true, attn_mask: default}
    - {batch: [3], heads: 3, l: 257, s: 9, v: 31, dtypes: [float32], kwargs: {}}
    - {batch: [1], heads: 1, l: 3, s: 2053, data: [normal, {normal: [0, 3]}]}
    # A whole block of keys is masked before the first that is seen.
    - {s: 67, attn_mask: {shape: [$l, $s], dtype: bool, mask: 0.02}, is_causal: default}
    - {attn_mask: {shape: [$l, $s], choice: [0, 0, 0, -.inf], grad: false}, is_causal: default}
    - {data: wide}
    # One query against a long cache, which a kernel splits among blocks.
    - {batch: [1], heads: 1, l: 1, s: 4099, e: 64, v: 64}
    - {batch: [1], heads: 1, l: 1, s: 32771, e: 8, v: 8, dtypes: [float32, bfloat16], kwargs: {}}
    - {batch: [1], heads: 1, l: 1, s: 65539, e: 128, v: 128, level: full}
    - {batch: [1], l: 1031, s: 1031, e: 64, v: 64, level: full}
  axes:
    calls:
      - &cache {heads: 3, l: 5, s: 35, e: 8, v: 8}
      - {<<: *cache, l: 1}
      - {<<: *cache, l: 67, s: 67}
      - {<<: *cache, l: 19, s: 7, e: 9, v: 5}
      - {<<: *cache, heads: 12, kv_heads: 4, kwargs: {enable_gqa: true}}
    fixed: [4, 12]
    limits: [{sizes: [8, 9], least: 1, most: 1100}, {sizes: 67, most: 1100}]

- op: torch.nn.functional.embedding_bag
  family: contraction
  args: [{shape: [19], dtype: int64, integers: [0, 7]}, {shape: [7, $width]}, {values: $offsets, dtype: int64}]
  matrix: {width: [33], offsets: [[0, 3, 3, 12]]}
  options:
    mode, per_sample_weights: [[sum, default], [max, default], [sum, {shape: [19]}]]
    padding_idx: [3]
  data: [normal, few_nan]
  layouts: []
  more_layouts: [transposed, sliced]
  unexercised:
    sparse: gives a sparse gradient
    max_norm, norm_type: rescale the weight as in embedding, before the bags are made
    scale_grad_by_freq: torch's CPU kernel divides by the wrong counts, so there is no reference
  also:
    - {offsets: [0, 3, 12, 19], kwargs: {include_last_offset: true}}
    - {args: [{shape: [5, 9], dtype: int32, integers: [0, 7]}, {shape: [7, 33]}]}
    - {width: 1031, dtypes: [float32]}

# After the tensors: biases, layers, dropout, training, bidirectional, batch first.
- &recurrent
  op: torch.lstm
  dtypes: [float32, float16, float64]
  grad: true
  traits: {}
  args: [{shape: $input}, [&state {shape: [$directions, 3, 8]}, *state], $weights, true, 1, 0.0, true, $both, $batch_first]
  matrix:
    gates: [32]
    directions, both, weights:
      - [1, false, [&input {shape: [$gates, 5], normal: [0, 0.4]}, &hidden {shape: [$gates, 8], normal: [0, 0.4]}, &bias {shape: [$gates]}, *bias]]
      - [2, true, [*input, *hidden, *bias, *bias, *input, *hidden, *bias, *bias]]
    input, batch_first: [[[2, 3, 5], false], [[3, 2, 5], true]]
  layouts: []
  more_layouts: [transposed, sliced]
  axes: {calls: [{input: [6, 3, 5], batch_first: false}], fixed: [2, 8, 24, 32], limits: [{sizes: 6, least: 1, most: 200}]}
- <<: *recurrent
  op: torch.gru
  args: [{shape: $input}, *state, $weights, true, 1, 0.0, true, $both, $batch_first]
  matrix:
    gates: [24]
    directions, both, weights:
      - [1, false, [*input, *hidden, *bias, *bias]]
      - [2, true, [*input, *hidden, *bias, *bias, *input, *hidden, *bias, *bias]]
    input, batch_first: [[[2, 3, 5], false], [[3, 2, 5], true]]
- <<: *recurrent
  op: torch.lstm_cell
  args: [{shape: [3, 5]}, [{shape: [3, 8]}, {shape: [3, 8]}], *input, *hidden, $bias, $bias]
  matrix: {gates: [32], bias: [*bias, default]}
  axes: &cell {fixed: [8, 24, 32]}
- <<: *recurrent
  op: torch.gru_cell
  args: [{shape: [3, 5]}, {shape: [3, 8]}, *input, *hidden, $bias, $bias]
  matrix: {gates: [24], bias: [*bias, default]}
  axes: *cell

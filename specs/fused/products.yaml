# Matrix products: grouped, accumulating, and of quantised operands.

- &grouped
  op: torch_npu.npu_grouped_matmul
  reference: opcheck.references.npu_grouped_matmul
  dtypes: &floats [float32, float16, bfloat16]
  traits: &sums {accumulates: true}
  args: [[{shape: [45, 64]}], [{shape: [5, 64, 48]}]]
  kwargs: {split_item: 2, group_type: 0, group_list: $groups, group_list_type: $type}
  matrix:
    type, groups: &splits [[default, {shape: [5], dtype: int64, ends: 45}], [1, {shape: [5], dtype: int64, counts: 45}]]
  layouts: []
  exclude: &never [{tag: [empty, identity, same_memory, millions, offsets, long, twin, strided]}]
  axes: &tiles {limits: [{sizes: [48, 64], least: 16, most: 2048, multiple: 16}, {sizes: 5, least: 2, most: 128}, {sizes: 45, least: 1, most: 2048}]}
  cases:
    # A list of weights, and then lists of everything.
    - args: [[{shape: [45, 64]}], [&matrix {shape: [64, 48], layout: $weights}, *matrix, *matrix]]
      kwargs:
        bias: [&bias {shape: [48]}, *bias, *bias]
        group_list: {shape: [3], dtype: int64, ends: 45}
        split_item: 2
        group_type: 0
      matrix: {weights: [contiguous, transposed]}
      dtypes: [float16]
      level: standard
    - args: [[{shape: [7, 64]}, {shape: [19, 32]}], [{shape: [64, 48]}, {shape: [32, 16]}]]
      kwargs: {bias: [{shape: [48], dtype: float32}, {shape: [16], dtype: float32}], group_type: -1}
      dtypes: [bfloat16]
      level: standard
    # int8, with a scale for each expert's column and for each token.
    - &int8
      args: [[{shape: [45, 64], dtype: int8, quantised: true}], [{shape: [5, 64, 48], dtype: int8, quantised: [-1, 1]}]]
      kwargs:
        scale: [{shape: [5, 48], dtype: $scale, scales: 127}]
        per_token_scale: [{shape: [45], dtype: float32, scales: 127}]
        bias: $bias
        group_list: $groups
        group_list_type: $type
        split_item: 2
        group_type: 0
        output_dtype: $dtype
      matrix: {"type, groups": *splits, bias: &biases [default, [{shape: [5, 48], dtype: int32, integers: [-9000, 9000]}]], scale: [float32]}
      dtypes: [float16]
      level: standard
    - {<<: *int8, dtypes: [bfloat16], matrix: {"type, groups": *splits, bias: *biases, scale: [bfloat16]}}

- op: torch_npu.npu_grouped_matmul_add_
  reference: opcheck.references.npu_grouped_matmul_add_
  dtypes: &halves [float16, bfloat16]
  traits: *sums
  args: [{shape: [5, 64, 48], dtype: float32}, {shape: [45, 64]}, {shape: [45, 48]}, $groups]
  kwargs: {group_list_type: $type}
  matrix: {"type, groups": *splits}
  layouts: []
  exclude: &fewer [{tag: [empty, identity, same_memory, millions, offsets, long, twin, strided, width]}]
  axes: *tiles

- op: torch_npu._npu_matmul_add_fp32
  reference: opcheck.references._npu_matmul_add_fp32
  dtypes: *halves
  traits: *sums
  args: [{shape: [45, 64]}, {shape: [45, 48]}, {shape: [64, 48], dtype: float32}]
  data: [normal, positive, wide]
  layouts: []
  exclude: *never
  axes: *tiles

- op: torch_npu.npu_transpose_batchmatmul
  reference: opcheck.references.npu_transpose_batchmatmul
  dtypes: *floats
  traits: *sums
  args: [{shape: [$rows, 64]}, {shape: [4, 64, 48]}]
  kwargs: {perm_x1: $order, perm_y: [1, 0, 2]}
  matrix: {"order, rows": [[[1, 0, 2], [9, 4]], [default, [4, 9]]]}
  options: {batch_split_factor: [2]}
  layouts: [transposed]
  exclude: *fewer
  axes: {fixed: [4], limits: [{sizes: [48, 64], least: 16, most: 2048, multiple: 16}, {sizes: 9, least: 1}]}

- op: torch_npu.npu_quant_matmul
  reference: opcheck.references.npu_quant_matmul
  dtypes: *halves
  traits: *sums
  args:
    - {shape: [$batch, 45, 64], dtype: int8, quantised: true}
    - {shape: [64, 48], dtype: int8, quantised: [-1, 1], layout: $weights}
    - {shape: [$columns], dtype: float32, scales: 127}
  kwargs: {output_dtype: $dtype, pertoken_scale: {shape: [45], dtype: float32, scales: 127}}
  matrix: {batch: [[], [3]], weights: [contiguous, transposed], columns: [48, 1]}
  options: {bias: [{shape: [48], dtype: int32, integers: [-9000, 9000]}, {shape: [48], dtype: float32, normal: [0, 9]}]}
  layouts: []
  exclude: *never
  axes: {limits: [{sizes: [48, 64], least: 1, most: 8192}, {sizes: [3, 45], least: 1, most: 2048}]}
  cases:
    - args:
        - {shape: [45, 64], dtype: int8, quantised: true}
        - {shape: [64, 48], dtype: int8, quantised: [-1, 1], npu_format: $format}
        - {shape: [48], dtype: bfloat16, scales: 16129}
      kwargs: {output_dtype: bfloat16}
      matrix: {format: [default, 29]}
      dtypes: [bfloat16]
      level: standard

- op: torch_npu.npu_weight_quant_batchmatmul
  reference: opcheck.references.npu_weight_quant_batchmatmul
  dtypes: *halves
  traits: *sums
  args: [{shape: [9, 96]}, {shape: [96, 48], dtype: int8, quantised: $block}, {shape: $scales, scales: 127}]
  kwargs: {antiquant_group_size: $group}
  matrix: {"group, block, scales": [[default, [-1, 1], [48]], [32, [32, 1], [3, 48]], [default, [-1, -1], [1]]]}
  options: {antiquant_offset: [{shape: $scales, integers: [-20, 21]}]}
  layouts: []
  exclude: *never
  axes: {limits: [{sizes: 96, least: 64, most: 4096, multiple: 32}, {sizes: [9, 48], least: 1, most: 1024}]}
  cases:
    - &biased
      args: [{shape: [9, 96]}, {shape: [96, 48], dtype: int8, quantised: [-1, 1], layout: transposed}, {shape: [48], scales: 127}]
      kwargs: {bias: {shape: [48], normal: [0, 9]}}
      dtypes: [float16]
      level: standard
    - {<<: *biased, kwargs: {bias: {shape: [48], dtype: float32, normal: [0, 9]}}, dtypes: [bfloat16]}

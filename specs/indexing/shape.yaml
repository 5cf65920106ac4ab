- op: torch.cat
  family: movement
  out: true
  args: [[{shape: [$before, 3, $after]}, {shape: [$before, 1, $after]}, {shape: [$before, 17, $after]}]]
  kwargs: {dim: $dim}
  matrix:
    before, after, dim: [[[], [5, 3, 7], default], [[9], [], 1], [[2], [5, 3], 1], [[2, 3], [5], -2]]
  also:
    - {args: [[{shape: [35]}]]}
    - {args: [[{shape: [0, 5]}, {shape: [3, 5]}, {shape: [0]}]]}
    - {args: [[{shape: [3, 5]}, {shape: [4, 5], dtype: float32}]], dtypes: [float16, bfloat16, int32]}
    - {args: [[{shape: [3, 5]}, {shape: [4, 5], dtype: int64}]], dtypes: [int8, bool], data: ladder}
    - args: [[&t {shape: [2, 3]}, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t]]
      dtypes: [float32]
    - {after: [5003]}

- op: torch.stack
  family: movement
  out: true
  args: [[{shape: $shape}, {shape: $shape}, {shape: $shape}]]
  matrix: {shape: [[2, 3, 5, 7], [9, 35]]}
  options: {dim: [1, 2, -1, -2]}
  also:
    - {args: [[{shape: []}, {shape: []}]]}
    - {args: [[{shape: [35]}]]}
    - {args: [[{shape: [3, 5]}, {shape: [3, 5], dtype: float32}]], dtypes: [float16, int32]}
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [131, 257]}

- op: torch.split
  family: movement
  args: [{shape: $shape}, $sizes]
  matrix: {shape: [[7, 7, 2, 7]], sizes: [3, 1, 9, [2, 0, 5]]}
  options: {dim: [1, -1]}
  also: [{args: [{shape: [0, 3]}, 2], dtypes: [float32]}, {shape: [257, 515], sizes: 129}]
  axes: {calls: [{shape: [7, 5, 9], sizes: [3, 4], dim: default}, {shape: [5, 9, 7], sizes: [3, 4], dim: -1}], fixed: [7]}

- op: torch.flip
  family: movement
  args: [{shape: $shape}, $dims]
  matrix: {shape: [[3, 5, 4, 35]], dims: [[-1], [0], [1, 3], [0, 1, 2, 3], []]}
  also: [{shape: [], dims: [0]}, {shape: [0, 3], dtypes: [float32]}, {shape: [131101]}]

- op: torch.roll
  family: movement
  args: [{shape: $shape}, $shifts]
  kwargs: {dims: $dims}
  matrix:
    shape: [[3, 5, 4, 11]]
    shifts, dims: [[7, default], [-2, 1], [25, -1], [0, 0], [[1, -13], [0, 3]], [[1, 2], [1, 1]]]
  also: [{shape: []}, {shape: [0, 3], dtypes: [float32]}, {shape: [131101], shifts: -70001}]

- op: torch.permute
  family: movement
  args: [{shape: $shape}, $dims]
  matrix:
    shape, dims:
      - [[3, 5, 4, 7], [0, 2, 3, 1]]
      - [[33, 35], [1, 0]]
      - [[5, 5, 5], [-1, 0, 1]]
      - [[2, 3, 1, 2, 3, 2], [5, 3, 0, 2, 1, 4]]
  also:
    - {shape: [], dims: []}
    - {shape: [0, 3], dims: [1, 0], dtypes: [float32]}
    - {shape: [257, 515], dims: [1, 0]}
    - {args: [{shape: [2, 19, 5, 7], npu_format: 3}, [0, 2, 3, 1]], dtypes: [float16]}

- op: torch.repeat_interleave
  family: movement
  args: [{shape: $shape}, $repeats]
  matrix: {shape: [[3, 5, 4, 7]], repeats: [3, 1, {values: [2], dtype: int64}]}
  options: {dim: [0, 1, -1]}
  also:
    - {repeats: 0, dtypes: [float32]}
    - {shape: [], dim: default}
    - {repeats: {values: [2, 0, 3, 1, 0], dtype: int64}, dim: 1}
    - {repeats: {values: [0, 4, 1], dtype: int32}, dim: 0, kwargs: {output_size: 5}}
    - {shape: [35003], dim: default}
    - {shape: [2003], repeats: {shape: [2003], dtype: int64, integers: [0, 5]}, dim: default}
    # The ONNX exporter's graph takes memory in the square of the length: over 20 GB for this one.
    - {shape: [35003], repeats: {shape: [35003], dtype: int64, integers: [0, 5]}, dim: default, dtypes: [float32], level: full}

- op: torch.tile
  family: movement
  args: [{shape: $shape}, $dims]
  matrix: {shape: [[2, 3, 4, 5], [5, 7]], dims: [[2, 3], [3], [2, 1, 1, 2, 1], [1, 1]]}
  also: [{shape: []}, {dims: [0, 2], dtypes: [float32]}, {shape: [3], dims: [4099]}, {shape: [129, 131]}]

- &brief
  op: torch.Tensor.unfold
  family: movement
  dtypes: [floats, int64]
  args: [{shape: [3, 35, 7]}, $dim, $size, $step]
  matrix: {"dim, size, step": [[1, 5, 2], [-1, 2, 3]]}
  data: [normal]
  layouts: [transposed, sliced]

# FSDP gathers parameters with the first, and scatters gradients with the second.
- {<<: *brief, op: torch.split_with_sizes_copy, out: true, args: [{shape: [7, 7, 5]}, [2, 1, 4]], matrix: {}, options: {dim: [1]}, axes: {fixed: [7]}}
- <<: *brief
  op: torch._chunk_cat
  grad: false
  out: true
  args: [[{shape: [8, 5]}, {shape: [7]}, {shape: [2, 3, 3]}], 0, $chunks]
  matrix: {chunks: [4, 3]}
  axes: {limits: [{sizes: [2, 3, 5, 7, 8], least: 1}]}

- op: torch.gather
  family: movement
  out: true
  args: [{shape: $shape}, $dim, {shape: $index, dtype: int64, integers: [0, $size]}]
  matrix:
    shape, dim, size, index: &lookups
      - [[9, 35], 1, 35, [9, 41]]
      - [[9, 35], 0, 9, [13, 35]]
      - [[3, 5, 7, 4], -2, 7, [2, 4, 9, 3]]
      - [[67], 0, 67, [17]]
  unexercised: {sparse_grad: gives a sparse gradient}
  also:
    - {shape: [], dim: 0, size: 1, index: [], dtypes: [float32]}
    - {index: [9, 0], dtypes: [float32]}
    - {shape: [70001], dim: 0, size: 70001, index: [66001]}
    - {shape: [3, 2], size: 2, index: [3, 4099]}
  axes:
    calls: &along
      - {shape: [9, 35], dim: 1, size: 35, index: [9, 41]}
      - {shape: [9, 35], dim: 0, size: 9, index: [13, 35]}
      - {shape: [3, 7, 4], dim: -2, size: 7, index: [3, 9, 4]}

- op: torch.take_along_dim
  family: movement
  out: true
  args: [{shape: $shape}, {shape: $index, dtype: int64, integers: [0, $size]}]
  kwargs: {dim: $dim}
  matrix:
    shape, dim, size, index:
      - [[9, 35], 1, 35, [9, 41]]
      - [[9, 35], default, 315, [41]]
      - [[9, 35], 0, 9, [13, 1]]
      - [[3, 5, 1, 4], -3, 5, [3, 2, 7, 4]]
  also: [{index: [9, 0], dtypes: [float32]}, {shape: [70001], dim: 0, size: 70001, index: [66001]}]
  axes: {calls: *along}

- op: torch.index_select
  family: movement
  out: true
  args: [{shape: $shape}, $dim, {shape: [$count], dtype: $index, integers: [0, $size]}]
  matrix:
    shape, dim, size: [[[9, 35], 0, 9], [[9, 35], 1, 35], [[3, 5, 7, 4], -2, 7], [[67], 0, 67]]
    count: [13]
    index: [int64, int32]
  also:
    - {count: 0, dtypes: [float32]}
    - {count: 1}
    - {shape: [70001], size: 70001, count: 66001}
    - {shape: [3, 2], size: 3, count: 4099}
    - {shape: [1031, 3], size: 1031, count: 257, dtypes: [floats, integers]}
    - {shape: [3, 4099], size: 3}

# With a repeated index the winner is left open, so these have none.
- op: torch.scatter
  family: movement
  traits: {rounds_scalars: true}
  out: true
  inplace: true
  args: [{shape: $shape}, $dim, {shape: $index, dtype: int64, permutation: $size}, $source]
  matrix:
    shape, dim, size, index:
      - [[9, 35], 1, 35, [9, 17]]
      - [[9, 5], 0, 9, [4, 5]]
      - [[3, 5, 7, 4], -2, 7, [2, 4, 5, 3]]
      - [[67], 0, 67, [67]]
    source: [{shape: $index}, 3]
  also:
    - {index: [9, 0], dtypes: [float32]}
    - {source: {shape: [11, 40], grad: false}}
    - {source: -.inf}
    - {shape: [70001], dim: 0, size: 70001, index: [66001]}

- &scatter
  op: torch.scatter_add
  dtypes: [floats, integers, bool, complex]
  grad: true
  traits: {accumulates: true}
  out: true
  inplace: true
  args: [{shape: $shape}, $dim, {shape: $index, dtype: int64, integers: [0, $size]}, {shape: $index}]
  matrix: {"shape, dim, size, index": *lookups}
  data: [normal, few_nan, few_inf, wide, ladder]
  also:
    - {shape: [], dim: 0, size: 1, index: [], dtypes: [float32]}
    - {index: [9, 0], dtypes: [float32]}
    - {shape: [70001], dim: 0, size: 70001, index: [66001]}
    - {shape: [3, 2], size: 2, index: [3, 4099], data: [positive, normal]}
  axes: {calls: *along}

- <<: *scatter
  op: torch.scatter
  name: scatter_with_reduce
  dtypes: [floats, int64]
  grad: false
  out: false
  inplace: false
  args: [{shape: $shape}, $dim, {shape: $index, dtype: int64, integers: [0, $size]}, 2]
  kwargs: {reduce: $reduce}
  matrix: {"shape, dim, size, index": *lookups, reduce: [add, multiply]}
  data: [normal]
  layouts: []
  more_layouts: [transposed, sliced]
  also: []

- <<: *scatter
  op: torch.scatter_reduce
  dtypes: [floats, integers]
  args: [{shape: $shape}, $dim, {shape: $index, dtype: int64, integers: [0, $size]}, {shape: $index}, $reduce]
  matrix: {"shape, dim, size, index": *lookups, reduce: [sum, prod, mean, amax, amin]}
  options: {include_self: [false]}
  data: [normal, negative, positive, ties, few_nan, few_inf]
  also:
    - {index: [9, 0], dtypes: [float32]}
    - {shape: [3, 2], size: 2, index: [3, 4099], data: positive}
    - {shape: [3, 2], size: 2, index: [3, 4099], reduce: mean, data: positive}
    - {reduce: amax, include_self: false, data: negative}
    - {shape: [70001], dim: 0, size: 70001, index: [66001]}
    - {reduce: amin, include_self: false, data: positive}
    - {reduce: mean, include_self: false, dtypes: [float32, int32]}

- <<: *scatter
  op: torch.index_add
  args:
    - {shape: [$before, $size, $after]}
    - $dim
    - {shape: [$count], dtype: $index, integers: [0, $size]}
    - {shape: [$before, $count, $after]}
  matrix:
    before, size, after, dim: [[[], 9, [35], 0], [[9], 7, [], 1], [[3, 5], 7, [4], -2], [[], 17, [], 0]]
    count: [13]
    index: [int64, int32]
  options: {alpha: [2, -0.3]}
  exclude: [{dtype: [integers, bool], alpha: -0.3}]
  also:
    - {count: 0, dtypes: [float32]}
    - {size: 2, after: [3], count: 4099, data: [positive, normal]}
    - {size: 70001, after: [], count: 4099}
  axes: {}

- op: torch.index_put
  family: movement
  inplace: true
  args: [{shape: $shape}, $indices, {shape: $values}]
  matrix:
    shape, indices, values:
      - [[9, 35], [{shape: [5], dtype: int64, permutation: 9}], [5, 35]]
      - [[9, 35], [{shape: [7], dtype: int64, permutation: 9}, {shape: [7], dtype: int64, integers: [-35, 35]}], [7]]
      - [[3, 5, 7, 4], [{values: [[-1], [0]], dtype: int64}, {values: [4, 0, -3], dtype: int64}], [4]]
      - [[9, 35], [{shape: [9, 35], dtype: bool, mask: 0.3}], []]
  also:
    - {indices: [{shape: [0], dtype: int64, fill: 0}], values: [0, 35], dtypes: [float32]}
    - {shape: [70001], indices: [{shape: [4099], dtype: int64, permutation: 70001}], values: [4099]}

- <<: *scatter
  op: torch.index_put
  name: index_put_accumulate
  out: false
  args: [{shape: $shape}, $indices, {shape: $values}]
  kwargs: {accumulate: true}
  matrix:
    shape, indices, values:
      - [[9, 35], [{shape: [13], dtype: int64, integers: [-9, 9]}], [13, 35]]
      - [[3, 5], [{shape: [35], dtype: int64, integers: [0, 3]}, {shape: [35], dtype: int64, integers: [-5, 5]}], [35]]
      - [[9, 35], [{shape: [9, 35], dtype: bool, mask: 0.3}], []]
  also: [{shape: [2], indices: [{shape: [4099], dtype: int64, integers: [0, 2]}], values: [4099], data: positive}]
  axes: {}

- op: torch.masked_select
  family: movement
  out: true
  args: [{shape: $shape}, $mask]
  matrix:
    shape: [[3, 5, 7, 4]]
    mask: [{shape: $shape, dtype: bool, mask: 0.4}, {shape: [7, 1], dtype: bool, integers: [0, 2]}]
  also:
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [4], mask: {shape: [9, 4], dtype: bool, mask: 0.5}}
    - {mask: {shape: $shape, dtype: bool, fill: false}, dtypes: [float32]}
    - {mask: {shape: [], dtype: bool, fill: true}, dtypes: [float32]}
    - {shape: [171101]}

- &rows
  op: torch.index_copy
  family: movement
  dtypes: [floats, int64, bool]
  out: true
  inplace: true
  args: [{shape: [$before, 9, $after]}, $dim, {shape: [5], dtype: int64, permutation: 9}, {shape: [$before, 5, $after]}]
  matrix: &places {"before, after, dim": [[[], [35], 0], [[2, 3], [7], -2]]}
  data: [normal, special]
  layouts: [transposed, sliced]
- <<: *rows
  op: torch.index_fill
  traits: {rounds_scalars: true}
  out: false
  args: [{shape: [$before, 9, $after]}, $dim, {shape: [5], dtype: int64, integers: [-9, 9]}, $value]
  matrix: {<<: *places, value: [3]}
  also: [{value: -.inf}, {value: 0.1}]

- <<: *rows
  op: torch.take
  inplace: false
  args: [{shape: [9, 35]}, {shape: $index, dtype: int64, integers: [-315, 315]}]
  matrix: {index: [[7, 11], []]}
- <<: *rows
  op: torch.Tensor.put_
  out: false
  inplace: false
  args: [{shape: [9, 35]}, {shape: [67], dtype: int64, permutation: 315}, {shape: [67]}]
  matrix: {}
- op: torch.Tensor.put_
  name: put_accumulate
  family: contraction
  args: [{shape: [3, 5]}, {shape: [67], dtype: int64, integers: [-15, 15]}, {shape: [67]}, true]
  data: [normal]
  layouts: []
  more_layouts: [transposed, sliced]

- <<: *rows
  op: torch.masked_scatter
  out: false
  args: [{shape: [9, 35]}, {shape: $mask, dtype: bool, mask: 0.4}, {shape: [11, 33]}]
  matrix: {mask: [[9, 35], [35]]}
  axes: {calls: [{args: [{shape: [9, 35]}, {shape: $mask, dtype: bool, mask: 0.4}, {shape: [9, 35]}]}]}

- <<: *rows
  op: torch.Tensor.fill_diagonal_
  traits: {rounds_scalars: true}
  out: false
  inplace: false
  args: [{shape: $shape}, 3]
  matrix: {shape: [[35, 9], [5, 5, 5]]}
  options: {wrap: [true]}
  layouts: []
  more_layouts: [transposed, sliced]

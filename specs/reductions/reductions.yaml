- &sum
  op: torch.sum
  family: reduction
  dtypes: [floats, integers, bool, complex]
  traits: {accumulates: true}
  kwargs: {dtype: $to}
  matrix: {to: [default, float32]}
  exclude: [{dtype: [float64, complex, integers, bool], to: float32}]
  also:
    - {to: int32, data: moderate, dtypes: [int8, uint8]}
    - {args: [{shape: [4099]}], data: {integers: [16777216, 2147483647]}, dtypes: [int32, int64]}
    - {args: [{shape: [20011]}], data: {fill: 1}, dtypes: [float16, bfloat16, int8, bool]}
- {<<: *sum, op: torch.nansum, dtypes: [floats, integers, bool]}

- op: torch.mean
  family: reduction
  dtypes: [floats, complex]
  traits: {accumulates: true}
  kwargs: {dtype: $to}
  matrix: {to: [default, float32]}
  exclude: [{dtype: [float64, complex], to: float32}]
  also:
    # The mean fits float16 where the sum does not.
    - {args: [{shape: [4099]}], data: shifted}
    - {args: [{shape: [3, 4099]}], kwargs: {dim: 1}, data: shifted}
    - {args: [{shape: [20011]}], data: [{fill: 1}, {uniform: [0.5, 1.5]}]}

- op: torch.prod
  dtypes: [floats, integers, bool, complex]
  grad: true
  traits: {accumulates: true}
  out: true
  args: [{shape: $shape}]
  kwargs: {dtype: $to}
  matrix: {shape: [[2, 3, 2, 3]], to: [default, float32]}
  options: {"dim, keepdim": [[-1, default], [0, true], [1, default]]}
  data: [{choice: [1.25, -1.5, 0.75, -0.875, 1.125, -1]}, {uniform: [0.7, 1.4]}, whole, ties, few_nan, few_inf]
  exclude: [{form: out, dim: default}, {dtype: [float64, complex, integers, bool], to: float32}]
  also:
    - {args: [{shape: []}]}
    - {args: [{shape: [3, 0]}], kwargs: {dim: 1}, dtypes: [float32]}
    - {args: [{shape: [9, 5]}], kwargs: {dim: 1}, data: [normal, whole], dtypes: [floats, integers]}
    - {args: [{shape: [3, 9]}], kwargs: {dim: 1}, data: {integers: [20, 100]}, dtypes: [integers]}
    - {args: [{shape: [4099]}], data: &near_one {uniform: [0.97, 1.03]}}
    - {args: [{shape: [1031, 3]}], kwargs: {dim: 0}, data: *near_one}
    - {args: [{shape: [2053, 3]}], kwargs: {dim: 1}, data: {uniform: [0.7, 1.4]}}
    - {args: [{shape: [66001, 2]}], kwargs: {dim: 1}, dtypes: [float32]}
  axes: {calls: [{shape: [2, 3, 5, 4], data: {uniform: [0.99, 1.01]}}]}
# With one zero a single first derivative is left, and with two a single pair of second ones.
- op: torch.prod
  name: prod_zeros
  dtypes: [float32]
  grad: true
  traits: {accumulates: true}
  cases:
    - {args: [{values: [1.5, 0, -2, 0.75, 3]}], backward: second_order}
    - {args: [{values: [1.5, 0, -2, 0, 3]}], backward: second_order}
    - {args: [{values: [[1.5, 0, -2, 0.75], [0, 3, 0, -1.25]]}], kwargs: {dim: 1}, backward: second_order}

- &extreme {op: torch.amax, family: reduction, exact: true, exclude: [{tag: empty}]}
- {<<: *extreme, op: torch.amin}
- &indexed
  <<: *extreme
  op: torch.max
  options: &one_dim {"dim, keepdim": [[-1, default], [0, true], [1, default], [2, true]]}
  also: [{args: [{shape: [5, 67]}, {shape: [67]}], data: [normal, special]}]
- {<<: *indexed, op: torch.min}

- &position
  op: torch.argmax
  family: reduction
  dtypes: [floats, integers]
  grad: false
  exact: true
  options: *one_dim
  exclude: [{tag: empty}]
  also:
    - {args: [{shape: [3, 8209]}], kwargs: {dim: 1}, data: [ties, few_nan]}
    - {args: [{shape: [9, 35]}], kwargs: {dim: 1}, data: [{fill: -.inf}, {fill: .inf}], dtypes: [float32]}
    - {args: [{shape: [9, 35]}], kwargs: {dim: 1}, data: {integers: [16777216, 16777220]}, dtypes: [int32, int64]}
- {<<: *position, op: torch.argmin}

- op: torch.median
  family: reduction
  dtypes: [floats, integers]
  traits: {exact: true, ties: dim}
  options: *one_dim
  exclude: [{tag: [empty, long]}]
  also: [{args: [{shape: [64]}], data: distinct}, {args: [{shape: [9, 34]}], kwargs: {dim: 1}, data: distinct}]

- &variance
  op: torch.var
  family: reduction
  dtypes: [floats, complex]
  options: {"correction, unbiased": [[0, default], [2, default], [0.5, default]]}
  data: [normal, shifted, tiny, wide, constant, few_nan, few_inf, ties]
  also:
    - {args: [{shape: [9, 67]}], kwargs: {dim: 1, unbiased: false}}
    - {args: [{shape: [4099]}], data: [shifted, {normal: [0, 100]}]}
    - {args: [{shape: [5, 1031]}], kwargs: {dim: 1}, data: shifted}
  axes: {slow: true}
- {<<: *variance, op: torch.std}

- op: torch.logsumexp
  family: rows
  dtypes: [floats, integers]
  out: true
  options: {keepdim: [true]}
  data: [normal, wide, large, few_neginf, few_nan, few_inf, shifted, ladder, constant]
  also: [{shape: [3, 5, 7], dim: [0, 2]}, {data: {normal: [-1000, 3]}}]

- &truth
  op: torch.all
  family: reduction
  main_dtypes: [bool, float32]
  grad: false
  exact: true
  data: [ties, positive, few_nan, special, ladder, {mask: 0.97}, {mask: 0.03}, {fill: 0}]
  also:
    - {args: [{shape: [67, 3]}], kwargs: {dim: 1}, data: {choice: [0, 1, 1]}, dtypes: [bool, uint8, int64]}
    - {args: [{shape: [67, 2]}], kwargs: {dim: 1}, data: {choice: [0, -0.0, 1.0e-7, 0.25, .nan]}, dtypes: [floats]}
    - {args: [{shape: [67, 2]}], kwargs: {dim: 1}, data: {choice: [0, 256, -256, 4294967296]}, dtypes: [int64]}
    - {args: [{shape: [40, 1031]}], kwargs: {dim: 1}, data: [{mask: 0.9999}, {mask: 0.0001}]}
    - {args: [{shape: [70001]}], data: [{mask: 1}, {mask: 0}], dtypes: [bool]}
- {<<: *truth, op: torch.any}

- op: torch.count_nonzero
  family: reduction
  grad: false
  exact: true
  out: false
  data: [ties, special, few_nan, ladder, whole]
  options: {"dim, keepdim": [[-1, default], [0, default], [[1, 3], default]]}

- op: torch.linalg.vector_norm
  family: reduction
  dtypes: [floats, complex]
  traits: {accumulates: true}
  kwargs: {dtype: $to}
  matrix: {to: [default, float32]}
  options: {ord: [1, 0, 3, 0.5, -1, .inf, -.inf]}
  data: [normal, large, tiny, few_nan, few_inf, ties, negative]
  exclude: [{dtype: [float64, complex], to: float32}]

- &moments
  op: torch.var_mean
  dtypes: [floats]
  grad: true
  traits: {}
  args: [{shape: $shape}]
  matrix: {shape: [[3, 7, 5, 11]]}
  options: {"dim, keepdim": [[-1, default], [[1, 3], true]], "correction, unbiased": [[0, default]]}
  data: [normal, shifted, few_nan]
  layouts: [transposed]
  more_layouts: [sliced]
  also: [{args: [{shape: [9, 67]}], kwargs: {dim: 1, unbiased: false}}, {args: [{shape: [4099]}], data: shifted}]
  axes: {slow: true}
- {<<: *moments, op: torch.std_mean}

- &skipping
  <<: *moments
  op: torch.nanmean
  traits: {accumulates: true}
  out: true
  options: {"dim, keepdim": [[-1, default], [1, true]]}
  data: [few_nan, normal, few_inf]
  exclude: [{form: out, dim: default}]
  also: [{args: [{shape: [4099]}], data: positive}, {kwargs: {dtype: float32}, dtypes: [float16]}]
- {<<: *skipping, op: torch.nanmedian, traits: {exact: true, ties: dim}, data: [few_nan, distinct], also: []}
- <<: *skipping
  op: torch.aminmax
  dtypes: [floats, int64, int32]
  grad: false
  traits: {exact: true}
  data: [normal, few_nan, negative, ladder]
  also: [{args: [{shape: [70001]}]}]

- op: torch.bincount
  dtypes: [int64, int32, uint8]
  traits: {accumulates: true}
  args: [{shape: [$n], integers: [0, 9]}]
  matrix: {n: [67, 4099]}
  options: {weights: [{shape: [$n], dtype: float32}], minlength: [17]}
  layouts: []
  more_layouts: [transposed, sliced]

# No value lies near the edge of a bin, where rounding may put it on either side.
- op: torch.histc
  dtypes: [float32, float64]
  traits: {exact: true}
  out: true
  args: [{shape: [$n], choice: [-4, -3.3, -0.7, 0.3, 1.45, 2.9, 4]}]
  matrix: {n: [1155, 70001]}
  options: {"bins, min, max": [[8, default, default], [5, -2, 3]]}
  layouts: [sliced]

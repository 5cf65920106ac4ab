- op: torch.cumsum
  family: rows
  dtypes: [floats, integers, bool, complex]
  traits: {accumulates: true}
  out: true
  inplace: true
  kwargs: {dtype: $to}
  matrix: {to: [default, float32]}
  exclude: &same_dtype [{dtype: [float64, complex, integers, bool], to: float32}, {form: inplace, to: float32}]
  also:
    - {shape: [4099], dim: 0, data: {integers: [16777216, 2147483647]}, dtypes: [int32, int64]}
    - {shape: [4099], dim: 0, data: {fill: 1}, dtypes: [float16, bfloat16, int8, bool]}

- op: torch.cumprod
  dtypes: [floats, integers, complex]
  grad: true
  traits: {accumulates: true}
  out: true
  inplace: true
  args: [{shape: $shape}, $dim]
  kwargs: {dtype: $to}
  matrix:
    shape, dim: [[[35, 9], 1], [[7, 33], 0], [[3, 6, 5, 4], -3]]
    to: [default, float32]
  data: [normal, whole, ties, few_nan, few_inf]
  exclude: [{dtype: [float64, complex, integers], to: float32}, {form: inplace, to: float32}]
  also:
    - {shape: [], dim: 0, dtypes: [float32]}
    - {shape: [3, 0], dim: 1, dtypes: [float32]}
    - {shape: [2, 4099], dim: 1, data: {uniform: [0.97, 1.03]}}
    - {shape: [1031, 3], dim: 0, data: {uniform: [0.97, 1.03]}}
    - {shape: [7789, 9], dim: 1, dtypes: [float32]}
  axes: {calls: [{data: {uniform: [0.99, 1.01]}}]}

- {op: torch.cummax, family: rows, dtypes: [floats, integers, bool], out: true, traits: {exact: true, ties: dim}}

- op: torch.logcumsumexp
  family: rows
  out: true
  data: [normal, wide, large, few_neginf, few_nan, few_inf, shifted, constant]
  also: [{data: {normal: [-1000, 3]}}]

- op: torch.cummin
  dtypes: [floats, int64]
  grad: true
  traits: {exact: true, ties: dim}
  out: true
  args: [{shape: $shape}, $dim]
  matrix: {"shape, dim": [[[9, 67], 1], [[35, 9], 0], [[2, 1031], -1]]}
  data: [normal, ties, few_nan]
  layouts: [transposed]
  more_layouts: [sliced]

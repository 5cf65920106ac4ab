- &softmax
  op: torch.nn.functional.softmax
  family: rows
  data: [normal, wide, large, few_neginf, few_nan, few_inf, shifted, ladder, constant]
  args: [{shape: $shape, npu_format: $format}]
  kwargs: {dim: $dim, dtype: $to}
  matrix: {to: [default, float32], format: [default]}
  unexercised: {_stacklevel: only places a warning}
  exclude: [{dtype: float64, to: float32}]
  also:
    - {dim: default, data: [normal, wide]}
    - {shape: [3, 5, 7], dim: default, dtypes: [float32]}
    - {shape: [2, 4099], dim: 1, data: [normal, wide]}
    - {shape: [2, 32003], dim: -1}
    - {data: {normal: [-1000, 3]}}
    - {shape: [2, 19, 5, 7], format: 3, dim: 1, dtypes: [float16]}
    - {shape: [2, 19, 5, 7], format: 29, dim: -1, dtypes: [float16]}
- {<<: *softmax, op: torch.nn.functional.softmin}
- {<<: *softmax, op: torch.nn.functional.log_softmax}

- op: torch.nn.functional.glu
  family: layer
  args: [{shape: $shape}]
  matrix: {shape: [[6, 10, 4, 14]]}
  options: {dim: [0, 1, -2]}
  data: [normal, moderate, wide, ladder, special]
  also:
    - {args: [{shape: [2]}]}
    - {args: [{shape: [0, 4]}], dtypes: [float32]}
    - {args: [{shape: [257, 514]}]}
    # Every gate is saturated, so the little gradient that large values send through it is not drowned.
    - {data: [{ladder: [8, 2000]}, {ladder: [-2000, -8]}]}
  axes: {limits: [{sizes: [4, 6, 10, 14], multiple: 2}]}

- &softmax
  op: torch.nn.functional.softmax
  family: rows
  data: [normal, wide, large, few_neginf, few_nan, few_inf, shifted, ladder, constant]
  options: {dtype: [float32]}
  unexercised: {_stacklevel: only places a warning}
  exclude: [{dtype: float64, data: ladder}]
  also:
    - {args: [{shape: [9, 67]}], data: [normal, wide]}
    - {args: [{shape: [3, 5, 7]}], dtypes: [float32]}
    - {shape: [2, 4099], dim: 1, data: [normal, wide]}
    - {shape: [2, 32003], dim: -1}
    - {shape: [9, 67], dim: 1, data: {normal: [-1000, 3]}}
    - {args: [{shape: [2, 19, 5, 7], npu_format: 3}, 1], dtypes: [float16]}
    - {args: [{shape: [2, 19, 5, 7], npu_format: 29}, -1], dtypes: [float16]}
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

# Elementwise operators that share most of their kernel with another, or that models seldom call.
- &brief
  op: torch.rsub
  dtypes: [floats, int64]
  grad: true
  traits: {elementwise: true}
  args: [{shape: $shape}, $other]
  matrix: &operands {shape: [[3, 5, 7, 11]], other: [{shape: $shape}, 1, {shape: [1], normal: [0, 1]}]}
  options: {alpha: [3]}
  data: [normal, special, ladder]
  layouts: [transposed, sliced]
  also: [{shape: [131101], dtypes: [float32]}]

- &bound
  <<: *brief
  op: torch.clamp_max
  traits: {elementwise: true, steps: true, rounds_scalars: true}
  out: true
  inplace: true
  options: {}
- {<<: *bound, op: torch.clamp_min}

- &pair
  <<: *brief
  op: torch.logaddexp2
  dtypes: [floats]
  out: true
  matrix: {shape: [[3, 5, 7, 11]], other: [{shape: $shape}]}
  options: {}
  data: [normal, moderate, special]
- {<<: *pair, op: torch.complex, dtypes: [float32, float64], traits: {exact: true}, data: [normal, ladder]}
- {<<: *pair, op: torch.polar, dtypes: [float32, float64], traits: {}, args: [{shape: $shape, within: [0, 9]}, $other], data: [normal, wide]}
- {<<: *pair, op: torch.angle, dtypes: [complex64, float32], main_dtypes: [complex64, float32], traits: {}, args: [{shape: $shape}], matrix: {shape: [[3, 5, 7, 11]]}, data: [normal], also: []}
- {<<: *pair, op: torch.gcd, dtypes: [integers], grad: false, exact: true, inplace: true, data: [moderate], also: []}

- op: torch.isclose
  dtypes: [floats]
  traits: {exact: true, elementwise: true, steps: true}
  # No difference lies near a tolerance, where rounding may decide.
  args: [&near {shape: [1155], choice: [0, 1, 1.125, 8, 9, -8, 64, .inf, -.inf, .nan]}, *near]
  options: {rtol: [0.2], atol: [1.5], equal_nan: [true]}
  layouts: [sliced]

- op: torch.equal
  dtypes: [floats, int64, bool]
  traits: {exact: true}
  cases:
    - args: [{values: [1, 0, 1]}, {values: $other}]
      matrix: {other: [[1, 0, 1], [1, 0, 0], [1, 0]]}
    - {args: [{values: [$a]}, {values: [$b]}], matrix: {"a, b": [[.nan, .nan], [0.0, -0.0]]}, dtypes: [floats]}
    - {args: [{values: [16777216]}, {values: [16777217]}], dtypes: [int64]}

# Python's `<<`, `>>` and `|=` have kernels of their own.
- &shift
  op: torch.Tensor.__lshift__
  inplace: torch.Tensor.__ilshift__
  dtypes: [integers]
  traits: {exact: true, elementwise: true}
  args: [{shape: [3, 5, 7, 11]}, $other]
  matrix: {other: [{shape: [3, 5, 7, 11], integers: [0, 8]}, 3]}
  data: [ladder]
  layouts: [transposed]
  more_layouts: [sliced]
  unexercised: {out: Python's operators take none}
- {<<: *shift, op: torch.Tensor.__rshift__, inplace: torch.Tensor.__irshift__}
- {<<: *shift, op: torch.Tensor.__or__, inplace: torch.Tensor.__ior__}

- &infinite
  op: torch.isposinf
  dtypes: [floats, int32]
  traits: {exact: true, elementwise: true}
  out: true
  args: [{shape: [3, 5, 7, 11]}]
  data: [special, ladder]
  layouts: [transposed]
  more_layouts: [sliced]
- {<<: *infinite, op: torch.isneginf}

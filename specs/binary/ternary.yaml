- op: torch.where
  family: movement
  traits: {elementwise: true, steps: true, rounds_scalars: true}
  out: true
  args: [{shape: $mask, dtype: bool, mask: 0.5}, $a, $b]
  matrix: {shape: [[3, 5, 7, 11]], mask: [$shape], a: [{shape: $shape}], b: [{shape: $shape}]}
  also:
    - {shape: []}
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [131101]}
    - {mask: [7, 1], data: [normal, special]}
    - {mask: [], dtypes: [float32]}
    - {a: {shape: [5, 1, 11]}}
    - {b: {shape: [11]}}
    - {b: {shape: []}}
    - {a: 0.1}
    - {b: -.inf, data: special}
    - {b: 7, dtypes: [int32, int64], data: ladder}
    - {b: {shape: $shape, dtype: float32}, dtypes: [float16, int32]}

- op: torch.masked_fill
  family: movement
  traits: {elementwise: true, steps: true, rounds_scalars: true}
  inplace: true
  args: [{shape: $shape}, {shape: $mask, dtype: bool, mask: 0.4}, $value]
  matrix: {shape: [[3, 5, 7, 11]], mask: [$shape], value: [3, 0.1, -.inf, -0.0, {shape: []}]}
  exclude: [{dtype: [integers, bool], value: [0.1, -.inf]}]
  also:
    - {shape: []}
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [131101]}
    - {mask: [7, 1], data: [normal, special]}
    - {mask: [3, 1, 1, 11]}
    - {value: .nan, dtypes: [float32]}
    - {value: 9007199254740993, dtypes: [int64]}

- op: torch.clamp
  family: unary
  dtypes: [floats, integers]
  traits: {steps: true, rounds_scalars: true}
  kwargs: {min: $min, max: $max}
  matrix: {"min, max": [[-1, 2], [0.1, default], [default, 0.3], [2, -1], [0, 0]]}
  exclude: [{dtype: uint8, min: [-1, 2]}]
  also:
    - {min: {shape: $shape}, max: {shape: $shape}, data: [normal, special, whole]}
    - {min: {shape: [7, 1]}, max: default}
    - {min: default, max: {shape: []}}
    - {min: .nan, dtypes: [float32]}
    - {min: -.inf, max: .inf, data: special, dtypes: [float32]}
    - {min: 3, max: 100, data: special, dtypes: [uint8]}
    - {min: -16777217, max: 16777219, data: ladder, dtypes: [int32, int64]}

- op: torch.lerp
  family: binary
  dtypes: [floats, complex]
  args: [$a, $b, $weight]
  matrix: {weight: [0.3, 0.5, 0.9, 1.0, 0.0, -1.5]}
  exclude: [{tag: [scalar, mixed, mixed_integer]}]
  also:
    - {weight: {shape: $shape}, data: [normal, special, ladder, points]}
    - {weight: {shape: $shape, uniform: [0, 1]}, data: [normal, wide]}
    - {weight: {shape: [7, 1]}}

- &fused
  op: torch.addcmul
  dtypes: [floats, integers, complex]
  grad: true
  traits: {elementwise: true}
  out: true
  inplace: true
  args: [{shape: $a}, {shape: $b}, {shape: $c}]
  matrix: {shape: [[3, 5, 7, 11]], a: [$shape], b: [$shape], c: [$shape]}
  options: {value: [2, -0.3, 0]}
  data: [normal, ladder, moderate, special, large]
  exclude: [{dtype: [integers], value: -0.3}]
  also:
    - {shape: []}
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [131101]}
    - {a: [11]}
    - {b: [5, 1, 1]}
    - {c: [7, 1]}
- {<<: *fused, op: torch.addcdiv, dtypes: [floats, complex]}

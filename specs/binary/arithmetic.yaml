- &add
  op: torch.add
  family: binary
  dtypes: [floats, integers, bool, complex]
  main_dtypes: [float32, float16, bfloat16, int64]
  options: {alpha: [2, -3, 0.3]}
  exclude: [{dtype: [integers], alpha: 0.3}, {dtype: [bool, uint8], alpha: given}]
- {<<: *add, op: torch.sub, dtypes: [floats, integers, complex]}

- op: torch.mul
  family: binary
  dtypes: [floats, integers, bool, complex]
  main_dtypes: [float32, float16, bfloat16, int64]

- op: torch.div
  family: binary
  dtypes: [floats, integers, bool, complex]
  also:
    - {b: 0, data: special, dtypes: [float32, int32]}
    - {b: 1.0e-5, data: tiny}
    - {b: 70000.0, data: large}
    # The square of the divisor's modulus leaves float32's range, and the quotient does not.
    - {data: [{normal: [0, 1.0e+25]}, {normal: [0, 1.0e-25]}], dtypes: [complex64]}

- &division
  op: torch.floor_divide
  family: binary
  dtypes: [floats, integers]
  main_dtypes: [float32, float16, bfloat16, int64]
  grad: false
  traits: {steps: true, rounds_scalars: true}
  matrix: {b: [{shape: $b_shape, dtype: $b_dtype, divisor: true}]}
  also: &quotients
    - {a: {shape: $shape, ladder: [1000, null]}, b: {shape: $shape, choice: [3, 7, -7, 0.75, -10]}, dtypes: [floats]}
    - {b: {shape: $shape, choice: [.inf, -.inf]}, dtypes: [floats]}
    - {b: 7, data: ladder}
- {<<: *division, op: torch.remainder, grad: true}
- {<<: *division, op: torch.fmod, grad: true}
- <<: *division
  op: torch.div
  name: div_rounded
  grad: true
  kwargs: {rounding_mode: $mode}
  matrix: {mode: [floor, trunc], b: [{shape: $b_shape, dtype: $b_dtype, divisor: true}]}

- op: torch.pow
  family: binary
  dtypes: [floats, integers, complex]
  # Integers take no negative power.
  exclude: [{dtype: [integers], b: -2}, {dtype: [integers], data: [ladder, special]}]
  also:
    - {a: {shape: $shape, uniform: [0.01, 8]}, data: [normal, wide]}
    - {a: {shape: $shape, uniform: [0.99, 1.01]}, data: large}
    - {a: {shape: $shape, ladder: [0, null]}}
    - {a: {shape: [131101], uniform: [0.1, 4]}, shape: [131101]}
    - {b: {shape: $shape, integers: [-5, 6]}, data: [normal, special]}
    - {b: {shape: $shape, integers: [0, 12]}, data: moderate, dtypes: [integers]}
    - {b: 0, data: special, dtypes: [float32, int32]}
    - {b: 1, data: special, dtypes: [float32]}
    - {b: 2, data: ladder}
    - {b: 0.5, data: [special, ladder]}
    - {b: -0.5, data: special}
    - {b: -1, data: ladder}
    - {a: 2, data: moderate}
    - {a: 0.3, data: special, dtypes: [float32]}

- {op: torch.atan2, family: binary, exclude: &tensors_only [{tag: scalar}]}
- {op: torch.hypot, family: binary, dtypes: [floats], exclude: *tensors_only}
- op: torch.logaddexp
  family: binary
  dtypes: [floats]
  inplace: false
  exclude: *tensors_only
  also: [{data: [large, shifted]}]
- {op: torch.copysign, family: binary, exact: true, traits: {steps: true, rounds_scalars: true}}

- op: torch.xlogy
  family: binary
  also:
    - {b: {shape: $shape, ladder: [0, null]}, data: [normal, whole]}
    - {a: 0, data: special}
    - {a: 2.5, data: ladder, dtypes: [float32]}

- &extreme
  op: torch.maximum
  family: binary
  inplace: false
  exact: true
  traits: {steps: true}
  exclude: *tensors_only
- {<<: *extreme, op: torch.minimum}
- {<<: *extreme, op: torch.fmax}
- {<<: *extreme, op: torch.fmin}

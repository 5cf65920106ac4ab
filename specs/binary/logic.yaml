- &comparison
  op: torch.eq
  family: binary
  grad: false
  exact: true
  traits: {steps: true, rounds_scalars: true}
  data: [whole, special, ladder, points]
  also:
    # Neighbours that a detour through float32 would make equal.
    - {data: {integers: [16777216, 16777220]}, dtypes: [int32, int64]}
    - {data: {choice: [9007199254740992, 9007199254740993, -9007199254740993]}, dtypes: [int64]}
    - {data: {choice: [4611686018427387904, 4611686018427387905, -4611686018427387905]}, dtypes: [int64]}
    - {a_shape: [67, 1], b_shape: [35], data: {integers: [1073741824, 1073741828]}, dtypes: [int32, int64]}
    # One step apart in float32, float16 and bfloat16.
    - {data: {choice: [1, 1.00000012, 1.0009765625, 1.0078125, 0, 1.0e-30, 6.0e-8]}, dtypes: [floats]}
    - {data: {choice: [1, 1.0000000000000002, 1.0e+300, 1.0e+301]}, dtypes: [float64]}
    - {b: 16777217, data: {integers: [16777215, 16777220]}, dtypes: [int32]}
- {<<: *comparison, op: torch.ne}
- {<<: *comparison, op: torch.lt}
- {<<: *comparison, op: torch.le}
- {<<: *comparison, op: torch.gt}
- {<<: *comparison, op: torch.ge}

- &logical
  op: torch.logical_and
  family: binary
  main_dtypes: [bool, float32]
  grad: false
  exact: true
  data: [ties, special, ladder]
  exclude: [{tag: scalar}]
- {<<: *logical, op: torch.logical_or}
- {<<: *logical, op: torch.logical_xor}

- &bitwise
  op: torch.bitwise_and
  family: binary
  dtypes: [integers, bool]
  grad: false
  exact: true
  data: [ladder, special, normal]
  exclude: [{tag: mixed}, {b: 0.1}]
- {<<: *bitwise, op: torch.bitwise_or}
- {<<: *bitwise, op: torch.bitwise_xor}

- &shift
  <<: *bitwise
  op: torch.bitwise_left_shift
  dtypes: [integers]
  matrix: {b: [{shape: $b_shape, dtype: $b_dtype, integers: [0, 8]}]}
  exclude: [{tag: mixed}, {b: [0.1, -2]}]
  also:
    - {b: {shape: $shape, integers: [0, 16]}, dtypes: [int16]}
    - {b: {shape: $shape, integers: [0, 32]}, dtypes: [int32], data: [ladder, special]}
    - {b: {shape: $shape, integers: [0, 64]}, dtypes: [int64], data: [ladder, special]}
    - {b: {shape: $shape, choice: [8, 16, 31, 32, 33, 63, 64, 65, 100]}, dtypes: [integers]}
- {<<: *shift, op: torch.bitwise_right_shift}

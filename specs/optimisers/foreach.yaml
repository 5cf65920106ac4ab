- {op: torch._foreach_abs, family: foreach_unary, dtypes: &numbers [floats, int32]}
- {op: torch._foreach_neg, family: foreach_unary, dtypes: *numbers, exact: true}
- {op: torch._foreach_sign, family: foreach_unary, dtypes: *numbers, traits: {steps: true}}
- {op: torch._foreach_reciprocal, family: foreach_unary}
- {op: torch._foreach_sqrt, family: foreach_unary, domain: [0, null]}
- {op: torch._foreach_rsqrt, family: foreach_unary, domain: [0, null]}
- {op: torch._foreach_exp, family: foreach_unary}
- {op: torch._foreach_expm1, family: foreach_unary}
- {op: torch._foreach_log, family: foreach_unary, domain: [0, null]}
- {op: torch._foreach_log2, family: foreach_unary, domain: [0, null]}
- {op: torch._foreach_log10, family: foreach_unary, domain: [0, null]}
- {op: torch._foreach_log1p, family: foreach_unary, domain: [-1, null]}
- {op: torch._foreach_sin, family: foreach_unary}
- {op: torch._foreach_cos, family: foreach_unary}
# Near a pole the steps of the gradient overflow float16.
- {op: torch._foreach_tan, family: foreach_unary, domain: [-1.5, 1.5], also: [{data: {uniform: [-30, 30]}, dtypes: [float32]}]}
- {op: torch._foreach_asin, family: foreach_unary, domain: [-1, 1]}
- {op: torch._foreach_acos, family: foreach_unary, domain: [-1, 1]}
- {op: torch._foreach_atan, family: foreach_unary}
- {op: torch._foreach_sinh, family: foreach_unary}
- {op: torch._foreach_cosh, family: foreach_unary}
- {op: torch._foreach_tanh, family: foreach_unary}
- {op: torch._foreach_sigmoid, family: foreach_unary}
- {op: torch._foreach_erf, family: foreach_unary}
- {op: torch._foreach_erfc, family: foreach_unary}

- &rounding {op: torch._foreach_floor, family: foreach_unary, exact: true, traits: {steps: true}, data: [wide, halves, special]}
- {<<: *rounding, op: torch._foreach_ceil}
- {<<: *rounding, op: torch._foreach_trunc}
- {<<: *rounding, op: torch._foreach_round}
- {<<: *rounding, op: torch._foreach_frac, exact: false}

- &add
  op: torch._foreach_add
  family: foreach_binary
  dtypes: *numbers
  also: [{kwargs: {alpha: -0.3}, dtypes: [floats]}, {kwargs: {alpha: 2}, dtypes: [int32]}]
- {<<: *add, op: torch._foreach_sub}
# Clipping gradients scales them all by one tensor.
- {op: torch._foreach_mul, family: foreach_binary, dtypes: *numbers, also: &by_tensor [{other: {shape: [], grad: false}}]}
- {op: torch._foreach_div, family: foreach_binary, also: *by_tensor}

- op: torch._foreach_pow
  family: foreach_binary
  # With larger operands the steps of the gradient overflow float16.
  domain: [0, 4]
  data: [normal, {integers: [-3, 5]}]
  also: [{other: 0.5, data: ladder}]
# Adam raises each beta to a list of steps.
- op: torch._foreach_pow
  name: _foreach_pow_of_number
  family: foreach
  inplace: false
  args: [$base, $list]
  matrix: {base: [0.875, 2]}
  data: [normal, {integers: [1, 100]}]

- &extreme
  op: torch._foreach_maximum
  family: foreach_binary
  dtypes: *numbers
  traits: {steps: true, rounds_scalars: true}
  exclude: [{tag: mixed}]
- {<<: *extreme, op: torch._foreach_minimum}
- {<<: *extreme, op: torch._foreach_clamp_min}
- {<<: *extreme, op: torch._foreach_clamp_max}

- op: torch._foreach_lerp
  family: foreach
  args: [$list, $list, $weight]
  matrix: {weight: [0.1, $list, 0.9]}
  data: [normal, wide, few_nan]
  also: [{weight: [0.25, 1.0, -1.5]}]
  cases: [{args: [&two [{shape: [35]}, {shape: [3, 7]}], *two, *two], form: inplace}]

- &fused
  op: torch._foreach_addcmul
  family: foreach
  args: [$list, $list, $list, $value]
  matrix: {value: [-0.3, [2.0, -0.1, 0.5], default]}
  data: [normal, wide, few_nan]
  cases: [{args: [*two, *two, *two, [2.0, -0.1]], form: inplace}]
- <<: *fused
  op: torch._foreach_addcdiv
  # torch's backward raises if the tensor at position i has no more than i rows. A few cases show that.
  matrix: {value: [-0.3, [2.0, -0.1, 0.5], default], list: [[{shape: [3, 5, 7]}, {shape: [2]}, {shape: [67]}]]}
  also: [{list: [{shape: []}], dtypes: [float32]}, {data: normal, dtypes: [bfloat16]}, {data: [wide, few_nan], dtypes: [float32]}]
  # With divisors near zero the steps of the gradient leave float16's range.
  data: [{choice: [-7.3, -2.1, -0.7, -0.3, 0.4, 1.1, 3.3, 9.5]}]
  cases: [{args: [*two, *two, [{shape: [35], uniform: [0.25, 4]}, {shape: [3, 7], uniform: [0.25, 4]}], [2.0, -0.1]], form: inplace}]

- op: torch._foreach_norm
  family: foreach
  inplace: false
  traits: {accumulates: true}
  kwargs: {dtype: $to}
  matrix: {to: [default, float32]}
  options: {ord: [1, .inf]}
  data: [normal, large, tiny, few_nan, few_inf]
  exclude: [{dtype: float64, to: float32}, {tag: empty, ord: .inf}]

- &writing
  op: torch._foreach_zero_
  family: foreach
  dtypes: [floats, int32, bool]
  grad: false
  exact: true
  inplace: false
  data: [normal, special]
- <<: *writing
  op: torch._foreach_copy_
  args: [$list, $source]
  matrix: {source: [$list]}
  unexercised: {non_blocking: "only matters between devices, and a case runs on one"}
  # Mixed precision copies float32 weights into 16 bits.
  also:
    - source: [{shape: [3, 5, 7], dtype: float32}, {shape: [], dtype: float32}, {shape: [67], dtype: float32}]
      dtypes: [float16, bfloat16]

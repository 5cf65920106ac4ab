# The learning rate is large, so that a step shows in 16 bits.
- &adam
  op: torch._fused_adam_
  reference: opcheck.references.fused_adam
  dtypes: [floats]
  traits: {}
  args: [$list, $list, $list, $squares, $largest, [$step, {values: 7, dtype: float32}]]
  kwargs: {lr: $lr, beta1: $beta1, beta2: $beta2, weight_decay: $decay, eps: $eps, amsgrad: $amsgrad, maximize: $maximize}
  matrix:
    shape: [[3, 5, 7]]
    list: [[{shape: $shape}, {shape: [67]}]]
    squares: [[{shape: $shape, uniform: $range}, {shape: [67], uniform: $range}]]
    range: [[0.01, 2]]
    step: [{values: 3, dtype: float32}]
    lr: [0.25]
    eps: [1.0e-8, 0.125]
    beta1, beta2: [[0.75, 0.875], [0.9, 0.999]]
    decay: [0.0, 0.3]
    amsgrad, largest: [[false, []], [true, $squares]]
    maximize: [false, true]
  data: [normal, wide, few_nan]
  layouts: []
  # Whether the running maximum keeps a NaN is left open. The parameter becomes NaN either way.
  exclude: [{amsgrad: true, data: few_nan}]
  also:
    - &shared
      - {shape: [], dtypes: [float32]}
      - {shape: [70001], dtypes: [float32]}
      - {lr: 0.001, dtypes: [float32]}
      - {kwargs: {grad_scale: &scale {values: 8, dtype: float32}, found_inf: {values: 0, dtype: float32}}}
      # After an overflow nothing may change.
      - {kwargs: {grad_scale: *scale, found_inf: {values: 1, dtype: float32}}, data: few_inf}
    - {step: {values: 1, dtype: float32}, range: [0, 1.0e-6], data: tiny, dtypes: [float32, bfloat16]}
    - {step: {values: 20000, dtype: float32}, beta1: 0.9, beta2: 0.999}
- {<<: *adam, op: torch._fused_adamw_, reference: opcheck.references.fused_adamw}

- op: torch._fused_sgd_
  reference: opcheck.references.fused_sgd
  dtypes: [floats]
  traits: {}
  args: [$list, $list, $buffers]
  kwargs:
    {weight_decay: $decay, momentum: $momentum, lr: $lr, dampening: $dampening, nesterov: $nesterov, maximize: $maximize, is_first_step: $first}
  matrix:
    shape: [[3, 5, 7]]
    list: [[{shape: $shape}, {shape: [67]}]]
    lr: [0.25]
    momentum, buffers, dampening, nesterov, first:
      - [0.9, $list, 0.0, false, false]
      - [0.0, [], 0.0, false, false]
      - [0.5, $list, 0.3, false, false]
      - [0.9, $list, 0.0, true, false]
      - [0.9, $list, 0.3, false, true]
    decay: [0.0, 0.3]
    maximize: [false, true]
  data: [normal, wide, few_nan]
  layouts: []
  also: *shared

- op: torch._amp_foreach_non_finite_check_and_unscale_
  reference: opcheck.references.amp_unscale
  dtypes: [floats]
  traits: {}
  args: [[{shape: $shape}, {shape: [67], normal: [0, 1]}, $last], {values: $found, dtype: float32}, {values: $inverse, dtype: float32}]
  matrix: {shape: [[3, 5, 7]], last: [{shape: [3]}], found: [0, 1], inverse: [0.125, 1, 0.3]}
  data: [normal, few_nan, few_inf, large]
  layouts: [transposed]
  also:
    - {last: {values: [1, 2, .inf]}}
    - {last: {values: [1, 2, -.inf]}}
    - {last: {values: [1, 2, .nan]}}
    - {last: {values: [65504, 65504, 65504]}}
    - {shape: [70001], data: [normal, few_inf], dtypes: [float32]}

- op: torch._amp_update_scale_
  reference: opcheck.references.amp_update_scale
  traits: {}
  cases:
    # The largest scale must not grow to infinity.
    - args: [{values: [$scale]}, {values: [$successes], dtype: int32}, {values: [$found]}, 2.5, 0.25, 3]
      matrix: {scale: [65536, 3.0e+38], successes: [0, 1, 2], found: [0, 1]}

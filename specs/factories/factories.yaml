- &factory
  op: torch.arange
  dtypes: [floats, int64, int32]
  traits: {}
  unexercised:
    device, pin_memory: only matter between devices, and a case runs on one
    layout: only dense tensors are compared
  cases:
    - {args: [$end], kwargs: &typed {dtype: $dtype}, matrix: {end: [67, 0, 4099]}}
    - {args: [$start, $end, $step], kwargs: *typed, matrix: {"start, end, step": [[-5, 96, 3], [40, -7, -2]]}, form: [plain, out]}
    - {args: [-1.5, 7.3, 0.125], kwargs: *typed, dtypes: [floats]}
    - {args: [0, 1, 0.003], kwargs: *typed, dtypes: [float32, float64]}
    # Neighbours that a detour through float32 would make equal.
    - {args: [16777210, 16777230], kwargs: *typed, dtypes: [int32, int64]}
    - {args: [131101], kwargs: *typed, dtypes: [float32, int64]}

- <<: *factory
  op: torch.linspace
  dtypes: [floats]
  cases:
    - args: [$start, $end, $steps]
      kwargs: *typed
      matrix: {"start, end, steps": [[0, 1, 65], [0.1, 7.3, 100], [5, 2, 2], [3, 9, 1], [1, 3, 4099]]}
    - {args: [1, 3, 17], kwargs: *typed, form: out}

- <<: *factory
  op: torch.logspace
  dtypes: [floats]
  cases:
    - {args: [-2, 2, $steps], kwargs: {dtype: $dtype, base: $base}, matrix: {steps: [65, 1], base: [default, 2]}}
    - {args: [0, 1, 17], kwargs: *typed, form: out}

- <<: *factory
  op: torch.eye
  dtypes: [floats, int64, bool]
  exact: true
  cases:
    - {args: [$n, $m], kwargs: *typed, matrix: {"n, m": [[17, default], [5, 35], [67, 3], [0, default]]}}
    - {args: [5], kwargs: *typed, form: out}

- <<: *factory
  op: torch.full
  dtypes: [floats, integers, bool]
  exact: true
  cases:
    - {args: [$shape, 3], kwargs: *typed, matrix: {shape: [[3, 5, 7], []]}}
    - {args: [[67], $value], kwargs: *typed, matrix: {value: [0.1, -.inf, .nan, -0.0]}, dtypes: [floats]}
    - {args: [[67], 9007199254740993], kwargs: *typed, dtypes: [int64]}
    - {args: [[131101], 7], kwargs: *typed, dtypes: [float32], form: [plain, out]}

- <<: *factory
  op: torch.ones_like
  dtypes: [floats, int64, bool]
  exact: true
  cases:
    - {args: [{shape: [2, 3, 5, 7], layout: $layout}], matrix: {layout: [contiguous, sliced, channels_last]}}
    - {args: [{shape: [2, 3, 5, 7]}], kwargs: {dtype: int32, memory_format: torch.channels_last}, dtypes: [float32]}

- &window
  <<: *factory
  op: torch.hann_window
  dtypes: [float32]
  cases:
    - &lengths {args: [$n], kwargs: {periodic: $periodic}, matrix: {n: [400, 67, 1], periodic: [default, false]}}
    - &double {args: [400], kwargs: *typed, dtypes: [float64]}
- {<<: *window, op: torch.blackman_window}
- {<<: *window, op: torch.bartlett_window}
- {<<: *window, op: torch.hamming_window, cases: [*lengths, *double, {args: [67, true, 0.6, 0.3]}]}

- &triangle
  <<: *factory
  op: torch.tril_indices
  dtypes: [int64, int32]
  exact: true
  cases:
    - args: [$rows, $columns]
      kwargs: {dtype: $dtype, offset: $offset}
      matrix: {"rows, columns": [[9, 35], [67, 5]], offset: [default, 2, -3]}
- {<<: *triangle, op: torch.triu_indices}

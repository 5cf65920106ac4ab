- op: torch.matmul
  family: contraction
  dtypes: &numbers [floats, integers, complex]
  out: true
  args: [{shape: $a}, {shape: $b}]
  matrix:
    a, b: [[[17, 33], [33, 9]], [[2, 3, 5, 19], [2, 3, 19, 7]], [[2, 1, 5, 19], [3, 19, 7]], [[3, 5, 19], [19, 7]]]
  also:
    - {a: [67], b: [67]}
    - {a: [9, 67], b: [67]}
    - {a: [35], b: [3, 35, 5]}
    - {a: [33, 1], b: [1, 35]}
    - {a: [3, 0], b: [0, 5], dtypes: [float32]}
    - {a: [0, 3], b: [3, 5], dtypes: [float32]}
    - {a: [64, 64], b: [64, 64]}
    - {a: [65, 129], b: [129, 257]}
    - {a: [257, 35], b: [35, 263]}
    - {a: [5, 4099], b: [4099, 3], data: [positive, normal]}
    - {a: [1, 32771], b: [32771, 2], data: positive}
    - {data: &past_float32 {integers: [-16777216, 16777216]}, dtypes: [int64]}
    - {args: [{shape: [33, 65], npu_format: 29}, {shape: [65, 17], npu_format: 29}], dtypes: [float16]}
    - {a: [513, 1031], b: [1031, 515], level: full}

- op: torch.mm
  family: contraction
  dtypes: *numbers
  out: true
  args: [{shape: [$m, $k]}, {shape: [$k, $n]}]
  matrix: {"m, k, n": [[17, 33, 9]]}
  unexercised: &out_dtype {out_dtype: the CPU has no kernel for it}
  also: &sizes
    - {m: 1, k: 1, n: 1}
    - {m: 1, k: 67, n: 35}
    - {m: 35, k: 67, n: 1}
    - {k: 0, dtypes: [float32]}
    - {m: 0, dtypes: [float32]}
    - {m: 64, k: 64, n: 64}
    - {m: 65, k: 129, n: 257}
    - {m: 257, k: 9, n: 263}
    - {m: 5, k: 4099, n: 3, data: [positive, normal]}
    - {data: *past_float32, dtypes: [int64]}
    - {m: 513, k: 1031, n: 515, level: full}

- op: torch.bmm
  family: contraction
  dtypes: *numbers
  out: true
  args: [{shape: [$batch, $m, $k]}, {shape: [$batch, $k, $n]}]
  matrix: {"m, k, n": [[17, 33, 9]], batch: [2, 1, 35]}
  unexercised: *out_dtype
  also: *sizes

- &addmm
  op: torch.addmm
  family: contraction
  dtypes: *numbers
  out: true
  inplace: true
  args: [{shape: $bias}, {shape: [$m, $k]}, {shape: [$k, $n]}]
  matrix: {"m, k, n": [[17, 33, 9]], bias: [[$m, $n], [$n], [$m, 1], []]}
  # With beta 0 the input is ignored, NaN and all.
  options: {beta: [0, -2, 0.3], alpha: [3, -0.7]}
  exclude:
    - {form: inplace, bias: [[$n], [$m, 1], []]}
    - {dtype: integers, beta: 0.3}
    - {dtype: integers, alpha: -0.7}
    - {dtype: uint8, beta: -2}
  unexercised: *out_dtype
  also:
    - *sizes
    - {beta: 0, args: [{shape: $bias, choice: [.nan, .inf, 1]}, {shape: [$m, $k]}, {shape: [$k, $n]}]}
- <<: *addmm
  op: torch.baddbmm
  args: [{shape: $bias}, {shape: [2, $m, $k]}, {shape: [2, $k, $n]}]
  matrix: {"m, k, n": [[17, 33, 9]], bias: [[2, $m, $n], [$n], [$m, 1], []]}
  also:
    - *sizes
    - {beta: 0, args: [{shape: $bias, choice: [.nan, .inf, 1]}, {shape: [2, $m, $k]}, {shape: [2, $k, $n]}]}

- op: torch.mv
  family: contraction
  dtypes: *numbers
  out: true
  args: [{shape: [$m, $k]}, {shape: [$k]}]
  matrix: {"m, k": [[35, 67], [1, 1], [257, 129], [2053, 3]]}
  also:
    - {m: 70001, k: 2, dtypes: [float32]}
    - {k: 0, dtypes: [float32]}
    - {m: 3, k: 8209, data: [positive, normal]}
    - {data: *past_float32, dtypes: [int64]}

- op: torch.dot
  family: contraction
  dtypes: *numbers
  out: true
  args: [{shape: [$n]}, {shape: [$n]}]
  matrix: {n: [67, 1, 17, 1024, 4099]}
  also:
    - {n: 0, dtypes: [float32]}
    - {n: 8209, data: positive}
    - {n: 131101, data: positive, dtypes: [float32, bfloat16]}
    - {data: *past_float32, dtypes: [int64]}

- op: torch.outer
  family: contraction
  dtypes: [floats, integers, bool, complex]
  traits: {accumulates: false}
  out: true
  data: [normal, ladder, special]
  args: [{shape: [$m]}, {shape: [$n]}]
  matrix: {"m, n": [[35, 67], [1, 17], [33, 33]]}
  also: [{m: 0, dtypes: [float32]}, {m: 257, n: 515}]

- op: torch.einsum
  family: contraction
  dtypes: [floats, int64, complex]
  args: [$equation, {shape: $a}, $b]
  matrix:
    equation, a, b:
      - ["ij,jk->ik", [17, 33], {shape: [33, 9]}]
      - ["bhqd,bhkd->bhqk", [2, 3, 5, 19], {shape: [2, 3, 7, 19]}]
      - ["...ij,kj->...ki", [2, 9, 9], {shape: [9, 9]}]
      - ["ij,ij->", [9, 35], {shape: [9, 35]}]
      - ["kj,ji", [7, 7], {shape: [7, 7]}]
      - ["ii->i", [17, 17], default]
      - ["ijk->ki", [5, 33, 5], default]
  also:
    - {args: ["ij,jk,kl->il", {shape: [5, 9]}, {shape: [9, 17]}, {shape: [17, 3]}]}
    - {args: ["i,j->ij", {shape: [35]}, {shape: [17]}]}
    - {args: ["ii", {shape: [17, 17]}]}
    - {args: ["bij,bjk->bik", {shape: [1, 5, 9]}, {shape: [3, 9, 4]}]}
    - {a: [5, 4099], b: {shape: [4099, 3]}, data: positive}
    - {a: [65, 129], b: {shape: [129, 131]}}
    - {a: [257, 9], b: {shape: [9, 263]}, dtypes: [float32]}

- op: torch.nn.functional.linear
  family: contraction
  dtypes: [floats, complex]
  args: [{shape: [$batch, $k]}, {shape: [$n, $k]}]
  matrix: {"k, n": [[33, 9]], batch: [[17], [2, 3, 5], []]}
  options: {bias: [{shape: [$n]}]}
  also:
    - {batch: [0], dtypes: [float32]}
    - {k: 1, n: 1}
    - {batch: [33], k: 33, n: 33}
    - {batch: [65], k: 129, n: 257}
    - {batch: [257], k: 9, n: 263, dtypes: [float32]}
    - {batch: [3], k: 4099, n: 5, data: [positive, normal]}
    - {batch: [4099], k: 3, n: 5, bias: {shape: [5]}, data: positive}
    - {args: [{shape: [33, 65], npu_format: 29}, {shape: [17, 65], npu_format: 29}], dtypes: [float16]}
    - {batch: [513], k: 1031, n: 515, level: full}

- &scaled
  op: torch.addmv
  family: contraction
  out: true
  inplace: true
  args: [{shape: [17]}, {shape: [17, $k]}, {shape: [$k]}]
  matrix: {k: [33]}
  options: {"beta, alpha": [[0, 3], [0.3, -0.7]]}
  data: [normal, positive, few_nan]
  layouts: [transposed, sliced]
  also: [{k: 1}, {k: 4099, data: positive}]
- {<<: *scaled, op: torch.addbmm, args: [{shape: [5, 9]}, {shape: [3, 5, $k]}, {shape: [3, $k, 9]}], axes: {slow: true}}
- {<<: *scaled, op: torch.addr, args: [{shape: [5, $k]}, {shape: [5]}, {shape: [$k]}]}

- op: torch.vdot
  family: contraction
  dtypes: [floats, complex]
  main_dtypes: [float32, complex64]
  out: true
  args: [{shape: [$n]}, {shape: [$n]}]
  matrix: {n: [67, 4099]}
  data: [normal, positive]
  layouts: [sliced]

- op: torch.linalg.cross
  family: contraction
  out: true
  args: [{shape: [3, 17, 3]}, {shape: $other}]
  matrix: {other: [[3, 17, 3], [3, 1, 3]]}
  options: {dim: [0]}
  data: [normal, whole]
  layouts: [transposed]
  more_layouts: [sliced]
  axes: {fixed: [3]}

- op: torch.trace
  family: contraction
  dtypes: [float32, float64, int64]
  args: [{shape: $shape}]
  matrix: {shape: [[17, 17], [5, 35], [35, 5]]}
  data: [normal, few_nan]
  layouts: [transposed, sliced]

# These operators refuse most shapes and layouts on accelerators, so their calls are written out: row-major
# times column-major, with multiples of 16 for the inner size and the columns.
- op: torch._scaled_mm
  reference: opcheck.references.scaled_mm
  dtypes: [float8_e4m3fn, float8_e4m3fnuz]
  traits: &sums {accumulates: true}
  unexercised: {scale_result: torch's kernels disagree on what it does}
  cases:
    - args:
        - &a {shape: [$m, $k], quantised: true}
        - &b {shape: [$k, $n], quantised: [-1, 1], layout: transposed}
        - &scale {shape: [], dtype: float32, scales: 448}
        - *scale
      kwargs: {out_dtype: bfloat16}
      matrix: &plain {"m, k, n": [[17, 48, 32]]}
    - args: [*a, *b, *scale, *scale]
      kwargs: {out_dtype: $out}
      matrix:
        m, k, n: &sizes [[1, 16, 16], [67, 144, 80], [3, 4112, 16], [257, 32, 272]]
        out: [float32, float16, bfloat16]
      dtypes: [float8_e4m3fn]
      level: standard
    - args: [*a, *b, {<<: *scale, shape: [$m, 1]}, {<<: *scale, shape: [1, $n]}]
      kwargs: {out_dtype: bfloat16, bias: $bias}
      matrix: {"m, k, n": [[32, 48, 32], [67, 144, 80]], bias: [default, {shape: [$n], dtype: bfloat16, normal: [0, 4]}]}
      level: standard
    - args: [*a, *b, *scale, *scale]
      kwargs: {out_dtype: float16, bias: {shape: [$n], dtype: float16}, use_fast_accum: $fast}
      matrix: {<<: *plain, fast: [default, true]}
      level: standard
    # Blocks of 1 x 128 and 128 x 128, laid out as cuBLAS takes them.
    - args:
        - *a
        - *b
        - {<<: *scale, shape: [$m, 4], layout: transposed}
        - {<<: *scale, shape: [4, 2], layout: transposed}
      kwargs: {out_dtype: bfloat16}
      matrix: {"m, k, n": [[20, 512, 256]]}
      dtypes: [float8_e4m3fn]
      level: standard
    # Subnormal levels, which a kernel that widens by shifting bits gets wrong.
    - args: [{shape: [$m, $k], uniform: [-0.007, 0.007]}, *b, &one {values: 1, dtype: float32}, *one]
      kwargs: {out_dtype: float32}
      matrix: *plain
      level: standard
    # A result in float8, well inside its range.
    - args: [{shape: [$m, $k]}, {shape: [$k, $n], layout: transposed}, *one, {values: 0.3, dtype: float32}]
      matrix: *plain
      level: standard
    # Gradients are kept in e5m2, and meet weights in e4m3.
    - args: [{<<: *a, dtype: float8_e5m2}, *b, {<<: *scale, scales: 57344}, *scale]
      kwargs: {out_dtype: bfloat16}
      matrix: *plain
      dtypes: [float8_e4m3fn]
      level: standard

- op: torch._int_mm
  reference: opcheck.references.int_mm
  dtypes: [int8]
  traits: *sums
  cases:
    - args: [&bytes {shape: [$m, $k], integers: [-128, 128]}, {<<: *bytes, shape: [$k, $n], layout: transposed}]
      matrix: *plain
    - args: [*bytes, {<<: *bytes, shape: [$k, $n], layout: $layout}]
      matrix: {"m, k, n": [[32, 16, 16], [96, 144, 80], [288, 32, 272]], layout: [contiguous, transposed]}
      level: standard
    - args: [{<<: *bytes, layout: $layout}, {<<: *bytes, shape: [$k, $n]}]
      matrix: {"m, k, n": [[32, 48, 16]], layout: [transposed, padded, expanded]}
      level: standard
    # Pairs of products that overflow 16 bits, and sums that float32 cannot hold.
    - args: [{shape: [17, 4112], choice: $values}, {shape: [4112, 16], choice: $values, layout: transposed}]
      matrix: {values: [[-128, 127], [125, 126, 127], [-128, -127]]}
      level: standard

- op: torch._grouped_mm
  reference: opcheck.references.grouped_mm
  dtypes: [bfloat16, float16, float32]
  grad: true
  traits: *sums
  unexercised: {bias: torch takes none yet, out_dtype: it must be that of the operands}
  cases:
    - args: [{shape: [56, 48]}, &columns {shape: [5, 48, 32], strides: [1536, 1, 48]}]
      kwargs: {offs: {values: [8, 8, 32, 40, 56], dtype: int32}}
      dtypes: [bfloat16]
    # Tokens in groups of any size, some empty. Their gradients would need aligned groups.
    - args: [{shape: [$m, $k]}, {shape: [$groups, $k, $n], strides: $strides}]
      kwargs: {offs: {shape: [$groups], dtype: int32, ends: $m}}
      matrix:
        m, k, n, groups, strides:
          - [67, 48, 32, 5, default]
          - [67, 32, 32, 5, [1024, 1, 32]]
          - [300, 144, 16, 3, [2304, 1, 144]]
          - [9, 16, 80, 16, [1280, 1, 16]]
      grad: false
      level: standard
    - args: [{shape: $a}, {shape: $b}]
      kwargs: {offs: {values: [16, 16, 40, 64], dtype: int32}}
      matrix: {"a, b": [[[64, 24], [4, 24, 32]], [[24, 64], [64, 32]], [[4, 24, 32], [32, 64]]]}
      level: standard
    - args: [{shape: [5, 24, 48]}, *columns]
      level: standard

- op: torch._weight_int8pack_mm
  reference: opcheck.references.weight_int8pack_mm
  dtypes: [bfloat16, float16, float32]
  traits: *sums
  cases:
    - args: &weight_only [{shape: [$m, $k]}, {<<: *bytes, shape: [$n, $k], dtype: int8}, {shape: [$n], scales: 127}]
      matrix: {"m, k, n": [[17, 64, 32]]}
      dtypes: [bfloat16]
    - args: *weight_only
      matrix: {"m, k, n": [[1, 32, 32], [67, 160, 96], [3, 4128, 32], [5, 32, 288]]}
      level: standard

# Any bytes are some weights, in the order that `_convert_weight_to_int4pack_for_cpu` has on this processor.
- op: torch._weight_int4pack_mm_for_cpu
  reference: opcheck.references.weight_int4pack_mm_for_cpu
  dtypes: [bfloat16, float16, float32]
  traits: *sums
  cases:
    - args: &packed
        - {shape: [$m, $k]}
        - {shape: [$n, $half], dtype: uint8, integers: [0, 256]}
        - $group
        - {shape: [$groups, $n, 2], scales: 8}
      matrix: {"m, k, half, n, group, groups": [[5, 64, 32, 16, 32, 2]]}
      dtypes: [bfloat16]
    - args: *packed
      matrix:
        m, k, half, n, group, groups:
          - [1, 32, 16, 16, 32, 1]
          - [35, 192, 96, 80, 64, 3]
          - [7, 256, 128, 144, 128, 2]
          - [3, 2048, 1024, 16, 256, 8]
      level: standard

- &triangle
  op: torch.tril
  family: movement
  out: true
  inplace: true
  args: [{shape: $shape}]
  matrix: {shape: [[17, 35], [35, 9], [2, 3, 9, 9]]}
  options: {diagonal: [1, -2, 40, -40]}
  also: [{shape: [1, 1]}, {shape: [0, 3], dtypes: [float32]}, {shape: [257, 515]}]
- {<<: *triangle, op: torch.triu}

- op: torch.cdist
  dtypes: [float32, float64]
  grad: true
  traits: {}
  args: [{shape: [$batch, $p_rows, $width]}, {shape: [$batch, $r_rows, $width]}]
  # Past 25 rows torch takes the distance from a matrix product.
  matrix: {"batch, p_rows, r_rows, width": [[[], 9, 7, 33], [[2], 33, 35, 5], [[2, 3], 3, 4, 1]]}
  options:
    p: [1, 0, 0.5, 3, .inf]
    compute_mode: [use_mm_for_euclid_dist, donot_use_mm_for_euclid_dist]
  data: [normal, whole, wide, tiny, few_nan]
  also:
    - {width: 4099}
    - {p_rows: 0}
    - {p_rows: 257, r_rows: 263, width: 5}
    - {args: [{shape: [1, 5, 9]}, {shape: [3, 4, 9]}]}
    - {data: shifted, compute_mode: donot_use_mm_for_euclid_dist}

- &square
  op: torch.linalg.inv
  dtypes: [float32, float64, complex]
  grad: true
  traits: {}
  out: true
  args: [{shape: [$batch, $n, $n], well_conditioned: true}]
  matrix: {n: [5, 1, 2, 3, 17, 33], batch: [[], [3], [2, 3]]}
  layouts: [transposed, sliced, offset]
  axes: {slow: true}
  also:
    - {n: 0}
    - {batch: [0]}
    - {n: 65}
    # These need pivoting, and an odd number of row swaps.
    - {args: [{values: [[0, 2, 1], [3, 0, 1], [1, 1, 0]]}]}
    - {args: [{values: [[1.0e-20, 1], [1, 1]]}]}
    - {args: [{values: [[0, 1.0e-10], [1.0e-10, 0]]}]}
- {<<: *square, op: torch.linalg.det}

- <<: *square
  op: torch.linalg.solve
  args: [{shape: [$batch, $n, $n], well_conditioned: true}, {shape: $b}]
  matrix: {n: [5, 1, 2, 17, 33], batch: [[], [3]], b: [[$batch, $n, 4], [$n], [$n, $n]]}
  data: [normal, wide]
  also:
    - {n: 65}
    - {b: [4, $n], kwargs: {left: false}}
    - {b: [$n, $n], kwargs: {left: false}}
    - {args: [{values: [[0, 2, 1], [3, 0, 1], [1, 1, 0]]}, {shape: [3, 2]}]}
    - {args: [{values: [[1.0e-20, 1], [1, 1]]}, {shape: [2]}]}

- <<: *square
  op: torch.linalg.cholesky
  args: [{shape: [$batch, $n, $n], positive_definite: true}]
  options: {upper: [true]}
  also: [{n: 0}, {n: 65}, {n: 129}]

- <<: *square
  op: torch.linalg.svdvals
  args: [{shape: [$batch, $shape]}]
  matrix: {shape: [[5, 5], [9, 4], [3, 17], [1, 1], [33, 35]], batch: [[], [2, 3]]}
  data: [normal, wide, tiny]
  unexercised: {driver: only CUDA takes it}
  also: [{shape: [0, 3]}, {shape: [129, 65]}]

- &fourier
  op: torch.fft.fft
  dtypes: [float32, float64, complex64, complex128, int32]
  main_dtypes: [float32, complex64]
  grad: true
  traits: {}
  out: true
  args: [{shape: $shape}]
  matrix: {shape: [[5, 64], [6, 67], [2, 3, 4, 30]]}
  options: {n: [16, 75], dim: [0], norm: [forward, ortho, backward]}
  data: [normal, positive, wide]
  also: [{shape: [1]}, {shape: [2]}, {shape: [4099]}, {shape: [2, 16384]}]
  axes: {slow: true}
- {<<: *fourier, op: torch.fft.rfft, dtypes: [float32, float64, int32]}
- {<<: *fourier, op: torch.fft.irfft, dtypes: [complex64, complex128], main_dtypes: [complex64], also: [{shape: [2]}, {shape: [2, 2049]}]}

- &shift
  op: torch.fft.fftshift
  family: movement
  dtypes: [float32, complex64]
  args: [{shape: [5, 6, 7]}]
  options: {dim: [-1, [0, 1]]}
  data: [normal]
  layouts: [transposed]
  more_layouts: [sliced]
- {<<: *shift, op: torch.fft.ifftshift}

- &small
  <<: *square
  op: torch.inverse
  dtypes: [float32, float64]
  matrix: {n: [5, 17], batch: [[], [3]]}
  layouts: [transposed]
  more_layouts: [sliced]
- {<<: *small, op: torch.slogdet}

# Only one triangle of the matrix may be read.
- <<: *small
  op: torch.linalg.solve_triangular
  args: [{shape: [$batch, $n, $n], positive_definite: true}, {shape: [$batch, $n, $n]}]
  kwargs: {upper: $upper}
  matrix: {n: [5, 3], batch: [[], [3]], upper: [true, false]}
  options: {left: [false], unitriangular: [true]}
  also: []

- &pairs
  op: torch.nn.functional.pdist
  dtypes: [float32, float64]
  grad: true
  traits: {}
  args: [{shape: $shape}]
  matrix: {shape: [[9, 33], [35, 3]]}
  options: {p: [1, 3]}
  layouts: [transposed]
  more_layouts: [sliced]
  axes: {limits: [{sizes: [9, 35], most: 400}]}
# The gradient goes to the largest difference alone.
- {<<: *pairs, name: pdist_largest, traits: {steps: true}, options: {}, kwargs: {p: .inf}}

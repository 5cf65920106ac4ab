- &sort
  op: torch.sort
  family: rows
  dtypes: [floats, integers, bool]
  traits: {exact: true, ties: dim}
  out: true
  args: [{shape: $shape}]
  kwargs: {dim: $dim}
  options: {descending: [true]}
  data: [normal, ties, few_nan, special, ladder, distinct]
  also:
    - {dim: default, data: [normal, special]}
    - {data: {integers: [16777216, 16777240]}, dtypes: [int32, int64]}
- {<<: *sort, op: torch.argsort, grad: false, out: false, unexercised: {out: torch.argsort does not document it}}
- &stable
  <<: *sort
  name: sort_stable
  traits: {exact: true}
  kwargs: {dim: $dim, stable: true}
  data: [ties, whole, special]
  layouts: [transposed]
  more_layouts: [sliced]
  exclude: [{tag: long}]
- {<<: *stable, op: torch.argsort, name: argsort_stable, grad: false, out: false}

- <<: *sort
  op: torch.topk
  dtypes: [floats, integers]
  args: [{shape: $shape}, $k]
  matrix: {k: [5, 1, 17]}
  options: {largest: [false], sorted: [false]}
  exclude: [{tag: [rank0, empty, single, no_rows]}]
  also:
    - {dim: default, data: [normal, special]}
    - {data: {integers: [16777216, 16777240]}, dtypes: [int32, int64]}
    - {data: negative}
    - {k: 0, dtypes: [float32]}
    - {k: 67}
    - {shape: [], dim: 0, k: 1, dtypes: [float32]}
    - {shape: [2, 4099], dim: 1, k: 1031}
    - {shape: [13007, 7], dim: 1, dtypes: [float32], kwargs: {}}
  axes: {limits: [{sizes: [17, 33, 35, 67], least: 5}]}

- <<: *sort
  op: torch.kthvalue
  dtypes: [floats, integers]
  args: [{shape: $shape}, $k]
  matrix: {k: [3, 1, 17]}
  options: {keepdim: [true]}
  exclude: [{tag: [rank0, empty, single, no_rows]}]
  axes: {limits: [{sizes: [17, 33, 35, 67], least: 3}]}

- op: torch.searchsorted
  dtypes: [floats, integers]
  exact: true
  traits: {steps: true, rounds_scalars: true}
  out: true
  args: [{shape: $sequence, sorted: [-6, 6]}, {shape: $shape}]
  matrix:
    sequence, shape: [[[67], [9, 35]], [[3, 33], [3, 41]], [[1], [17]]]
  options:
    right, side: [[true, default], [default, right], [default, left]]
    out_int32: [true]
  data: [whole, normal, special, halves]
  layouts: [transposed, sliced]
  also:
    - args: [{values: &steps [-4, -2, -2, -2, 0, 0, 1, 3, 3, 5]}, {shape: [67], integers: [-6, 7]}]
      dtypes: [floats, int32, int64]
    - args: [{values: *steps}, {shape: [67], integers: [-6, 7]}]
      kwargs: {right: true}
      dtypes: [floats, int32, int64]
    - {args: [{values: *steps}, {shape: [67], integers: [-6, 7]}], kwargs: {side: right}}
    - {args: [{values: *steps}, 3]}
    - {args: [{values: [5, 1, 3, 0]}, {shape: [17]}], kwargs: {sorter: {values: [3, 1, 2, 0], dtype: int64}}}
    - {sequence: [0], dtypes: [float32]}
    - {sequence: [4099], shape: [4099], data: normal}
    - {shape: [70001], dtypes: [float32]}

# Not exact: either of 0.0 and -0.0 may stand for both.
- op: torch.unique
  dtypes: [floats, integers, bool]
  traits: {steps: true}
  args: [{shape: $shape}]
  matrix: {shape: [[67, 2]]}
  options: {return_inverse: [true], return_counts: [true], dim: [0, 1]}
  data: [whole, ties, ladder, constant]
  axes: {slow: true}
  unexercised: {sorted: the order is then left open}
  also:
    - {args: [{shape: []}], dtypes: [float32]}
    - {args: [{shape: [0]}], dtypes: [float32]}
    - {args: [{shape: [70001]}], kwargs: {return_counts: true}}
    - {data: {integers: [16777216, 16777240]}, dtypes: [int32, int64]}

- op: torch.nonzero
  dtypes: [floats, integers, bool, complex]
  exact: true
  traits: {steps: true}
  out: true
  args: [{shape: $shape}]
  matrix: {shape: [[3, 5, 7, 4], [67], [9, 35]]}
  options: {as_tuple: [true]}
  data: [ties, special, ladder, {fill: 0}]
  exclude: [{form: out, as_tuple: true}]
  also: [{shape: []}, {shape: [0, 3], dtypes: [float32]}, {shape: [70001], dtypes: [float16, bool]}]

- op: torch.unique_consecutive
  dtypes: [float32, float16, int64, int32]
  traits: {steps: true}
  args: [{shape: $shape, integers: [0, 2]}]
  matrix: {shape: [[67, 2], [4099]]}
  options: {return_inverse: [true], return_counts: [true], dim: [0]}
  layouts: []
  more_layouts: [transposed, sliced]
  axes: {slow: true}

- op: torch.bucketize
  dtypes: [floats, int64, int32]
  traits: {exact: true, steps: true}
  out: true
  args: [{shape: [9, 35]}, {values: *steps}]
  options: {right: [true], out_int32: [true]}
  data: [whole, normal, special]
  layouts: []
  more_layouts: [transposed, sliced]

- op: torch.isin
  dtypes: [float32, float16, int64, int32]
  main_dtypes: [int64, float32]
  traits: {exact: true, steps: true}
  out: true
  args: [{shape: [9, 35], integers: [-40, 40]}, $among]
  # Past a few dozen elements torch sorts them.
  matrix: {among: [{shape: [5], integers: [-40, 40]}, {shape: [67], integers: [-40, 40]}, 3]}
  options: {invert: [true]}
  layouts: [transposed]
  more_layouts: [sliced]
  unexercised: {assume_unique: a promise that changes no value}

# A family is the part of a spec that operators of one kind share. docs/specs.md says how the two are merged.

unary:
  dtypes: [floats, integers, bool]
  grad: true
  traits: {elementwise: true}
  args: [$x]
  # Over a thousand elements and odd, so that there is a vector body and a tail.
  matrix: {shape: [[3, 5, 7, 11]], format: [default], x: [{shape: $shape, npu_format: $format}]}
  data: [normal, ladder, moderate, special, points]
  out: true
  inplace: true
  also:
    - {shape: [], tag: rank0}
    - {shape: [0, 3], tag: empty, dtypes: [float32]}
    - {shape: [1], dtypes: [float16]}
    - {shape: [17], data: special}
    - {shape: [64, 64], data: wide}
    - {shape: [2, 1, 3, 2, 1, 2, 3, 2], dtypes: [float32], tag: rank8}
    - {shape: [131101]}
    - {shape: [131101], dtypes: [int32], data: moderate}
    - {shape: [1049603], dtypes: [float32]}
    - {shape: [129, 257], data: moderate, dtypes: [float32]}
    - {format: 3, dtypes: [float16]}
    - {format: 4, dtypes: [float16], level: full}
    - {format: 29, dtypes: [float16]}
    - {shape: [1031, 2053], data: [normal, ladder], level: full}

activation:
  family: unary
  dtypes: [floats]
  out: false

binary:
  dtypes: [floats, integers, bool]
  grad: true
  traits: {elementwise: true}
  args: [$a, $b]
  matrix:
    shape: [[3, 5, 7, 11]]
    a_shape: [$shape]
    b_shape: [$shape]
    b_dtype: [$dtype]
    a: [{shape: $a_shape}]
    b: [{shape: $b_shape, dtype: $b_dtype}]
  data: [normal, ladder, moderate, special, whole]
  out: true
  inplace: true
  also:
    - {shape: [], tag: rank0}
    - {shape: [0, 3], tag: empty, dtypes: [float32]}
    - {shape: [17], data: special}
    - {shape: [131101]}
    - {shape: [131101], dtypes: [int64], data: ladder}
    - {shape: [1049603], dtypes: [float32]}
    - {a_shape: [5, 1, 33], b_shape: [7, 1]}
    - {a_shape: [67], b_shape: [3, 67]}
    - {a_shape: [9, 35], b_shape: [35], dtypes: [float32, int32]}
    - {a_shape: [131], b_shape: []}
    - {a_shape: [], b_shape: [131], dtypes: [float32, int64]}
    - {a_shape: [2, 1, 3, 2, 1, 2, 3, 2], b_shape: [2, 2, 1, 2, 3, 1, 3, 1], dtypes: [float32]}
    - {shape: [131], b_dtype: float32, dtypes: [float16, bfloat16, int64], tag: mixed}
    - {shape: [131], b_dtype: bfloat16, dtypes: [float16], tag: mixed}
    - {shape: [131], b_dtype: int32, dtypes: [float16, int64], tag: mixed_integer}
    - {shape: [131], b_dtype: int8, dtypes: [uint8], data: ladder, tag: mixed_integer}
    - {a_shape: [131], b_shape: [], b_dtype: float32, dtypes: [float16], tag: mixed}
    - {b: 3, data: whole, dtypes: [float32, bfloat16, int32], tag: scalar}
    - {b: -2, data: ladder, dtypes: [float16, int64], tag: scalar}
    - {b: 0.1, data: points, dtypes: [float32, float16, bfloat16, int32], tag: scalar}
    # An optimiser must not take these for 0 and 1.
    - {b: 1.0e-9, data: ladder, dtypes: [float32], tag: scalar}
    - {b: 1.000008, dtypes: [float32], tag: scalar}
    - {b: -2.5, data: special, dtypes: [float32], tag: scalar}
    - {a: {shape: $shape, npu_format: 3}, b: {shape: $shape, npu_format: 29}, dtypes: [float16]}
    - {shape: [1031, 2053], data: [normal, ladder], level: full}

# An operator along one dimension. The spec says how it takes $dim.
rows:
  dtypes: [floats]
  grad: true
  traits: {}
  args: [{shape: $shape}, $dim]
  matrix:
    shape, dim: [[[9, 67], 1], [[35, 9], 0], [[3, 17, 5, 6], -3], [[2, 5, 33], -1]]
  data: [normal, few_nan, few_inf, ties, wide, ladder, special, shifted, negative, constant]
  layouts: [transposed, sliced, expanded, channels_last]
  also:
    - {shape: [], dim: 0, tag: rank0, dtypes: [float32]}
    - {shape: [0, 3], dim: 1, tag: no_rows, dtypes: [float32]}
    - {shape: [3, 0], dim: 1, tag: empty, dtypes: [float32]}
    - {shape: [5, 1], dim: 1, tag: single}
    - {shape: [3, 1024], dim: -1}
    - {shape: [2, 4099], dim: 1, data: [positive, few_nan]}
    - {shape: [4099, 3], dim: 0, data: positive}
    - {shape: [2053, 5], dim: 1}
    - {shape: [70001], dim: 0, data: positive, tag: long}
    - {shape: [1000003], dim: 0, data: positive, level: full, tag: long}

# Reduces everything, or with `dim` some dimensions.
reduction:
  dtypes: [floats, integers, bool]
  grad: true
  traits: {}
  args: [{shape: $shape}]
  matrix: {shape: [[3, 7, 5, 11]]}
  data: [normal, few_nan, few_inf, ties, wide, ladder, special, shifted, negative, positive, constant]
  layouts: [transposed, sliced, offset, expanded, channels_last]
  out: true
  exclude: [{form: out, dim: default}]
  options:
    dim, keepdim: [[-1, default], [0, true], [1, default], [[1, 3], true], [[-2, 0], default]]
  also:
    - {args: [{shape: []}], tag: rank0}
    - {args: [{shape: []}], kwargs: {dim: 0}, tag: rank0, dtypes: [float32]}
    - {args: [{shape: [3, 0]}], tag: empty, dtypes: [float32]}
    - {args: [{shape: [3, 0]}], kwargs: {dim: 1}, tag: empty, dtypes: [float32]}
    - {args: [{shape: [0, 3]}], kwargs: {dim: 1}, tag: no_rows, dtypes: [float32]}
    - {args: [{shape: [5, 1]}], kwargs: {dim: 1}, tag: single}
    - {args: [{shape: [17]}], data: [normal, few_nan]}
    - {args: [{shape: [9, 67]}], kwargs: {dim: 1}, data: [few_nan, ties]}
    - {args: [{shape: [4099]}], data: [positive, normal]}
    - {args: [{shape: [3, 8209]}], kwargs: {dim: -1}, data: positive}
    - {args: [{shape: [8209, 3]}], kwargs: {dim: 0}, data: positive}
    - {args: [{shape: [2053, 5]}], kwargs: {dim: 1}}
    - {args: [{shape: [3, 66001]}], kwargs: {dim: 0}, dtypes: [float32]}
    - {args: [{shape: [70001]}], data: normal, dtypes: [float32, int32, uint8, bool]}
    - {args: [{shape: [70001]}], data: positive, dtypes: [float16, bfloat16], tag: long}
    - {args: [{shape: [1000003]}], data: positive, dtypes: [float32], tag: long}
    - {args: [{shape: [2, 19, 5, 7], npu_format: 3}], kwargs: {dim: 1}, dtypes: [float16]}
    - {args: [{shape: [2, 19, 5, 7], npu_format: 29}], kwargs: {dim: -1}, dtypes: [float16]}
    - {args: [{shape: [4099, 4099]}], data: positive, level: full, tag: long}

# Sums of products: matrix products and convolutions.
contraction:
  dtypes: [floats]
  grad: true
  traits: {accumulates: true}
  data: [normal, positive, wide, tiny, few_nan, few_inf, whole]

# Normalisation, pooling, resampling and the like. The spec gives the call.
layer:
  dtypes: [floats]
  grad: true
  traits: {}
  data: [normal, shifted, tiny, large, constant, few_nan, few_inf]

# A loss of an input and a target of the same shape.
loss:
  dtypes: [floats]
  grad: true
  traits: {elementwise: true}
  args: [{shape: $shape}, {shape: $target}]
  matrix: {shape: [[3, 5, 7, 11]], target: [$shape]}
  options: {reduction: [none, sum]}
  data: [normal, ladder, moderate, special, points, whole, tiny, shifted]
  unexercised: {"size_average, reduce": deprecated spellings of reduction}
  # torch has no rule for a target of another dtype: each loss takes that of the input, the target or the wider.
  exclude: [{tag: mixed}]
  also:
    - {shape: []}
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [17], reduction: none, data: special}
    - {reduction: none, data: [moderate, ladder, points]}
    - {shape: [5, 3, 33], target: [5, 1, 33], tag: broadcast}
    - {shape: [9, 35], target: [35], reduction: sum, tag: broadcast}
    - {shape: [9, 35], target: [1], reduction: none, tag: broadcast}
    - {shape: [131101], reduction: mean}
    - {shape: [131101], reduction: none}
    - {shape: [8209], reduction: sum}
    - {shape: [1031, 2053], level: full}

# Selects or moves elements and computes nothing.
movement:
  dtypes: [floats, integers, bool, complex]
  grad: true
  traits: {exact: true}
  data: [normal, special, ladder]

# The `_foreach_*` operators: one function on every tensor of a list, in one kernel if the list allows it.
# The tensors of a list do not line up with each other, so these are not `elementwise`.
foreach:
  dtypes: [floats]
  grad: true
  traits: {}
  args: [$list]
  matrix: {list: [&list [{shape: [3, 5, 7]}, {shape: []}, {shape: [67]}]]}
  data: [normal, special, ladder]
  layouts: [transposed]
  more_layouts: [sliced]
  inplace: true
  also:
    - {list: [{shape: [5]}, {shape: [0, 3]}, {shape: [9]}], dtypes: [float32], tag: empty}
    - {list: [{shape: [5]}, {shape: [7], dtype: float16}, {shape: [9]}], dtypes: [float32], tag: mixed}
    # A kernel splits a long tensor into chunks, and a list of more than about a hundred into several launches.
    - {list: [{shape: [5]}, {shape: [70001]}, {shape: [9]}], dtypes: [float32], tag: long}
    - tag: many
      dtypes: [float32]
      list: &many [&t {shape: [3], grad: false}, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t,
        *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t,
        *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t,
        *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t, *t,
        *t, *t, *t, *t, *t, *t, *t, *t, *t, {shape: [5]}]

foreach_unary:
  family: foreach
  cases: [{args: [*many], form: inplace, dtypes: [float32], grad: false, level: standard}]

# The second operand is another list, a number, or a number for each tensor.
foreach_binary:
  family: foreach
  args: [$list, $other]
  matrix: {other: [$list, 3, [2, -1, 5]]}
  also: [{other: -0.3, dtypes: [floats]}, {other: [0.1, -2.5, 1.0e-3], dtypes: [float32]}]
  # Optimisers call each of these in place. With whole numbers a backend may go through the list one by one.
  cases:
    - args: [*list, $other]
      matrix: {other: [*list, 3.0, [2.0, -1.0, 0.5]]}
      form: inplace
      dtypes: [float32, float16, bfloat16]
      level: standard
    - {args: [*many, $other], matrix: {other: [*many, 3.0]}, form: inplace, dtypes: [float32], grad: false, level: standard}

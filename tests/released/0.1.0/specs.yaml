# Every key of a spec, of a case and of a tensor.
- op: torch.nn.functional.softplus
  name: written_softplus
  dtypes: [float32, fp16]
  grad: true
  tolerance: [{rtol: 1e-2, atol: 1e-4, dtypes: [float16], reason: A table of 256 entries}]
  unexercised: {threshold: No model changes it}
  cases:
    - args: [{shape: [2, 4, 3, 3], uniform: [-2, 100], npu_format: FRACTAL_NZ, layout: channels_last}]
      kwargs: {beta: 0.5}
    - args: [{values: [[1.0, .nan], [-0.0, .inf]]}]
      grad: false
      dtypes: [bfloat16]
      tolerance: {rtol: 0.1, reason: Special values only}
    - args: [{shape: [3, 4], strides: [8, 2]}]
      level: standard
    - args: [{shape: [3, 4], names: [N, C], grad: false}]
    - args: [{shape: [5]}]
      level: full

- op: torch.neg
  exact: true
  cases:
    - args: [$x]
      matrix:
        x:
          - {shape: 9, fill: 2.5}
          - {shape: [], normal: [3, 0.5]}
          - {shape: [9], integers: [-4, 9], dtype: int32}
          - {shape: [9], permutation: 12, dtype: int64}
          - {shape: [9], choice: [1, 2.5, inf]}
          - {shape: [9], nonzero: [-3, 3], layout: offset}
          - {shape: [9], distinct: [-3, 3], layout: sliced}
          - {shape: [3, 4], sorted: [-3, 3], layout: transposed}
          - {shape: [33], ladder: true}
          - {shape: [33], moderate: [0, 50]}
          - {shape: [33], special: true}
          - {shape: [33], sparse: [nan, 0]}
          - {shape: [33], points: [0.5, 6]}
          - {shape: [3, 4], halves: true, layout: expanded}
          - {shape: [9], ties: true, layout: contiguous}
          - {shape: [3, 4], probabilities: 1}
          - {shape: [3, 4], log_probabilities: 0}
          - {shape: [3, 3], well_conditioned: true}
          - {shape: [3, 3], positive_definite: true}

- op: torch.masked_fill
  cases:
    - args: [{shape: [3, 4]}, {shape: [3, 4], dtype: bool, mask: 0.3}, -1.5]

- op: torch.nn.Linear
  grad: true
  cases:
    - args: [{shape: [$batch, $inner]}]
      init: {in_features: $inner, out_features: 4}
      state: {weight: {shape: [4, $inner]}, bias: {shape: [4]}}
      matrix: {"batch, inner": [[[], 16], [[2, 3], 33]]}

- op: torch.index_add
  cases:
    - args: [{shape: [9, 4]}, 0, {shape: [6], dtype: int64, integers: [0, 9]}, {shape: [6, 4]}]
      form: [plain, inplace, out]
    - args: [{shape: [9, 4]}, 2, {values: [0], dtype: int64}, {shape: [1, 4]}]
      raises: the dimension is out of range

- op: torch.special.expit
  reference: torch.sigmoid
  traits: {elementwise: true, formula: sigmoid}
  cases:
    - args: [{shape: [33]}]
    - args: [{shape: [9]}]
      reference: torch.nn.functional.sigmoid
---
op: torch.remainder
name: generated_remainder
dtypes: [float32, int32]
main_dtypes: [float32]
traits: {exact: false, elementwise: true, steps: true, rounds_scalars: true, accumulates: false}
args: [{shape: $shape, domain: [-50, 50]}, {shape: $shape, within: [1, 9], divisor: true}]
matrix: {shape: [[3, 5], [17]]}
data: [normal, halves, points]
points: [4]
layouts: [transposed]
out: true
inplace: torch.Tensor.remainder_
also:
  - {shape: [2], data: whole, dtypes: [float32], level: smoke, tag: small}
  - {args: [{shape: [4]}, 3], kwargs: {}}
exclude: [{dtype: int32, data: halves}, {layout: transposed, form: out}, {tag: small, dtype: int32}]
---
op: torch.nn.RMSNorm
dtypes: [float32]
traits: {dtype_defaults: {eps: eps}}
args: [{shape: [3, 8]}]
init: {normalized_shape: 8}
state: {weight: {shape: [8]}}
data: [normal]
layouts: [sliced]
---
op: torch.sort
dtypes: [float32]
traits: {exact: true, ties: dim}
args: [{shape: [3, 8]}]
kwargs: {dim: 1}
options: {descending: [true]}
data: [normal, ties]
layouts: [sliced]
---
op: torch.log1p
family: unary
dtypes: [float32]
domain: [-1, null]

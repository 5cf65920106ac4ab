- op: torch.abs
  family: unary
  dtypes: [floats, integers, complex]
  # The squares of the parts leave float32's range, and the modulus does not.
  also: &moduli [{data: [{normal: [0, 1.0e+25]}, {normal: [0, 1.0e-25]}], dtypes: [complex64]}]
- {op: torch.neg, family: unary, dtypes: [floats, integers, complex], exact: true}
- {op: torch.sign, family: unary, traits: {steps: true}}
- {op: torch.square, family: unary, dtypes: [floats, integers, complex]}
- {op: torch.reciprocal, family: unary, dtypes: &all [floats, integers, bool, complex], also: *moduli}
- {op: torch.sqrt, family: unary, dtypes: *all, domain: [0, null]}
- {op: torch.rsqrt, family: unary, dtypes: *all, domain: [0, null]}

- &rounding
  op: torch.floor
  family: unary
  dtypes: [floats, integers]
  exact: true
  traits: {steps: true}
  data: [wide, halves, normal, ladder, special, points]
  points: [0.5, 1, 2.5]
- {<<: *rounding, op: torch.ceil}
- {<<: *rounding, op: torch.trunc}
- {<<: *rounding, op: torch.round}
- {<<: *rounding, op: torch.frac, dtypes: [floats], exact: false}

- op: torch.round
  name: round_decimals
  dtypes: [floats]
  grad: true
  traits: {elementwise: true, steps: true}
  args: [{shape: [1155]}]
  kwargs: {decimals: $decimals}
  matrix: {decimals: [1, 0, 2, -1]}
  # Scaling these by a power of ten is exact, so that no tie depends on how it is rounded.
  data: [{choice: [0.25, -0.25, 0.75, 1.125, -2.375, 0.5, 2.5, -3.5, 15, 25, -35, 7.0625, 0, 114, 0.03125]}]
  layouts: [sliced]

- op: torch.nan_to_num
  family: unary
  exact: true
  traits: {steps: true, rounds_scalars: true, dtype_defaults: {posinf: max, neginf: min}}
  data: [special, normal, ladder]
  options: {nan: [1.5, -0.1], posinf: [100.0], neginf: [-7.0]}

- &predicate
  op: torch.isnan
  family: unary
  grad: false
  exact: true
  out: false
  inplace: false
  data: [special, normal, ladder]
- {<<: *predicate, op: torch.isinf}
- {<<: *predicate, op: torch.isfinite}
- {<<: *predicate, op: torch.signbit, out: true}
- {<<: *predicate, op: torch.logical_not, out: true, inplace: true, data: [whole, special, ladder]}

- op: torch.bitwise_not
  family: unary
  dtypes: [integers, bool]
  exact: true
  grad: false

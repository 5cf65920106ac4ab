# Written cases, since each is called many times. A short vector shows its tail; a rare outcome needs a long one.
- op: torch.nn.functional.dropout
  dtypes: &floats [float32, float16, bfloat16]
  grad: true
  traits: {}
  cases:
    - {args: [{shape: [33, 515]}], kwargs: {p: 0.5}, dtypes: [float32]}
    - {args: [{shape: [3, 17, 331]}], kwargs: {p: 0.3, training: true}, level: standard}
    - {args: [{shape: [129, 1031]}], kwargs: {p: 0.1}, level: standard, dtypes: [float32]}
    - {args: [{shape: [129, 515]}], kwargs: {p: $p}, matrix: {p: [0.2, 0.9]}, grad: false, level: standard, dtypes: [float32, bfloat16]}
    - {args: [{shape: [67]}], kwargs: {p: 0.5}, level: standard, dtypes: [float32]}
    - args: [{shape: [2, 9, 27, 35], layout: $layout}]
      kwargs: {p: 0.5}
      matrix: {layout: [transposed, sliced, expanded, channels_last]}
      dtypes: [float32]
      level: standard
    - {args: [{shape: [33, 515]}], kwargs: {p: 0.5}, cotangent: [transposed, expanded], dtypes: [float32], level: standard}
    - {args: [{shape: [33, 515]}], kwargs: {p: 0.5}, backward: twice, dtypes: [float32], level: standard}
    # At a zero only the gradient shows the mask.
    - {args: [{shape: [33, 515], choice: [0, 1.5, -2]}], kwargs: {p: 0.5}, dtypes: [float32], level: standard}
    - {args: [{shape: [33, 515]}], kwargs: {p: 0.5}, form: inplace, dtypes: [float32], level: standard}
    - {args: [{shape: [33, 515]}], kwargs: {p: $p, training: $training}, matrix: {"p, training": [[0.0, true], [1.0, true], [0.5, false]]}, level: standard}
    - {args: [{shape: [0, 5]}], kwargs: {p: 0.5}, dtypes: [float32], level: standard}
    - {args: [{shape: [1031, 1031]}], kwargs: {p: $p}, matrix: {p: [0.02, 0.1]}, level: full}

- &channels
  op: torch.nn.functional.dropout1d
  dtypes: [float32, bfloat16]
  grad: true
  traits: {}
  cases:
    - {args: [{shape: [33, 131, 3]}], kwargs: {p: 0.4}, level: standard}
    - {args: [{shape: [4099, 3]}], kwargs: {p: 0.5}, form: inplace, dtypes: [float32], level: standard}
    - {args: [{shape: [3, 5, 7]}], kwargs: {training: false}}

- <<: *channels
  op: torch.nn.functional.dropout2d
  cases:
    - {args: [{shape: [33, 131, 2, 3]}], kwargs: {p: 0.4}, level: standard}
    - {args: [{shape: [33, 131, 2, 3], layout: channels_last}], kwargs: {p: 0.5}, form: inplace, dtypes: [float32], level: standard}
    - {args: [{shape: [3, 5, 2, 7]}], kwargs: {training: false}}

- <<: *channels
  op: torch.nn.functional.alpha_dropout
  unexercised: {inplace: torch has no derivative for it}
  cases:
    - {args: [{shape: [33, 515]}], kwargs: {p: 0.4, training: true}, level: standard}
    - {args: [{shape: [3, 5]}]}

- op: torch.nn.functional.rrelu
  dtypes: *floats
  grad: true
  cases:
    - {args: [{shape: [33, 515]}], kwargs: {training: true}, dtypes: [float32]}
    - {args: [{shape: [33, 515]}], kwargs: {training: true}, dtypes: [float16, bfloat16], level: standard}
    - {args: [{shape: [33, 515], layout: transposed}], kwargs: {lower: 0.1, upper: 0.9, training: true}, dtypes: [float32], level: standard}
    - {args: [{shape: [33, 515]}], kwargs: {lower: 0.0, upper: 0.5, training: true}, form: inplace, dtypes: [float32], level: standard}

# Through a diagonal value, each element of the output shows one element of the mask.
- op: torch.nn.functional.scaled_dot_product_attention
  dtypes: *floats
  grad: true
  cases:
    - &attention
      args: [{shape: [2, 3, 67, 16]}, {shape: [2, 3, 32, 16]}, {shape: [2, 3, 32, 32], diagonal: true}]
      kwargs: {dropout_p: 0.3}
      dtypes: [float32]
    - {<<: *attention, dtypes: [float16, bfloat16], level: standard}
    - args: [{shape: [2, 2, 64, 64]}, {shape: [2, 2, 64, 64]}, {shape: [2, 2, 64, 64], diagonal: true}]
      kwargs: {dropout_p: 0.5, is_causal: true}
      dtypes: [float32, bfloat16]
      level: standard
    - args: [{shape: [1, 4, 257, 128]}, {shape: [1, 4, 128, 128]}, {shape: [1, 4, 128, 128], diagonal: true}]
      kwargs: {dropout_p: 0.1}
      level: full

- op: torch.bernoulli
  dtypes: *floats
  traits: {}
  unexercised: &generator {generator: a spec cannot hold one}
  cases:
    - {args: [{shape: [33, 515], uniform: [0, 1]}], level: standard}
    - {args: [{shape: [33, 515], choice: [0, 0.25, 1]}], level: standard}
    - {args: [{shape: [33, 515], uniform: [0, 1], layout: transposed}], form: [plain, out], dtypes: [float32], level: standard}
    - {args: [{shape: [33, 515], fill: 0.5}], dtypes: [float32]}
    - {args: [{shape: [33, 515]}], kwargs: {p: 0.6}, dtypes: [float32], level: standard}

- op: torch.Tensor.bernoulli_
  dtypes: [float32, bfloat16, bool, int64]
  traits: {}
  unexercised: *generator
  cases:
    - {args: [{shape: [67, 515]}], kwargs: {p: 0.3}, level: standard}
    - {args: [{shape: [33, 515], layout: sliced}], kwargs: {p: $p}, matrix: {p: [default, 0.0, 1.0]}, dtypes: [float32], level: standard}
    - {args: [{shape: [33, 515]}, {shape: [515], uniform: [0, 1]}], dtypes: [float32]}

- {op: torch.nn.functional.relu, family: activation, dtypes: [floats, integers], traits: {steps: true}}
- {op: torch.nn.functional.relu6, family: activation, points: [6], traits: {steps: true}}
- {op: torch.nn.functional.selu, family: activation}
- {op: torch.nn.functional.silu, family: activation}
- {op: torch.nn.functional.mish, family: activation, points: [20]}
- {op: torch.nn.functional.softsign, family: activation, inplace: false}
- {op: torch.nn.functional.tanhshrink, family: activation, inplace: false}
- {op: torch.nn.functional.logsigmoid, family: activation, inplace: false}
- {op: torch.nn.functional.hardsigmoid, family: activation, points: [3]}
- {op: torch.nn.functional.hardswish, family: activation, points: [3, 1.5]}
- {op: torch.sigmoid, family: unary, dtypes: [floats, integers, bool, complex]}
- {op: torch.tanh, family: unary, dtypes: [floats, integers, bool, complex]}

- op: torch.nn.functional.leaky_relu
  family: activation
  options: {negative_slope: [0.2, 2.5, -0.5, 0.0]}
  # Torch cannot differentiate the in-place form when the slope is negative.
  exclude: [{form: inplace, negative_slope: -0.5}]

- op: torch.nn.functional.rrelu
  family: activation
  options: {"lower, upper": [[0.1, 0.9], [0.25, default], [default, 0.5]]}
  unexercised: {training: draws random slopes}

- op: torch.nn.functional.elu
  family: activation
  options: {alpha: [0.3, 2.5, -1.5]}
  exclude: [{form: inplace, alpha: -1.5}]

- op: torch.nn.functional.celu
  family: activation
  options: {alpha: [0.3, 2.5]}

- op: torch.nn.functional.gelu
  family: activation
  inplace: false
  options: {approximate: [tanh, none]}

- op: torch.nn.functional.softplus
  family: activation
  inplace: false
  points: [20]
  options: {beta: [0.5, 5.0, -2.0], threshold: [1.0, 5.0, 200.0]}
  also:
    - {beta: 5.0, threshold: 200.0, data: [moderate, points]}
    - {beta: 0.5, threshold: 1.0, data: [moderate, points]}
  # It divides by beta, so 0 is no neutral value.
  exclude: [{tag: identity}]

- op: torch.nn.functional.softshrink
  family: activation
  inplace: false
  points: [0.5]
  traits: {rounds_scalars: true}
  options: {lambd: [0.3, 2.0, 0.0]}

- op: torch.nn.functional.hardshrink
  family: activation
  inplace: false
  points: [0.5]
  traits: {steps: true, rounds_scalars: true}
  options: {lambd: [0.3, 2.0, 0.0]}

- op: torch.nn.functional.hardtanh
  family: activation
  points: [1]
  traits: {steps: true, rounds_scalars: true}
  options: {"min_val, max_val": [[-0.3, 2.5], [0.5, default], [default, 6.0], [-3.0, -2.0]]}

- op: torch.nn.functional.threshold
  family: activation
  traits: {steps: true, rounds_scalars: true}
  args: [$x, $threshold, $value]
  matrix: {"threshold, value": [[0.5, -2.0], [0.1, 20.0], [-1.0, 0.0], [0.0, 0.3]]}

- op: torch.nn.functional.prelu
  family: activation
  inplace: false
  # The weight lines up with dimension 1, which is not how operands broadcast.
  traits: {elementwise: false}
  args: [$x, {shape: $weight, uniform: [-2, 2]}]
  matrix: {weight: [[1]]}
  also:
    - {weight: [5], data: [normal, special, points]}
    - {shape: [5, 5, 5], weight: [5]}
    - {shape: [67, 33], weight: [33]}
    - {args: [{shape: [2, 5, 3, 7], layout: channels_last}, {shape: [5]}]}

- &factory
  op: torch.rand
  dtypes: &floats [float32, float16, bfloat16]
  traits: {}
  unexercised: &placed
    generator: a spec cannot hold one
    device, pin_memory: only matter between devices, and a case runs on one
    layout, names, memory_format: only dense tensors are compared
  cases:
    - {args: [[33, 515]], kwargs: &typed {dtype: $dtype}, level: standard}
    - {args: [[67]], kwargs: *typed, dtypes: [float32]}
    - {args: [[33, 515]], kwargs: *typed, form: out, dtypes: [float32], level: standard}
    - {args: [[1031, 1031]], kwargs: *typed, level: full}

- <<: *factory
  op: torch.randn

- &like
  op: torch.rand_like
  dtypes: *floats
  traits: {}
  unexercised: *placed
  cases:
    - {args: [{shape: [67]}], dtypes: [float32]}
    - {args: [{shape: [33, 515]}], dtypes: [float16, bfloat16], level: standard}
    - {args: [{shape: [33, 515], layout: transposed}], kwargs: {dtype: float32}, dtypes: [float16], level: standard}

- <<: *like
  op: torch.randn_like

- op: torch.Tensor.uniform_
  dtypes: *floats
  traits: {}
  unexercised: &generator {generator: a spec cannot hold one}
  cases:
    - {args: [{shape: [33, 515]}, -2.0, 5.0], dtypes: [float32]}
    - {args: [{shape: [33, 515]}, -0.1, 0.1], level: standard}
    - {args: [{shape: [33, 515], layout: $layout}], matrix: {layout: [transposed, sliced]}, dtypes: [float32], level: standard}

- op: torch.Tensor.normal_
  dtypes: *floats
  traits: {}
  unexercised: *generator
  cases:
    - {args: [{shape: [33, 515]}], kwargs: {mean: 1.0, std: 3.0}, dtypes: [float32]}
    - {args: [{shape: [33, 515]}], kwargs: {std: 0.02}, level: standard}
    - {args: [{shape: [33, 515], layout: $layout}], matrix: {layout: [transposed, sliced]}, dtypes: [float32], level: standard}

- op: torch.normal
  dtypes: *floats
  traits: {}
  unexercised: *placed
  cases:
    - {args: [{shape: [33, 515]}, {shape: [33, 515], uniform: [0.5, 3]}], level: standard}
    - {args: [{shape: [33, 515]}, {shape: [515], choice: [0, 0.1, 4]}], dtypes: [float32], level: standard}
    - {args: [{shape: [33, 515]}, 2.5], form: [plain, out], dtypes: [float32], level: standard}
    - {args: [-3.0, {shape: [33, 515], uniform: [0.5, 3]}], dtypes: [float32]}
    - {args: [2.0, 0.5, [33, 515]], kwargs: *typed, dtypes: [float16], level: standard}

- op: torch.multinomial
  dtypes: *floats
  traits: {}
  unexercised: *generator
  cases:
    - {args: [{shape: [4099, 7], probabilities: -1}, 1], level: standard}
    # Weights need not add up to 1, and one of zero is never picked.
    - {args: [{shape: [33, 67], choice: [0, 0.5, 3]}, 515], kwargs: {replacement: true}, level: standard}
    - {args: [{shape: [1031, 67], choice: [0, 0.5, 3]}, 9], level: standard}
    - {args: [{values: [0, 1, 2, 0, 5, 0]}, 16411], kwargs: {replacement: true}, dtypes: [float32]}
    - {args: [{shape: [1031, 7], uniform: [0.1, 2], layout: transposed}, 7], form: [plain, out], dtypes: [float32], level: standard}
    - {args: [{shape: [67, 32771], probabilities: -1}, 1], dtypes: [float32], level: full}

- op: torch.randperm
  dtypes: [int64]
  traits: {}
  unexercised: *placed
  cases:
    - {args: [67]}
    - {args: [4099], level: standard}
    - {args: [131], kwargs: *typed, form: [plain, out], dtypes: [int32], level: standard}
    - {args: [131101], level: full}

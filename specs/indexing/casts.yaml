- &cast
  op: torch.Tensor.to
  family: movement
  dtypes: [floats, integers, bool]
  main_dtypes: [float32, float16, bfloat16, int64, int32]
  traits: {elementwise: true, steps: true}
  args: [{shape: $shape}, $to]
  matrix: {shape: [[3, 5, 7, 11]], to: [float16, bfloat16, float32, float64]}
  data: [normal, special, ladder, halves]
  unexercised:
    device, non_blocking, pin_memory: only matter between devices, and a case runs on one
    layout: only dense tensors are compared
  also:
    - {shape: []}
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [131101], dtypes: [float32]}
    - {shape: [131101], to: bfloat16, dtypes: [float32]}
    - {shape: [131101], to: float32, dtypes: [float16, bfloat16]}
    # Halfway between two neighbours in the target, and at its largest value.
    - {data: {points: [1.00048828125, 1.00146484375, 2049, 65504, 65520, 2.9802322387695312e-08]}, dtypes: [float32]}
    - {to: bfloat16, data: {points: [1.00390625, 1.01171875, 257, 3.3961775e+38]}, dtypes: [float32]}
    - {to: bfloat16, data: [special, ladder], dtypes: [float32]}
    - {to: $dtype, kwargs: {copy: true}, dtypes: [float32]}
    - {kwargs: {memory_format: torch.contiguous_format}, dtypes: [float32]}

# A float outside the target's range has no defined result, so these stay inside it.
- <<: *cast
  name: to_integer
  dtypes: [floats]
  grad: false
  args: [{shape: $shape, within: $range}, $to]
  matrix:
    shape: [[3, 5, 7, 11]]
    to, range:
      - [int32, [-1.0e+9, 1.0e+9]]
      - [int64, [-1.0e+18, 1.0e+18]]
      - [int16, [-32000, 32000]]
      - [int8, [-127, 127]]
      - [uint8, [0, 255]]
  data: [moderate, ladder]
  layouts: [transposed, sliced]
  also: [{data: {choice: [0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 0.99, -0.99, -0.0]}}, {shape: [131101]}]

- <<: *cast
  name: to_from_integer
  dtypes: [integers, bool]
  main_dtypes: [int64, int32, int8, uint8]
  grad: false
  matrix: {shape: [[3, 5, 7, 11]], to: [int32, int64, int16, int8, uint8]}
  data: [ladder, special]
  layouts: [transposed]
  more_layouts: [sliced]
  also: []

- <<: *cast
  name: to_bool
  grad: false
  matrix: {shape: [[3, 5, 7, 11]], to: [bool]}
  data: [ties, special, ladder]
  layouts: [transposed]
  more_layouts: [sliced]
  also: [{data: {choice: [0, 256, -256, 65536, 4294967296]}, dtypes: [int64]}]

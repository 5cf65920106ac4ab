# Every number that can decide a cast. Beyond the range, the installed torch's convention holds.
- op: torch.Tensor.to
  name: to_float8
  dtypes: [float32, float16, bfloat16]
  traits: &exact {exact: true, elementwise: true, steps: true}
  cases:
    - args: [{shape: [3, 5, 67], normal: [0, 30]}, float8_e4m3fn]
    - args: [{shape: [65536], every: true}, $to]
      matrix: {to: &formats [float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz]}
      dtypes: [float16, bfloat16]
      level: standard
    - args: [{shape: [3, 65536], every: true}, $to]
      matrix: {to: *formats}
      dtypes: [float32]
      level: standard
    - args: [{shape: [3, 5, 7, 11], normal: [0, 30], layout: $layout}, $to]
      matrix: {to: [float8_e4m3fn, float8_e5m2], layout: [transposed, sliced, offset]}
      level: standard

- op: torch.Tensor.to
  name: from_float8
  dtypes: [float8s]
  traits: *exact
  cases:
    - args: [{shape: [3, 91], every: true}, float32]
    - args: [{shape: [3, 91], every: true, layout: $layout}, $to]
      matrix: {to: [float16, bfloat16], layout: [contiguous, transposed, sliced]}
      level: standard

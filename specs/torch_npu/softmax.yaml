- op: torch.nn.functional.softmax
  cases:
    - args: &args [{shape: $shape, uniform: [0, 100], npu_format: $format}, $dim]
      kwargs: &kwargs {dtype: $to}
      dtypes: [float16]
      matrix: {<<: &rank1 {shape: [[18]], dim: [0], format: [0]}, to: &to [default, float32]}
    - {args: *args, kwargs: *kwargs, dtypes: [float16], matrix: {<<: &rank2 {shape: [[5, 256]], dim: [0, 1], format: [0, 3, 29]}, to: *to}}
    - {args: *args, kwargs: *kwargs, dtypes: [float16], matrix: {<<: &rank3 {shape: [[32, 8, 8]], dim: [0, 1, 2], format: [0, 29]}, to: *to}}
    - {args: *args, kwargs: *kwargs, dtypes: [float16], matrix: {<<: &rank4 {shape: [[64, 112, 7, 7]], dim: [0, 1, 2, 3], format: [0, 29]}, to: *to}}
    - {args: *args, kwargs: *kwargs, matrix: {<<: *rank1, to: *to}}
    - {args: *args, kwargs: *kwargs, matrix: {<<: *rank2, format: [3, 29], to: *to}}
    - {args: *args, kwargs: *kwargs, matrix: {<<: *rank3, shape: [[32, 3, 3]], to: *to}}
    - {args: *args, kwargs: *kwargs, matrix: {<<: *rank4, format: [3, 29], to: *to}}
    - args: [{shape: [4, 3], names: [N, C]}, N]

- op: torch._softmax
  name: softmax_half_to_float
  reference: opcheck.references.softmax_half_to_float
  dtypes: [float16]
  cases:
    - {args: &half [{shape: $shape, uniform: [0, 100], npu_format: $format}, $dim, true], matrix: *rank1}
    - {args: *half, matrix: *rank2}
    - {args: *half, matrix: *rank3}
    - {args: *half, matrix: *rank4}

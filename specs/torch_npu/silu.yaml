- op: torch.nn.functional.silu
  cases: &cases
    - args: &args [{shape: $shape, uniform: [1, 100], npu_format: $format}]
      dtypes: [float16]
      matrix: {shape: [[1], [64, 10], [32, 3, 3]], format: [0]}
    - {args: *args, dtypes: [float32], matrix: {shape: [[1], [32, 32, 3, 3]], format: [0, 3, 4, 29]}}
    - {args: *args, dtypes: [float16], level: full, matrix: {shape: [[256, 2048, 7, 7]], format: [0]}}
    - {args: *args, dtypes: [float32], level: full, matrix: {shape: [[256, 2048, 7, 7]], format: [0, 3, 4, 29]}}

- op: torch_npu.npu_silu_
  reference: torch.nn.functional.silu
  cases: *cases

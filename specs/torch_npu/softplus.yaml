op: torch.nn.Softplus
name: softplus
dtypes: [float32, float16]
grad: true
cases:
  - args: [{shape: $shape, uniform: [-2, 100], npu_format: 0}]
    init: {beta: $beta, threshold: $threshold}
    matrix:
      shape, beta, threshold:
        - [[2, 3], default, default]
        - [[8, 4, 3, 9], 0.5, 5.0]
        - [[1, 7], 0.5, 20.0]
        - [[1, 5, 6], 1.0, 5.0]

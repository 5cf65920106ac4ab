op: torch.nn.SoftMarginLoss
name: soft_margin_loss
cases:
  - &case
    args: [{shape: $input, uniform: [-2, 2]}, {shape: $target, fill: 1}]
    init: {reduction: $reduction}
    dtypes: [float16]
    matrix:
      reduction, input, target:
        - [mean, [3, 19, 19, 3, 11, 11, 2], [3, 1, 19, 3, 11, 11, 1]]
        - [sum, [1, 8, 2, 2, 5, 8, 2, 8], [1, 8, 2, 2, 1, 1, 1, 1]]
  - <<: *case
    level: full
    matrix:
      reduction, input, target:
        - [default, [5, 13, 2, 7, 18, 83, 5, 22], [5, 13, 2, 7, 18, 83, 5, 22]]
        - [none, [5, 13, 2, 7, 18, 83, 5, 22], [5, 13, 2, 1, 18, 83, 1, 22]]
  - <<: *case
    dtypes: [float32]
    matrix:
      reduction, input, target:
        - [none, [25, 25, 25], [25, 1, 25]]
        - [sum, [148, 110, 148], [148, 1, 148]]
  - <<: *case
    dtypes: [float32]
    level: full
    matrix:
      reduction, input, target:
        - [default, [416, 192, 272], [416, 1, 272]]
        - [mean, [416, 192, 272], [416, 192, 272]]

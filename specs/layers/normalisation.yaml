- &layer_norm
  op: torch.nn.functional.layer_norm
  family: layer
  args: [{shape: [$batch, $width], npu_format: $format}, $width]
  matrix:
    batch, width: [[[9], [67]], [[2, 3], [5, 7]], [[], [257]]]
    format: [default]
  options:
    weight: &per_width [{shape: $width, normal: [1, 1]}]
    bias: [{shape: $width, normal: [0, 1]}]
    eps: &eps [0.1, 1.0e-8]
  also:
    - {batch: [0], dtypes: [float32]}
    - {width: [1]}
    - {width: [2]}
    - {batch: [3], width: [1024]}
    - {batch: [3], width: [4099], data: [normal, positive, shifted, large]}
    - {batch: [3], width: [32771], data: wide}
    - {batch: [2053], width: [5], weight: {shape: [5]}}
    - {batch: [33], format: 29, dtypes: [float16]}
- <<: *layer_norm
  op: torch.nn.functional.rms_norm
  traits: {dtype_defaults: {eps: eps}}
  options: {weight: *per_width, eps: *eps}

- op: torch.nn.functional.group_norm
  family: layer
  args: [{shape: [$batch, $channels, $size]}, $groups]
  matrix: {batch: [2], channels: [6], size: [[5, 7], [35]], groups: [3, 1, 6]}
  options: &affine
    weight: [{shape: [$channels], normal: [1, 1]}]
    bias: [{shape: [$channels], normal: [0, 1]}]
    eps: *eps
  also:
    - {batch: 0, dtypes: [float32]}
    - {channels: 12, size: []}
    - {size: [3, 4, 5]}
    - {channels: 66, size: [3, 3], groups: 33}
    - {batch: 1, size: [45, 47], data: [normal, shifted, large]}
    - {batch: 3, size: [67, 69], dtypes: [float32]}
  axes: {limits: [{sizes: 6, least: 1, multiple: 3}]}

- op: torch.nn.functional.batch_norm
  family: layer
  args: [{shape: [$batch, $channels, $size], npu_format: $format}, $mean, $variance]
  kwargs: {training: $train}
  matrix:
    batch: [4]
    channels: [5]
    size: [[3, 7], [9], []]
    format: [default]
    mean, variance, train:
      - - &mean {shape: [$channels], normal: [0, 1], grad: false, layout: contiguous}
        - &variance {shape: [$channels], uniform: [0.5, 2], grad: false, layout: contiguous}
        - default
      - [null, null, true]
      - [*mean, *variance, true]
      - [*mean, &small {shape: [$channels], uniform: [0, 1.0e-4], grad: false, layout: contiguous}, default]
  options: {<<: *affine, momentum: [0.7]}
  also:
    - {batch: 0, dtypes: [float32]}
    - {size: [2, 3, 4]}
    - {channels: 67, size: [2, 2]}
    - {channels: 19, format: 3, dtypes: [float16]}
    - {batch: 2, channels: 3, size: [45, 47]}
    - {batch: 3, size: [67, 69], dtypes: [float32]}
    - {batch: 2, channels: 3, size: [45, 47], mean: null, variance: null, train: true, data: [normal, shifted, large]}
    - {batch: 4099, channels: 3, size: [], mean: null, variance: null, train: true, data: [positive, shifted]}

- op: torch.nn.functional.instance_norm
  family: layer
  args: [{shape: [$batch, $channels, $size]}]
  matrix: {batch: [2], channels: [5], size: [[5, 7], [35], [3, 4, 5]]}
  options:
    <<: *affine
    running_mean, running_var, use_input_stats:
      - [*mean, *variance, false]
      - [*mean, *small, false]
      - [*mean, *variance, default]
    momentum: [0.7]
  also:
    - {size: [2]}
    - {channels: 67, size: [3, 3]}
    - {batch: 1, channels: 2, size: [67, 67], data: [normal, shifted, large]}
    - {batch: 3, size: [67, 69], dtypes: [float32]}

- op: torch.nn.functional.normalize
  family: layer
  out: true
  args: [{shape: $shape}]
  matrix: {shape: [[3, 17, 5, 6], [9, 67]]}
  options: {p: [1, 3, .inf], dim: [0, -1], eps: [0.1, 6.0]}
  data: [normal, tiny, large, ties, few_nan, few_inf]
  also:
    - {data: {fill: 0}, dtypes: [float32, bfloat16]}
    - {data: {normal: [0, 1.0e-13]}, dtypes: [float32, bfloat16]}
    - {data: {normal: [0, 1.0e-9]}, dtypes: [float32, bfloat16]}
    - {shape: [5, 1]}
    - {shape: [263, 257], dtypes: [float32]}
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [3, 4099], data: [normal, positive]}

- op: torch.nn.functional.cosine_similarity
  family: layer
  args: [{shape: $shape}, {shape: $other}]
  matrix: {shape: [[3, 17, 5, 6], [9, 67]], other: [$shape]}
  options: {dim: [0, -1], eps: [0.1, 6.0]}
  data: [normal, tiny, large, shifted, ties, few_nan]
  also:
    - {data: {fill: 0}, dtypes: [float32, bfloat16]}
    # Each norm is held above eps, not their product.
    - {data: [{normal: [0, 1.0e-5]}, {normal: [0, 1.0e-9]}], dtypes: [float32, bfloat16]}
    - {shape: [9, 67], other: [1, 67]}
    - {shape: [9, 1], other: [9, 67]}
    - {shape: [2053, 5]}
    - {shape: [70001, 2], dtypes: [float32]}
    - {shape: [0, 3], dtypes: [float32]}
    - {shape: [3, 4099], data: [normal, positive]}

- op: torch._weight_norm
  family: layer
  args: [{shape: [9, 5, 7]}, {shape: $gain}, $dim]
  matrix: {"gain, dim": [[[9, 1, 1], 0], [[1, 1, 7], 2]]}
  data: [normal, tiny]
  layouts: []
  more_layouts: [transposed, sliced]

- op: torch.renorm
  family: layer
  out: true
  inplace: true
  args: [{shape: [9, 35]}, $p, $dim, $limit]
  matrix: {"p, dim, limit": [[2, 0, 5.9], [1, 1, 7.1]]}
  data: [normal, wide, tiny]
  layouts: [transposed]
  more_layouts: [sliced]

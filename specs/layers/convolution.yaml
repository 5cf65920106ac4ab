- &conv
  op: torch.nn.functional.conv2d
  family: contraction
  dtypes: [floats, complex]
  args:
    - {shape: [$batch, $channels, $size], npu_format: $input_format}
    - {shape: [$filters, $per_group, $kernel], npu_format: $weight_format}
  kwargs: {groups: $group_count}
  matrix:
    channels, filters, per_group, group_count: &groups [[3, 5, 3, default], [6, 4, 3, 2], [5, 10, 1, 5]]
    size: [[9, 11]]
    kernel: [[3, 3], [1, 1], [2, 4]]
    batch: [[2]]
    input_format, weight_format: &no_format [[default, default]]
  options:
    bias: &bias [{shape: [$filters]}]
    stride: [2, [1, 3]]
    padding: [1, [0, 4], same, valid]
    dilation: [2, [1, 2]]
  exclude: [{padding: same, stride: given}]
  also:
    - {batch: []}
    - {batch: [0], dtypes: [float32]}
    - {size: [3, 3], kwargs: {}}
    - {size: [35, 67], channels: 1, filters: 2, per_group: 1}
    - {batch: [1], size: [119, 121], dtypes: [float32], kwargs: {}}
    - {size: [5, 5], channels: 33, filters: 65, per_group: 33}
    - {size: [5, 5], channels: 16, filters: 32, per_group: 16}
    - {size: [5, 5], channels: 257, filters: 3, per_group: 257, data: [positive, normal]}
    - {size: [17, 17], kernel: [7, 7], stride: 2, padding: 3}
    - {channels: 19, per_group: 19, input_format: 3, weight_format: 4, dtypes: [float16]}
    - {size: [56, 56], channels: 64, filters: 64, per_group: 64, level: full}
  axes:
    calls:
      - &dense {batch: [6], channels: 7, filters: 13, per_group: 7, group_count: default}
      - &depthwise {batch: [6], channels: 7, filters: 7, per_group: 1, group_count: 7}
      - {<<: *dense, size: [8, 10], kernel: [1, 1]}
    fixed: [2, 3, 4]
    # Given no input channels, torch returns no output channels either, where the sum of no terms is zero.
    limits: [{sizes: [9, 11], least: 3}, &channels {sizes: 7, least: 1}]
    slow: true

- <<: *conv
  op: torch.nn.functional.conv1d
  matrix:
    channels, filters, per_group, group_count: *groups
    size: [[35]]
    kernel: [[3], [1], [4]]
    batch: [[2]]
    input_format, weight_format: *no_format
  options: {bias: *bias, stride: [2, 5], padding: [1, 5, same, valid], dilation: [2, 3]}
  also:
    - {batch: []}
    - {batch: [0], dtypes: [float32]}
    - {size: [3], kwargs: {}}
    - {size: [4099], channels: 1, filters: 2, per_group: 1}
    - {batch: [3], size: [4711], dtypes: [float32], kwargs: {}}
    - {size: [9], channels: 33, filters: 65, per_group: 33}
    - {size: [9], channels: 1031, filters: 3, per_group: 1031, data: [positive, normal]}
  axes: {calls: [*dense, *depthwise], fixed: [3, 4], limits: [{sizes: 35, least: 3}, *channels], slow: true}

- <<: *conv
  op: torch.nn.functional.conv3d
  dtypes: [floats]
  matrix:
    channels, filters, per_group, group_count: *groups
    size: [[5, 6, 7]]
    kernel: [[3, 3, 3], [1, 1, 1], [1, 2, 3]]
    batch: [[2]]
    input_format, weight_format: *no_format
  options: {bias: *bias, stride: [2, [1, 2, 3]], padding: [1, [2, 0, 1], same], dilation: [2, [2, 1, 1]]}
  also:
    - {batch: []}
    - {batch: [0], dtypes: [float32]}
    - {batch: [1], channels: 17, filters: 33, per_group: 17, kwargs: {}}
    - {batch: [1], size: [25, 27, 27], dtypes: [float32], kwargs: {}}
    - {size: [3, 3, 4], channels: 129, filters: 2, per_group: 129, kwargs: {}, data: positive}
  axes:
    calls: [{<<: *dense, batch: [4], size: [5, 6, 8]}, {<<: *depthwise, batch: [4], size: [5, 6, 8]}]
    fixed: [2, 3]
    limits: [{sizes: [5, 6, 8], least: 3}, *channels]

- op: torch.nn.functional.conv_transpose2d
  family: contraction
  args: [{shape: [$batch, $channels, $size]}, {shape: [$channels, $per_group, $kernel]}]
  kwargs: {groups: $group_count}
  matrix:
    channels, filters, per_group, group_count: [[3, 5, 5, default], [6, 4, 2, 2], [5, 5, 1, 5]]
    size: [[6, 7]]
    kernel: [[3, 3], [1, 1], [2, 4]]
    batch: [[2]]
  options:
    bias: *bias
    stride, output_padding: [[2, default], [2, 1], [[1, 3], [0, 2]]]
    padding: [1, [0, 2]]
    dilation: [2, [1, 2]]
  also:
    - {batch: []}
    - {batch: [0], dtypes: [float32]}
    - {size: [1, 1], kwargs: {}}
    - {size: [33, 35], channels: 1}
    - {batch: [1], size: [115, 117], dtypes: [float32], kwargs: {}}
    - {size: [4, 5], channels: 33, filters: 17, per_group: 17}
    - {size: [4, 5], channels: 257, data: positive}
  axes:
    calls:
      - {batch: [5], channels: 9, filters: 13, per_group: 13, group_count: default}
      - {batch: [5], channels: 9, filters: 9, per_group: 1, group_count: 9}
    fixed: [2, 3, 4]
    limits: [{sizes: [6, 7, 9], least: 1}]
    slow: true

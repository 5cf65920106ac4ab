- &average
  op: torch.nn.functional.avg_pool2d
  family: layer
  traits: {accumulates: true}
  args: [{shape: $shape, npu_format: $format}, $kernel]
  matrix: {shape: [[2, 3, 10, 11]], kernel: [3, 2, [2, 5]], format: [default]}
  options:
    stride: [1, 2, [3, 4]]
    padding: [1, [0, 1]]
    ceil_mode: [true]
    count_include_pad: [false]
    divisor_override: [5]
  data: [normal, negative, shifted, few_nan, few_inf]
  also:
    - {shape: [3, 10, 11]}
    - {shape: [0, 3, 10, 11], dtypes: [float32]}
    - {shape: [1, 35, 7, 7], kernel: 7}
    - {shape: [1, 3, 67, 131]}
    - &many_windows {shape: [1, 3, 151, 157], stride: 1, dtypes: [float32], kwargs: {}}
    - {shape: [1, 2, 67, 67], kernel: 67, data: [positive, shifted], kwargs: {}}
    - &overhang {kernel: 3, stride: 2, padding: 1, ceil_mode: true, data: [normal, negative]}
    - {<<: *overhang, count_include_pad: false}
    # The last window would start in the padding, and is dropped.
    - {shape: [1, 2, 5, 5], kernel: 2, stride: 2, padding: 1, ceil_mode: true}
    - {shape: [2, 19, 7, 7], format: 3, dtypes: [float16]}
  axes: &plane {limits: [{sizes: [10, 11, 34], least: 3}]}

- <<: *average
  op: torch.nn.functional.avg_pool1d
  matrix: {shape: [[2, 3, 34]], kernel: [3, 2, 7], format: [default]}
  options: {stride: [1, 2, 4], padding: [1], ceil_mode: [true], count_include_pad: [false]}
  also:
    - {shape: [3, 34]}
    - {shape: [0, 3, 34], dtypes: [float32]}
    - {shape: [1, 2, 4099]}
    - &many_steps {shape: [1, 3, 23003], stride: 1, dtypes: [float32], kwargs: {}}
    - {shape: [1, 2, 4099], kernel: 4099, data: [positive, shifted], kwargs: {}}
    - *overhang
    - {<<: *overhang, count_include_pad: false}
    - {shape: [1, 2, 5], kernel: 2, stride: 2, padding: 1, ceil_mode: true}

- <<: *average
  op: torch.nn.functional.avg_pool3d
  dtypes: [float32, float64]
  matrix: {shape: [[2, 2, 6, 7, 8]], kernel: [3, 2, [2, 3, 4]], format: [default]}
  options:
    stride: [1, 2, [3, 1, 2]]
    padding: [1, [0, 1, 0]]
    ceil_mode: [true]
    count_include_pad: [false]
    divisor_override: [5]
  also:
    - {shape: [2, 6, 7, 8]}
    - &many_cubes {shape: [1, 3, 29, 31, 33], stride: 1, dtypes: [float32], kwargs: {}}
    - {shape: [1, 2, 17, 17, 17], kernel: 17, data: positive, kwargs: {}}
    - *overhang
    - {<<: *overhang, count_include_pad: false}
  axes: &space {calls: [{shape: [2, 3, 6, 7, 8]}], limits: [{sizes: [6, 7, 8], least: 3}]}

- &maximum
  op: torch.nn.functional.max_pool2d
  family: layer
  dtypes: [floats, integers]
  traits: {exact: true, ties: window}
  args: [{shape: $shape, npu_format: $format}, $kernel]
  matrix: {shape: [[2, 3, 10, 11]], kernel: [3, 2, [2, 5]], format: [default]}
  options:
    stride: [1, 2, [3, 4]]
    padding: [1, [0, 1]]
    dilation: [2, [2, 1]]
    ceil_mode: [true]
    return_indices: [true]
  data: [normal, negative, few_nan, few_neginf, ties, ladder]
  also:
    - {shape: [3, 10, 11]}
    - {shape: [0, 3, 10, 11], dtypes: [float32]}
    - {shape: [1, 35, 7, 7], kernel: 7, kwargs: {}}
    - {shape: [1, 3, 67, 131], return_indices: true}
    - *many_windows
    - {shape: [1, 1, 257, 259], return_indices: true, dtypes: [float16]}
    - *overhang
    - {shape: [1, 2, 5, 5], kernel: 2, stride: 2, padding: 1, ceil_mode: true}
    - {shape: [2, 19, 7, 7], format: 3, dtypes: [float16]}
  axes: *plane

- <<: *maximum
  op: torch.nn.functional.max_pool1d
  dtypes: [floats]
  matrix: {shape: [[2, 3, 34]], kernel: [3, 2, 7], format: [default]}
  options: {stride: [1, 2, 4], padding: [1], dilation: [2], ceil_mode: [true], return_indices: [true]}
  also:
    - {shape: [3, 34]}
    - {shape: [0, 3, 34], dtypes: [float32]}
    - {shape: [1, 2, 4099], return_indices: true}
    - *many_steps
    - *overhang
    - {shape: [1, 2, 5], kernel: 2, stride: 2, padding: 1, ceil_mode: true}

- <<: *maximum
  op: torch.nn.functional.max_pool3d
  dtypes: [floats]
  matrix: {shape: [[2, 2, 6, 7, 8]], kernel: [3, 2, [2, 3, 4]], format: [default]}
  options:
    stride: [1, 2, [3, 1, 2]]
    padding: [1, [0, 1, 0]]
    dilation: [2]
    ceil_mode: [true]
    return_indices: [true]
  also:
    - {shape: [2, 6, 7, 8]}
    - {shape: [1, 2, 17, 19, 21], return_indices: true}
    - *many_cubes
    - {shape: [1, 3, 15, 15, 15], stride: 1}
    - *overhang
  axes: *space

- &adaptive
  op: torch.nn.functional.adaptive_avg_pool2d
  family: layer
  traits: {accumulates: true}
  args: [{shape: $shape}, $size]
  # Sizes that do not divide the input give windows that overlap and differ in size.
  matrix: {shape: [[2, 3, 10, 12]], size: [[3, 5], 1, [5, 4], [null, 7], [13, 17]]}
  data: [normal, negative, shifted, few_nan, few_inf]
  also:
    - {shape: [3, 10, 11]}
    - {shape: [0, 3, 10, 11], dtypes: [float32]}
    - {shape: [1, 35, 7, 7], size: 1}
    - {shape: [1, 2, 67, 131], size: 1, data: [positive, shifted]}
    - {shape: [1, 2, 67, 131], size: [2, 3], data: positive}
    - {shape: [1, 3, 45, 47], size: [27, 29]}
    - {shape: [1, 3, 163, 167], size: [151, 157], dtypes: [float32]}
  axes: {limits: [{sizes: [10, 12], least: 1}]}
- <<: *adaptive
  op: torch.nn.functional.adaptive_max_pool2d
  traits: {exact: true, ties: window}
  options: {return_indices: [true]}
  data: [normal, negative, few_nan, few_neginf, ties, ladder]

- &volume
  <<: *adaptive
  op: torch.nn.functional.adaptive_avg_pool3d
  matrix: {shape: [[2, 2, 5, 6, 7]], size: [[2, 4, 3], 1, [null, 3, 9]]}
  data: [normal, shifted, few_nan]
  layouts: [sliced, channels_last]
  also: [{shape: [2, 5, 6, 7]}, {shape: [1, 2, 17, 19, 21], size: 1, data: positive}]
  axes: {calls: [{shape: [2, 3, 5, 6, 7]}], limits: [{sizes: [3, 5, 6, 7], least: 1}]}
- <<: *volume
  op: torch.nn.functional.adaptive_max_pool3d
  traits: {exact: true, ties: window}
  options: {return_indices: [true]}
  data: [normal, negative, few_nan, ties]

# With a repeated index the winner is left open, so these have none.
- op: torch.nn.functional.max_unpool2d
  family: movement
  dtypes: [floats]
  layouts: []
  more_layouts: [transposed, sliced]
  args: [{shape: [$batch, 1, 5]}, {shape: [$batch, 1, 5], dtype: int64, permutation: 9}, [1, 2]]
  matrix: {batch: [[2, 3], [3]]}
  options: {"stride, padding, output_size": [[[1, 3], default, default], [[1, 3], [0, 1], default], [default, default, [1, 11]]]}
  axes: {fixed: [5]}
- op: torch.nn.functional.max_unpool3d
  family: movement
  dtypes: [floats]
  layouts: []
  more_layouts: [transposed, sliced]
  args: [{shape: [$batch, 1, 1, 5]}, {shape: [$batch, 1, 1, 5], dtype: int64, permutation: 33}, 2]
  matrix: {batch: [[2, 3], [3]]}
  options: {"stride, padding, output_size": [[3, default, default], [3, [0, 0, 1], default], [default, default, [2, 3, 11]]]}
  axes: {fixed: [5]}

- op: torch.nn.functional.interpolate
  family: layer
  args: [{shape: $shape}]
  kwargs:
    size: $size
    scale_factor: $scale
    recompute_scale_factor: $recompute
    mode: $mode
    align_corners: $corners
    antialias: $smooth
  matrix:
    shape: [[2, 3, 7, 10]]
    size, scale, recompute:
      - [[11, 17], default, default]
      - [[3, 7], default, default]
      - [[1, 1], default, default]
      - [default, 2, default]
      - [default, [1.375, 0.625], default]
      - [default, [1.375, 0.625], true]
    mode, corners, smooth:
      - [default, default, default]
      - [nearest-exact, default, default]
      - [bilinear, default, default]
      - [bilinear, true, default]
      - [bicubic, false, default]
      - [bicubic, true, default]
      - [area, default, default]
      - [bilinear, default, true]
      - [bicubic, default, true]
  data: [normal, shifted, few_nan]
  exclude:
    - {dtype: [float16, bfloat16], smooth: true}
    # Along thousands of pixels, float32 holds the coordinates only if the scale is a power of two.
    - {tag: &lengths [width, long], size: given}
    - {tag: *lengths, scale: [[1.375, 0.625]]}
    - {tag: *lengths, corners: true}
  also:
    - {shape: [2, 3, 35], size: 67, mode: linear}
    - {shape: [2, 3, 35], size: 16, mode: linear, corners: true}
    - {shape: [2, 3, 35], size: 67}
    - {shape: [1, 1, 1031], size: 4099, mode: linear}
    - {shape: [1, 2, 3, 5, 7], size: [5, 4, 9], mode: trilinear}
    - {shape: [1, 2, 3, 5, 7], size: [5, 4, 9], mode: trilinear, corners: true}
    - {shape: [1, 2, 3, 5, 7], size: [5, 4, 9]}
    - {shape: [1, 35, 1, 1], size: [3, 3], mode: bilinear, corners: true}
    - {shape: [1, 2, 67, 131], size: [129, 65], mode: bilinear}
    - {shape: [1, 3, 67, 131], size: [151, 157], mode: bilinear, dtypes: [float32]}
    - {shape: [1, 3, 64, 64], size: [192, 128], dtypes: [float32]}
    - {shape: [0, 3, 7, 10], dtypes: [float32]}
    - {shape: [2, 3, 35], size: 67, mode: nearest-exact}
    - {shape: [1, 2, 3, 5, 7], size: [5, 4, 9], mode: nearest-exact}
  axes:
    calls:
      - {}
      - &line {shape: [2, 3, 35], size: 67, scale: default, recompute: default, mode: linear, smooth: default}
      - &box {<<: *line, shape: [2, 3, 4, 6, 7], size: [5, 3, 9], mode: trilinear}
      - &doubled {size: default, scale: 2, recompute: default}
      - {<<: [*doubled, *line]}
      - {<<: [*doubled, *box]}
    limits: [{sizes: [3, 4, 6, 7, 10, 35], least: 1}]

- op: torch.nn.functional.grid_sample
  family: layer
  args: [{shape: $shape}, $grid]
  matrix:
    shape: [[2, 3, 7, 10]]
    grid: [{shape: [2, 5, 9, 2], uniform: [-1.3, 1.3]}, {shape: [2, 5, 9, 2], uniform: [-5, 5]}]
  options: {mode: [nearest, bicubic], padding_mode: [border, reflection], align_corners: [true, false]}
  data: [normal, shifted]
  # torch's CPU kernel holds coordinates in 16 bits, and on a wide image writes past the end of its gradient.
  exclude: [{tag: [width, millions, offsets], dtype: [float16, bfloat16]}]
  also:
    - {grid: {shape: [2, 5, 9, 2], choice: [-1, 1, 0, 0.5, -0.25], grad: false}, align_corners: true}
    - {args: [{shape: [1, 2, 4, 5, 6]}, &volume {shape: [1, 3, 4, 5, 3], uniform: [-1.3, 1.3]}]}
    - {args: [{shape: [1, 2, 4, 5, 6]}, *volume], kwargs: {padding_mode: reflection, align_corners: true}}
    - {shape: [2, 35, 1, 1]}
    - {shape: [1, 2, 67, 131], grid: {shape: [1, 33, 35, 2], uniform: [-1, 1]}}
    - {shape: [1, 3, 7, 10], grid: {shape: [1, 151, 157, 2], uniform: [-1, 1]}, dtypes: [float32], kwargs: {}}
    # On a long axis float32 holds only such coordinates as these exactly.
    - &long_axis {shape: [1, 2, 3, 65539], dtypes: [float32], kwargs: {},
        grid: {shape: [1, 5, 9, 2], choice: [-1, -0.875, -0.5, 0.125, 0.25, 0.625, 0.9375, 1], grad: false}}
    - {<<: *long_axis, shape: [1, 2, 65539, 3]}
  axes:
    calls: [{shape: [4, 3, 7, 10], grid: {shape: [4, 5, 9, 2], uniform: [-1.3, 1.3]}}]
    fixed: [2]
    limits: [{sizes: [7, 10], most: 400}]

- op: torch.nn.functional.pad
  family: movement
  traits: {rounds_scalars: true}
  args: [{shape: $shape}, $pad]
  matrix:
    shape, pad:
      - [[2, 3, 7, 10], [1, 2, 3, 0]]
      - [[2, 3, 35], [4, 1]]
      - [[2, 2, 4, 5, 6], [1, 0, 2, 3, 0, 1]]
      - [[2, 3, 7, 10], [-1, 2, 1, -2]]
  options:
    "mode, value": [[constant, 3], [default, -.inf], [reflect, default], [replicate, default], [circular, default]]
  exclude: [{dtype: [integers, bool], value: -.inf}, {dtype: bool, mode: [reflect, replicate]}]
  also:
    - {args: [{shape: [67]}, [0, 0]]}
    - {args: [{shape: [3, 0]}, [1, 2]], dtypes: [float32]}
    - {args: [{shape: [2, 3, 5]}, [1, 0, 0, 2, 3, 1]], kwargs: {value: 0.1}}
    - {shape: [1, 2, 5], pad: [4, 4], mode: reflect, value: default}
    - {shape: [1, 2, 5], pad: [9, 7], mode: replicate, value: default}
    - {shape: [1, 2, 5], pad: [5, 5], mode: circular, value: default}
    - {shape: [1, 2, 131, 257]}

- op: torch.nn.functional.unfold
  family: movement
  dtypes: [floats, complex]
  args: [{shape: $shape}, $kernel]
  matrix: {shape: [[2, 3, 9, 11]], kernel: [3, 1, [2, 4]]}
  options: {dilation: [2, [1, 2]], padding: [1, [0, 3]], stride: [2, [3, 1]]}
  also: [{shape: [3, 9, 11]}, {shape: [0, 3, 9, 11], dtypes: [float32]}, {shape: [1, 3, 45, 67]}]
  axes: {limits: [{sizes: [9, 11], least: 3}]}

- op: torch.nn.functional.pixel_shuffle
  family: movement
  args: [{shape: $shape}, $factor]
  matrix:
    "shape, factor": [[[2, 8, 5, 7], 2], [[1, 27, 3, 4], 3], [[2, 3, 5, 7], 1], [[12, 3, 5], 2], [[2, 3, 4, 2, 5], 2]]
  also: [{shape: [0, 8, 5, 7], dtypes: [float32]}, {shape: [1, 12, 67, 131]}]
  axes: {limits: [{sizes: [4, 8, 12], multiple: 4}, {sizes: 27, multiple: 9}]}

- op: torch.nn.functional.affine_grid
  family: layer
  dtypes: [float32, float64]
  args: [{shape: $theta}, $size]
  kwargs: {align_corners: $corners}
  matrix: {"theta, size": [[[2, 2, 3], [2, 3, 7, 10]], [[2, 3, 4], [2, 1, 3, 4, 5]]], corners: [false, true]}
  data: [normal, wide]
  layouts: [transposed]
  more_layouts: [sliced]
  axes: {calls: [{theta: [5, 2, 3], size: [5, 3, 7, 10]}], fixed: [2, 3]}

- op: torch.nn.functional.channel_shuffle
  family: movement
  dtypes: [floats, int32]
  args: [{shape: $shape}, $groups]
  matrix: {"shape, groups": [[[2, 6, 5, 7], 2], [[1, 15, 9], 5]]}
  layouts: [sliced, channels_last]
  axes: {limits: [{sizes: 6, multiple: 2}, {sizes: 15, multiple: 5}]}

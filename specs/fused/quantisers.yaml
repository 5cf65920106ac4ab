# Quantisers. `npu_dynamic_quant` is in fused.yaml.

- op: torch_npu.npu_quantize
  reference: opcheck.references.npu_quantize
  dtypes: [float32, float16, bfloat16]
  traits: {}
  # 12 is torch.qint8.
  args: [{shape: [9, 67]}, $scales, $points, 12]
  kwargs: {axis: $axis, div_mode: $divides}
  matrix:
    divides, axis, scales, points:
      - [false, -1, {shape: [67], uniform: [10, 60]}, {shape: [67], integers: [-20, 21]}]
      - [false, -2, {shape: [9], uniform: [10, 60]}, null]
      - [default, default, {shape: [67], dtype: float32, scales: 127}, {shape: [67], dtype: int32, integers: [-20, 21]}]
  data: [normal, wide]
  layouts: [transposed]
  exclude:
    - &never {tag: [empty, identity, same_memory, millions, offsets, long, twin, strided, width]}
    - {dtype: bfloat16, divides: default}
  axes: &rows {limits: [{sizes: [9, 67], least: 1}]}

- op: torch_npu.npu_dynamic_mx_quant
  reference: opcheck.references.npu_dynamic_mx_quant
  dtypes: &halves [float16, bfloat16]
  traits: {exact: true}
  args: [{shape: $shape}]
  kwargs: {dst_type: $type}
  matrix: {shape: [[70, 128], [3, 5, 67]], type: [float8_e4m3fn, float8_e5m2]}
  options: {axis: [0], block_size: [64], scale_alg: [1]}
  data: [normal, large]
  layouts: [transposed]
  exclude: [*never]
  axes: {limits: [{sizes: [3, 5, 67, 70, 128], least: 1}]}

- op: torch_npu.npu_dequant_swiglu_quant
  reference: opcheck.references.npu_dequant_swiglu_quant
  dtypes: *halves
  traits: {}
  args: [{shape: [9, $double]}]
  kwargs: {quant_mode: 1}
  matrix: {"double, width": [[128, 64], [2816, 1408]]}
  options: {activate_left: [true], quant_scale: [{shape: [1, $width], dtype: float32, uniform: [0.5, 2]}]}
  layouts: []
  exclude: [*never]
  axes: {fixed: [64, 128, 1408, 2816], limits: [{sizes: 9, least: 1}]}
  cases:
    - args: [{shape: [19, 128], dtype: int32, integers: [-20000, 20000]}]
      kwargs:
        weight_scale: {shape: [4, 128], dtype: float32, scales: 127}
        activation_scale: {shape: [19, 1], dtype: float32, scales: 127}
        quant_scale: $smooth
        group_index: {shape: [4], dtype: int64, counts: 19}
        activate_left: $left
        quant_mode: 1
      matrix: {left: [true, false], smooth: [default, {shape: [4, 64], dtype: float32, uniform: [0.5, 2]}]}
      dtypes: [int32]
      level: standard

# The scales and zero points have other dtypes beside float16 than beside bfloat16.
- &static
  op: torch_npu.npu_add_rms_norm_quant
  reference: opcheck.references.npu_add_rms_norm_quant
  dtypes: [float16]
  traits: {}
  args: [&x {shape: [9, 67]}, *x, &gamma {shape: [67], normal: [1, 1]}, $scales, $points]
  kwargs: {div_mode: $divides}
  matrix:
    divides, scales: [[default, &step {shape: [67], dtype: float32, scales: 127}], [false, {shape: [67], dtype: float32, uniform: [10, 60]}]]
    points: [&points {shape: [67], dtype: int32, integers: [-20, 21]}, null]
  options: {beta: [&beta {shape: [67], normal: [0, 1]}], epsilon: [0.1], "scales2, zero_points2": [[$scales, $points]]}
  data: [normal, large]
  layouts: [transposed]
  exclude: [*never]
  axes: &wide_rows {limits: [{sizes: 67, least: 32}, {sizes: 9, least: 1}]}
- <<: *static
  name: npu_add_rms_norm_quant_bfloat16
  dtypes: [bfloat16]
  matrix:
    divides, scales: [[default, {<<: *step, dtype: bfloat16}], [false, {shape: [67], uniform: [10, 60]}]]
    points: [{<<: *points, dtype: bfloat16}, null]

- op: torch_npu.npu_add_rms_norm_dynamic_quant
  reference: opcheck.references.npu_add_rms_norm_dynamic_quant
  dtypes: *halves
  traits: {}
  args: [*x, *x, *gamma]
  kwargs: {smooth_scale1: $first, smooth_scale2: $second, output_mask: $wanted}
  matrix:
    first, second, wanted:
      - [&smooth {shape: [67], uniform: [0.5, 2]}, *smooth, default]
      - [default, default, [true, true]]
      - [default, default, [true, false]]
  options: {beta: [*beta], epsilon: [0.1]}
  data: [normal, large]
  layouts: [transposed]
  exclude: [*never]
  axes: *rows

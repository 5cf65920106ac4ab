- &distance
  op: torch.nn.functional.mse_loss
  family: loss
  options: &weight {weight: [{shape: $shape, uniform: [0.1, 2], grad: false}]}
  exclude: &no_weight [{tag: broadcast, weight: given}]
- {<<: *distance, op: torch.nn.functional.l1_loss}

- op: torch.nn.functional.smooth_l1_loss
  family: loss
  points: [1]
  options: {beta: [0.3, 2.0, 0.0]}

- op: torch.nn.functional.huber_loss
  family: loss
  points: [1]
  options: {<<: *weight, delta: [0.3, 2.0]}
  exclude: *no_weight

- op: torch.nn.functional.soft_margin_loss
  family: loss
  args: [{shape: $shape}, $labels]
  matrix: {labels: [{shape: $target, choice: [-1, 1], grad: false}]}
  also: [{labels: {shape: $shape, uniform: [-2, 2], grad: false}, reduction: none}]

- op: torch.nn.functional.binary_cross_entropy
  family: loss
  args: [{shape: $shape, within: [0, 1]}, $labels]
  matrix: {labels: &labels [{shape: $target, uniform: [0, 1]}, {shape: $target, choice: [0, 1]}]}
  options: {weight: &weights [{shape: $shape, uniform: [0.1, 2], grad: false}, {shape: [], fill: 0.3, grad: false}]}
  data: [normal, ladder, special]
  exclude: [{tag: broadcast}]
  also:
    # The logarithm is held at -100 or more.
    - args: [{shape: [67], choice: [0, 1]}, {shape: [67], choice: [0, 1, 0.25], grad: false}]
      kwargs: {reduction: none}
    - {weight: {shape: [7, 1], uniform: [0.1, 2], grad: false}}

- op: torch.nn.functional.binary_cross_entropy_with_logits
  family: loss
  args: [{shape: $shape}, $labels]
  matrix: {labels: *labels}
  options:
    weight: *weights
    pos_weight: [{shape: $shape, uniform: [0.1, 4], grad: false}]
  data: [normal, ladder, moderate, special, whole]
  exclude: [{tag: broadcast}]
  also:
    - {weight: {shape: [7, 1], uniform: [0.1, 2], grad: false}}
    - {pos_weight: {shape: [11], uniform: [0.1, 4], grad: false}, data: [normal, moderate]}

- op: torch.nn.functional.kl_div
  family: loss
  args: [{shape: $shape, domain: [null, 0]}, $probabilities]
  kwargs: {log_target: $logarithms}
  matrix:
    probabilities, logarithms:
      - [{shape: $target, uniform: [0.01, 1]}, default]
      - [{shape: $target, uniform: [-8, 0]}, true]
      - [{shape: $target, choice: [0, 0.25, 1], grad: false}, default]
  options: {reduction: [none, sum, batchmean]}
  data: [normal, moderate, special]

- op: torch.nn.functional.margin_ranking_loss
  family: loss
  args: [{shape: $shape}, {shape: $shape}, {shape: $target, choice: [-1, 1], grad: false}]
  options: {margin: [0.5, -1.0, 2.0]}
  exclude: [{target: [[35], [1]]}]

- &classes
  op: torch.nn.functional.nll_loss
  dtypes: [floats]
  grad: true
  traits: {}
  args: [{shape: [$batch, $classes, $size]}, $target]
  matrix:
    batch: [[19]]
    classes: [7]
    size: [[], [3, 5], [4]]
    # The second target holds the default ignore_index.
    target:
      - &indices {shape: [$batch, $size], dtype: int64, integers: [0, $classes]}
      - &ignored {shape: [$batch, $size], dtype: int64, choice: [0, 1, 2, 6, -100]}
  options:
    weight: &class_weights [{shape: [$classes], uniform: [0.1, 2], grad: false}]
    ignore_index: [2, 0]
    reduction: [none, sum]
  data: [normal, wide, shifted, few_neginf, few_nan]
  exclude: &valid [{target: *ignored, ignore_index: given}]
  unexercised: {"size_average, reduce": deprecated spellings of reduction}
  also:
    - &one_sample {batch: []}
    - &no_samples {batch: [0], dtypes: [float32]}
    - &one_class {classes: 1}
    - &all_ignored {target: {shape: [$batch], dtype: int64, fill: -100}, kwargs: {}}
    - &outside {target: {shape: [$batch], dtype: int64, choice: [0, 3, 255]}, ignore_index: 255}
    - &many_classes {batch: [3], classes: 4099}
    - &many_samples {batch: [8209], classes: 3, data: [normal, negative]}
    - &many_pixels {batch: [2], classes: 3, size: [45, 47], data: negative}
    - &many_losses {batch: [2053], classes: 3, reduction: none}
    - &most_losses {batch: [66001], classes: 2, reduction: none, dtypes: [float32], kwargs: {}}

- <<: *classes
  op: torch.nn.functional.cross_entropy
  options: {weight: *class_weights, ignore_index: [2, 0], reduction: [none, sum], label_smoothing: [0.1, 1.0]}
  data: [normal, wide, large, shifted, few_neginf, few_nan]
  also:
    - *one_sample
    - *no_samples
    - *one_class
    - *all_ignored
    - *outside
    - *many_classes
    - *many_samples
    - *many_losses
    - *most_losses
    - *many_pixels

- <<: *classes
  op: torch.nn.functional.cross_entropy
  name: cross_entropy_probabilities
  matrix:
    batch: [[19]]
    classes: [7]
    size: [[], [3, 5]]
    target: [{shape: [$batch, $classes, $size], probabilities: 1}]
  options: {weight: *class_weights, reduction: [none, sum], label_smoothing: [0.1]}
  data: [normal, wide]
  layouts: [transposed, channels_last]
  more_layouts: [sliced]
  exclude: []
  also: [*many_classes]

- op: torch.nn.functional.ctc_loss
  dtypes: [float32, float64]
  grad: true
  traits: {}
  args: [{shape: [12, 3, 7], log_probabilities: 2}, {shape: [3, 5], dtype: int64, integers: [1, 6]}, $inputs, [5, 2, 4]]
  matrix: {inputs: [[12, 7, 11]]}
  options: {blank: [6], reduction: [none, sum]}
  layouts: [transposed]
  more_layouts: [sliced]
  # The third input is too short for its target.
  also: [{inputs: [12, 7, 3], kwargs: {zero_infinity: true}}]
  axes: {fixed: [3, 5, 12], limits: [{sizes: 7, least: 7}]}

- op: torch.nn.functional.multilabel_margin_loss
  dtypes: [float32, float64]
  grad: true
  traits: {}
  args: [{shape: [3, 5]}, {values: [[3, 0, -1, 1, 2], [4, 1, 2, 0, -1], [-1, 0, 0, 0, 0]], dtype: int64}]
  options: {reduction: [none, sum]}
  data: [normal, wide]
  layouts: [transposed]
  more_layouts: [sliced]
  unexercised: {"size_average, reduce": deprecated spellings of reduction}

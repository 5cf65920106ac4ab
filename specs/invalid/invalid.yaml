# Calls that a backend must refuse. An index out of range is not among them: accelerators check that
# inside the kernel, if at all, and the device may be unusable afterwards.

- op: torch.add
  cases:
    - {args: [{shape: [2, 3]}, {shape: [4]}], raises: the shapes do not broadcast}
    - args: [{shape: [3]}, {shape: [2, 3]}]
      form: inplace
      raises: the result is larger than the tensor that is to hold it
    - args: [{shape: [3], dtype: int32}, {shape: [3]}]
      form: inplace
      raises: a float result does not fit an integer tensor

- op: torch.sub
  cases:
    - {args: [{shape: [3], dtype: bool}, {shape: [3], dtype: bool}], raises: booleans cannot be subtracted}

- op: torch.div
  cases:
    - {args: [{shape: [3]}, {shape: [3]}], kwargs: {rounding_mode: nearest}, raises: there is no such rounding mode}

- op: torch.bitwise_and
  cases:
    - {args: [{shape: [3]}, {shape: [3]}], raises: floats have no bitwise operators}

- op: torch.where
  cases:
    - {args: [{shape: [3]}, {shape: [3]}, {shape: [3]}], raises: the condition is not boolean}

- op: torch.clamp
  cases:
    - {args: [{shape: [3]}], raises: neither limit is given}

- op: torch.masked_fill
  cases:
    - {args: [{shape: [2, 3]}, {shape: [4], dtype: bool}, 0], raises: the mask does not broadcast}

- op: torch.nn.functional.gelu
  cases:
    - {args: [{shape: [3]}], kwargs: {approximate: sigmoid}, raises: there is no such approximation}

- op: torch.nn.functional.glu
  cases:
    - {args: [{shape: [2, 5]}], raises: an odd size cannot be halved}

- op: torch.nn.functional.softmax
  cases:
    - {args: [{shape: [2, 3]}], kwargs: {dim: 2}, raises: the dimension is out of range}

- op: torch.nn.functional.prelu
  cases:
    - {args: [{shape: [2, 3]}, {shape: [4]}], raises: the weight has neither one element nor one for each channel}

- op: torch.nn.functional.softshrink
  cases:
    - {args: [{shape: [3]}], kwargs: {lambd: -1.0}, raises: lambd is negative}

- op: torch.sum
  cases:
    - {args: [{shape: [2, 3]}], kwargs: {dim: -3}, raises: the dimension is out of range}
    - {args: [{shape: [2, 3]}], kwargs: {dim: [1, -1]}, raises: a dimension is named twice}

- op: torch.mean
  cases:
    - {args: [{shape: [3], dtype: int32}], raises: the mean of integers needs a dtype}

- op: torch.amax
  cases:
    - {args: [{shape: [3, 0]}], kwargs: {dim: 1}, raises: an empty row has no maximum}

- op: torch.argmax
  cases:
    - {args: [{shape: [0]}], raises: an empty tensor has no maximum}

- op: torch.cumsum
  cases:
    - {args: [{shape: [2, 3]}, 2], raises: the dimension is out of range}

- op: torch.topk
  cases:
    - {args: [{shape: [5]}, 6], raises: k is larger than the dimension}

- op: torch.kthvalue
  cases:
    - {args: [{shape: [5]}, 0], raises: k counts from 1}

- op: torch.matmul
  cases:
    - {args: [{shape: [2, 3]}, {shape: [4, 5]}], raises: the inner sizes differ}
    - {args: [{shape: [2, 3, 4]}, {shape: [3, 4, 5]}], raises: the batch sizes do not broadcast}

- op: torch.bmm
  cases:
    - {args: [{shape: [1, 3, 4]}, {shape: [2, 4, 5]}], raises: the batch sizes differ}

- op: torch.dot
  cases:
    - {args: [{shape: [3]}, {shape: [4]}], raises: the lengths differ}

- op: torch.linalg.inv
  cases:
    - {args: [{shape: [2, 3]}], raises: the matrix is not square}
    - {args: [{values: [[1, 2], [2, 4]]}], raises: the matrix is singular}

- op: torch.linalg.cholesky
  cases:
    - {args: [{values: [[1, 2], [2, 1]]}], raises: the matrix is not positive definite}

- op: torch.nn.functional.linear
  cases:
    - {args: [{shape: [2, 3]}, {shape: [4, 5]}], raises: the inner sizes differ}

- op: torch.nn.functional.conv2d
  cases:
    - {args: [{shape: [1, 3, 5, 5]}, {shape: [2, 4, 3, 3]}], raises: the channels differ}
    - {args: [{shape: [1, 3, 2, 2]}, {shape: [2, 3, 3, 3]}], raises: the kernel is larger than the input}
    - {args: [{shape: [1, 3, 5, 5]}, {shape: [2, 3, 3, 3]}], kwargs: {stride: 0}, raises: the stride is zero}

- op: torch.nn.functional.max_pool2d
  cases:
    - {args: [{shape: [1, 1, 5, 5]}, 2], kwargs: {padding: 2}, raises: the padding is more than half the window}

- op: torch.nn.functional.avg_pool2d
  cases:
    - {args: [{shape: [1, 1, 5, 5]}, 2], kwargs: {divisor_override: 0}, raises: the divisor is zero}

- op: torch.nn.functional.pad
  cases:
    - {args: [{shape: [1, 1, 3]}, [3, 0]], kwargs: {mode: reflect}, raises: the reflection is as long as the input}

- op: torch.nn.functional.pixel_shuffle
  cases:
    - {args: [{shape: [1, 6, 2, 2]}, 2], raises: the channels are no multiple of the factor squared}

- op: torch.nn.functional.layer_norm
  cases:
    - {args: [{shape: [2, 3]}, [4]], raises: the normalised shape is not how the input ends}

- op: torch.nn.functional.group_norm
  cases:
    - {args: [{shape: [2, 5, 3]}, 2], raises: the groups do not divide the channels}

- op: torch.nn.functional.nll_loss
  cases:
    - {args: [{shape: [3, 4]}, {values: [0, 1], dtype: int64}], raises: the batch sizes differ}

- op: torch.nn.functional.mse_loss
  cases:
    - {args: [{shape: [2, 3]}, {shape: [2, 4]}], raises: the shapes do not broadcast}

- op: torch.nn.functional.huber_loss
  cases:
    - {args: [{shape: [3]}, {shape: [3]}], kwargs: {delta: 0.0}, raises: delta is not positive}

- op: torch.gather
  cases:
    - {args: [{shape: [2, 3]}, 0, {values: [0, 1], dtype: int64}], raises: the index has another rank than the input}

- op: torch.index_select
  cases:
    - {args: [{shape: [2, 3]}, 0, {values: [0.0]}], raises: the index is not an integer}

- op: torch.scatter_reduce
  cases:
    - {args: [{shape: [3]}, 0, {values: [0], dtype: int64}, {shape: [1]}, median], raises: there is no such reduction}

- op: torch.cat
  cases:
    - {args: [[{shape: [2, 3]}, {shape: [2, 4]}]], raises: the other dimensions differ}

- op: torch.stack
  cases:
    - {args: [[{shape: [3]}, {shape: [4]}]], raises: the shapes differ}

- op: torch.split
  cases:
    - {args: [{shape: [5]}, [2, 2]], raises: the sizes do not add up}

- op: torch.permute
  cases:
    - {args: [{shape: [2, 3]}, [0, 0]], raises: a dimension is named twice}

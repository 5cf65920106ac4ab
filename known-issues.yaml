# Defects of torch 2.13.0 and of ONNX Runtime 1.32.0 with onnxscript 0.7.2, one entry for each cause.
# `make nightly` reads this file. The triage is model-labelled; docs/findings.md gives the method.
# The cpu entries were seen with AVX-512, and the inductor entries at --level smoke.

- backend: cpu
  op: [torch.logit, torch.nn.functional.celu, torch.nn.functional.elu, torch.nn.functional.hardshrink, torch.nn.functional.hardswish,
    torch.nn.functional.hardtanh, torch.nn.functional.relu6, torch.nn.functional.selu, torch.nn.functional.softshrink]
  dtype: [float64, float32, float16, bfloat16]
  status: mismatch
  check: grad
  cause: position
  reason: The backward kernel treats NaN one way in its vector body and another in its scalar tail.
  ticket: https://github.com/pytorch/pytorch/issues/195075

- backend: cpu
  op: torch.div
  dtype: int64
  status: crash
  check: output
  cause: signal
  reason: The lowest int64 divided by -1 with rounding_mode=trunc raises SIGFPE and kills the process.

- backend: cpu
  op: torch.nn.functional.nll_loss
  dtype: [float32, float16, bfloat16]
  status: error
  check: grad
  cause: raised
  reason: The backward pass refuses a channels-last input.
  ticket: https://github.com/pytorch/pytorch/pull/175246

- backend: cpu
  op: torch.nn.functional.group_norm
  dtype: [float32, float16, bfloat16]
  status: error
  check: grad
  cause: raised
  reason: The backward pass raises when there is a bias and no weight.

- backend: cpu
  op: torch.take_along_dim
  dtype: float16
  status: error
  check: output
  cause: raised
  reason: Without dim it takes a view of its input, which fails on a transposed one.

- backend: cpu
  op: torch.nn.functional.pixel_shuffle
  dtype: float32
  status: error
  check: [grad, output]
  cause: raised
  reason: It refuses a channels-last input of rank 5, and its backward gives an empty batch the wrong shape.

- backend: cpu
  op: torch.nn.functional.softplus
  dtype: [float32, float16, bfloat16]
  status: mismatch
  check: [grad, output]
  cause: non-finite
  reason: exp(beta * x) overflows below a large threshold.
  ticket: https://github.com/pytorch/pytorch/issues/171249

- backend: cpu
  op: torch.nn.functional.soft_margin_loss
  dtype: [float64, float32, float16, bfloat16]
  status: mismatch
  check: [grad, output]
  cause: non-finite
  reason: exp(-x * target) overflows, in float64 too, so the loss is inf and its gradient NaN.

- backend: cpu
  op: torch.nn.functional.glu
  dtype: [float16, bfloat16]
  status: mismatch
  check: grad
  cause: value
  reason: The backward pass rounds the sigmoid to half precision, which loses the gradient of a saturated gate.

- backend: cpu
  op: [torch.fmod, torch.remainder]
  dtype: [float64, float32, bfloat16]
  status: mismatch
  check: output
  cause: non-finite
  reason: The vector kernel gives NaN when the quotient overflows, though the remainder is small.

- backend: cpu
  op: [torch.div, torch.fmod]
  dtype: [float16, bfloat16]
  status: mismatch
  check: [grad, output]
  cause: value
  reason: The quotient is rounded to half precision before it is truncated, so it can be off by one.

- backend: cpu
  op: torch.pow
  dtype: [float32, bfloat16]
  status: mismatch
  check: output
  cause: non-finite
  reason: An exponent of 0.5 or -0.5 becomes sqrt or rsqrt, which differ from pow at -inf and -0.0.

- backend: cpu
  op: torch.pow
  dtype: bfloat16
  status: mismatch
  check: grad
  cause: value
  reason: The backward pass rounds exponent - 1 to bfloat16, which is far off for a tiny or huge base.

- backend: cpu
  op: [torch.index_add, torch.index_put]
  dtype: [float16, bfloat16]
  status: mismatch
  check: output
  cause: [non-finite, value]
  reason: Repeated indices accumulate in half precision, so a long sum stalls or overflows.

- backend: cpu
  op: [torch.nn.functional.conv1d, torch.nn.functional.conv2d, torch.nn.functional.conv3d]
  dtype: bfloat16
  status: mismatch
  check: output
  cause: non-finite
  reason: In bfloat16 an infinity becomes NaN, and a NaN reaches outputs whose window does not hold it.

- backend: cpu
  op: torch.nn.functional.layer_norm
  dtype: bfloat16
  case: '*/2053x5*'
  status: mismatch
  check: grad
  cause: value
  reason: In bfloat16 the gradients of weight and bias lose their sum over thousands of rows.

- backend: cpu
  op: [torch.nn.functional.instance_norm, torch.nn.functional.layer_norm]
  dtype: [float16, bfloat16]
  status: mismatch
  check: grad
  cause: value
  reason: The half-precision backward pass is far off on rows of two elements, as if from rounded statistics.

- backend: cpu
  op: torch.nn.functional.grid_sample
  dtype: [float16, bfloat16]
  status: mismatch
  check: [grad, output]
  cause: value
  reason: Coordinates are computed in half precision, so a point near a pixel edge takes the wrong pixel.

- backend: cpu
  op: torch.logit
  dtype: [float16, bfloat16]
  status: mismatch
  check: [grad, output]
  cause: [non-finite, value]
  reason: 1 - eps is rounded to half precision, where it is 1 or on the other side of the input.

- backend: cpu
  op: torch.nn.functional.binary_cross_entropy
  dtype: [float64, float32, float16, bfloat16]
  status: mismatch
  check: grad
  cause: non-finite
  reason: The gradient ignores the documented clamp of the logarithm at -100, or overflows in half precision.

- backend: cpu
  op: torch.nn.functional.binary_cross_entropy_with_logits
  dtype: [float32, float16, bfloat16]
  status: [imprecise, mismatch]
  check: output
  cause: value
  reason: (1 - target) * x and logsigmoid(x) cancel after each was rounded.

- backend: cpu
  op: torch.logcumsumexp
  dtype: [float16, bfloat16]
  status: mismatch
  check: grad
  cause: value
  reason: The backward pass works on logarithms rounded to half precision, so large inputs lose the gradient.

- backend: cpu
  op: [torch.cosh, torch.sinh]
  dtype: [float32, int32, int16, int8, uint8]
  status: mismatch
  check: [grad, output]
  cause: non-finite
  reason: exp(x) overflows near 89 before it is halved.

- backend: cpu
  op: torch.sinc
  dtype: [float32, float16, bfloat16]
  status: mismatch
  check: grad
  cause: value
  reason: The gradient cancels near zero, where it is computed as a difference over x squared.

- backend: cpu
  op: torch.digamma
  dtype: float32
  status: mismatch
  check: grad
  cause: value
  reason: Its gradient, trigamma, reflects a large negative input without reducing it.

- backend: cpu
  op: torch._fused_sgd_
  dtype: [float16, bfloat16]
  status: mismatch
  reason: The vector body of the 16-bit kernel leaves the parameters as they were; only the scalar tail steps.

- backend: cpu
  op: torch._foreach_addcdiv
  dtype: float32
  status: error
  check: grad
  cause: raised
  reason: The backward pass raises if the tensor at position i of a list has no more than i rows.

- backend: cpu
  op: [torch.erf, torch._foreach_erf]
  dtype: bfloat16
  status: imprecise
  check: output
  cause: value
  reason: The vector approximation has an absolute error, so tiny half-precision inputs lose their digits.

- backend: cpu
  op: [torch.nn.functional.gelu, torch.nn.functional.silu, torch.nn.functional.tanhshrink]
  dtype: [float32, float16, bfloat16]
  status: imprecise
  check: output
  cause: value
  reason: The formula cancels or underflows in the tail, and leaves no digit of a tiny result.

- backend: cpu
  op: [torch.nn.functional.kl_div, torch.std]
  dtype: float16
  status: imprecise
  check: grad
  cause: value
  reason: The backward pass holds 1/n or another factor as a float16 subnormal.

- backend: cpu
  op: [torch.addcdiv, torch.atan2, torch.hypot, torch.linalg.vector_norm, torch.nn.functional.gelu, torch.pow, torch.rsqrt,
    torch.sinc, torch.xlogy]
  dtype: [float64, float32, float16, bfloat16]
  status: mismatch
  check: grad
  cause: [non-finite, value]
  reason: An intermediate of the backward formula overflows or underflows, though the gradient fits the dtype.

- backend: cpu
  op: [torch.lerp, torch.nn.functional.binary_cross_entropy_with_logits, torch.nn.functional.cross_entropy, torch.nn.functional.gelu,
    torch.nn.functional.hardswish, torch.nn.functional.huber_loss, torch.nn.functional.l1_loss, torch.nn.functional.margin_ranking_loss,
    torch.nn.functional.mse_loss, torch.nn.functional.smooth_l1_loss, torch.sinc]
  dtype: [float64, float32, float16, bfloat16]
  status: mismatch
  check: [grad, output]
  cause: non-finite
  reason: An intermediate overflows the dtype, though the result fits.

- backend: cpu
  op: torch._foreach_addcdiv
  dtype: [float16, bfloat16]
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass raises if the tensor at position i of a list has no more than i rows.

- backend: cpu
  op: torch._grouped_mm
  dtype: float16
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass refuses a cotangent that is not contiguous.

- backend: cpu
  op: [torch._weight_norm, torch.nn.functional.pdist]
  dtype: float32
  status: crash
  check: output
  cause: signal
  regions: [ordinary]
  reason: An input with no rows kills the process.

- backend: cpu
  op: [torch.addmm, torch.einsum]
  dtype: bfloat16
  status: mismatch
  check: output
  cause: non-finite
  regions: [non-finite]
  max_error: 0
  max_share: 0.2
  max_non_finite: 0.2
  reason: In bfloat16 an infinity in an operand becomes NaN, on a processor with bfloat16 products.

- backend: cpu
  op: torch.baddbmm
  dtype: bfloat16
  status: mismatch
  check: output
  cause: non-finite
  regions: [non-finite]
  max_error: 0
  max_share: 0.06
  max_non_finite: 0.06
  reason: In bfloat16 an infinity in an operand becomes NaN, on a processor with bfloat16 products.

- backend: cpu
  op: torch.bmm
  dtype: bfloat16
  status: mismatch
  check: output
  cause: non-finite
  regions: [non-finite]
  max_error: 0
  max_share: 0.08
  max_non_finite: 0.08
  reason: In bfloat16 an infinity in an operand becomes NaN, on a processor with bfloat16 products.

- backend: cpu
  op: [torch.cosh, torch.sinh]
  dtype: bfloat16
  status: mismatch
  check: [output, grad]
  cause: non-finite
  regions: [huge]
  max_error: 0
  max_share: 0.02
  max_non_finite: 0.02
  reason: exp(x) overflows near 89 before it is halved.

- backend: cpu
  op: torch.cumprod
  dtype: float16
  status: mismatch
  check: grad
  cause: non-finite
  regions: [ordinary, huge]
  max_error: 0
  max_share: {ordinary: 0.3, huge: 0.2}
  max_non_finite: {ordinary: 0.3, huge: 0.2}
  reason: A partial product of the backward formula overflows, though the gradient fits.

- backend: cpu
  op: [torch.matmul, torch.nn.functional.linear]
  dtype: bfloat16
  status: mismatch
  check: output
  cause: non-finite
  regions: [non-finite]
  max_error: 0
  max_share: 0.2
  max_non_finite: 0.2
  reason: In bfloat16 an infinity in an operand becomes NaN, on a processor with bfloat16 products.

- backend: cpu
  op: torch.mm
  dtype: bfloat16
  status: mismatch
  check: output
  cause: non-finite
  regions: [non-finite]
  max_error: 0
  max_share: 0.08
  max_non_finite: 0.08
  reason: In bfloat16 an infinity in an operand becomes NaN, on a processor with bfloat16 products.

- backend: cpu
  op: torch.nanmean
  dtype: float16
  status: mismatch
  check: output
  cause: value
  regions: [non-finite]
  max_error: 0.07
  reason: The sum over a padded layout is rounded to half precision on the way.

- backend: cpu
  op: [torch.nn.functional.adaptive_avg_pool2d, torch.nn.functional.interpolate]
  dtype: float32
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass raises for an output of size 0, which the forward pass accepts.

- backend: cpu
  op: torch.nn.functional.adaptive_avg_pool3d
  dtype: float32
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass raises for an output of size 0, which the forward pass accepts.

- backend: cpu
  op: torch.nn.functional.adaptive_avg_pool3d
  dtype: float16
  status: mismatch
  check: output
  cause: value
  regions: [ordinary]
  max_error: 0.07
  max_share: 0.2
  reason: The backward pass raises for an output of size 0, which the forward pass accepts.

- backend: cpu
  op: torch.nn.functional.adaptive_max_pool2d
  dtype: float32
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass raises for an output of size 0, which the forward pass accepts.

- backend: cpu
  op: torch.nn.functional.adaptive_max_pool3d
  dtype: float32
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass raises for an output of size 0, which the forward pass accepts.

- backend: cpu
  op: torch.nn.functional.batch_norm
  dtype: [float16, bfloat16]
  status: mismatch
  check: [output, grad]
  cause: value
  regions: [ordinary]
  max_error: 6.0e+13
  reason: The half-precision kernel loses a mean far from zero, and its backward pass misreads a permuted input with an axis of length 1.

- backend: cpu
  op: torch.nn.functional.batch_norm
  dtype: float16
  status: mismatch
  check: grad
  cause: value
  regions: [ordinary]
  max_error: 0.5
  reason: The half-precision kernel loses a mean far from zero.

- backend: cpu
  op: torch.nn.functional.channel_shuffle
  dtype: float32
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass raises when there are no channels.

- backend: cpu
  op: torch.nn.functional.conv1d
  dtype: float16
  status: mismatch
  check: grad
  cause: value
  regions: [ordinary]
  max_error: 0.06
  max_share: 0.09
  reason: The weight's gradient is summed over the batch in half precision.

- backend: cpu
  op: torch.nn.functional.embedding_bag
  dtype: bfloat16
  status: mismatch
  check: grad
  cause: value
  regions: [ordinary]
  max_error: 2
  reason: A row's gradient is summed in half precision.

- backend: cpu
  op: torch.nn.functional.embedding_bag
  dtype: float16
  status: mismatch
  check: grad
  cause: value
  regions: [ordinary]
  max_error: 2
  reason: A row's gradient is summed in half precision.

- backend: cpu
  op: torch.nn.functional.group_norm
  dtype: float16
  status: crash
  check: output
  cause: signal
  regions: [ordinary]
  reason: The backward pass segfaults for a channels-last input that needs no gradient.

- backend: cpu
  op: torch.nn.functional.instance_norm
  dtype: float16
  status: mismatch
  check: output
  cause: value
  regions: [ordinary]
  max_error: 0.4
  max_share: 0.4
  reason: The half-precision kernel loses a mean far from zero.

- backend: cpu
  op: torch.nn.functional.instance_norm
  dtype: float16
  status: mismatch
  check: grad
  cause: [non-finite, value]
  regions: [ordinary, huge]
  max_error: {ordinary: 200, huge: 0}
  max_share: {ordinary: 0.06, huge: 0.4}
  max_non_finite: {huge: 0.4}
  reason: The half-precision kernel loses a mean far from zero.

- backend: cpu
  op: torch.nn.functional.instance_norm
  dtype: float32
  status: mismatch
  check: grad
  cause: value
  regions: [ordinary]
  max_error: 8
  reason: With a batch of one, the backward pass misreads a channels-last cotangent.

- backend: cpu
  op: torch.nn.functional.max_unpool2d
  dtype: float32
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass raises for an output of size 0, which the forward pass accepts.

- backend: cpu
  op: torch.nn.functional.max_unpool3d
  dtype: float32
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass raises for an output of size 0, which the forward pass accepts.

- backend: cpu
  op: torch.nn.functional.nll_loss
  dtype: [float16, bfloat16]
  status: error
  check: grad
  cause: raised
  regions: [ordinary]
  reason: The backward pass refuses a channels-last input.

- backend: cpu
  op: torch.nn.functional.nll_loss
  dtype: [float16, bfloat16]
  status: mismatch
  check: output
  cause: value
  regions: [ordinary]
  max_error: 0.6
  reason: The backward pass refuses a channels-last input.

- backend: cpu
  op: torch.nn.functional.normalize
  dtype: float16
  status: mismatch
  check: grad
  cause: non-finite
  regions: [ordinary]
  max_error: 0
  max_share: 5.0e-05
  max_non_finite: 5.0e-05
  reason: An intermediate of the backward formula overflows, though the gradient fits the dtype.

- backend: cpu
  op: torch.nn.functional.pixel_shuffle
  dtype: [float16, bfloat16]
  status: error
  check: output
  cause: raised
  regions: [ordinary]
  reason: It refuses a channels-last input of rank 5.

- backend: cpu
  op: torch.nn.functional.prelu
  dtype: float16
  status: mismatch
  check: grad
  cause: non-finite
  regions: [huge]
  max_error: 0
  max_non_finite: 1
  reason: An intermediate of the backward formula overflows, though the gradient fits the dtype.

- backend: cpu
  op: torch.prod
  dtype: [float16, bfloat16]
  status: mismatch
  check: [output, grad]
  cause: value
  regions: [ordinary]
  max_error: 2
  reason: The product is accumulated in half precision.

- backend: cpu
  op: torch.prod
  dtype: bfloat16
  status: mismatch
  check: grad
  cause: value
  regions: [ordinary]
  max_error: 2
  reason: The product is accumulated in half precision.

- backend: cpu
  op: torch._int_mm
  case: "*expanded*"
  status: mismatch
  check: output
  cause: value
  reason: With an expanded operand the result is whatever the memory held.

- backend: onnxruntime
  op: torch.floor_divide
  dtype: int64
  status: crash
  check: output
  cause: signal
  reason: 'Runtime: the lowest int64 divided by -1 raises SIGFPE and kills the process.'

- backend: onnxruntime
  op: [torch.bitwise_left_shift, torch.bitwise_right_shift]
  dtype: uint8
  status: mismatch
  check: output
  cause: dtype
  reason: 'Exporter: uint8 comes back as int8.'

- backend: onnxruntime
  op: [torch.all, torch.any]
  dtype: uint8
  status: mismatch
  check: output
  cause: dtype
  reason: 'Exporter: a uint8 input gives bool, where torch gives uint8.'

- backend: onnxruntime
  op: torch.pow
  dtype: [float16, int64]
  status: mismatch
  check: output
  cause: dtype
  reason: 'Exporter: operands of two dtypes are not promoted.'

- backend: onnxruntime
  op: [torch.abs, torch.amax, torch.amin, torch.cumsum, torch.nansum, torch.nn.functional.adaptive_max_pool2d, torch.nn.functional.binary_cross_entropy_with_logits,
    torch.nn.functional.cosine_similarity, torch.nn.functional.huber_loss, torch.nn.functional.kl_div, torch.nn.functional.l1_loss,
    torch.nn.functional.margin_ranking_loss, torch.nn.functional.mse_loss, torch.nn.functional.nll_loss, torch.nn.functional.smooth_l1_loss,
    torch.prod, torch.sum]
  dtype: [float16, bfloat16]
  status: mismatch
  check: output
  cause: dtype
  reason: 'Exporter: a half-precision sum, abs, amax or the like is widened to float32 and not cast back.'

- backend: onnxruntime
  op: torch.scatter
  dtype: [float32, float16, bfloat16]
  status: error
  check: output
  cause: raised
  reason: 'Exporter: a source larger than the index gives a graph that the runtime refuses.'

- backend: onnxruntime
  op: [torch.amax, torch.amin]
  dtype: [float64, float32, float16, bfloat16, int64, int32, int16, int8, uint8, bool]
  status: error
  check: output
  cause: raised
  reason: 'Exporter: it raises when dim is left out.'

- backend: onnxruntime
  op: torch.repeat_interleave
  dtype: [float32, float16, bfloat16]
  status: error
  check: output
  cause: raised
  reason: 'Exporter: it raises when output_size is given.'

- backend: onnxruntime
  op: torch.stack
  dtype: [float16, int32]
  status: error
  check: output
  cause: raised
  reason: 'Exporter: operands of two dtypes are not promoted, so the graph is invalid.'

- backend: onnxruntime
  op: torch.clamp
  dtype: float32
  status: error
  check: output
  cause: raised
  reason: 'Exporter: a NaN limit finds no overload.'

- backend: onnxruntime
  op: torch.nn.functional.batch_norm
  dtype: float16
  status: error
  check: output
  cause: raised
  reason: 'Exporter: float16 in training mode gives a graph with mixed types.'

- backend: onnxruntime
  op: [torch.nn.functional.group_norm, torch.split]
  dtype: float32
  status: error
  check: output
  cause: raised
  reason: 'Exporter: an empty input gives an invalid graph.'

- backend: onnxruntime
  op: [torch.nn.functional.cross_entropy, torch.nn.functional.scaled_dot_product_attention, torch.nn.functional.unfold]
  dtype: [float32, float16, bfloat16]
  status: error
  check: output
  cause: raised
  reason: 'Exporter: an input without its batch axis is refused, or gives an invalid graph.'

- backend: onnxruntime
  op: [torch.all, torch.any, torch.flip, torch.linalg.vector_norm, torch.scatter_add, torch.std, torch.topk, torch.var]
  dtype: [float32, float16, bfloat16]
  status: error
  check: output
  cause: raised
  reason: 'Exporter: a rank-0 input is refused, or gives an invalid graph.'

- backend: onnxruntime
  op: [torch.nonzero, torch.signbit]
  dtype: [float32, float16, bfloat16]
  status: mismatch
  check: output
  cause: shape
  reason: 'Exporter: a rank-0 input gives the wrong shape.'

- backend: onnxruntime
  op: [torch.atan2, torch.log2, torch.nn.functional.normalize]
  dtype: float16
  status: imprecise
  check: output
  cause: bias
  reason: 'Exporter: a constant such as ln 2 or pi is rounded to float16, so results lean to one side.'

- backend: onnxruntime
  op: [torch.any, torch.mean, torch.nn.functional.binary_cross_entropy, torch.nn.functional.binary_cross_entropy_with_logits,
    torch.nn.functional.huber_loss, torch.nn.functional.kl_div, torch.nn.functional.l1_loss, torch.nn.functional.margin_ranking_loss,
    torch.nn.functional.mse_loss, torch.nn.functional.smooth_l1_loss, torch.nn.functional.soft_margin_loss, torch.std,
    torch.var]
  dtype: float32
  case: ['*/0x3,*', '*/3x0,*']
  status: mismatch
  check: output
  cause: [non-finite, value]
  reason: 'Runtime: the mean of no elements is 0 and not NaN, and any() of none is true.'

- backend: onnxruntime
  op: torch.nn.functional.batch_norm
  dtype: [float64, float32, float16]
  case: '*training=True*'
  status: mismatch
  check: output
  cause: value
  reason: 'Exporter: training=True with running statistics is exported as inference.'

- backend: onnxruntime
  op: [torch.add, torch.div, torch.mul, torch.nn.functional.batch_norm, torch.nn.functional.group_norm, torch.nn.functional.instance_norm,
    torch.nn.functional.layer_norm, torch.nn.functional.rms_norm, torch.pow, torch.sub]
  dtype: [float64, float32, float16]
  case: ['*eps=1e-08*', '*,1e-09*', '*,1.00001*']
  status: [imprecise, mismatch]
  check: [grad, output]
  cause: [non-finite, value]
  reason: 'Exporter: its optimiser drops x + c for c up to 1e-8, and x * c for c within 1e-5 of 1, so a small eps
    is lost.'

- backend: onnxruntime
  op: [torch.nn.functional.avg_pool2d, torch.nn.functional.avg_pool3d]
  dtype: [float32, float16]
  status: mismatch
  check: output
  cause: value
  reason: 'Exporter: divisor_override is ignored.'

- backend: onnxruntime
  op: torch.nn.functional.cross_entropy
  dtype: [float32, float16]
  status: mismatch
  check: output
  cause: value
  reason: 'Exporter: label_smoothing is ignored.'

- backend: onnxruntime
  op: torch.nn.functional.l1_loss
  dtype: [float64, float32, float16]
  case: '*weight*'
  status: [imprecise, mismatch]
  check: [grad, output]
  cause: value
  reason: 'Exporter: weight is ignored.'

- backend: onnxruntime
  op: torch.scatter_reduce
  dtype: [float32, float16, bfloat16, int64, int32, int16]
  case: '*,mean*'
  status: mismatch
  check: output
  cause: [non-finite, value]
  reason: 'Exporter: reduce=mean becomes an overwrite.'
  ticket: https://github.com/microsoft/onnxscript/pull/582

- backend: onnxruntime
  op: torch.nn.functional.interpolate
  dtype: float32
  status: mismatch
  check: output
  cause: value
  reason: With antialias and a fractional scale_factor, the samples are taken from other places than in torch.

- backend: onnxruntime
  op: torch.baddbmm
  dtype: [float32, float16]
  status: mismatch
  check: output
  cause: non-finite
  reason: 'Exporter: beta=0 multiplies the bias, so that its NaN and infinities leak.'

- backend: onnxruntime
  op: [torch.amax, torch.amin, torch.argmax, torch.argmin, torch.linalg.vector_norm, torch.max, torch.min, torch.nn.functional.adaptive_max_pool2d,
    torch.nn.functional.max_pool1d, torch.nn.functional.max_pool2d, torch.nn.functional.max_pool3d, torch.nn.functional.normalize,
    torch.scatter_reduce]
  dtype: [float32, float16, bfloat16]
  status: mismatch
  check: output
  cause: [non-finite, value]
  reason: 'Runtime: a maximum or minimum drops NaN, depending on its position.'
  ticket: https://github.com/microsoft/onnxruntime/issues/10514

- backend: onnxruntime
  op: torch.nn.functional.scaled_dot_product_attention
  dtype: float32
  status: mismatch
  check: output
  cause: non-finite
  reason: 'Exporter: with a boolean mask, every NaN weight becomes 0, also one that comes from a NaN input.'

- backend: onnxruntime
  op: [torch.masked_fill, torch.where]
  dtype: [float64, float32, float16]
  status: mismatch
  check: output
  cause: zero-sign
  reason: 'Runtime: Where turns -0.0 into 0.0.'
  ticket: https://github.com/microsoft/onnxruntime/issues/32191

- backend: onnxruntime
  op: [torch.signbit, torch.trunc]
  dtype: [float64, float32, float16, bfloat16]
  status: mismatch
  check: output
  cause: [value, zero-sign]
  reason: 'Exporter: the sign is taken by a comparison or by Sign, which misses -0.0.'

- backend: onnxruntime
  op: torch.sign
  dtype: [float64, float32]
  status: mismatch
  check: output
  cause: non-finite
  reason: Sign gives NaN for NaN, where torch gives 0.

- backend: onnxruntime
  op: torch.logit
  dtype: [float32, float16]
  status: mismatch
  check: output
  cause: non-finite
  reason: 'Exporter: clamping to eps with Where turns NaN into a number.'

- backend: onnxruntime
  op: torch.xlogy
  dtype: [float64, float32, float16]
  status: mismatch
  check: output
  cause: non-finite
  reason: 'Exporter: xlogy(0, NaN) is 0 and not NaN.'

- backend: onnxruntime
  op: torch.atan2
  dtype: [float32, float16, int64, int32, int16, int8, uint8]
  status: mismatch
  check: output
  cause: [non-finite, value]
  reason: 'Exporter: the quadrant is wrong where an operand is zero, and NaN becomes 0.'

- backend: onnxruntime
  op: [torch.clamp, torch.nn.functional.margin_ranking_loss]
  dtype: [float32, float16]
  status: mismatch
  check: output
  cause: [non-finite, value]
  reason: 'Runtime: Clip without an upper limit turns an infinity into the dtype''s largest number.'

- backend: onnxruntime
  op: [torch.isinf, torch.nan_to_num, torch.nn.functional.celu]
  dtype: float64
  status: [imprecise, mismatch]
  check: [grad, output]
  cause: [non-finite, value]
  reason: 'Exporter: float64 is cast to float32 first.'

- backend: onnxruntime
  op: torch.sum
  dtype: int64
  status: mismatch
  check: output
  cause: value
  reason: 'Runtime: an int64 sum past 2^53 loses its last digits.'

- backend: onnxruntime
  op: torch.pow
  dtype: [int64, int32]
  status: mismatch
  check: output
  cause: value
  reason: 'Runtime: 0 to a negative integer power is the lowest integer, where torch gives 0.'

- backend: onnxruntime
  op: [torch.eq, torch.ge, torch.gt, torch.le, torch.lt, torch.ne]
  dtype: [float16, bfloat16]
  status: mismatch
  check: output
  cause: value
  reason: 'Exporter: a half-precision tensor is compared with the unrounded Python number.'

- backend: onnxruntime
  op: torch.round
  dtype: float16
  status: mismatch
  check: output
  cause: value
  reason: 'Exporter: 10 ** decimals is rounded to float16.'

- backend: onnxruntime
  op: torch.remainder
  dtype: [float64, float32, float16, bfloat16, int64, int32]
  status: [imprecise, mismatch]
  check: [grad, output]
  cause: [non-finite, value]
  reason: 'Exporter: it computes a - floor(a / b) * b, which loses a large quotient and an infinite divisor.'

- backend: onnxruntime
  op: [torch.div, torch.floor_divide]
  dtype: [float64, float32, float16, int64, int32]
  status: mismatch
  check: output
  cause: [non-finite, value]
  reason: 'Exporter: floor(a / b) is wrong when the quotient is rounded or underflows, and for integers that pass
    through float32.'

- backend: onnxruntime
  op: [torch.nn.functional.binary_cross_entropy_with_logits, torch.nn.functional.logsigmoid]
  dtype: [float64, float32, float16]
  status: [imprecise, mismatch]
  check: output
  cause: [non-finite, value]
  reason: 'Exporter: it takes the logarithm of a sigmoid, which loses the tail and then gives -inf.'

- backend: onnxruntime
  op: torch.logaddexp
  dtype: [float64, float32, float16]
  status: mismatch
  check: output
  cause: non-finite
  reason: 'Exporter: log(exp(a) + exp(b)) overflows and underflows.'

- backend: onnxruntime
  op: torch.logcumsumexp
  dtype: [float32, float16]
  status: [imprecise, mismatch]
  check: [grad, output]
  cause: [non-finite, value]
  reason: 'Exporter: it shifts by the whole row''s maximum, so earlier elements underflow.'

- backend: onnxruntime
  op: [torch.fft.fft, torch.fft.rfft]
  dtype: [float64, float32, complex64]
  status: [imprecise, mismatch]
  check: [grad, output]
  cause: value
  reason: 'Runtime: DFT of a length that is no power of two has only four or five digits.'

- backend: onnxruntime
  op: [torch.mean, torch.nn.functional.binary_cross_entropy, torch.nn.functional.binary_cross_entropy_with_logits,
    torch.nn.functional.kl_div, torch.nn.functional.l1_loss, torch.nn.functional.margin_ranking_loss]
  dtype: float16
  case: ['*/131101,*', '*/70001,*']
  status: [imprecise, mismatch]
  check: grad
  cause: [non-finite, value]
  reason: 'Exporter: a count above 65,504 becomes a float16 infinity, so the gradient of a mean is 0.'

- backend: onnxruntime
  op: [torch.nn.functional.binary_cross_entropy_with_logits, torch.nn.functional.glu, torch.nn.functional.mish,
    torch.nn.functional.silu, torch.nn.functional.soft_margin_loss, torch.sigmoid]
  dtype: [float64, float32, float16, bfloat16, int64, int32, int16, int8]
  status: [imprecise, mismatch]
  check: [grad, output]
  cause: value
  reason: 'Runtime: Sigmoid has an absolute error near 1e-7, so its tail has no digit right.'
  ticket: https://github.com/pytorch/pytorch/issues/147508

- backend: onnxruntime
  op: torch.sinc
  dtype: [float64, float32, float16]
  status: [imprecise, mismatch]
  check: [grad, output]
  cause: value
  reason: 'Exporter: pi is rounded to the dtype or to float32, and the gradient cancels near zero.'

- backend: onnxruntime
  op: [torch.addmm, torch.baddbmm, torch.exp2, torch.log10, torch.log2, torch.nn.functional.batch_norm, torch.nn.functional.huber_loss,
    torch.nn.functional.mse_loss, torch.nn.functional.scaled_dot_product_attention, torch.nn.functional.smooth_l1_loss,
    torch.std, torch.var]
  dtype: float64
  status: imprecise
  check: [grad, output]
  cause: value
  reason: 'Exporter: a Python number or a constant is rounded to float32 in a float64 graph.'

- backend: onnxruntime
  op: [torch.erfc, torch.expm1, torch.log1p, torch.nn.functional.binary_cross_entropy, torch.nn.functional.celu,
    torch.nn.functional.elu, torch.nn.functional.selu, torch.nn.functional.soft_margin_loss]
  dtype: [float64, float32, bfloat16, int64, int32, int16, int8, uint8]
  status: imprecise
  check: output
  cause: value
  reason: exp(x) - 1, log(1 + x) or 1 - erf(x) stands in for the function that avoids the cancellation.

- backend: onnxruntime
  op: [torch.nn.functional.gelu, torch.nn.functional.tanhshrink, torch.tanh]
  dtype: [float64, float32, float16]
  status: imprecise
  check: [grad, output]
  cause: value
  reason: 'Runtime: Tanh is a few units off and saturates early, which 1 - tanh(x) and x - tanh(x) magnify.'

- backend: onnxruntime
  op: torch.var
  dtype: float32
  case: '*/1000003,*'
  status: imprecise
  check: output
  cause: value
  reason: 'Runtime: a million float32 terms are summed with an error of over 100 epsilons.'

- backend: inductor
  op: [torch.abs, torch.acos, torch.asin, torch.atan, torch.atan2, torch.cos, torch.cosh, torch.cumprod, torch.digamma,
    torch.div, torch.erf, torch.erfc, torch.erfinv, torch.hypot, torch.lgamma, torch.log, torch.log10, torch.log1p,
    torch.log2, torch.logit, torch.mul, torch.nn.functional.hardswish, torch.nn.functional.mish, torch.nn.functional.silu,
    torch.pow, torch.sin, torch.sinc, torch.sinh, torch.square, torch.xlogy]
  dtype: float32
  case: '*inplace*'
  status: error
  check: grad
  cause: raised
  reason: An in-place call saves its input for the backward pass after overwriting it, so the backward pass raises.

- backend: inductor
  op: torch.unique
  dtype: float32
  status: error
  check: output
  cause: raised
  reason: With dim, the compiled code expects other strides than the kernel returns, and asserts.

- backend: inductor
  op: torch.nn.functional.max_pool3d
  dtype: float32
  status: mismatch
  check: grad
  cause: value
  reason: The gradient of a transposed input goes to the wrong elements.

- backend: inductor
  op: torch.nn.functional.l1_loss
  dtype: float32
  case: '*weight*'
  status: mismatch
  check: [grad, output]
  cause: value
  reason: weight is ignored.

- backend: inductor
  op: torch.remainder
  dtype: [float32, float16]
  status: [imprecise, mismatch]
  check: output
  cause: value
  reason: The vector code computes a - floor(a / b) * b, which loses a large quotient and an infinite divisor.
  ticket: https://github.com/pytorch/pytorch/issues/198057

- backend: inductor
  op: torch.nn.functional.softshrink
  dtype: float32
  status: mismatch
  check: output
  cause: non-finite
  reason: NaN becomes 0.

- backend: inductor
  op: torch.acosh
  dtype: float32
  status: mismatch
  check: output
  cause: non-finite
  reason: The vector code overflows for large inputs.

- backend: inductor
  op: [torch.atanh, torch.erf, torch.expm1, torch.nn.functional.celu, torch.nn.functional.elu, torch.nn.functional.selu]
  dtype: float32
  status: imprecise
  check: output
  cause: value
  reason: The vector formula has an absolute error, so results near zero lose their digits.

- backend: inductor
  op: [torch.nn.functional.conv2d, torch.nn.functional.conv_transpose2d]
  dtype: bfloat16
  status: mismatch
  check: output
  cause: non-finite
  reason: In bfloat16 an infinity becomes NaN or reaches other outputs, as on cpu but at other elements.

- backend: inductor
  op: [torch.hypot, torch.nn.functional.soft_margin_loss, torch.sinc]
  dtype: [float16, bfloat16]
  status: [imprecise, mismatch]
  check: grad
  cause: value
  reason: A half-precision backward pass starts from a rounded result or constant, and the formula magnifies that.

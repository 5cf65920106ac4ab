# Where torch_npu departs from torch on purpose. Sources are files of github.com/Ascend/op-plugin at 517f2e7d,
# unless they say otherwise. The first four entries were also found in its release 7.1.0, for torch 2.6.

- op: [torch.nn.functional.max_pool1d, torch.nn.functional.max_pool2d]
  backend: npu
  case: "*return_indices=True*"
  status: mismatch
  check: "output[1]"
  cause: [shape, dtype]
  reason: >-
    torch_npu returns an int8 mask in place of the indices, or int32 indices on the 950 and with
    TORCH_NPU_USE_COMPATIBLE_IMPL=1. Source: op_plugin/ops/opapi/MaxPool2dWithIndicesKernelNpuOpApi.cpp
  versions: {torch_npu: ">=2.6,<2.14"}

- op: torch.nn.functional.max_pool3d
  backend: npu
  case: "*return_indices=True*"
  status: mismatch
  check: "output[1]"
  cause: dtype
  reason: >-
    torch_npu returns int32 indices. Source: op_plugin/ops/opapi/MaxPool3dWithIndicesKernelNpuOpApi.cpp
  versions: {torch_npu: ">=2.6,<2.14"}

- op: torch.nn.functional.binary_cross_entropy_with_logits
  backend: npu
  status: [mismatch, imprecise]
  check: ["grad[1]", "grad[target]"]
  cause: [value, non-finite]
  reason: >-
    torch_npu declares the target not differentiable, so its gradient is zero.
    Source: op_plugin/config/derivatives.yaml
  versions: {torch_npu: ">=2.6,<2.14"}

# The pattern leaves out the ids whose label ends in `approximate=tanh`. Those run the same kernel, and go on
# checking it.
- op: torch.nn.functional.gelu
  backend: npu
  case: "*[!h]/??????????"
  status: [mismatch, imprecise]
  check: [output, grad]
  cause: [value, bias]
  reason: >-
    Before the 950, torch_npu ignores `approximate` and uses the tanh form, unless
    TORCH_NPU_USE_COMPATIBLE_IMPL=1. Source: op_plugin/ops/opapi/GeluOutKernelNpuOpApi.cpp and
    docs/zh/custom_APIs/torch_npu/torch_npu-npu_gelu.md
  versions: {torch_npu: ">=2.6,<2.14", soc: "<260", compatible_impl: "==0"}

- op: torch.sign
  backend: npu
  case: "*,special*"
  status: mismatch
  check: output
  cause: non-finite
  reason: >-
    torch_npu lists sign among the operators that treat infinities and NaN otherwise than torch does.
    Source: docs/zh/api/native_api/appendixes/inf_nan_difference_apis.md in github.com/Ascend/pytorch at 9e73e708
  versions: {torch_npu: ">=2.6,<2.14"}

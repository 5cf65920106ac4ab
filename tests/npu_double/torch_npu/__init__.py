"""A stand-in for torch_npu, for tests. It registers a device, which a process can do only once."""

from types import SimpleNamespace

import torch

from opcheck.cases.operators import references
from torch_npu import npu
from torch_npu.state import chip, warn_once

if chip.broken:
    raise RuntimeError("Failed to load the backend extension: torch_npu") from ImportError(chip.broken)

torch.utils.backend_registration._setup_privateuseone_for_python_backend("npu", backend_module=npu)

from torch_npu.kernels import NpuTensor  # noqa: E402

__version__ = "2.13.0.double"
utils = SimpleNamespace(get_cann_version=lambda: "9.1.0")

_BASE_OF = {3: 0, 4: 0, 29: 2, 27: 30, 32: 30, 33: 30}


def _require_npu(tensor):
    if not isinstance(tensor, NpuTensor):
        raise NotImplementedError("Could not run this operator with arguments from the 'CPU' backend.")


def get_npu_format(tensor):
    _require_npu(tensor)
    return tensor.npu_format


def npu_format_cast(tensor, wanted):
    _require_npu(tensor)
    if wanted in _BASE_OF and not chip.internal_formats:
        warn_once("Cannot create tensor with internal format while allow_internal_format=False")
        wanted = _BASE_OF[wanted]
    if (wanted == 29 and tensor.dim() < 2) or tensor.dtype is torch.float64:
        wanted = _BASE_OF.get(wanted, wanted)
    cast = tensor.clone() if wanted in _BASE_OF else tensor
    cast.npu_format = wanted
    return cast


def npu_silu_(x):
    """Autograd knows nothing of it."""
    _require_npu(x)
    torch.nn.functional.silu(x.detach(), inplace=True)
    return x


def npu_silu(x):
    _require_npu(x)
    return torch.nn.functional.silu(x)


def _fused(name):
    derivative = name not in ("npu_add_rms_norm", "npu_gemma_rms_norm", "npu_moe_gating_top_k_softmax")

    def operator(x, *args, **kwargs):
        _require_npu(x)
        with torch.set_grad_enabled(derivative):
            result = getattr(references, name)(x, *args, **kwargs)
        if name == "npu_fusion_attention":
            return *result, x.new_zeros(8), x.new_zeros(8), x.new_zeros(0), 0, 0, 0
        if name == "npu_add_layer_norm" and len(result) == 3:
            return *result, x.new_zeros(x.shape)
        return result

    return operator


globals().update({name: _fused(name) for name in references.__all__ if name.startswith("npu_")})

"""torch.npu"""

from types import SimpleNamespace

from torch_npu.state import chip

conv = SimpleNamespace(allow_hf32=True)
matmul = SimpleNamespace(allow_hf32=False)
utils = SimpleNamespace(get_soc_version=lambda: chip.soc, is_support_inf_nan=lambda: not chip.saturates)


class _Config:
    def _allow(self, allowed):
        if chip.soc >= 260 and allowed:
            raise RuntimeError("this chip has no internal formats")
        chip.internal_formats = allowed

    allow_internal_format = property(fset=_allow)


config = _Config()


def is_available():
    return chip.devices > 0


def is_initialized():
    return True


def device_count():
    return chip.devices


def current_device():
    return chip.current


def set_device(index):
    assert 0 <= index < chip.devices
    chip.current = index


def get_device_name(index):
    assert 0 <= index < chip.devices
    return {100: "Ascend910B", 220: "Ascend910B1", 260: "Ascend950"}[chip.soc]


def is_bf16_supported():
    return chip.soc >= 220


def set_compile_mode(jit_compile=False):
    chip.jit = jit_compile and chip.soc < 260


def is_jit_compile_false():
    return not chip.jit


def set_option(options):
    chip.precision_mode = options["ACL_PRECISION_MODE"]


def synchronize():
    error, chip.pending = chip.pending, ""
    if error:
        raise RuntimeError(error)


def manual_seed_all(seed):
    """The double has no generator of its own."""


def _is_in_bad_fork():
    return False

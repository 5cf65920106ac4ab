"""ONNX Runtime's levels of graph optimisation. It needs neither torch nor the runtime."""

OPTION = "optimization"
#: Lowest first, each with its name in `GraphOptimizationLevel`.
ORT_NAMES = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
LEVELS = tuple(ORT_NAMES)


def has_levels(backend: str) -> bool:
    return backend.partition(":")[0] == "onnxruntime"

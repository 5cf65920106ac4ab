"""An output has to be contiguous where torch's is, or the `view` that follows it in a model will raise."""

from __future__ import annotations

from opcheck.backends.base import Outcome
from opcheck.oracle.oracle import Oracle
from opcheck.report.model import Check, Detail

_ROW_MAJOR = ("contiguous", "offset", "sliced")


def check_strides(oracle: Oracle, outcome: Outcome) -> Check | None:
    if any(spec.layout not in _ROW_MAJOR for _, spec in oracle.case.inputs):
        # A result may take the order of its input's axes. Any kernel built from elementwise steps does.
        return None
    for output, strides in outcome.strides.items():
        if oracle.case.may_overwrite(outcome.views.get(output, "")):
            continue
        own = oracle.torch_cpu.outcome
        if not isinstance(own, Outcome) or output >= len(own.outputs) or output in own.strides:
            continue
        if own.outputs[output].shape == outcome.outputs[output].shape:
            reason = f"output {output} has the strides {list(strides)}, where torch's is contiguous"
            detail = Detail("strides", output=output)
            return Check("strides", "imprecise", cause="strides", reason=reason, detail=detail)
    return None

"""An output has to be contiguous where torch's is, or the `view` that follows it in a model will raise."""

from __future__ import annotations

from opcheck.backends.base import Outcome
from opcheck.oracle.oracle import Oracle
from opcheck.report.model import Check, Detail


def check_strides(oracle: Oracle, outcome: Outcome) -> Check | None:
    for output, strides in outcome.strides.items():
        own = oracle.torch_cpu.outcome
        if isinstance(own, Outcome) and output < len(own.outputs) and output not in own.strides:
            reason = f"output {output} has the strides {list(strides)}, where torch's is contiguous"
            detail = Detail("strides", output=output)
            return Check("strides", "imprecise", cause="strides", reason=reason, detail=detail)
    return None

"""Which cases count as compared."""

from opcheck.cases.expand.specs import expand
from opcheck.coverage.samples import Compared
from opcheck.coverage.tracing import Prober
from opcheck.spec.load import load_specs


def test_a_kernel_that_only_writes_into_an_argument_is_compared():
    spec = next(spec for spec in load_specs() if spec.op == "torch_npu._npu_reshape_and_cache")
    probe = Prober(0, ())((next(iter(expand(spec, "smoke"))), Compared(True, True)))
    assert (probe.outputs, probe.compared.forward) == ([], True)

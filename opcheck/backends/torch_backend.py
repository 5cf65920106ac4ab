"""torch's own operators, on the CPU or on any torch device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.backends.devices.host import HOST
from opcheck.backends.devices.lookup import device_options, open_device
from opcheck.backends.eager import run_eager, run_watched
from opcheck.backends.large import run_large
from opcheck.backends.options import Option
from opcheck.cases.operators.resolve import is_own_reference, resolve
from opcheck.core.growth import GrownCase
from opcheck.core.tracebacks import place_of
from opcheck.errors import OperatorMissing
from opcheck.spec.names import is_users_own


class TorchBackend(Backend):
    """`name` is a torch device: `cpu`, `cuda:1`, `npu`."""

    OPTIONS: ClassVar[Mapping[str, Option]] = device_options()
    grows_cases = True

    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        self._device = open_device(name, options)
        self.info = self._device.describe(name)
        self.is_yardstick = self._device is HOST
        self.has_non_finite = self._device.has_non_finite

    def run(self, call: Call) -> Outcome:
        case = call.case
        try:
            function = resolve(case.function)
            is_grown = isinstance(case, GrownCase)
            if self._device is HOST and not is_users_own(case.function) and not is_grown:
                return run_eager(call, function)
            outcome = (run_large if is_grown else run_watched)(call, function, self._device)
            outcome.is_own_reference = self._device is HOST and is_own_reference(case, function)
            return outcome
        except OperatorMissing as error:
            raise Refusal("unsupported", str(error)) from error
        except Refusal as refusal:
            # A spec names a reference because the CPU cannot make this call.
            if self.is_yardstick and case.reference and not case.raises and refusal.status == "error":
                declined = Refusal("unsupported", refusal.reason + place_of(refusal.__cause__ or refusal))
                declined.traceback = refusal.detached().traceback
                raise declined from None
            raise
        finally:
            self.spent = self._device.spent
